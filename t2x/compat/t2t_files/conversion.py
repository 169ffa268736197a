"""Converts a Transformer that Tensor2Tensor trained into a t2x run."""

import dataclasses
import itertools
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from t2x import registry
from t2x.compat.t2t_files import records as t2t_records
from t2x.compat.t2t_files.directory import saved_flags
from t2x.compat.t2t_files.variants import refuse_other_variants
from t2x.config.gin_files import config_text
from t2x.config.hparams import HParams
from t2x.config.options import DataOptions, RunOptions, Settings
from t2x.config.overrides import resolve
from t2x.data.vocab.vocabulary_files import load_vocabulary
from t2x.errors import UsageError
from t2x.run_dir.checkpoints import Checkpoint
from t2x.run_dir.derived import add_checkpoint, check_is_new, new_run
from t2x.run_dir.directory import RunDir
from t2x.system import storage
from t2x.system.console import log
from t2x.tasks.translation import Text2TextProblem

Arrays = dict[str, np.ndarray]

_BODY = "transformer/body"
_TARGET_SPACE_EMBEDDING = f"{_BODY}/target_space_embedding/kernel"
# Under TensorFlow 2, Tensor2Tensor inserts this into the names of its dense layers.
_TF2_NAME_INFIX = re.compile(r"parallel_\d+(_\d+)?/transformer/transformer/")
_EMBEDDING_SHARD = re.compile(r"(transformer/symbol_modality_\d+_\d+/shared/weights_)\d+")


def convert(
    source: Path, checkpoint: Checkpoint, name: str, data: DataOptions, target: RunDir
) -> None:
    """Writes a new run directory with the checkpoint's weights, global step and Adam state.

    Args:
        source: The --output_dir of t2t-trainer.
        checkpoint: The checkpoint in it to convert.
        name: The name of the problem.
        data: Where the problem's vocabulary is.
        target: The run directory to create.

    Raises:
        UsageError: If the model is not a standard Transformer, or the vocabulary does not match it.
    """
    check_is_new(target)
    if (model := saved_flags(source).get("model", "transformer")) != "transformer":
        raise UsageError(f"{source} holds the model {model!r}. Only 'transformer' converts.")
    hparams = _convert_hparams(source)
    if name.endswith("_rev"):
        log.warning(
            f"The run decodes and exports, but cannot train on {name}: see --warm_start_from."
        )
    values, weights = _convert_variables(checkpoint, hparams)
    problem = Text2TextProblem(data)
    problem.name = name
    options = resolve(data.problem_options, problem.options.values(), "problem option")
    data = dataclasses.replace(data, problem_options=options)
    run_options = RunOptions(
        "transformer", saved_hparams=hparams.values(), problem=name, random_seed=0
    )
    with tempfile.TemporaryDirectory() as scratch, new_run(target) as folder:
        t2t_records.save_assets(problem, Path(scratch))
        if (size := load_vocabulary(Path(scratch)).size) != len(values["embedding"]):
            raise UsageError(
                f"The vocabulary has {size} entries, and the model {len(values['embedding'])}. Name"
                " the one that it was trained with: --problem_options=vocab_file=FILE."
            )
        add_checkpoint(folder, values, {"hparams": hparams.values(), "weights": weights})
        settings = Settings(run_options, data)
        RunDir(folder).describe(settings, config_text(settings), Path(scratch))


def _convert_hparams(source: Path) -> HParams:
    t2t_hparams = storage.read_json(source / "hparams.json")
    if not isinstance(t2t_hparams, dict) or "hidden_size" not in t2t_hparams:
        raise UsageError(f"{source} has no hparams.json of Tensor2Tensor's. Give its --output_dir.")
    refuse_other_variants(t2t_hparams)
    hparams = registry.hparams("transformer_base")
    rate = t2t_hparams.pop("learning_rate", 0.0)
    hparams.parse(
        {"problem": None, **{name: t2t_hparams[name] for name in hparams if name in t2t_hparams}}
    )
    if hparams.learning_rate_schedule == "legacy":
        hparams.learning_rate, hparams.learning_rate_constant = rate, None
        hparams.learning_rate_decay_scheme = t2t_hparams.get("learning_rate_decay_scheme", "noam")
    if "linear_decay" in hparams.learning_rate_schedule:  # Tensor2Tensor ends it at train_steps.
        hparams.learning_rate_decay_start = max(
            hparams.train_steps - hparams.learning_rate_decay_steps, 0
        )
    if hparams.optimizer.lower() != "adam":
        log.warning(
            f"The state of optimizer={hparams.optimizer} is not converted; Adam starts afresh."
        )
    hparams.optimizer = "adam"
    return hparams


def _convert_variables(checkpoint: Checkpoint, hparams: HParams) -> tuple[Arrays, list[str]]:
    """Returns the values of all t2x variables by name, and the names of the model's weights."""
    reader, shapes, used = checkpoint.reader(), checkpoint.shapes(), set[str]()
    saved = {_TF2_NAME_INFIX.sub("", name): name for name in shapes}

    def read_weight(name: str) -> np.ndarray:
        if name not in saved:
            raise UsageError(
                f"{checkpoint.prefix} has no {name}: it is not a standard Transformer."
            )
        used.add(name)
        return reader.get_tensor(saved[name])

    def moment_reader(suffix: str) -> Callable[[str], np.ndarray]:
        def read(name: str) -> np.ndarray:
            slots = [slot for slot in (f"training/{name}{suffix}", name + suffix) if slot in saved]
            return reader.get_tensor(saved[slots[0]]) if slots else np.zeros_like(read_weight(name))

        return read

    shards = [match for match in map(_EMBEDDING_SHARD.fullmatch, saved) if match]
    prefix = shards[0][1] if shards else "transformer/symbol_modality/shared/weights_"
    embedding = [f"{prefix}{n}" for n in range(max(len(shards), 1))]
    read_weight(_TARGET_SPACE_EMBEDDING)
    # Only the problem's own row of this table ever had a gradient, so Adam's second moment
    # identifies that row. If no moments were saved, this gives row 0.
    target_space_id = int(moment_reader("/Adam_1")(_TARGET_SPACE_EMBEDDING).sum(1).argmax())
    values = _rename_and_fuse(read_weight, hparams, embedding, target_space_id)
    weights = sorted(values)
    model_names = (n for n in saved if n.startswith("transformer/") and "/Adam" not in n)
    if extra := sorted(set(model_names) - used):
        raise UsageError(f"{checkpoint.prefix} has {extra[0]}, which t2x's Transformer lacks.")
    for suffix in ("/Adam", "/Adam_1"):
        moments = _rename_and_fuse(moment_reader(suffix), hparams, embedding, target_space_id)
        values.update({name + suffix: value for name, value in moments.items()})
    for n in (1, 2):
        power, start = f"beta{n}_power", hparams[f"optimizer_adam_beta{n}"]
        found = [name for name in (f"training/{power}", power) if name in saved]
        values[power] = np.asarray(reader.get_tensor(found[0]) if found else start, np.float32)
    return {**values, "global_step": np.asarray(checkpoint.step, np.int64)}, weights


def _rename_and_fuse(
    read: Callable[[str], np.ndarray], hparams: HParams, shards: list[str], target_space_id: int
) -> Arrays:
    """Reads Tensor2Tensor's variables under t2x's names, concatenating those that t2x fuses."""
    values = {
        "embedding": np.concatenate([read(name) for name in shards]),
        "source_bias": read(_TARGET_SPACE_EMBEDDING)[target_space_id],
    }

    def norm(t2x_scope: str, t2t_scope: str) -> None:
        for part in ("scale", "bias"):
            values[f"{t2x_scope}/norm/{part}"] = read(
                f"{t2t_scope}/layer_prepostprocess/layer_norm/layer_norm_{part}"
            )

    def attention(t2x_scope: str, t2t_scope: str, groups: list[str]) -> None:
        norm(t2x_scope, t2t_scope)
        for group, parts in [*zip(groups, groups, strict=True), ("output", ["output_transform"])]:
            kernels = [read(f"{t2t_scope}/multihead_attention/{part}/kernel") for part in parts]
            values[f"{t2x_scope}/{group}/kernel"] = np.concatenate(kernels, 1)

    for stack in ("encoder", "decoder"):
        norm(stack, f"{_BODY}/{stack}")
        for n in range(hparams[f"num_{stack}_layers"] or hparams.num_hidden_layers):
            t2x_scope, t2t_scope = f"{stack}/layer_{n}", f"{_BODY}/{stack}/layer_{n}"
            attention(f"{t2x_scope}/self", f"{t2t_scope}/self_attention", ["qkv"])
            if stack == "decoder":
                attention(f"{t2x_scope}/cross", f"{t2t_scope}/encdec_attention", ["q", "kv"])
            norm(f"{t2x_scope}/ffn", f"{t2t_scope}/ffn")
            layers = {"widen": "conv1", "narrow": "conv2"}
            for layer, part in itertools.product(layers, ("kernel", "bias")):
                values[f"{t2x_scope}/ffn/{layer}/{part}"] = read(
                    f"{t2t_scope}/ffn/{layers[layer]}/{part}"
                )
    return values

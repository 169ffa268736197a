"""A `t2x.Problem` that gets its data from one of Tensor2Tensor's."""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf
from tensor2tensor.data_generators import text_encoder
from tensor2tensor.data_generators.problem import Problem as T2TProblem
from tensor2tensor.layers.modalities import ModalityType
from tensor2tensor.utils import hparam, hparams_lib, registry

from t2x.compat.tensor2tensor import batches, datagen, vocabulary_files
from t2x.compat.tensor2tensor import hparams as t2t_hparams
from t2x.compat.tensor2tensor.flags import set_flags
from t2x.compat.tensor2tensor.layout import Layout
from t2x.compat.tf1 import tf1_behavior
from t2x.config.hparams import HParams
from t2x.config.options import DataOptions
from t2x.data.description import Description, named_outputs
from t2x.data.files.columns import TEXT
from t2x.data.input_context import InputContext
from t2x.data.input_reader import InputReader
from t2x.data.pipeline.example_batches import count_dataset
from t2x.data.problem import Problem, feature_spec
from t2x.data.types import Arrays, Decoded, Options, RawInput, Scores, Specs, Tensors
from t2x.errors import UsageError
from t2x.estimator.internals import without_autograph
from t2x.metrics.bleu import translation_scores
from t2x.system import storage
from t2x.system.seeding import seeded


class Tensor2TensorProblem(Problem):
    """Generates, reads, encodes and decodes data with a problem from Tensor2Tensor's registry.

    Attributes:
        t2t_name: The name in that registry.
        model_hparams: The run's hparams, on which a problem's encoders and modalities may depend.
        decode_hparams: Tensor2Tensor's decode hparams.
    """

    t2t_name: ClassVar[str]

    def __init__(self, data: DataOptions | None = None) -> None:
        super().__init__(data)
        self.model_hparams, self.decode_hparams = HParams(), t2t_hparams.decode_hparams("")
        set_flags(
            problem=self.t2t_name, data_dir=self.data.data_dir, tmp_dir=datagen.tmp_dir(self.data)
        )
        self._bound: dict[str, hparam.HParams] = {}
        self._files = batches.TrainingFiles(0, 0)

    def default_options(self) -> Options:
        return {"decode_in_evaluation": False}

    @property
    def decodes_in_evaluation(self) -> bool:  # type: ignore[override]
        return self.options.decode_in_evaluation

    @property
    def has_text_inputs(self) -> bool:  # type: ignore[override]
        return self.layout.reads_text

    @property
    def has_metrics(self) -> bool:  # type: ignore[override]
        layout = self.layout
        return layout.writes_class or (layout.writes_text and layout.has_inputs)

    @property
    def layout(self) -> Layout:
        """Which of the problem's features are token ids or class labels."""
        return Layout.of(self.t2t_hparams().problem_hparams)

    def t2t_hparams(self, hparams: HParams | None = None) -> hparam.HParams:
        """Returns Tensor2Tensor's hparams, with their `problem` and `problem_hparams` set."""
        hparams = hparams or self.model_hparams
        key = storage.to_json(hparams.values())
        if key not in self._bound:
            self._bound[key] = self._bind(hparams)
        return self._bound[key]

    def prepare(self, assets: Path | None = None) -> None:
        data_dir, problem = self.data.data_dir, self._new_t2t_problem()
        datagen.ensure_data(problem, self.data)
        for changed in vocabulary_files.changed_files(assets, data_dir) if assets else ():
            raise UsageError(
                f"{changed} is not the file that this run was trained with, which is kept in"
                f" {assets}. Give the --data_dir that the run was trained on."
            )
        self._copies = tempfile.TemporaryDirectory(prefix="t2x-")
        self.assets, self._bound = Path(self._copies.name), {}
        with vocabulary_files.copying_files_read(data_dir, self.assets):
            self.t2t_hparams()
        files = datagen.record_files(problem, data_dir, "train")
        records = tf.compat.v1.io.tf_record_iterator
        sample = [sum(1 for _ in itertools.islice(records(f), 1_000_000)) for f in files[:2]]
        self._files = batches.TrainingFiles(len(files), len(files) * max(sample, default=0))

    def describe(self) -> Description:
        layout, sizes = self.layout, self.t2t_hparams().problem_hparams.vocab_size
        is_packed = "targets_segmentation" in self.t2t_hparams().problem_hparams.modality
        if layout.reads_text and layout.writes_class:
            return Description(vocab_size=sizes["inputs"], num_classes=sizes["targets"])
        # t2x's models have one vocabulary, and would attend across the examples of a packed row.
        if layout.writes_text and sizes.get("inputs") == sizes["targets"] and not is_packed:
            return Description(vocab_size=sizes["targets"])
        return Description()

    def overview(self) -> dict[str, str]:
        found = self.t2t_hparams().problem_hparams
        features = [
            f"{name} ({modality}{f', {size:,} ids' if (size := found.vocab_size.get(name)) else ''})"
            for name, modality in found.modality.items()
        ]
        return {
            "Records": f"{self._files.files:,} training files in {self.data.data_dir}",
            "Features": ", ".join(features),
        }

    def parts(self) -> int:
        return self._files.parts()

    def batches(self, split: str, hparams: HParams, reading: InputContext) -> tf.data.Dataset:
        bound = self.t2t_hparams(hparams)
        if not datagen.record_files(bound.problem, bound.data_dir, split) and split != "train":
            pattern = bound.problem.filepattern(bound.data_dir, split)
            raise UsageError(f"No file matches {pattern}. Check --data_dir, or use another split.")
        if reading.seed is None:
            found = batches.evaluation_batches(bound, split, reading)
        else:
            found = batches.training_batches(bound, reading, self._files)
        return found.map(without_autograph(self.layout.from_t2t))

    def count_examples(self, split: str, hparams: HParams, patience: float) -> int | None:
        bound = self.t2t_hparams(hparams)

        def examples() -> tf.data.Dataset:
            with tf1_behavior(), seeded(self.name):
                return bound.problem.dataset(split, bound.data_dir, hparams=bound)

        # Training would wait for ever for its first batch.
        context = InputContext(seed=1, part=0)
        if not count_dataset(lambda: self.batches(split, hparams, context).take(1), np.inf):
            raise UsageError(
                f"The problem {self.name} gives no training batch. Check that it generated"
                " examples, and that the hparam max_length does not drop them all."
            )
        is_quick = self._files.records < 10_000 * patience
        return count_dataset(examples, patience) if is_quick else None

    def count_tokens(self, features: Tensors, labels: Tensors) -> tf.Tensor | None:
        return tf.math.count_nonzero(labels) if self.layout.writes_text else None

    def input_reader(self) -> InputReader:
        return InputReader(self, [TEXT] * self.layout.reads_text, keeps_lines=True)

    def parse_input(self, line: str, path: Path, number: int) -> RawInput:
        return line.strip() or (None if self.layout.has_inputs else "")

    def input_spec(self, hparams: HParams) -> Specs:
        if self.layout.reads_text and not self._other_features():
            return {"inputs": tf.TensorSpec([None, None], tf.int32)}
        with tf.Graph().as_default():
            return feature_spec(self.batches("eval", hparams, InputContext()))

    def encode(self, inputs: Sequence[RawInput]) -> Arrays:
        if not self.layout.reads_text or self._other_features():
            raise UsageError(
                f"The inputs of the problem {self.name} are more than a line of text. Decode its"
                " records with --decode_split=eval, or export the model and send it tf.Examples."
            )
        if not all(isinstance(text, str) for text in inputs):
            raise UsageError(f"The problem {self.name} predicts from text. Give a list of str.")
        settings, encoder = self.decode_hparams, self._encoder("inputs")
        limit = settings.max_input_size - 1 if settings.max_input_size > 0 else None
        end = max(settings.multiproblem_task_id, text_encoder.EOS_ID)
        rows = [[*encoder.encode(text)[:limit], end] for text in inputs]
        width = max(map(len, rows))
        return {"inputs": np.array([row + [0] * (width - len(row)) for row in rows], np.int32)}

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        prediction = named_outputs(prediction)
        record = {"outputs": self._readable("targets", prediction["outputs"])}
        if "inputs" in features:
            record["inputs"] = self._readable("inputs", features["inputs"])
        if label is not None:
            record["targets"] = self._readable("targets", label)
        if np.size(prediction.get("scores", ())) == 1:
            record["score"] = np.asarray(prediction["scores"]).item()
        if "beams" in prediction:
            record["beams"] = [
                {"outputs": self._readable("targets", ids), "score": float(score)}
                for ids, score in zip(prediction["beams"], prediction["beam_scores"], strict=True)
            ]
        return record

    def score(self, records: Sequence[Decoded]) -> Scores:
        if not self.has_metrics:
            return {}
        outputs, targets = ([str(each[key]) for each in records] for key in ("outputs", "targets"))
        if self.layout.writes_class:
            return {"accuracy": float(np.mean(np.array(outputs) == np.array(targets)))}
        return translation_scores(outputs, targets)

    def serving_inputs(self, hparams: HParams) -> tuple[dict[str, tf.Tensor], Tensors]:
        bound = self._bind(hparams)  # serving_input_fn changes the problem, so it gets its own.
        with tf1_behavior():
            receiver = bound.problem.serving_input_fn(bound)
        features = dict(receiver.features)
        return receiver.receiver_tensors, self.layout.from_t2t(features, None)[0]

    def _new_t2t_problem(self) -> T2TProblem:
        with tf1_behavior():
            return registry.problem(self.t2t_name)

    def _bind(self, hparams: HParams) -> hparam.HParams:
        data_dir = self.data.data_dir
        if self.assets and vocabulary_files.changed_files(self.assets, data_dir):
            data_dir = str(self.assets)
        with tf1_behavior():
            result = t2t_hparams.to_t2t(hparams)
            result.del_hparam("data_dir")
            result.add_hparam("data_dir", data_dir)
            hparams_lib.add_problem_hparams(result, self._new_t2t_problem())
        return result

    def _other_features(self) -> list[str]:
        """Returns the features, such as `context`, that a model reads besides the inputs."""
        modality = self.t2t_hparams().problem_hparams.modality
        return [name for name in modality if not name.startswith(("inputs", "targets"))]

    def _encoder(self, name: str) -> text_encoder.TextEncoder:
        encoders = self.t2t_hparams().problem_hparams.vocabulary
        return encoders.get(name if self.layout.has_inputs else "targets")

    def _readable(self, name: str, value: np.ndarray) -> object:
        """Returns a feature as text, as an image, or else as the array that it is."""
        layout, settings, ids = self.layout, self.decode_hparams, np.ravel(value).tolist()
        is_text = layout.reads_text if name == "inputs" else layout.writes_text
        if not (is_text or (name == "targets" and layout.writes_class)):
            is_image = self.t2t_hparams().problem_hparams.modality.get(name) == ModalityType.IMAGE
            return np.asarray(value, np.uint8) if is_image else value
        if is_text and not settings.skip_eos_postprocess and not settings.identity_output:
            ids = list(itertools.takewhile(text_encoder.EOS_ID.__ne__, ids))
        if settings.identity_output or not (encoder := self._encoder(name)):
            return " ".join(map(str, ids))
        # A MultiProblem's task ids come after those of its vocabulary.
        is_mixture = hasattr(self.t2t_hparams().problem, "task_list")
        return encoder.decode([n for n in ids if not is_mixture or n < encoder.vocab_size])

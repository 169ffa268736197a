"""`t2x.Predictor`, which loads a trained run once and then predicts from Python."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from t2x.config.gin_scope import GinBindings
from t2x.config.options import DataOptions, DecodeOptions, DeviceOptions, RunOptions, Settings
from t2x.config.overrides import Overrides
from t2x.data.input_reader import Input
from t2x.data.types import Decoded, RawInput
from t2x.errors import UsageError
from t2x.inference import outputs
from t2x.inference.as_published import load_published, published_model_fn
from t2x.inference.decoder import Decoder
from t2x.inference.records import record_of
from t2x.inference.saved import opened_run
from t2x.inference.sessions import LocalRunConfig
from t2x.run_dir.choice import checkpoint_to_predict_with
from t2x.run_dir.directory import RunDir
from t2x.system import process


class Predictor:
    """Loads a trained model and predicts from raw inputs, such as texts or image paths.

    It needs only the run directory, and the run's --usr_dir if it had one. It does not read the
    training data. Call `close` when you are done, or use it in a `with` statement.

    Args:
        run_dir: The --output_dir of the run.
        decode_hparams: Overrides of the run's decode hparams, such as `"beam_size=1"`.
        checkpoint: A step, `"best"`, `"latest"` or the path of a checkpoint. The default is the
            best, or the latest if the run has no best.
        devices: The device and the thread counts to use.
        pretrained: In place of `run_dir`, a published model to run as it is: a folder, or a name on
            the Hugging Face Hub.
        problem: With `pretrained`, a problem's name. The default follows from the model's head.
        problem_options: With `pretrained`, that problem's options.

    Attributes:
        step: The global step of the checkpoint that was loaded, or 0 for a published model.

    Raises:
        UsageError: If the directory holds no run, or the checkpoint does not exist.
    """

    def __init__(
        self,
        run_dir: str | Path | None = None,
        decode_hparams: Overrides = "",
        checkpoint: str | int | None = None,
        devices: DeviceOptions | None = None,
        *,
        pretrained: str | Path | None = None,
        problem: str | None = None,
        problem_options: Overrides = "",
    ) -> None:
        process.keep_freed_memory()
        devices = devices or DeviceOptions()
        if pretrained and run_dir is None and checkpoint is None:
            names = RunOptions(pretrained=str(pretrained), problem=problem)
            data, decode = (
                DataOptions(problem_options=problem_options),
                DecodeOptions(decode_hparams),
            )
            model_fn = published_model_fn(Settings(names, data, decode=decode))
            self._decoder = Decoder(model_fn, LocalRunConfig(str(model_fn.problem.assets), devices))
            self.step, self._bindings = 0, GinBindings("")
            load_published(self._decoder.inference, model_fn)
            return
        if run_dir is None or pretrained or problem or problem_options:
            raise UsageError(
                "Give Predictor either a run directory and any checkpoint, or pretrained=NAME and any"
                " problem."
            )
        run = RunDir(run_dir)
        config = LocalRunConfig(str(run.path), devices)
        with opened_run(run, decode_hparams) as (model_fn, self._bindings):
            self._decoder = Decoder(model_fn, config)
        with checkpoint_to_predict_with(run, checkpoint) as found:
            self.step = found.step
            self._decoder.inference.restore(found)

    def predict(self, inputs: str | Path | Iterable[RawInput]) -> Any:
        """Predicts the output for each input.

        Args:
            inputs: A DataFrame or a list of dicts with the training data's columns, a list of raw
                inputs such as texts, the `Path` of a file to decode, or a single string.

        Returns:
            A list with an output for each input, in the same order. For a single string, it returns
            that string's output alone.

        Raises:
            UsageError: If `inputs` is a dict, or an input does not fit the problem's features.
        """
        if isinstance(inputs, str):
            return self.predict([inputs])[0]
        return [decoded["outputs"] for _, decoded in self._decode(inputs)]

    def predict_records(self, inputs: Path | Iterable[RawInput]) -> list[Decoded]:
        """Predicts for each input, and returns the details along with the output.

        Args:
            inputs: As for `predict`, but not a single string.

        Returns:
            For each input, the dict that the decoder writes to a JSON Lines file: the input's own
            columns, "outputs", and any "scores", "probabilities", "beams" and other outputs of the
            model, which are NumPy values. "score" repeats "scores".

        Raises:
            UsageError: If `inputs` is a single string or dict, and not a list.
        """
        top_k = self._decoder.decode_hparams.top_k
        return [
            {
                **{k: decoded[k] for k in ("score", "pictures") if k in decoded},
                **record_of(given, decoded, top_k),
            }
            for given, decoded in self._decode(inputs)
        ]

    def _decode(self, inputs: Path | Iterable[RawInput]) -> Iterator[tuple[Input, Decoded]]:
        if isinstance(inputs, str | dict):
            raise UsageError("Give a list of inputs, even if there is only one.")
        problem = self._decoder.problem
        with self._bindings.active():
            if isinstance(inputs, Path):
                given = outputs.inputs_in(problem, inputs)
            else:
                given = problem.input_reader().from_memory(inputs)
            yield from outputs.decode_inputs(self._decoder, given)

    def close(self) -> None:
        """Frees the model's memory."""
        self._decoder.inference.close()

    def __enter__(self) -> "Predictor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

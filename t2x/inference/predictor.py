"""`t2x.Predictor`, which loads a trained run once and then predicts from Python."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from t2x.config.gin_files import other_bindings
from t2x.config.gin_scope import GinBindings
from t2x.config.options import DeviceOptions
from t2x.config.overrides import Overrides
from t2x.data.types import Decoded, RawInput
from t2x.errors import UsageError
from t2x.inference.decoder import Decoder
from t2x.inference.saved import run_code, saved_model_fn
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

    Attributes:
        step: The global step of the checkpoint that was loaded.

    Raises:
        UsageError: If the directory holds no run, or the checkpoint does not exist.
    """

    def __init__(
        self,
        run_dir: str | Path,
        decode_hparams: Overrides = "",
        checkpoint: str | int | None = None,
        devices: DeviceOptions | None = None,
    ) -> None:
        process.keep_freed_memory()
        run = RunDir(run_dir)
        config = LocalRunConfig(str(run.path), devices or DeviceOptions())
        with run_code(run):
            self._bindings = GinBindings(other_bindings(run.config))
            with self._bindings.active():
                self._decoder = Decoder(saved_model_fn(run, decode_hparams), config)
        with checkpoint_to_predict_with(run, checkpoint) as found:
            self.step = found.step
            self._decoder.inference.restore(found)

    def predict(self, inputs: str | Iterable[RawInput]) -> Any:
        """Predicts the output for each input.

        Args:
            inputs: A list of raw inputs in the form that the problem takes, or a single string.

        Returns:
            A list with an output for each input, in the same order. For a single string, it returns
            that string's output alone.

        Raises:
            UsageError: If `inputs` is a dict, or an input does not fit the problem's features.
        """
        if isinstance(inputs, str):
            return self.predict([inputs])[0]
        return [record["outputs"] for record in self.predict_records(inputs)]

    def predict_records(self, inputs: Iterable[RawInput]) -> list[Decoded]:
        """Predicts for each input, and returns the details along with the output.

        Args:
            inputs: A list of raw inputs in the form that the problem takes.

        Returns:
            A dict for each input, with the output under "outputs". If the model provides them, it also
            has "score" and "beams".

        Raises:
            UsageError: If `inputs` is a single string or dict, and not a list.
        """
        if isinstance(inputs, str | dict):
            raise UsageError("Give a list of inputs, even if there is only one.")
        with self._bindings.active():
            records = list(self._decoder.decode_inputs(inputs))
        return [{k: v for k, v in record.items() if k != "targets"} for record in records]

    def close(self) -> None:
        """Frees the model's memory."""
        self._decoder.inference.close()

    def __enter__(self) -> "Predictor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

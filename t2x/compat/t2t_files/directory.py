"""Reads the settings that t2t-trainer saved in its --output_dir."""

from pathlib import Path

from t2x import registry
from t2x.compat import t2t_names, t2t_package
from t2x.config.options import RunOptions
from t2x.config.plugins import Bindings
from t2x.errors import UsageError
from t2x.system import storage

_OWN_FLAGS = "flags_t2t.txt"
_PATHS = {"t2t_usr_dir": ("run", "usr_dir"), "data_dir": ("data", "data_dir")}


def is_t2t_directory(folder: Path) -> bool:
    """Returns whether t2t-trainer has written to `folder`."""
    return (folder / _OWN_FLAGS).exists()


def saved_flags(folder: Path) -> dict[str, str]:
    """Returns the flags that had a value when t2t-trainer last ran in `folder`, by name."""
    files = [file for file in (folder / "flags.txt", folder / _OWN_FLAGS) if file.exists()]
    lines = [line for file in files for line in file.read_text("utf-8", "replace").splitlines()]
    pairs = (line.removeprefix("--").partition("=") for line in lines)
    return {name: value for name, _, value in pairs if value not in ("", "None")}


class TrainingDirectory:
    """A `ForeignRun` that t2t-trainer wrote."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.advice = (
            f"{folder} was written by Tensor2Tensor, and is not a t2x run yet. Continue its"
            " training with t2x-trainer, or make a new run of it with t2x-convert."
        )

    def bindings(self, names: RunOptions | None = None) -> Bindings:
        """Returns the names, hparams and paths with which Tensor2Tensor trained.

        Raises:
            UsageError: If the tensor2tensor package, or the user's code for `names`, is missing.
        """
        if not t2t_package.is_installed():
            raise UsageError(
                f"{self._folder} was written by Tensor2Tensor. t2x-convert can make a t2x run of a standard"
                f" Transformer. Any other use needs the tensor2tensor package. {t2t_package.HOW_TO_INSTALL}"
            )
        flags = saved_flags(self._folder)
        keys = [key for key in ("model", "hparams_set", "problem") if key in flags]
        found: Bindings = {("run", key): t2t_package.as_t2t(flags[key]) for key in keys}
        for flag, option in _PATHS.items():
            if flag in flags and Path(flags[flag]).expanduser().exists():
                found[option] = flags[flag]
        if names:
            self._check_registered(names)
        hparams = storage.read_json(self._folder / "hparams.json")
        if hparams and names and names.hparams_set:
            # The file also has the command's settings, and there `problem` is the text of an object.
            defined = {*registry.hparams(names.hparams_set)} - {"problem", "train_steps"}
            found["run", "saved_hparams"] = {k: v for k, v in hparams.items() if k in defined}
        elif not hparams and "hparams" in flags:
            found["run", "hparams"] = flags["hparams"]
        return found

    def _check_registered(self, names: RunOptions) -> None:
        kinds = {"problem": names.problem, "model": names.model, "hparams set": names.hparams_set}
        for kind, name in kinds.items():
            if name and t2t_package.is_t2t(name) and not t2t_names.has(kind, name):
                raise UsageError(
                    f"Tensor2Tensor trained {self._folder} with the {kind}"
                    f" {name.removeprefix(t2t_package.PREFIX)}, which is not registered. Give the"
                    " --t2t_usr_dir that defines it. t2x-convert can make a t2x run of a standard"
                    " Transformer without that code."
                )

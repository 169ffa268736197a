"""Reads and writes sweep.json, which holds all the state needed to resume a sweep."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from t2x.errors import UsageError
from t2x.system import storage, url_secrets

FORMAT_VERSION = 1

# The range of one hparam: either "choices", or "low", "high", "scale" and "points".
Range: TypeAlias = dict[str, Any]


@dataclass
class Trial:
    """One training run of a sweep.

    Attributes:
        number: The trial's number, which names its run directory.
        hparams: The values that it tries.
        state: One of "running", "finished", "pruned" and "failed".
        scores: A `[step, score]` pair for each evaluation.
    """

    number: int
    hparams: dict[str, Any]
    state: str = "running"
    scores: list[list[float]] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The name of the trial's run directory."""
        return f"trial-{self.number}"


@dataclass
class Ledger:
    """The saved state of a sweep.

    Attributes:
        flags: The flags that the sweep was started with.
        cwd: The working directory that it was started in.
        ranges: The range of each swept hparam.
        first: The number of the first trial. It is above 0 if the sweep was restarted after all of
            its trials failed.
        trials: The trials that have started.
    """

    flags: dict[str, Any]
    cwd: str
    ranges: dict[str, Range] = field(default_factory=dict)
    first: int = 0
    trials: list[Trial] = field(default_factory=list)

    @property
    def seeds(self) -> int:
        """How many consecutive trials have the same hparams, each with the next seed."""
        return self.flags.get("seeds", 1)

    def settings(self) -> list[list[Trial]]:
        """Returns the trials of each setting of the hparams."""
        return [self.trials[n : n + self.seeds] for n in range(0, len(self.trials), self.seeds)]

    @staticmethod
    def read(folder: Path) -> "Ledger | None":
        """Returns the state saved in `folder`, or None if no sweep has started there."""
        saved = storage.read_json(folder / "sweep.json")
        if saved is None:
            return None
        if not isinstance(saved, dict) or not {"format_version", "trials"} <= saved.keys():
            raise UsageError(f"{folder}/sweep.json is not t2x's. Choose another --output_dir.")
        if saved.pop("format_version") > FORMAT_VERSION:
            raise UsageError(f"{folder} was made by a newer t2x. Upgrade t2x to use it.")
        saved = url_secrets.in_strings(_with_secrets, saved)
        return Ledger(**{**saved, "trials": [Trial(**trial) for trial in saved["trials"]]})

    def write(self, folder: Path) -> None:
        """Writes the state to sweep.json in `folder`."""
        saved = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        storage.write_json(folder / "sweep.json", url_secrets.hidden_in(saved))


def _with_secrets(text: str) -> str:
    """Prefers a URL that this command was given to one that an earlier release stored."""
    return url_secrets.revealed(url_secrets.remember(text, replace=False))

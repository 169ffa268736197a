"""Connects this package to the rest of t2x, which never names it."""

import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from t2x.compat import t2t_flags, t2t_names, t2t_package
from t2x.compat.t2t_files import directory
from t2x.config.hparams import HParams
from t2x.config.options import DataOptions, RunOptions
from t2x.config.plugins import ForeignRun, Plugin
from t2x.errors import UsageError
from t2x.system.urls import is_url

_FACTOR = "learning-rate factor"


class _OldCode(Plugin):
    """Runs TensorFlow 1 code in a --usr_dir, and Tensor2Tensor's code, flags and files.

    Most hooks import their work only when they have any, so that other users do not wait for it.
    """

    def entry(self, kind: str, name: str) -> Callable[..., Any] | None:
        if (kind, name) == (_FACTOR, "legacy"):
            from t2x.compat.t2t_files.variants import legacy_rate

            return legacy_rate
        return t2t_names.entry(kind, name)

    def names(self, kind: str) -> Mapping[str, Sequence[str]]:
        names = ["legacy"] if kind == _FACTOR else t2t_names.names(kind)
        heading = (
            f"From Tensor2Tensor, with {t2t_package.PREFIX} in front where t2x has the name too"
        )
        return {heading: names} if names else {}

    def advice(self, kind: str) -> str:
        if kind not in t2t_names.KINDS or t2t_package.is_installed():
            return ""
        return f"Tensor2Tensor's need its package. {t2t_package.HOW_TO_INSTALL}"

    def qualified(
        self, names: RunOptions, data: DataOptions, hparams: HParams | None
    ) -> RunOptions:
        return t2t_names.with_prefixes(names, data, hparams)

    def facts(self, names: RunOptions) -> dict[str, str]:
        return {"Names": text} if (text := t2t_names.explanation(names)) else {}

    def importing(
        self, files: Sequence[Path], is_folder: bool
    ) -> contextlib.AbstractContextManager[None]:
        from t2x.compat.tf1 import usr_dir

        return usr_dir.importing(files, is_folder)

    def translated(
        self, argv: Sequence[str], command: str, flags: Collection[str]
    ) -> Sequence[str]:
        return t2t_flags.translate(argv, command, flags)

    def foreign_run(self, folder: Path) -> ForeignRun | None:
        return directory.TrainingDirectory(folder) if directory.is_t2t_directory(folder) else None

    def problem_class(self, name: str, data: DataOptions, assets: Path | None) -> type | None:
        from t2x.compat.t2t_files import records

        if not t2t_package.is_t2t(name):
            return records.kind_of(data.data_dir, name, assets)
        if is_url(data.data_dir):
            raise UsageError(
                f"--data_dir: Tensor2Tensor's problem {name} cannot read {data.data_dir}. Copy its"
                " files to each machine, and give that folder."
            )
        return None

    def adopt(self, problem: Any) -> None:
        from t2x.compat.t2t_files import records

        records.adopt(problem)

    def imported_vocabulary(self, file: Path, lines: list[str]) -> dict[str, Any] | None:
        from t2x.compat.t2t_files import vocabularies

        return vocabularies.saved_form(file, lines)

    def vocabulary(self, saved: Mapping[str, Any]) -> Any:
        from t2x.compat.t2t_files import vocabularies

        return vocabularies.load(saved)


PLUGIN = _OldCode()

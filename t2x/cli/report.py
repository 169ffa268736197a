"""t2x-report: compares runs in a table, and optionally in an HTML page."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.cells import cell_len, set_cell_size

from t2x.cli.exits import command
from t2x.cli.flags import Command, options_from_flags
from t2x.config.options import OptionGroup, option
from t2x.errors import UsageError
from t2x.metrics.examples import class_rows
from t2x.report.groups import advice, goal_of, group_table, ranked, verdicts
from t2x.report.page import page
from t2x.report.summary import Summary, find_runs, notes, table
from t2x.run_dir.best import Goal
from t2x.system import ownership
from t2x.system.console import log


@dataclass(frozen=True)
class ReportFlags(OptionGroup):
    """Reporting"""

    html: str | None = option(
        None, "Also write a page with curves, errors and samples here.", path=True
    )
    metric: str = option(
        "",
        "The metric that ranks the runs. Default: the one that chose their checkpoints, unless that is a"
        " loss that they may define differently.",
    )


COMMAND = Command(
    "t2x-report",
    "Compares runs or folders of runs, and says whether their differences are more than noise.",
    [ReportFlags],
    arguments="RUN...",
)


@command
def main(argv: Sequence[str]) -> None:
    flag_values, paths = COMMAND.parse(argv)
    options = options_from_flags(ReportFlags, flag_values)
    target = options.html
    if target and Path(target).is_dir():
        raise UsageError(f"--html: {target} is a folder. Name a file: --html=report.html.")
    if target:
        ownership.check_replaceable(Path(target).resolve(), "--html")
    runs = find_runs(paths or ["runs"])
    goal = goal_of(runs, options.metric)
    _print_table(rows := table(runs))
    for note in notes(rows[0]):
        print(note)
    print_comparison(runs, goal)
    if len(runs) == 1:
        name = "test" if runs[0].examples("test").rows else goal.set_name
        if rows := class_rows(runs[0].examples(name)):
            print(f"\nThe classes of {name}:")
            _print_table(rows)
    if target:
        with ownership.writing(Path(target), "--html") as partial:
            partial.write_text(page(runs, options.metric), encoding="utf-8")
        log.info(f"Wrote {target}")


def print_comparison(runs: Sequence[Summary], goal: Goal) -> None:
    """Prints the mean of each group of seeds, and whether the best group's lead is more than noise."""
    groups = ranked(runs, goal)
    if rows := group_table(groups, goal):
        print("\nMeans over seeds, with 95% intervals:")
        _print_table(rows)
    compared = list(verdicts(groups, goal))
    for sentence, lines in compared:
        print("\n  ".join([f"\n{_printable(sentence)}", *map(_printable, lines)]))
    for line in advice(groups) if compared else ():
        print(line)


def _print_table(cells: Sequence[Sequence[str]]) -> None:
    rows = [[_printable(cell) for cell in row] for row in cells]
    lines, transposed = _aligned(rows), _aligned(list(zip(*rows, strict=True)))
    too_wide = sys.stdout.isatty() and len(lines[0]) > shutil.get_terminal_size().columns
    print("\n".join(transposed if too_wide and len(transposed[0]) < len(lines[0]) else lines))


def _printable(cell: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in cell)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Returns a line for each row, with every column padded to the same display width."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [set_cell_size(cell, width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return lines


if __name__ == "__main__":
    raise SystemExit(main())

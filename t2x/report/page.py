"""Builds a self-contained HTML report. Text from runs is escaped, and scripts are disallowed."""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

from t2x.errors import require
from t2x.report import groups as grouping
from t2x.report import markup, mistakes
from t2x.report.groups import Group
from t2x.report.summary import Summary, notes, table, title_of
from t2x.run_dir.best import Goal
from t2x.system import storage
from t2x.system.console import number

_COLUMNS = ("picture", "inputs", "targets", "outputs")
_MAX_SAMPLES, _MAX_CELL_CHARACTERS, _MAX_CURVES = 20, 600, 8
_MAX_ANALYSES, _GREY = 3, "#bbbbbb"
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>t2x report</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; margin: 2em; color: #222; background: #fff }
body { overflow-wrap: anywhere }
section { margin-bottom: 1.5em; max-height: 26em; overflow: auto; width: fit-content; max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .3em .8em; border-bottom: 1px solid #ddd }
th, td { white-space: nowrap }
tr:first-child th { position: sticky; top: 0; background: #fff; z-index: 1 }
.texts td { white-space: pre-wrap; overflow-wrap: break-word; max-width: 36em }
.matrix { max-height: 90vh }
.matrix:has(tr:nth-child(22)) { font-size: 11px }
.matrix th, .matrix td { padding: 0 3px; border: 1px solid #eee; text-align: center; font-weight: 400 }
.matrix th:first-child { position: sticky; left: 0; background: #fff; text-align: right }
.matrix tr:first-child th { vertical-align: bottom }
.matrix span { writing-mode: vertical-rl; transform: rotate(180deg); padding: 3px 0 }
td img { min-height: 72px; max-width: 100%; image-rendering: pixelated }
figure { display: inline-block; margin: 0 1em 1em 0; max-width: 100% }
figure img { width: 25em; max-width: 100% }
figcaption, summary { font-weight: 600 }
figcaption { text-align: center }
summary { cursor: pointer; font-size: 1.25em; margin: .8em 0 }
</style>
"""


def page(runs: Sequence[Summary], metric: str = "") -> str:
    """Returns the HTML page: the answer, the curves, the runs, their errors and their samples."""
    goal = grouping.goal_of(runs, metric)
    groups = grouping.ranked(runs, goal)
    matplotlib = require("matplotlib", "report")
    palette = [matplotlib.colors.to_hex(each) for each in matplotlib.colormaps["tab10"].colors]
    palette = [each for each in palette if each != "#7f7f7f"]
    # The best groups have colours, and are drawn last.
    colours = {
        run.name: [*palette, *[_GREY] * n][n] for n, each in enumerate(groups) for run in each.runs
    }
    in_order = [run for each in groups for run in each.runs]
    parts = [_HEAD, *_answer(groups, goal), "<h2>Learning curves</h2>"]
    keys = [_key(each.name, colours[each.runs[0].name]) for each in groups[: len(palette)]]
    keys += [_key("the others", _GREY)] * (len(groups) > len(palette))
    parts += [f"<p>{' &emsp; '.join(keys)}</p>", *_curves(in_order[::-1], colours, goal)]
    if rows := grouping.group_table(groups, goal):
        parts += ["<h2>Means over seeds, with 95% intervals</h2>", markup.table(rows)]
    header, *rows = table(in_order)
    rows = [[_key(name, colours[name]), *cells] for name, *cells in rows]
    speed = (
        header.index("speed") + 1
    )  # What differs comes first, since the rest may need scrolling.
    rows = [[row[0], *row[speed:], *row[1:speed]] for row in [header, *rows]]
    parts += ["<h2>Runs</h2>", markup.table(rows)]
    parts += [f"<p>{escape(note)}</p>" for note in notes(header)]
    parts += _errors([each.runs[0] for each in groups[:_MAX_ANALYSES]], goal)
    for run in in_order[: len(palette)]:
        if samples := list(_samples(run)):
            parts.append(markup.folded(f"Samples of {run.name}", samples, run is in_order[0]))
    return "\n".join([*parts, "</html>\n"])


def _key(name: str, colour: str) -> markup.Html:
    return markup.Html(f'<span style="color: {colour}">■</span>&nbsp;{escape(name)}')


def _answer(groups: Sequence[Group], goal: Goal) -> Iterator[str]:
    best, mean = groups[0], groups[0].mean(goal.set_name, goal.metric)
    lead = f"{best.name} has the best" if groups[1:] else f"{best.name}:"
    title = f"{lead} {title_of(goal.set_name, goal.metric)}{',' * bool(groups[1:])} {mean}"
    yield f"<h1>{escape(title if mean else 'No run has been evaluated yet')}</h1>"
    for n, (sentence, lines) in enumerate(grouping.verdicts(groups, goal)):
        items = f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>"
        yield markup.folded(sentence, [items], is_open=not n)
    yield from (f"<p>{escape(line)}</p>" for line in grouping.advice(groups))


def _errors(runs: Sequence[Summary], goal: Goal) -> Iterator[str]:
    name = "test" if all(run.examples("test").rows for run in runs) else goal.set_name
    runs = [run for run in runs if run.examples(name).rows]
    for run in runs:
        parts = list(mistakes.analysis(run.examples(name)))
        yield markup.folded(f"Errors of {run.name} on {name}", parts, run is runs[0])
    if (
        runs[1:]
        and len(
            {(run.data(name, run.scores(name)), len(run.examples(name).rows)) for run in runs[:2]}
        )
        == 1
    ):
        names = [run.name for run in runs[:2]]
        parts = list(mistakes.differences(names, *(run.examples(name) for run in runs[:2])))
        yield markup.folded(f"Where {names[0]} and {names[1]} differ", parts, True)


def _curves(runs: Sequence[Summary], colours: dict[str, str], goal: Goal) -> Iterator[str]:
    wanted = [(goal.set_name, goal.metric), ("train", "loss")]
    for run in runs:
        for name in dict.fromkeys(record["set"] for record in run.records):
            # A qualitative set has too few examples for a useful curve, and the test set one point.
            is_qualitative = (
                name not in ("eval", goal.set_name) and (run.path / "qualitative" / name).exists()
            )
            if name != "train" and not is_qualitative:
                wanted += [(name, metric) for metric in run.metrics(name)[:_MAX_CURVES]]
    for set_name, metric in dict.fromkeys(wanted):
        curves = [run.curves(set_name, metric) for run in runs]
        if set_name == "test" and not any(
            points[1:] for each in curves for points in each.values()
        ):
            continue
        distinct = list(dict.fromkeys(data for each in curves[::-1] for data in each))
        for count, data in enumerate(distinct, 1):  # Scores on different data never share axes.
            which = f" on data set {count} of {len(distinct)}" if distinct[1:] else ""
            lines = [
                (each[data], colours[run.name])
                for run, each in zip(runs, curves, strict=True)
                if data in each
            ]
            yield _figure(f"{set_name} {metric}{which}", lines)


def _figure(title: str, lines: Sequence[tuple[list[tuple[int, float]], str]]) -> str:
    def draw(axes: Any) -> None:
        for points, colour in lines:
            shown = [*points[: -1 : len(points) // 500 + 1], points[-1]]
            axes.plot(
                *zip(*shown, strict=True),
                color=colour,
                marker="." * (len(points) < 30),
                linewidth=1.2,
            )
        axes.set_xlim(left=0)
        axes.xaxis.get_major_locator().set_params(integer=True)

    return markup.chart(title, "step", draw)


def _samples(run: Summary) -> Iterator[str]:
    for file, records in run.samples():
        columns = [name for name in _COLUMNS if any(name in record for record in records)]
        rows = [
            [_cell(file, name, record) for name in columns] for record in records[:_MAX_SAMPLES]
        ]
        title = f"{file.parent.name} at {file.stem.replace('-', ' ')}"
        yield f"<h3>{escape(title)}</h3>{markup.table([columns, *rows], 'texts')}"


def _cell(file: Path, name: str, record: dict[str, Any]) -> str:
    value = record.get(name, "")
    if name == "picture" and (picture := file.parent / Path(value).name).is_file():
        kind = "gif" if picture.suffix == ".gif" else "png"
        return markup.image(picture.read_bytes(), kind, picture.name)
    text = value if isinstance(value, str) else storage.to_json(_rounded(value))
    return text[:_MAX_CELL_CHARACTERS] + ("…" if len(text) > _MAX_CELL_CHARACTERS else "")


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return float(number(value).replace(",", "")) if isinstance(value, float) else value

"""Builds a self-contained HTML report. Text from runs is escaped, and scripts are disallowed."""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

from t2x.errors import require
from t2x.report.summary import Summary, notes, table
from t2x.system import storage

_COLUMNS = ("picture", "inputs", "targets", "outputs")
_MAX_SAMPLES, _MAX_CELL_CHARACTERS, _MAX_CURVES = 20, 600, 8
_MAX_TABLE_WIDTH, _MAX_COLUMN_WIDTH = 130, 40
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>t2x report</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; margin: 2em; color: #222; background: #fff }
section { margin-bottom: 1.5em }
table { border-collapse: collapse }
th, td { text-align: left; vertical-align: top; padding: .3em .8em; border-bottom: 1px solid #ddd }
th, td { overflow-wrap: anywhere }
td { white-space: pre-wrap; font-variant-numeric: tabular-nums; max-width: 36em }
td img { min-height: 72px; max-width: 100%; image-rendering: pixelated }
figure { display: inline-block; margin: 0 1em 1em 0 }
figcaption { font-weight: 600; text-align: center }
</style>
"""


def page(runs: Sequence[Summary]) -> str:
    """Returns the HTML page, with the table of runs, learning curves and qualitative samples."""
    matplotlib = require("matplotlib", "report")
    palette = matplotlib.colormaps["tab10" if len(runs) <= 10 else "tab20"].colors
    colours = [matplotlib.colors.to_hex(palette[n % len(palette)]) for n in range(len(runs))]
    samples = [part for run in runs for part in _samples(run)]
    parts = [_HEAD, "<h1>Runs</h1>", *_run_tables(runs, colours), "<h2>Learning curves</h2>"]
    parts += _curves(runs, colours)
    if samples:
        parts += ["<h2>Samples</h2>", *samples]
    return "\n".join([*parts, "</html>\n"])


def _run_tables(runs: Sequence[Summary], colours: Sequence[str]) -> Iterator[str]:
    """Splits the columns over as many tables as it takes to show them all without scrolling."""

    def width(column: Sequence[str]) -> int:
        return min(max(map(len, column)), _MAX_COLUMN_WIDTH) + 3

    names, *columns = zip(*table(runs), strict=True)
    groups: list[list[Sequence[str]]] = [[]]
    for column in columns:
        if groups[-1] and sum(map(width, [names, *groups[-1], column])) > _MAX_TABLE_WIDTH:
            groups.append([])
        groups[-1].append(column)
    for group in groups:
        header, *rows = ([escape(cell) for cell in row] for row in zip(names, *group, strict=True))
        for row, colour in zip(rows, colours, strict=True):
            row[0] = f'<span style="color: {colour}">■</span>&nbsp;{row[0]}'
        yield _table(header, rows)
    for note in notes([column[0] for column in columns]):
        yield f"<p>{escape(note)}</p>"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = ["".join(f"<th>{cell}</th>" for cell in header)]
    lines += ["".join(f"<td>{cell}</td>" for cell in row) for row in rows]
    return (
        "<section><table>" + "\n".join(f"<tr>{line}</tr>" for line in lines) + "</table></section>"
    )


def _image(content: bytes, image_format: str, alt_text: str) -> str:
    data = base64.b64encode(content).decode()
    return f'<img alt="{escape(alt_text)}" src="data:image/{image_format};base64,{data}">'


def _curves(runs: Sequence[Summary], colours: Sequence[str]) -> Iterator[str]:
    wanted = [("train", "loss")]
    for run in runs:
        sets = dict.fromkeys(record["set"] for record in run.records)
        main_sets = ("eval", run.best and run.best.goal.set_name)
        for name in sets:
            # A qualitative set has too few examples for a useful curve.
            is_qualitative = name not in main_sets and (run.path / "qualitative" / name).exists()
            if name != "train" and not is_qualitative:
                wanted += [(name, metric) for metric in run.metrics(name)[:_MAX_CURVES]]
    for set_name, metric in dict.fromkeys(wanted):
        curves = [run.curves(set_name, metric) for run in runs]
        distinct = list(dict.fromkeys(data for each in curves for data in each))
        for count, data in enumerate(distinct, 1):  # Scores on different data never share axes.
            which = f" on data set {count} of {len(distinct)}" if distinct[1:] else ""
            lines = [each.get(data, []) for each in curves]
            yield _figure(f"{set_name} {metric}{which}", lines, colours)


def _figure(title: str, lines: Sequence[list[tuple[int, float]]], colours: Sequence[str]) -> str:
    figure = require("matplotlib.figure", "report").Figure((4.2, 2.8), layout="constrained")
    axes, svg = figure.subplots(), io.BytesIO()
    for points, colour in zip(lines, colours, strict=True):
        if points:
            marker = "." if len(points) < 30 else ""
            axes.plot(*zip(*points, strict=True), color=colour, marker=marker)
    axes.set_xlabel("step")
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(svg, format="svg")
    picture = _image(svg.getvalue(), "svg+xml", title)
    return f"<figure><figcaption>{escape(title)}</figcaption>{picture}</figure>"


def _samples(run: Summary) -> Iterator[str]:
    for file, records in run.samples():
        columns = [name for name in _COLUMNS if any(name in record for record in records)]
        rows = [
            [_cell(file, name, record) for name in columns] for record in records[:_MAX_SAMPLES]
        ]
        title = f"{run.name}: {file.parent.name} at {file.stem.replace('-', ' ')}"
        yield f"<h3>{escape(title)}</h3>{_table(columns, rows)}"


def _cell(file: Path, name: str, record: dict[str, Any]) -> str:
    value = record.get(name, "")
    if name == "picture" and (picture := file.parent / Path(value).name).is_file():
        return _image(picture.read_bytes(), "png", picture.name)
    text = value if isinstance(value, str) else storage.to_json(value)
    return escape(text[:_MAX_CELL_CHARACTERS]) + ("…" if len(text) > _MAX_CELL_CHARACTERS else "")

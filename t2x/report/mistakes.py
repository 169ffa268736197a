"""The parts of a report's page that show where a run is wrong, and where two runs differ."""

import collections
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

import numpy as np

from t2x.metrics.classification import precision_recall
from t2x.metrics.examples import Examples, class_rows, class_scores
from t2x.report import markup
from t2x.system.console import number

_MAX_ROWS, _MAX_MATRIX_CLASSES, _MAX_CURVES, _BINS = 25, 100, 3, 10


def analysis(examples: Examples) -> Iterator[str]:
    """Yields whichever views suit the kind of the examples."""
    if rows := class_rows(examples):
        yield f"<h3>Classes, from the lowest F1</h3>{markup.table(rows)}"
    if pairs := _pairs(examples):
        yield from _confusions(pairs)
    if examples.kind in ("classes", "multi_label") and "probabilities" in examples.rows[0]:
        yield "<h3>Thresholds and calibration</h3>"
        scores = class_scores(examples)
        present = sorted((k for k in scores if scores[k]["support"]), key=lambda k: scores[k]["f1"])
        yield from (_threshold_chart(examples, name) for name in present[:_MAX_CURVES])
        yield _calibration(examples)
    if wrong := _mistakes(examples):
        has_confidence = examples.kind == "classes" and "probabilities" in examples.rows[0]
        title = "The most confident mistakes" if has_confidence else "The largest mistakes"
        table = [["#", "input", "target", "output", *["probability"] * has_confidence]]
        for size, n in wrong[:_MAX_ROWS]:
            table.append([*_cells(examples, n), *[f"{size:.3f}"] * has_confidence])
        yield f"<h3>{title}, of {len(wrong):,}</h3>{markup.table(table, 'texts')}"


def differences(names: Sequence[str], first: Examples, second: Examples) -> Iterator[str]:
    """Yields the examples on which two runs' outputs differ, starting with those that one gets right."""
    pairs = list(zip(first.rows, second.rows, strict=True))
    gaps = {
        n: _wrongness(b) - _wrongness(a)
        for n, (a, b) in enumerate(pairs)
        if a["outputs"] != b["outputs"]
    }
    yield f"<p>The outputs differ on {len(gaps):,} of {len(pairs):,} examples.</p>"
    for name, sign in zip(names, (1, -1), strict=True):
        if wins := sorted((n for n in gaps if sign * gaps[n] > 0), key=lambda n: -abs(gaps[n])):
            rows = [
                [*_cells(first, n), _shown(second.rows[n]["outputs"])] for n in wins[:_MAX_ROWS]
            ]
            yield f"<h3>{escape(name)} is nearer the target on {len(wins):,}</h3>"
            yield markup.table([["#", "input", "target", *names], *rows], "texts")


def _cells(examples: Examples, n: int) -> list[str]:
    return [
        str(n + 1),
        *(_shown(examples.rows[n][key]) for key in ("inputs", "targets", "outputs")),
    ]


def _shown(value: Any) -> str:
    text = ", ".join(value) if isinstance(value, list) else value
    return text[:600] if isinstance(text, str) else number(text)


def _wrongness(row: dict[str, Any]) -> float:
    """Returns the size of an error: a distance, or the share of labels, tags or words that differ."""
    outputs, targets = row["outputs"], row["targets"]
    if outputs == targets or not isinstance(targets, str | list):
        return 0.0 if outputs == targets else abs(outputs - targets)
    if "probabilities" in row and isinstance(targets, str):
        return 1.0
    a, b = (collections.Counter(x.split() if isinstance(x, str) else x) for x in (outputs, targets))
    return max(1 - 2 * (a & b).total() / max(a.total() + b.total(), 1), 1e-3)


def _mistakes(examples: Examples) -> list[tuple[float, int]]:
    def size(row: dict[str, Any]) -> float:
        is_class = examples.kind == "classes" and "probabilities" in row
        return row["probabilities"].get(row["outputs"], 0) if is_class else _wrongness(row)

    wrong = [
        (size(row), n) for n, row in enumerate(examples.rows) if row["outputs"] != row["targets"]
    ]
    return sorted(wrong, key=lambda each: -each[0])


def _pairs(examples: Examples) -> collections.Counter[tuple[str, str]]:
    """Counts each true class with each predicted one, over the examples or over their words."""
    split = {"classes": lambda label: [label], "tagging": str.split}.get(examples.kind)
    return collections.Counter(
        pair
        for row in (examples.rows if split else ())
        for pair in zip(split(row["targets"]), split(row["outputs"]), strict=True)  # type: ignore[misc]
    )


def _confusions(pairs: collections.Counter[tuple[str, str]]) -> Iterator[str]:
    totals, errors = collections.Counter[str](), collections.Counter[str]()
    for (true, predicted), count in pairs.items():
        totals[true] += count
        errors.update(dict.fromkeys([true, predicted], count * (true != predicted)))
    names = sorted(name for name, _ in errors.most_common(_MAX_MATRIX_CLASSES))
    which = f" of the {len(names)} most confused classes" * (len(names) < len(errors))

    def cell(true: str, predicted: str) -> str:
        if not (count := pairs[true, predicted]):
            return "<td></td>"
        colour, share = "31,119,180" if true == predicted else "214,39,40", count / totals[true]
        style = f"background: rgba({colour},{0.15 + 0.55 * share**0.5:.2f})"
        return f'<td style="{style}" title="{escape(true)} as {escape(predicted)}">{count:,}</td>'

    header = "".join(f"<th><span>{escape(name[:40])}</span></th>" for name in names)
    body = "".join(
        f"<tr><th>{escape(true[:40])}</th>{''.join(cell(true, each) for each in names)}</tr>"
        for true in names
    )
    yield f"<h3>Confusion matrix{which}</h3><p>A row is a true class, and a column a predicted one.</p>"
    yield f'<section tabindex="0" class="matrix"><table><tr><th></th>{header}</tr>{body}</table></section>'
    if len(names) > 10:
        wrong = [[*pair, f"{count:,}"] for pair, count in pairs.most_common() if pair[0] != pair[1]]
        yield "<h3>The commonest confusions</h3>"
        yield markup.table([["true", "predicted", "count"], *wrong[:10]])


def _has(labels: str | list[str], name: str) -> bool:
    return name in labels if isinstance(labels, list) else name == labels


def _threshold_chart(examples: Examples, name: str) -> str:
    is_true = np.array([_has(row["targets"], name) for row in examples.rows])
    scores = np.array([row["probabilities"].get(name, 0.0) for row in examples.rows])
    levels, precision, recall = precision_recall(is_true, scores)

    def draw(axes: Any) -> None:
        axes.step(levels, precision, where="post", label="precision")
        axes.step(levels, recall, where="post", label="recall")
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(frameon=False)

    return markup.chart(f"Precision and recall of {name[:40]}", "threshold", draw)


def _calibration(examples: Examples) -> str:
    """Draws how often the likeliest class is right, or with several labels each class above 0.1."""
    claims = []
    for row in examples.rows:
        ranked = sorted(row["probabilities"].items(), key=lambda item: -item[1])
        ranked = (
            ranked[:1] if examples.kind == "classes" else [each for each in ranked if each[1] > 0.1]
        )
        claims += [(probability, _has(row["targets"], name)) for name, probability in ranked]
    said, right = np.array(claims, float).reshape(-1, 2).T
    bins = np.minimum(said * _BINS, _BINS - 1).astype(int)
    points = np.array(
        [
            (said[bins == n].mean(), right[bins == n].mean(), np.mean(bins == n))
            for n in np.unique(bins)
        ]
    )
    x, y, shares = points.reshape(-1, 3).T

    def draw(axes: Any) -> None:
        axes.plot([0, 1], [0, 1], color="#999", linewidth=1)
        axes.plot(x, y)
        axes.scatter(x, y, 10 + 300 * shares, clip_on=False)
        axes.set(xlim=(0, 1), ylim=(0, 1), ylabel="share that is right")

    return markup.chart(
        f"Calibration: the mean gap is {shares @ np.abs(x - y):.3f}", "probability", draw
    )

"""The pieces of a report's page. Each takes plain text, and escapes it."""

import base64
import io
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

from t2x.errors import require


class Html(str):
    """Text that is markup already."""


def text(value: str) -> str:
    """Escapes a value unless it is `Html`."""
    return value if isinstance(value, Html) else escape(value)


def table(rows: Sequence[Sequence[str]], kind: str = "") -> Html:
    """Returns a table whose first row is its header. A large one scrolls."""
    header, *body = rows
    lines = ["".join(f"<th>{text(cell)}</th>" for cell in header)]
    lines += ["".join(f"<td>{text(cell)}</td>" for cell in row) for row in body]
    joined = "\n".join(f"<tr>{line}</tr>" for line in lines)
    return Html(f'<section tabindex="0" class="{kind}"><table>{joined}</table></section>')


def folded(title: str, parts: Sequence[str], is_open: bool = False) -> Html:
    """Returns a part of the page that a click opens and closes."""
    summary = f"<summary>{text(title)}</summary>"
    return Html(f"<details{' open' * is_open}>{summary}{''.join(parts)}</details>")


def image(content: bytes, image_format: str, alt_text: str) -> Html:
    """Returns a picture that is part of the page."""
    data = base64.b64encode(content).decode()
    return Html(f'<img alt="{escape(alt_text)}" src="data:image/{image_format};base64,{data}">')


def chart(title: str, x_label: str, draw: Callable[[Any], object]) -> Html:
    """Returns a figure on whose Matplotlib axes a function has drawn."""
    figure = require("matplotlib.figure", "report").Figure((4.2, 2.8), layout="constrained")
    axes, svg = figure.subplots(), io.BytesIO()
    draw(axes)
    axes.set_xlabel(x_label)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(svg, format="svg")
    picture = image(svg.getvalue(), "svg+xml", title)
    return Html(f"<figure><figcaption>{escape(title)}</figcaption>{picture}</figure>")

"""Puts back the constants and the ways to measure text that Pillow 10 removed."""

from typing import Any

import PIL
from PIL import Image, ImageDraw, ImageFont


def restore() -> None:
    """Adds each missing member. No call that works today changes its meaning."""
    filters = Image.Resampling
    font = {"getsize": _size, "getsize_multiline": _size_of_lines, "getoffset": _offset}
    members: dict[object, dict[str, Any]] = {
        PIL: {"PILLOW_VERSION": PIL.__version__},
        Image: {
            **{"ANTIALIAS": filters.LANCZOS, "LINEAR": filters.BILINEAR, "CUBIC": filters.BICUBIC},
            "isImageType": lambda value: isinstance(value, Image.Image),
        },
        ImageDraw.ImageDraw: dict.fromkeys(["textsize", "multiline_textsize"], _text_size),
        **dict.fromkeys([ImageFont.ImageFont, ImageFont.FreeTypeFont], font),
    }
    for owner, added in members.items():
        for name, member in added.items():
            if not hasattr(owner, name):
                setattr(owner, name, member)


def _offset(font: Any, text: str) -> tuple[int, int]:
    return font.getbbox(text)[:2]


def _size(font: Any, text: str, **options: object) -> tuple[int, int]:
    return font.getbbox(text, **options)[2:]


def _size_of_lines(font: Any, text: str, spacing: int = 4, **options: object) -> tuple[int, int]:
    widths = [_size(font, line, **options)[0] for line in text.split("\n")]
    return max(widths), len(widths) * (_size(font, "A", **options)[1] + spacing) - spacing


def _text_size(
    draw: ImageDraw.ImageDraw, text: str, font: Any = None, spacing: int = 4, **options: object
) -> tuple[int, int]:
    font = font or draw.getfont()
    if "\n" in text:
        return _size_of_lines(font, text, spacing, **options)
    return _size(font, text, **options)

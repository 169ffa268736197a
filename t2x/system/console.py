"""Prints t2x's messages to standard error without disturbing a live progress bar."""

import logging
import re
import sys
from collections.abc import Mapping

from t2x.system.url_secrets import scrubbed
from t2x.system.urls import with_urls

# Control characters but tab and newline, the marks that reorder text, and undecodable bytes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    """Spells out the characters that a terminal would obey, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def printable(message: object) -> str:
    """Returns a message with URLs in place of their copies, and with no secret or escape code."""
    return escaped(scrubbed(with_urls(message)))


def show(message: object) -> None:
    """Prints a message in its printable form."""
    # Looked up each time, because a live bar replaces sys.stderr while it shows.
    sys.stderr.write(f"{printable(message)}\n")
    sys.stderr.flush()


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        show(f"{prefix}{record.getMessage()}")


def _make_printable(record: logging.LogRecord) -> bool:
    """Rewrites a record for the handlers that a program adds to t2x's logger."""
    record.msg, record.args = printable(record.getMessage()), None
    return True


log = logging.getLogger("t2x")
log.setLevel(logging.INFO)
log.addFilter(_make_printable)
log.addHandler(_Handler())
log.propagate = False


def log_facts(facts: Mapping[str, str]) -> None:
    """Prints one line for each label and its text, with the texts aligned."""
    width = max(map(len, facts), default=0)
    for label, text in facts.items():
        log.info(f"{label:<{width}}  {text}")


def number(value: float) -> str:
    """Formats a number with four significant digits, or as a whole number from 1,000 up."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def figures(values: Mapping[str, object]) -> str:
    """Formats the numbers among `values` as one line of names and values."""
    return "  ".join(
        f"{name} {number(value)}"
        for name, value in values.items()
        if isinstance(value, int | float)
    )

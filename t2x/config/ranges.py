"""`t2x.RangedHParams`: the values that a sweep may try."""

from collections.abc import Sequence
from typing import Any

from t2x.errors import UsageError, unknown


class RangedHParams:
    """The hparam values that `t2x-sweep` may try.

    A function decorated with `@registry.register_ranged_hparams` receives one of these, and calls a
    `set_` method for each hparam to search.

    Attributes:
        LINEAR_SCALE: Spreads the values evenly between the bounds.
        LOG_SCALE: Spreads their logarithms evenly, so that more lie near the lower bound.
        REVERSE_LOG_SCALE: Mirrors `LOG_SCALE`, so that more lie near the upper bound.
    """

    LINEAR_SCALE, LOG_SCALE, REVERSE_LOG_SCALE = "linear", "log", "reverse_log"

    def __init__(self) -> None:
        self._ranges: dict[str, dict[str, Any]] = {}

    def set_float(
        self, name: str, min_val: float, max_val: float, scale: str | None = None, length: int = 0
    ) -> None:
        """Searches the real numbers in an interval.

        Args:
            name: The name of the hparam.
            min_val: The lower bound, inclusive. It must be above 0 on a log scale.
            max_val: The upper bound, inclusive.
            scale: One of the three scales. The default is `LINEAR_SCALE`.
            length: How many values a grid search tries. The default, 0, means 3.

        Raises:
            UsageError: If the scale is unknown or the bounds are invalid.
        """
        self._set_interval(name, float(min_val), float(max_val), scale, length)

    def set_int(
        self, name: str, min_val: int, max_val: int, scale: str | None = None, length: int = 0
    ) -> None:
        """Searches the integers in an interval.

        Args:
            name: The name of the hparam.
            min_val: The lower bound, inclusive. It must be above 0 on a log scale.
            max_val: The upper bound, inclusive.
            scale: One of the three scales. The default is `LINEAR_SCALE`.
            length: The most values that a grid search tries. The default, 0, means 5.

        Raises:
            UsageError: If the scale is unknown or the bounds are invalid.
        """
        self._set_interval(name, int(min_val), int(max_val), scale, length)

    def set_discrete(
        self, name: str, feasible_points: Sequence[float], scale: str | None = None
    ) -> None:
        """Searches a list of numbers.

        Args:
            name: The name of the hparam.
            feasible_points: The numbers to try.
            scale: Ignored, because the choices have no scale.

        Raises:
            UsageError: If the list is empty.
        """
        self.set_categorical(name, feasible_points)

    def set_categorical(self, name: str, categories: Sequence[object]) -> None:
        """Searches a list of values of any type.

        Args:
            name: The name of the hparam.
            categories: The values to try.

        Raises:
            UsageError: If `categories` is empty or is a string.
        """
        if isinstance(categories, str) or not len(categories):
            raise UsageError(f"The range of {name} needs a list of one or more values.")
        self._ranges[name] = {"choices": list(categories)}

    def _set_interval(
        self, name: str, low: float, high: float, scale: str | None, length: int
    ) -> None:
        scales = (self.LINEAR_SCALE, self.LOG_SCALE, self.REVERSE_LOG_SCALE)
        if scale not in (None, *scales):
            raise unknown("scale", str(scale), scales)
        if not low <= high or (scale in scales[1:] and low <= 0):
            raise UsageError(
                f"The range of {name} is {low} to {high}. Give the lower bound first, and for a"
                " log scale one above 0."
            )
        points = length or (5 if isinstance(low, int) else 3)
        self._ranges[name] = {
            "low": low,
            "high": high,
            "scale": scale or "linear",
            "points": points,
        }

"""Chooses the length penalty of beam search on held-out data."""

from collections.abc import Callable
from typing import TypeVar

_Score = TypeVar("_Score", float, tuple[float, ...])

# Beyond this, only early stopping keeps a search from favoring endless outputs.
_STEP, _HIGHEST = 0.4, 1.8


def best_alpha(start: float, score: Callable[[float], _Score]) -> dict[float, _Score]:
    """Climbs from `start` while the score rises. Returns each alpha's score, with the best first.

    Each score takes a pass of decoding, and as a function of alpha it has one broad peak.
    """
    scores, best = {start: score(start)}, start
    for step in (_STEP, -_STEP):
        while 0 <= (alpha := round(best + step, 2)) <= _HIGHEST and alpha not in scores:
            scores[alpha] = score(alpha)
            if scores[alpha] <= scores[best]:
                break
            best = alpha
    return {best: scores[best], **scores}

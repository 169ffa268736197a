"""Recall at k, for a search by the dot product of vectors."""

from collections.abc import Sequence

import numpy as np


def recall_scores(
    queries: Sequence[np.ndarray],
    candidates: np.ndarray,
    answers: Sequence[Sequence[int]],
    excluded: Sequence[int | None],
) -> dict[str, float]:
    """Returns the share of a query's answers that are among its nearest 1, 5 and 10 candidates.

    Args:
        queries: A vector for each query.
        candidates: `[count, size]`.
        answers: For each query, the rows of `candidates` that are right. A wrong one wins a tie.
        excluded: For each query, any row that is the query itself.
    """
    ranks = []
    for query, right, own in zip(queries, answers, excluded, strict=True):
        scores, rows = candidates @ query, sorted(set(right))
        wrong = np.delete(scores, rows if own is None else [*rows, own])
        ahead = np.sum(wrong >= np.sort(scores[rows])[::-1, None], 1)
        ranks.append(ahead + np.arange(1, len(rows) + 1))
    return {f"recall_at_{k}": float(np.mean([np.mean(r <= k) for r in ranks])) for k in (1, 5, 10)}

"""MUC, B-cubed and CEAF-e, as the CoNLL-2012 reference scorer defines them (Pradhan et al. 2014)."""

from collections.abc import Iterable, Sequence

import numpy as np

Clusters = Sequence[Sequence[Sequence[int]]]


def coref_scores(documents: Iterable[tuple[Clusters, Clusters]]) -> dict[str, float]:
    """Scores predicted clusters of mentions against the true ones.

    Args:
        documents: Each document's true and predicted clusters. A cluster lists `[start, end]` spans.

    Returns:
        `mean_f1`, and the recall, precision and F1 of `muc`, `b_cubed` and `ceaf_e`, in percent.

    Raises:
        UsageError: If SciPy is not installed.
    """
    counts = sum((_counts(key, response) for key, response in documents), np.zeros((3, 2, 2)))
    scores = {}
    for name, pairs in zip(("muc", "b_cubed", "ceaf_e"), counts.tolist(), strict=True):
        recall, precision = (
            100 * numerator / denominator if denominator else 0.0
            for numerator, denominator in pairs
        )
        f1 = 2 * recall * precision / (recall + precision) if recall + precision else 0.0
        scores.update({f"{name}_recall": recall, f"{name}_precision": precision, f"{name}_f1": f1})
    return {
        "mean_f1": sum(value for name, value in scores.items() if name.endswith("f1")) / 3,
        **scores,
    }


def _counts(key: Clusters, response: Clusters) -> np.ndarray:
    """Returns one document's counts, indexed by `[metric, recall or precision, fraction part]`.

    As in the reference scorer, `key` holds the true clusters and `response` the predicted ones.
    """
    true, predicted = _mention_sets(key), _mention_sets(response)
    overlap = np.array([[len(a & b) for b in predicted] for a in true])
    overlap = overlap.reshape(len(true), len(predicted))  # Either side may be empty.
    true_sizes = np.array([len(cluster) for cluster in true], float)
    predicted_sizes = np.array([len(cluster) for cluster in predicted], float)

    shared_links = np.maximum(overlap - 1, 0).sum()
    muc = [(shared_links, (sizes - 1).sum()) for sizes in (true_sizes, predicted_sizes)]

    squared = np.square(overlap)
    b_cubed = [
        ((squared.sum(1) / true_sizes).sum(), true_sizes.sum()),
        ((squared.sum(0) / predicted_sizes).sum(), predicted_sizes.sum()),
    ]

    similarity = 2 * overlap / (true_sizes[:, None] + predicted_sizes)
    from scipy.optimize import linear_sum_assignment as assign  # It is slow to import.

    aligned = similarity[assign(similarity, maximize=True)].sum()
    ceaf_e = [(aligned, len(true)), (aligned, len(predicted))]
    return np.array([muc, b_cubed, ceaf_e])


def _mention_sets(clusters: Clusters) -> list[set[tuple[int, ...]]]:
    """Returns the clusters as sets. A repeated mention stays only in its first cluster."""
    seen: set[tuple[int, ...]] = set()
    sets = []
    for cluster in clusters:
        if new_mentions := {tuple(span) for span in cluster} - seen:
            sets.append(new_mentions)
            seen |= new_mentions
    return sets

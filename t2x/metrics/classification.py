"""Scores for classification and segmentation, from a confusion matrix."""

import collections
from collections.abc import Collection, Sequence

import numpy as np


def confusion(targets: np.ndarray, outputs: np.ndarray, size: int) -> np.ndarray:
    """Counts each pair of a true and a predicted class.

    Args:
        targets: The true class ids, in an array of any shape.
        outputs: The predicted class ids, in the same shape.
        size: The number of classes.

    Returns:
        A `[size, size]` matrix with a row for each true class and a column for each predicted one.
    """
    pairs = targets.astype(np.int64).ravel() * size + outputs.ravel()
    return np.bincount(pairs, minlength=size * size).reshape(size, size)


def confusion_scores(matrix: np.ndarray, names: Sequence[str] = ()) -> dict[str, float]:
    """Computes scores from 0 to 1, ignoring classes that are neither true nor predicted.

    Args:
        matrix: A `[classes, classes]` result of `confusion`, or a sum of several.
        names: The class names, if scores are wanted for each class.

    Returns:
        `accuracy`, `micro_f1`, `macro_f1` and `mean_iou`, and `f1_NAME` and `iou_NAME` for each name.
    """
    correct, true_plus_predicted = np.diag(matrix), matrix.sum(0) + matrix.sum(1)
    present = np.flatnonzero(true_plus_predicted)
    f1, iou = (
        2 * correct[present] / true_plus_predicted[present],
        correct[present] / (true_plus_predicted - correct)[present],
    )
    accuracy = correct.sum() / matrix.sum()
    # With one class for each item, every miss is one false positive and one false negative.
    scores = {
        "accuracy": accuracy,
        "micro_f1": accuracy,
        "macro_f1": f1.mean(),
        "mean_iou": iou.mean(),
    }
    if names:
        for metric, values in [("f1", f1), ("iou", iou)]:
            for class_id, value in zip(present.tolist(), values, strict=True):
                scores[f"{metric}_{names[class_id]}"] = value
    return {name: float(value) for name, value in scores.items()}


def roc_auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Computes the area under the ROC curve exactly. A tie counts as half.

    Args:
        is_positive: Whether each example is positive, `[examples]`. Both kinds must occur.
        scores: Each example's score, `[examples]`, which should be higher for positive ones.

    Returns:
        The probability that a positive example scores higher than a negative one.
    """
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    below = sum(np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    return float(np.mean(below) / 2 / len(negatives))


def multi_label_scores(
    outputs: Sequence[Collection[str]], targets: Sequence[Collection[str]]
) -> dict[str, float]:
    """Scores sets of classes, ignoring classes that are neither true nor predicted.

    Args:
        outputs: The predicted classes of each example.
        targets: The true classes of each example.

    Returns:
        `micro_f1`, `macro_f1`, and `exact_match`, the fraction of examples with the right set.
    """
    pairs = [(set(output), set(target)) for output, target in zip(outputs, targets, strict=True)]
    correct = collections.Counter(name for output, target in pairs for name in output & target)
    totals = collections.Counter(name for pair in pairs for side in pair for name in side)
    return {
        "micro_f1": 2 * correct.total() / max(totals.total(), 1),
        "macro_f1": sum(2 * correct[name] / n for name, n in totals.items()) / max(len(totals), 1),
        "exact_match": sum(output == target for output, target in pairs) / len(pairs),
    }


def precision_recall(
    is_positive: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each distinct score from the highest down, with the precision and recall from it up."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    correct = np.cumsum(is_positive[order])[ends]
    return scores[order][ends], correct / (ends + 1), correct / max(is_positive.sum(), 1)

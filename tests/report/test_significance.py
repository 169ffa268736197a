"""The intervals cover as often as they claim, and each statistic is the metric that t2x reports."""

import numpy as np
import pytest
import sacrebleu
from scipy import special, stats

from t2x.metrics.examples import Examples, class_scores
from t2x.report import significance
from t2x.report.significance import Statistic, difference, margin, statistic


def mean_of(values):
    return Statistic(lambda rows: values[rows].mean(), len(values))


def assert_covers(hits, most=0.985):
    assert 0.91 <= np.mean(hits) <= most


def test_the_interval_of_a_mean_over_three_seeds_covers():
    draws = np.random.default_rng(0).normal(size=(600, 3))
    assert_covers([abs(each.mean()) <= margin(each) for each in draws])


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "spread"), [(1, 0.0), (3, 0.3), (3, 0.0)])
def test_the_interval_of_a_difference_covers(seeds, spread, monkeypatch):
    """An example is right if the run's skill exceeds its difficulty. Seeds and examples are drawn."""
    monkeypatch.setattr(significance, "_RESAMPLES", 200)
    rng, hits, skills = np.random.default_rng(seeds), [], (0.9, 0.6)
    truth = -np.diff(special.ndtr(np.array(skills) / np.sqrt(1 + 0.5**2 + spread**2)))[0]
    for _ in range(250):
        shared, sides = rng.normal(size=200), []
        for skill in skills:
            difficulty = shared + 0.5 * rng.normal(size=200)
            sides.append(
                [mean_of(skill + rng.normal(0, spread) > difficulty) for _ in range(seeds)]
            )
        found = difference(*([run.value for run in side] for side in sides), sides)
        hits.append(found.low <= truth <= found.high)
    assert_covers(hits, 0.995)


def test_pairing_finds_a_small_gain_that_is_consistent():
    first = np.random.default_rng(0).random(1000) < 0.7
    second = first & (np.arange(1000) >= 25)
    found = difference([first.mean()], [second.mean()], ([mean_of(first)], [mean_of(second)]))
    assert found.is_clear and found.high < 0.03 and found.covers == "examples"
    assert difference([0.7], [0.6]) is None


def test_seeds_alone_give_students_interval():
    first, second = [0.3273, 0.3190, 0.3221], [0.3235, 0.3262, 0.3250]
    found, expected = (
        difference(first, second),
        stats.ttest_ind(first, second).confidence_interval(),
    )
    assert (found.low, found.high) == pytest.approx(tuple(expected)) and not found.is_clear


def examples(kind, outputs, targets):
    return Examples(
        kind, [{"outputs": a, "targets": b} for a, b in zip(outputs, targets, strict=True)]
    )


def test_a_statistic_of_a_sample_is_the_metric_of_those_examples():
    outputs = ["a dog runs in the park", "two cats sleep", "the red house is old", "no"]
    targets = ["a dog runs in a park", "two cats sleep here", "the red house is old", "yes it is"]
    rows = np.array([0, 2, 2, 3])
    bleu = sacrebleu.corpus_bleu([outputs[n] for n in rows], [[targets[n] for n in rows]])
    assert statistic(examples("text", outputs, targets), "bleu").of(rows) == pytest.approx(
        bleu.score
    )
    classes = examples("classes", "aabc", "abbb")
    assert statistic(classes, "macro_f1").value == pytest.approx((2 / 3 + 1 / 2 + 0) / 3)
    assert statistic(classes, "accuracy").of(rows) == 0.75
    assert class_scores(classes)["b"] == {"precision": 1, "recall": 1 / 3, "f1": 0.5, "support": 3}
    tags = examples("tagging", ["B-X I-X O", "B-Y"], ["B-X O O", "B-Y"])
    assert [statistic(tags, name).value for name in ("entity_f1", "accuracy")] == [0.5, 0.75]
    assert {name: each["recall"] for name, each in class_scores(tags).items()} == {"X": 0, "Y": 1}
    numbers = examples("numbers", [1.0, 2.0, 4.0], [1.0, 3.0, 2.0])
    assert [statistic(numbers, name).value for name in ("mae", "spearman")] == [
        1,
        pytest.approx(0.5),
    ]

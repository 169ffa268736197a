"""The hold-out is stratified, stable and free of copies, and a score says what it does not cover."""

import collections
import random
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import records, train

import t2x
from t2x.data.pipeline import hold_out
from t2x.tasks.lookup import make_problem

TABLE = {"model": "wide_deep", "hparams_set": "wide_deep_base", "problem": "classify_table"}


def write(rows, name="a.csv"):
    Path(name).write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    return name


def coin_flips(start, stop):
    return [(f"word{n} and more", random.Random(n).choice("ab")) for n in range(start, stop)]


def prepared(rows, assets=None, **data):
    options = t2x.DataOptions(train_data=write(rows), problem_options="vocab_type=word", **data)
    problem = make_problem("classify_text", options)
    problem.prepare(assets)
    return problem


def held_out(problem):
    batches = problem.batches("eval", t2x.HParams(batch_size=4096), t2x.InputContext())
    return sorted(
        text.decode() for features, _ in batches for text in features["inputs_text"].numpy()
    )


def kept(problem):
    """The assets as a run keeps them, since the generated data is replaced when its file changes."""
    return Path(shutil.copytree(problem.assets, f"assets-{len(list(Path().glob('assets-*')))}"))


@given(
    st.lists(st.tuples(st.integers(0, 400), st.sampled_from("aaaaabbc")), min_size=2, max_size=600)
)
def test_every_class_stays_in_training_and_the_order_of_the_rows_is_irrelevant(rows):
    entries = [(hold_out.key_of(str(text)), [label]) for text, label in rows * 2]
    chosen = hold_out.choose(entries, hold_out.usual_size, False)
    assert chosen == hold_out.choose(entries[::-1], hold_out.usual_size, False)
    trained = [e for e, is_held in zip(entries, chosen.sides(entries), strict=True) if not is_held]
    labels = collections.Counter(label for _, label in set(rows))
    if min(labels.values()) > 2 and len({text for text, _ in rows}) == len(set(rows)):
        assert chosen.keys and {label for _, (label,) in trained} == set(labels)


def test_copies_stay_on_one_side_however_they_are_spelled():
    rows = coin_flips(0, 200)
    problem = prepared(
        [*rows, *((f" {t.upper()}", c) for t, c in rows), *((t, "a") for t, _ in rows)]
    )
    counts = collections.Counter(text.strip().lower() for text in held_out(problem))
    assert set(counts.values()) == {3} and not problem.coverage("eval").seen


def test_rows_of_a_table_that_differ_only_in_their_id_are_copies():
    rng = random.Random(0)
    rows = [f"{rng.random()},{rng.choice('ab')}" for _ in range(200)] * 3
    Path("a.csv").write_text("id,x,label\n" + "".join(f"{n},{row}\n" for n, row in enumerate(rows)))
    problem = make_problem("classify_table", t2x.DataOptions(train_data="a.csv"))
    problem.prepare()
    train_values, eval_values = (
        {
            x
            for f, _ in problem.batches(split, t2x.HParams(), t2x.InputContext())
            for x in f["x"].numpy()
        }
        for split in ("train", "eval")
    )
    assert len(eval_values) >= 30 and not train_values & eval_values


def test_rare_classes_are_held_out_too_and_an_absent_one_is_named():
    sizes = {**dict.fromkeys("abcde", 160), **dict.fromkeys("fghij", 4), "once": 1}
    problem = prepared([(f"{name} {n}", name) for name, size in sizes.items() for n in range(size)])
    counts = collections.Counter(text.split()[0] for text in held_out(problem))
    assert counts == {**dict.fromkeys("abcde", 32), **dict.fromkeys("fghij", 1)}
    assert problem.coverage("eval").absent_classes == ["once"]


def test_a_run_s_hold_out_survives_added_and_reordered_rows():
    first = prepared(coin_flips(0, 200))
    before, assets = held_out(first), kept(first)
    assert held_out(prepared(coin_flips(0, 300)[::-1], assets)) == before


def test_a_run_that_goes_on_with_other_data_holds_out_only_rows_that_it_never_trained_on():
    first = prepared(coin_flips(0, 200))
    held, assets = set(held_out(first)), kept(first)
    trained = [row for row in coin_flips(0, 200) if row[0] not in held]
    with pytest.raises(t2x.UsageError, match="none of the examples that this run holds out"):
        prepared(trained, assets)
    later = set(held_out(prepared([*trained, *coin_flips(200, 300)], assets)))
    assert len(later) > 10 and later <= {text for text, _ in coin_flips(200, 300)}


@pytest.mark.slow
def test_an_overlap_is_counted_and_the_unseen_part_is_scored(said):
    def rows(start, stop):
        return "x,label\n" + "".join(
            f"c{n},{random.Random(n).choice('ab')}\n" * 2 for n in range(start, stop)
        )

    Path("a.csv").write_text(rows(0, 40) + "rare,c\n")
    Path("b.csv").write_text(rows(0, 80))
    train(**TABLE, train_data="a.csv", eval_data="b.csv", test_data="b.csv", train_steps=100)
    for name in ("eval", "test"):
        scores = records("run", name)[-1]
        assert scores["unseen_accuracy"] < 0.65 and scores["absent_classes"] == ["c"]
        assert scores["accuracy"] == pytest.approx((1 + scores["unseen_accuracy"]) / 2)
    assert "80 of its inputs are in the training data too.  It has no example of 'c'." in said()

import functools
import gzip
import hashlib
import http.server
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import toys
from hypothesis import given
from hypothesis import strategies as st
from support import LIGHT_TEXT, TEXT, train

import t2x
from t2x import registry
from t2x.cli import datagen
from t2x.data.files.download import fetch
from t2x.data.files.word_vectors import WordVectors, save_vectors
from t2x.data.pipeline import store
from t2x.data.pipeline.token_batches import plan_batches
from t2x.data.vocab.vocabulary_files import build_vocabulary, load_vocabulary
from t2x.metrics import confusion, confusion_scores, coref_scores
from t2x.tasks.lookup import make_problem

CORPUS = ["the  cat sat ", " on <EOS> the mat", "Größe\tzählt", ""]


def vocabulary(kind, folder):
    build_vocabulary(kind, CORPUS, 400, folder)
    return load_vocabulary(folder)


@pytest.mark.parametrize("kind", ["subword", "word", "character"])
def test_a_vocabulary_gives_its_text_back(kind, tmp_path):
    made = vocabulary(kind, tmp_path)
    assert [made.decode([*ids, 1, 5]) for ids in made.encode(CORPUS)] == CORPUS


def test_subwords_give_back_text_they_never_saw(tmp_path):
    made = vocabulary("subword", tmp_path)

    @given(st.text(st.characters(exclude_characters="▁", codec="utf-8")))
    def round_trip(text):
        assert made.decode(made.encode([text])[0]) == text

    round_trip()


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1), st.integers(1, 200))
def test_batches_hold_each_example_once_and_within_the_budget(pairs, budget):
    lengths = np.array(pairs).T
    order, bounds = plan_batches(lengths, budget, 30, seed=1)
    batches = [order[start:end] for start, end in bounds]
    assert sorted(n for rows in batches for n in rows) == [
        n for n, p in enumerate(pairs) if max(p) <= 30
    ]
    assert all(len(rows) == 1 or len(rows) * lengths[:, rows].max() <= budget for rows in batches)


def test_an_epoch_over_several_shards_has_each_example_once():
    problem = make_problem("reversed", t2x.DataOptions())
    problem.prepare()
    seen = []
    for part, shard in np.ndindex(problem.parts(), 2):
        context = t2x.InputContext(tf.constant(1, tf.int64), tf.constant(part), shard, 2)
        for features, _ in problem.batches("train", t2x.HParams(batch_size=32), context):
            seen += map(problem.vocabulary.decode, features["inputs"].numpy())
    written = [sample["inputs"] for sample in problem.generate_samples("", "", "train")]
    assert problem.parts() == 3 and seen != written and sorted(seen) == sorted(written)


def test_a_language_model_reads_its_text_in_rows():
    problem = make_problem("languagemodel_toy", t2x.DataOptions())
    problem.prepare()
    batches = list(problem.batches("eval", t2x.HParams(), t2x.InputContext()))
    labels = np.concatenate([labels for _, labels in batches], 1).ravel()
    previous = np.concatenate([features["previous"] for features, _ in batches], 1).ravel()
    texts = [sample["targets"] for sample in problem.generate_samples("", "", "eval")]
    stream = [n for ids in problem.ids(texts) for n in ids]
    assert labels[labels > 0].tolist() == stream and previous[labels > 0].tolist() == [
        1,
        *stream[:-1],
    ]


@pytest.mark.slow
def test_examples_dropped_for_length_are_counted(said):
    train(**TEXT, hparams="max_length=5", schedule="train", train_steps=1, status=2)
    long = sum(len(s["inputs"]) > 4 for s in toys.Reversed().generate_samples("", "", "train"))
    assert f"{long} of 120 training examples are over max_length=5" in said()
    Path("a.tsv").write_text("".join(f"w{n}\tv\n" for n in range(40)) + "a b c d e f\tg h i j\n")
    files = {"problem": "translate_text", "train_data": "a.tsv", "eval_data": "a.tsv"}
    settings = {"hparams": "max_length=5", "problem_options": "vocab_type=word"}
    train(**{**LIGHT_TEXT, **files, **settings}, schedule="train", train_steps=1)
    assert "Dropped 1 of 41" in said()


def generated(said, *arguments):
    assert datagen.main(["--problem=translate_text", "--train_data=a.tsv", *arguments]) == 0
    return said()


def test_eval_data_that_equals_the_training_data_is_used(said):
    for name in ("a.tsv", "b.tsv"):
        Path(name).write_text("a\tb\n" * 40)
    message = generated(said, "--eval_data=b.tsv")
    assert "40 of 40 inputs are in the training data" in message and "holding out" not in message
    (manifest,) = Path("runs/data").glob(f"*/{store.MANIFEST}")
    written = json.loads(manifest.read_text())
    assert [written["splits"][split]["examples"] for split in ("train", "eval")] == [40, 40]


def test_data_is_made_again_exactly_when_it_is_stale(said):
    Path("a.tsv").write_text("a\tb\n" * 40)
    assert "holding out 8 of 40" in generated(said)
    Path("a.tsv").touch()
    assert "Generating" not in generated(said)
    Path("a.tsv").write_text("a\tc\n" * 40)
    assert "Generating" in generated(said)
    next(Path("runs/data").glob("*/train-*")).write_bytes(b"")
    assert "Generating" in generated(said)
    assert "Generating" in generated(said, "--problem_options=vocab_type=word")


def test_files_that_a_problem_opens_by_itself_count_and_an_interruption_leaves_nothing():
    @registry.register_problem
    class Opening(t2x.Text2TextProblem):
        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            for line in Path("words").read_text().split():
                if line == "stop":
                    raise KeyboardInterrupt
                yield {"inputs": line, "targets": line}

    def sizes(words):
        Path("words").write_text(words)
        problem = make_problem("opening", t2x.DataOptions())
        problem.prepare()
        return problem.sizes()

    with pytest.raises(KeyboardInterrupt):
        sizes("a b c stop")
    assert sizes("a b c") == {"train": 2, "eval": 1}  # Equal splits are told apart.
    assert sizes("a b c d") == {"train": 3, "eval": 1}


@pytest.mark.slow
def test_a_run_keeps_its_vocabulary_when_its_data_changes():
    text = {**LIGHT_TEXT, "problem": "translate_text", "train_data": "a.tsv", "schedule": "train"}
    Path("a.tsv").write_text("one\ttwo\n" * 9)
    before = Path(train(**text, train_steps=1), "assets/vocab.model").read_bytes()
    Path("a.tsv").write_text("quite other words\tindeed\n" * 9)
    train(**text, train_steps=2)
    train("tuned", **text, train_steps=1, warm_start_from="run")
    assert {Path(run, "assets/vocab.model").read_bytes() for run in ("run", "tuned")} == {before}


@pytest.fixture
def server():
    Path("site").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as served:
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


def test_a_download_is_checked_and_kept(server):
    digest = hashlib.sha256(b"text").hexdigest()
    with pytest.raises(t2x.RunError, match=r"404.*put a\.gz in raw"):
        fetch(f"{server}/a.gz", "raw", digest)
    Path("site/a.gz").write_bytes(gzip.compress(b"other"))
    with pytest.raises(t2x.RunError, match="checksum"):
        fetch(f"{server}/a.gz", "raw", digest)
    assert not list(Path("raw").iterdir())
    Path("site/a.gz").write_bytes(gzip.compress(b"text"))
    path = fetch(f"{server}/a.gz", "raw", digest)
    Path("site/a.gz").unlink()
    assert fetch(f"{server}/a.gz", "raw", digest) == path
    Path("raw/a").write_text("edited")
    with pytest.raises(t2x.UsageError, match="wrong checksum"):
        fetch(f"{server}/a.gz", "raw", digest)


def test_scores_of_a_confusion_matrix():
    matrix = confusion(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]), 3)
    scores = confusion_scores(matrix, "abc")
    assert matrix.tolist() == [[2, 1, 0], [0, 1, 0], [0, 0, 0]] and "f1_c" not in scores
    assert (scores["accuracy"], scores["f1_a"], scores["iou_b"]) == (0.75, 0.8, 0.5)
    assert scores["macro_f1"] == pytest.approx((0.8 + 2 / 3) / 2)


def test_coreference_scores_by_hand():
    key, response = (["abc", "defg"], ["ab", "cd", "fghi"])
    scores = coref_scores([(key, response)])
    assert (scores["muc_recall"], scores["muc_precision"]) == pytest.approx((200 / 5, 200 / 5))
    assert scores["b_cubed_recall"] == pytest.approx(100 * (5 / 3 + 5 / 4) / 7)
    assert scores["b_cubed_precision"] == pytest.approx(100 * (2 + 1 + 1) / 8)
    assert scores["ceaf_e_recall"] == pytest.approx(100 * (4 / 5 + 1 / 2) / 2)
    assert coref_scores([(key, [])])["mean_f1"] == 0


def test_pretrained_vectors_reach_the_coreference_model(tmp_path):
    Path("vectors.txt").write_text("2 2\nking 3 4\nqueen 0 1\n")
    save_vectors(Path("vectors.txt"), tmp_path)
    np.testing.assert_allclose(
        WordVectors(tmp_path).of(["King", "x"]), [[0.6, 0.8], [0, 0]], atol=1e-3
    )
    problem = make_problem("coref_toy", t2x.DataOptions(problem_options="vectors=vectors.txt"))
    problem.prepare()
    assert problem.encode(["the queen"])["vectors"].tolist() == [[[0, 0], [0, 1]]]


def test_a_record_problem_predicts_from_its_run_alone():
    @t2x.registry.register_problem
    class StoredPoints(t2x.RecordProblem):
        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            return ({"x": [n / 9, 1.0], "id": n, "targets": 0.5} for n in range(20))

    train(problem="stored_points", train_steps=2)
    shutil.rmtree("runs/data")
    assert np.isfinite(t2x.Predictor("run").predict([{"x": [0.5, 1], "id": 0}])).tolist() == [True]


def test_a_vocabulary_file_that_comes_later_is_used():
    for size in (8, 4):
        problem = make_problem(
            "reversed", t2x.DataOptions(".", problem_options="vocab_type=word,vocab_size=8")
        )
        problem.prepare()
        assert problem.vocabulary.size == size
        Path("vocab.reversed.tokens").write_text("<pad>\n<EOS>\na\n<unk>\n")


def test_only_lists_of_files_are_split_at_commas():
    options = t2x.DataOptions("a=1,b=2", train_data="a,b")
    assert options.data_dir == str(Path("a=1,b=2").absolute())
    assert options.train_data == f"{Path('a').absolute()},{Path('b').absolute()}"

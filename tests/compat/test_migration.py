"""Tests against files that Tensor2Tensor wrote. scripts/fixtures/make_t2t_fixtures.py regenerates them."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FIXTURES,
    TEXT,
    TOY,
    Process,
    assert_same,
    flags,
    records,
    snapshot,
    steps,
    train,
    weights,
)

import t2x
from t2x.cli import exporter, trainer
from t2x.cluster.launcher import free_addresses
from t2x.compat import convert
from t2x.data.vocab.vocabulary_files import import_vocabulary, load_vocabulary
from t2x.inference.saved import saved_model_fn
from t2x.run_dir.checkpoints import find_checkpoint
from t2x.run_dir.derived import add_checkpoint
from t2x.run_dir.directory import RunDir
from t2x.tasks.lookup import make_problem
from t2x.training.learning_rate import learning_rate

T2T = FIXTURES / "t2t"
EXPECTED = json.loads((T2T / "expected.json").read_text())


def converted(status=0, source=T2T / "run", run="run", **values):
    given = {"t2t_dir": source, "data_dir": T2T / "data", "output_dir": run, **values}
    assert convert.main(flags(**given)) == status


@pytest.fixture(scope="module")
def subwords(tmp_path_factory):
    folder = tmp_path_factory.mktemp("subwords")
    import_vocabulary(T2T / "data/vocab.pairs_subwords.64.subwords", None, folder)
    return load_vocabulary(folder)


def test_subwords_give_the_same_ids(subwords):
    assert [[*ids, 1] for ids in subwords.encode(EXPECTED["texts"])] == EXPECTED["inputs"]


@given(text=st.text(st.characters(codec="utf-8")))
def test_subwords_round_trip_any_text(subwords, text):
    assert subwords.decode(subwords.encode([text])[0]) == text


@pytest.mark.parametrize("kind", ["subwords", "tokens", "bytes"])
def test_a_data_directory_is_read_in_place(kind):
    shutil.copytree(T2T / "data", "data")
    before = snapshot("data")
    options = "vocab_type=character" if kind == "bytes" else ""
    problem = make_problem(f"pairs_{kind}", t2x.DataOptions("data", problem_options=options))
    problem.prepare()
    found = [f["inputs"] for f, _ in problem.examples("eval", None)]
    assert sorted(map(problem.vocabulary.decode, found)) == sorted(EXPECTED["texts"][:10])
    assert problem.sizes() == {"train": 150, "eval": 10} and snapshot("data") == before


@pytest.mark.slow
def test_an_epoch_covers_every_shard_and_the_run_outlives_the_data():
    shutil.copytree(T2T / "data", "data")
    train(**{**TEXT, "problem": "pairs_tokens"}, data_dir="data", train_epochs=1)
    assert records("run", "train")[-1]["epoch"] == 1
    shutil.rmtree("data")
    fox, hen, known = t2x.Predictor("run").predict_records(["red  fox", "red hen", "red red"])
    assert fox["score"] == pytest.approx(hen["score"]) != known["score"]  # Both are unknown words.


@pytest.mark.parametrize(
    ("problem", "options", "lost", "words"),
    [
        ("pairs_bytes", "", "", "vocab_type=character"),
        ("pairs_bytes", "vocab_file=vocab.pairs_tokens.tokens", "", "hold the id"),
        ("pairs_tokens", "", "pairs_tokens-train-00001-of-00002", "not a whole set"),
        ("pairs_tokens", "oov_token=UNK", "", "no 'UNK'"),
    ],
)
def test_inconsistent_data_is_refused(problem, options, lost, words):
    shutil.copytree(T2T / "data", "data", ignore=lambda *_: [lost])
    with pytest.raises(t2x.UsageError, match=words):
        make_problem(problem, t2x.DataOptions("data", problem_options=options)).prepare()


def test_a_converted_model_has_the_same_logits_and_outputs():
    converted()
    logits = np.array(EXPECTED["logits"])
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        ids = [tf.ragged.constant(EXPECTED[side][:8]).to_tensor() for side in ("inputs", "targets")]
        model = saved_model_fn(RunDir("run")).instantiate("eval")
        ours = tf.matmul(model.decode(*ids), model.embed.table, transpose_b=True)
        tf.compat.v1.train.Saver().restore(session, str(find_checkpoint(Path("run")).prefix))
        np.testing.assert_allclose(session.run(ours).reshape(logits.shape), logits, atol=2e-5)
    predictor = t2x.Predictor("run", "beam_size=1,extra_length=60,max_length=60")
    assert predictor.predict(EXPECTED["texts"]) == EXPECTED["outputs"]


@pytest.mark.slow
def test_a_converted_model_exports_trains_on_and_fine_tunes():
    converted()
    assert exporter.main(["--output_dir=run"]) == 0
    served = tf.saved_model.load("run/export/500").signatures["serving_default"]
    ids = served(inputs=tf.constant(EXPECTED["inputs"][:1]))["outputs"].numpy()
    assert np.trim_zeros(ids[0]).tolist() == EXPECTED["targets"][0]
    assert weights("run")["source_bias/Adam_1"].min() > 0
    assert trainer.main(["--output_dir=run", "--train_steps=502"]) == 0
    assert steps("run") == [502] and records("run")[0]["exact_match"] > 0.7
    Path("new.tsv").write_text("".join(f"red {n} .\trot {n} .\n" for n in range(20)))
    tuning = flags(
        problem="translate_text", train_data="new.tsv", warm_start_from="run", train_steps=1
    )
    assert (
        trainer.main(
            ["--gin_file=run/config.gin", "--output_dir=tuned", "--data_dir=data", *tuning]
        )
        == 0
    )
    assert t2x.Predictor("tuned").predict("dog .") == "Hund ."


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"pos": "emb"}, "pos='emb'"),
        ({"num_hidden_layers": 1}, "layer_1"),
        ({"num_hidden_layers": 3}, "layer_2"),
    ],
)
def test_what_cannot_convert_is_refused_by_name(change, words, said):
    file = shutil.copytree(T2T / "run", Path("theirs")) / "hparams.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), **change}))
    converted(2, "theirs")
    assert words in said() and not Path("run").exists()


@pytest.mark.slow
def test_an_old_directory_without_its_code_is_refused(said):
    shutil.copytree(T2T / "run", Path("theirs"))
    train("theirs", status=2)
    assert "Give the --t2t_usr_dir that defines it. t2x-convert" in said()


def test_a_vocabulary_in_the_data_directory_and_the_ratio_of_shards_are_used():
    class Moved(t2x.Text2TextProblem):
        vocab_type, oov_token, is_generate_per_split = "word", "UNK", False
        dataset_splits = ({"split": "train", "shards": 3}, {"split": "eval", "shards": 1})

        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            return ({"inputs": f"a {n}", "targets": "b"} for n in range(20))

    Path("vocab.moved.tokens").write_text("<pad>\n<EOS>\nb\na\nUNK\n")
    problem = Moved(t2x.DataOptions("."))
    problem.prepare()
    assert problem.sizes() == {"train": 15, "eval": 5}
    assert problem.vocabulary.encode(["a b c"]) == [[3, 2, 4]]


def test_flags_are_translated_explained_or_refused(said):
    old = ["--generate_data", "--eval_throttle_seconds", "5", "--nouse_tpu", "--eval_use_test_set"]
    found, _ = trainer.COMMAND.parse([*old, "--t2t_usr_dir", "x"])
    assert found == {"eval_set": ["name=eval,split=test"], "usr_dir": "x"}
    assert [line.split()[2] for line in said().splitlines()] == [
        "--eval_throttle_seconds",
        "--generate_data",
    ]
    for flag, words in [("--use_tpu", "TPUs"), ("--hparams_range=r", "t2x-sweep")]:
        assert trainer.main([flag]) == 2 and words in said()


@pytest.mark.slow
@pytest.mark.parametrize("printed", EXPECTED["tf_configs"], ids=["sync", "async"])
def test_what_t2t_make_tf_configs_prints_runs(printed):
    for host, address in zip(("HOST_A", "HOST_B", "HOST_P"), free_addresses(3), strict=True):
        printed = printed.replace(host, address)
    lines = [shlex.split(line) for line in printed.splitlines() if line.startswith("'")]
    assert len(lines) >= 2
    tasks = [
        Process("trainer", [*given, *flags(**TOY, output_dir="run")], {"TF_CONFIG": config})
        for config, *given in lines
    ]
    for task in tasks:
        task.ends_with(0)
    assert weights("run")["global_step"] >= 20


def test_a_closed_vocabulary_names_the_word_that_it_lacks():
    Path("closed").write_text("<pad>\n<EOS>\nyes\nno\n")
    import_vocabulary(Path("closed"), None, Path())
    assert load_vocabulary(Path()).encode(["no yes"]) == [[3, 2]]
    with pytest.raises(t2x.UsageError, match="no 'maybe'"):
        load_vocabulary(Path()).encode(["no maybe"])


def test_the_legacy_schedule_scales_adams_rate():
    hparams = t2x.HParams(
        learning_rate_schedule="legacy",
        learning_rate=0.1,
        hidden_size=64,
        learning_rate_decay_scheme="none",
    )
    assert [float(learning_rate(n, hparams)) for n in (0, 100)] == pytest.approx([2e-6, 2e-4])
    hparams.learning_rate_decay_scheme = "noam"
    assert float(learning_rate(399, hparams)) == pytest.approx(1 / 8 / 20)


def test_a_checkpoint_with_tensorflow_2s_names_converts_alike():
    longer = "transformer/parallel_0_5/transformer/transformer/body"
    renamed = {
        name.replace("transformer/body", longer) if "/kernel" in name else name: value
        for name, value in weights(T2T / "run").items()
    }
    shutil.copytree(T2T / "run", "theirs", ignore=shutil.ignore_patterns("model.*"))
    add_checkpoint(Path("theirs").absolute(), renamed, {})
    converted(source="theirs")
    converted(run="usual")
    assert_same("run", "usual")

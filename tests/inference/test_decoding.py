import io
import shutil
import sys
from pathlib import Path

import pytest
import sacrebleu
import tensorflow as tf
import toys
from support import TEXT, flags, records, train

import t2x
from t2x.cli import decoder, trainer
from t2x.config.hparams import decode_hparams
from t2x.inference.outputs import as_line
from t2x.inference.saved import saved_model_fn
from t2x.run_dir.checkpoints import find_checkpoint
from t2x.run_dir.directory import RunDir
from t2x.training.averaging import averages_saver

WORDS = ["abcde", "", "a", "  ", "edcbaabc", "bb", "é?"]


def decode(run, **values):
    return decoder.main(flags(output_dir=run, **values))


@pytest.mark.slow
def test_a_file_gives_exactly_its_lines_in_order(text_run, monkeypatch, capsys):
    Path("in").write_text("\n".join(WORDS))
    assert (
        decode(text_run, decode_from_file="in", decode_to_file="out", decode_hparams="batch_size=2")
        == 0
    )
    lines = Path("out").read_text().split("\n")[:-1]
    predictor = t2x.Predictor(text_run)
    assert lines == [predictor.predict(word) if word.strip() else "" for word in WORDS]
    assert len(set(lines)) > 2
    for interactive in (False, True):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("in").read_bytes())))
        assert decode(text_run, decode_interactive=interactive) == 0
        assert capsys.readouterr().out == Path("out").read_text()


def test_logged_scores_are_sacrebleu_of_decoded_text(text_run, said):
    samples = list(toys.Reversed().generate_samples("", "", "eval"))
    Path("ref").write_text("".join(sample["targets"] + "\n" for sample in samples))
    assert decode(text_run, decode_split="eval", decode_to_file="out", decode_reference="ref") == 0
    outputs, references = Path("out").read_text().splitlines(), [[s["targets"] for s in samples]]
    chrf = sacrebleu.corpus_chrf(outputs, references).score
    assert f"chrf {chrf:.4g}" in said() and records(text_run)[-1]["chrf"] == chrf > 0
    pair = {"outputs": "a b c d e f", "targets": "a b c d e g"}
    assert toys.Reversed().score([pair])["bleu"] == pytest.approx(
        100 * (5 / 6 * 4 / 5 * 3 / 4 * 2 / 3) ** 0.25
    )


@pytest.mark.slow
def test_text_scores_do_not_depend_on_the_batch_size(text_run):
    shutil.copytree(text_run, "run")
    assert trainer.main(["--output_dir=run", "--schedule=evaluate", "--hparams=batch_size=9"]) == 0
    first, second = records("run")
    assert [first[k] for k in ("loss", "accuracy", "chrf")] == pytest.approx(
        [second[k] for k in ("loss", "accuracy", "chrf")], 1e-5
    )


def test_mistakes_lose_nothing(text_run, said):
    Path("in").write_text("a\nb\n")
    Path("out").write_text("precious")
    assert (
        decode(text_run, decode_from_file="in", decode_to_file="out", decode_reference="out2") == 2
    )
    assert decode(text_run, decode_from_file="in", decode_to_file="in") == 2
    assert decode(text_run, decode_from_file="missing", decode_to_file="out") == 2
    assert decode(text_run, decode_from_file="in", decode_reference="out") == 2
    assert "1 answers for 2 inputs" in said() and Path("out").read_text() == "precious"
    assert decode("nowhere") == decode(text_run, checkpoint_path=7) == 2


@pytest.mark.slow
def test_a_predictor_restores_once_and_needs_only_the_run(text_run):
    shutil.copytree(text_run, "run")
    predictor = t2x.Predictor("run", "beam_size=1")
    first = predictor.predict("abc")
    shutil.rmtree("run")
    assert [predictor.predict("abc") for _ in range(100)] == [first] * 100


def test_cached_scores_equal_the_uncached_models(text_run):
    settings = "return_beams=true,beam_size=3,write_beam_scores=true"
    (record,) = t2x.Predictor(text_run, settings).predict_records(["abcd"])
    model_fn = saved_model_fn(RunDir(text_run))
    texts, scores = zip(
        *((beam["outputs"], beam["score"]) for beam in record["beams"]), strict=True
    )
    assert len(set(texts)) == 3 and list(scores) == sorted(scores, reverse=True)
    assert as_line(record, decode_hparams(settings)).split("\t")[::2] == list(texts)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        model = model_fn.instantiate("eval")
        averages_saver(model_fn.hparams).restore(session, str(find_checkpoint(text_run).prefix))
        inputs, labels = (tf.constant(model_fn.problem.ids([text])) for text in ("abcd", texts[1]))
        total, count = session.run(model.loss({"inputs": inputs}, labels)["log_perplexity"])
    assert -total.sum() / ((5 + count) / 6) ** 0.6 == pytest.approx(scores[1], rel=1e-4)


def test_a_line_break_in_an_output_stays_on_its_line():
    assert as_line({"outputs": "a\nb\u2028c"}, decode_hparams("")) == r"a\nb\u2028c"


@pytest.mark.slow
def test_outputs_that_reach_the_length_limit_are_counted_once(text_run, said):
    inputs = ["abcde", "edcba", "a", None, "abcdeabc"]
    lengths = [len(each) for each in t2x.Predictor(text_run, "beam_size=1").predict(inputs)]
    said()
    cut = sum(length >= 2 for length in lengths)
    t2x.Predictor(text_run, "beam_size=1,max_length=2,batch_size=1").predict(inputs)
    (warning,) = [line for line in said().splitlines() if "Warning" in line]
    assert cut and f"{cut} of 4 outputs" in warning and "raise max_length (now 2)" in warning


@pytest.mark.slow
def test_evaluation_names_the_setting_that_limits_the_length(said):
    train(**TEXT, train_steps=1, decode_hparams="extra_length=0,beam_size=1")
    (warning,) = [line for line in said().splitlines() if "length limit" in line]
    assert "of 12 outputs for the set eval" in warning and "raise extra_length (now 0)" in warning

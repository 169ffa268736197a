"""CTranslate2 computes what t2x does, on exports of each family."""

import json
from pathlib import Path

import ctranslate2
import numpy as np
import pytest
from support import fine_tune, train

import t2x
from t2x.cli import decoder, exporter
from t2x.data.vocab.vocabulary_files import load_vocabulary

pytestmark = pytest.mark.slow

PAIRS = [("the cat sat", " on a mat"), ("yes no red green blue it's", " The dog")]
SMALL = "hidden_size=16,filter_size=24,num_heads=2,batch_size=64,learning_rate_warmup_steps=1"


def export(*flags, run="run"):
    given = [f"--output_dir={run}", "--format=ctranslate2", "--export_dir=out"]
    assert not exporter.main([*given, *flags])
    return load_vocabulary(Path("out/assets"))


def tokens(vocabulary, text):
    return [vocabulary.tokens[n] for n in vocabulary.encode([text])[0]]


def t2x_scores(capfd):
    Path("score.tsv").write_text("\n".join(map("\t".join, PAIRS)))
    capfd.readouterr()
    assert not decoder.main(["--output_dir=run", "--score_file=score.tsv"])
    return list(map(float, capfd.readouterr().out.split()))


def translator_scores(vocabulary, end=()):
    sides = [[tokens(vocabulary, text) for text in side] for side in zip(*PAIRS, strict=True)]
    sides[0] = [[*row, *(vocabulary.tokens[each] for each in end)] for row in sides[0]]
    return [sum(each.log_probs) for each in ctranslate2.Translator("out").score_batch(*sides)]


def generator_scores(vocabulary, start):
    model, found = ctranslate2.Generator("out"), []
    for prompt, rest in PAIRS:
        scored = [*tokens(vocabulary, rest), vocabulary.tokens[vocabulary.eos_id]]
        given = [*(vocabulary.tokens[n] for n in start), *tokens(vocabulary, prompt)]
        found.append(sum(model.score_batch([given + scored])[0].log_probs[-len(scored) :]))
    return found


@pytest.fixture(autouse=True)
def _data():
    rows = [json.dumps({"prompt": prompt, "completion": rest}) for prompt, rest in PAIRS * 20]
    Path("pairs.jsonl").write_text("\n".join(rows))
    Path("text.txt").write_text("\n".join(map("".join, PAIRS * 40)))


@pytest.mark.parametrize(
    ("model", "hparams_set"),
    [
        ("transformer", "transformer_tiny"),
        ("transformer", "transformer_fast"),
        ("transformer_lm", "transformer_lm_tiny"),
    ],
)
def test_a_built_in_transformer_gives_the_same_scores(capfd, model, hparams_set):
    is_lm = model == "transformer_lm"
    problem, data = (
        ("languagemodel_text", "text.txt") if is_lm else ("translate_text", "pairs.jsonl")
    )
    given = {"problem": problem, "train_data": data, "train_steps": 3, "schedule": "train"}
    train(model=model, hparams_set=hparams_set, hparams=SMALL, **given)
    vocabulary = export()
    found = generator_scores(vocabulary, [1]) if is_lm else translator_scores(vocabulary)
    np.testing.assert_allclose(found, t2x_scores(capfd), 1e-4)


@pytest.mark.parametrize("family", ["t5", "flan", "gpt2", "llama", "llama3"])
def test_a_published_generator_gives_the_same_scores(published, capfd, family):
    given = {"train_steps": 1, "schedule": "train", "hparams": "lora_rank=2,learning_rate=0.05"}
    fine_tune(published(family), "translate_text", "pairs.jsonl", **given)
    vocabulary = export()
    if family in ("t5", "flan"):
        found = translator_scores(vocabulary, [vocabulary.eos_id])
    else:
        found = generator_scores(vocabulary, vocabulary.start_ids)
    np.testing.assert_allclose(found, t2x_scores(capfd), 1e-4)


@pytest.mark.parametrize("family", ["distilbert", "roberta"])
def test_a_published_encoder_and_its_last_layer_give_the_same_number(published, family):
    Path("prices.csv").write_text("text,price\n" + "the cat,3\na dog,-4\n" * 9)
    fine_tune(published(family), "regress_text", "prices.csv", train_steps=1, schedule="train")
    vocabulary = export()
    ids = [*vocabulary.start_ids, *vocabulary.encode(["a cat"])[0], vocabulary.eos_id]
    pooled = np.array(ctranslate2.Encoder("out").forward_batch([ids]).pooler_output)
    layer = json.loads(Path("out/classifier.json").read_text())
    with t2x.Predictor("run") as predictor:
        expected = predictor.predict("a cat")
    np.testing.assert_allclose(
        pooled @ np.transpose(layer["weight"]) + layer["bias"], expected, 1e-4
    )


def test_greedy_outputs_are_the_same_and_int8_is_smaller(text_run):
    lines = ["a b c", "c a", "b b a c"]
    with t2x.Predictor(text_run, "beam_size=1,max_length=6") as predictor:
        expected = predictor.predict(lines)
    vocabulary = export(run=text_run)
    results = ctranslate2.Translator("out").translate_batch(
        [tokens(vocabulary, line) for line in lines], beam_size=1, max_decoding_length=6
    )
    ids = [map(vocabulary.tokens.index, each.hypotheses[0]) for each in results]
    assert list(map(vocabulary.decode, ids)) == expected and any(expected)
    size = Path("out/model.bin").stat().st_size
    export("--int8", run=text_run)
    assert ctranslate2.Translator("out").compute_type.startswith("int8")
    assert Path("out/model.bin").stat().st_size < size


def test_what_cannot_be_exported_is_refused(said):
    train(train_steps=1)
    assert exporter.main(["--output_dir=run", "--format=ctranslate2"]) == 2
    assert "needs one of t2x's own models bert, gpt2" in said()
    assert exporter.main(["--output_dir=run", "--int8"]) == 2
    assert "--format=saved_model: Unknown export option 'int8'" in said()

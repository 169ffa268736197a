"""t2x against transformers, on a tiny random model of each family."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, fine_tune, weights

import t2x
from t2x.cli import decoder, exporter

pytestmark = pytest.mark.slow


@pytest.fixture(scope="session")
def parity():
    return runpy.run_path(str(ROOT / "scripts/checks/pretrained_parity.py"))


@pytest.mark.parametrize(
    ("family", "hparams"),
    [
        ("bert", "ema_decay=0"),
        ("distilbert", "ema_decay=0"),
        ("roberta", "lora_rank=2"),
        ("t5", "lora_rank=2"),
        ("flan", "ema_decay=0"),
        ("gpt2", "ema_decay=0"),
        ("llama", "lora_rank=2,learning_rate=0.05"),
    ],
)
def test_ids_logits_outputs_and_exports_agree(published, parity, family, hparams):
    figures = parity["compare"](str(published(family)), Path.cwd(), hparams)
    assert parity["agrees"](figures), figures
    before, after = weights("run", 0), weights("run", 1)
    changed = {
        name for name in before if "Adam" not in name and (before[name] != after[name]).any()
    }
    if "lora" in hparams:
        assert any("lora_b" in name for name in changed)
        assert not any(name.endswith(("qkv/kernel", "scale", "embedding")) for name in changed)
    else:
        assert "embedding" in changed


@pytest.mark.stock_tensorflow
def test_a_completion_is_scored_and_constrained_as_in_transformers(published, parity, capfd):
    import torch
    import transformers

    folder = published("llama")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    pairs = [("the cat</s> sat", " on a mat"), ("yes", " no")]
    rows = [json.dumps({"prompt": prompt, "completion": rest}) for prompt, rest in pairs * 2]
    Path("pairs.jsonl").write_text("\n".join(rows))
    fine_tune(folder, "translate_text", "pairs.jsonl", train_steps=1, schedule="train")

    Path("score.tsv").write_text("\n\n".join(map("\t".join, pairs)))
    capfd.readouterr()
    assert not decoder.main(["--output_dir=run", "--checkpoint_path=0", "--score_file=score.tsv"])
    first, blank, second = capfd.readouterr().out.splitlines()
    for (prompt, rest), score in zip(pairs, (first, second), strict=True):
        given, scored = tokenizer(prompt).input_ids, [*tokenizer(rest).input_ids[1:], 2]
        labels = torch.tensor([[-100] * len(given) + scored])
        loss = model(torch.tensor([given + scored]), labels=labels).loss.item()
        assert float(score) == pytest.approx(-loss * len(scored), rel=1e-5)
    assert blank == ""

    prompts = ["the cat the cat the", "a"]
    settings = {"repetition_penalty": 0.5, "no_repeat_ngram_size": 2}
    expected = [parity["generate"](model, tokenizer, text, **settings) for text in prompts]
    for name in settings:  # Each setting matters here.
        alone = {name: settings[name]}
        assert expected != [parity["generate"](model, tokenizer, p, **alone) for p in prompts]
    with t2x.Predictor("run", {**settings, "beam_size": 1, "max_length": 12}, 0) as predictor:
        assert predictor.predict(prompts) == expected


def test_a_regression_export_gives_the_labels_unit_and_can_be_fine_tuned_again(published):
    import transformers

    rows = [f"the cat {n},{1000 + 50 * n}" for n in range(9)]
    Path("prices.csv").write_text("\n".join(["text,price", *rows]))
    given = {"train_steps": 1, "schedule": "train", "hparams": "ema_decay=0.5"}
    fine_tune(published("bert"), "regress_text", "prices.csv", **given)
    assert not exporter.main(["--output_dir=run", "--format=huggingface", "--export_dir=out"])
    model = transformers.AutoModelForSequenceClassification.from_pretrained("out")
    inputs = transformers.AutoTokenizer.from_pretrained("out")("a dog", return_tensors="pt")
    fine_tune("out", "regress_text", "prices.csv", run="again", **given)
    for run, step in [("run", 1), ("again", 0)]:
        with t2x.Predictor(run, checkpoint=step) as predictor:
            np.testing.assert_allclose(
                predictor.predict("a dog"), model(**inputs).logits.item(), 1e-5
            )

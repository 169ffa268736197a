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
    ("family", "problem", "hparams"),
    [
        ("bert", "classify_pairs", ""),
        ("bert", "tag_text", "lora_rank=2"),
        ("mixed", "classify_pairs", ""),
        ("distilbert", "classify_text", "lora_rank=2"),
        ("roberta", "classify_text", "lora_rank=2"),
        ("roberta", "tag_text", ""),
        ("mpnet", "embed_text", "lora_rank=2"),
        ("mpnet", "classify_pairs", ""),
        ("t5", "summarize_text", "lora_rank=2"),
        ("flan", "translate_text", ""),
        ("gpt2", "languagemodel_text", "lora_rank=2"),
        ("llama", "chat", "lora_rank=2,learning_rate=0.05"),
        ("llama3", "translate_text", ""),
        ("mistral", "translate_text", ""),
        ("qwen2", "translate_text", "lora_rank=2"),
        ("qwen3", "chat", ""),
        ("vit", "classify_images", "lora_rank=2"),
        ("dinov2", "classify_images", ""),
        ("dinov2_gated", "classify_images", "lora_rank=2,learning_rate=0.05"),
    ],
)
def test_raw_inputs_give_what_transformers_gives_on_the_export(
    published, parity, family, problem, hparams
):
    import torch
    from transformers import AutoModel

    figures = parity["compare"](published(family), problem, Path.cwd(), hparams)
    assert parity["agrees"](figures), figures
    before, after = weights("run", 0), weights("run", 2)
    changed = {
        name for name in before if "Adam" not in name and (before[name] != after[name]).any()
    }
    if "lora" in hparams:
        assert any("lora_b" in name for name in changed)
        assert not any(name.endswith(("qkv/kernel", "scale", "embedding")) for name in changed)
    else:
        assert changed & {"embedding", "patches/kernel"}
    original = AutoModel.from_pretrained(published(family), dtype=torch.float32).state_dict()
    untrained = t2x.export_run("run", "huggingface", "untrained", checkpoint=0)
    for name, value in AutoModel.from_pretrained(untrained).state_dict().items():
        assert "pooler" in name or torch.equal(value, original[name]), name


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

    def generate(**given):
        rows = [parity["generate"](model, tokenizer, text, **given) for text in prompts]
        return tokenizer.batch_decode(rows, skip_special_tokens=True)

    expected = generate(**settings)
    for name in settings:  # Each setting matters here.
        assert expected != generate(**{name: settings[name]})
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

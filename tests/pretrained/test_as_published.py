"""The decoder and Predictor run a published model as it is."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

import t2x
from t2x.cli import decoder

pytestmark = pytest.mark.slow
TEXT = "the cat sat"


@pytest.mark.parametrize(
    ("kind", "settings", "given", "key"),
    [
        ("Sequence", {"id2label": {0: "no", 1: "No", 2: "no"}}, [TEXT], "probabilities"),
        ("Sequence", {"id2label": {0: "entailment", 1: "other"}}, [TEXT, "a dog"], "probabilities"),
        ("Sequence", {"num_labels": 1}, [TEXT], "outputs"),
        ("Token", {"num_labels": 3}, ["cat"], "probabilities"),
    ],
)
def test_a_published_head_chooses_the_problem(published, kind, settings, given, key):
    tokenizer = hf.AutoTokenizer.from_pretrained(published("bert"))
    model = getattr(hf, f"BertFor{kind}Classification").from_pretrained(
        published("bert"), **settings
    )
    torch.nn.init.normal_(model.classifier.weight)
    model.save_pretrained("model"), tokenizer.save_pretrained("model")
    with t2x.Predictor(pretrained="model") as predictor:
        (record,) = predictor.predict_records(["\t".join(given)])
    if kind == "Token":
        record[key], logits = (
            record[key][0],
            model(**tokenizer(" cat", return_tensors="pt")).logits[:, 1],
        )
    else:
        logits = model(**tokenizer(*given, return_tensors="pt")).logits
    found = [record[key]] if key == "outputs" else list(record[key].values())
    assert found == pytest.approx(
        (logits if key == "outputs" else logits.softmax(1))[0].tolist(), abs=1e-5
    )


def test_the_decoder_classifies_images_and_leaves_no_files(published):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, [20, 30, 3], np.uint8)).save("a.png")
    Path("in.txt").write_text("a.png\n")
    given = [f"--pretrained={published('vit')}", "--decode_from_file=in.txt"]
    assert not decoder.main([*given, "--decode_to_file=out.jsonl"])
    (best, *_) = hf.pipeline("image-classification", str(published("vit")))("a.png")
    record = json.loads(Path("out.jsonl").read_text())
    assert (record["outputs"], record["scores"]) == (
        best["label"],
        pytest.approx(best["score"], abs=1e-5),
    )
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("family", "flags", "words"),
    [
        ("bert", ["--problem=regress_text"], "has no weights for classes/kernel"),
        ("dinov2", [], "has no head that t2x can predict with"),
        ("bert", ["--output_dir=run"], "Leave out --output_dir"),
    ],
)
def test_a_model_without_the_head_is_refused(published, said, family, flags, words):
    assert decoder.main([f"--pretrained={published(family)}", *flags]) == 2
    assert words in said()


def test_a_sentence_model_pools_as_its_own_library_does(published):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    ways = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
    layers = [
        modules.Transformer(str(published("bert")), max_seq_length=9),
        modules.Pooling(16, ways),
    ]
    prompts = {"prompts": {"query": "yes "}, "default_prompt_name": "query"}
    model = SentenceTransformer(modules=[*layers, modules.Normalize()], device="cpu", **prompts)
    model.save("model")
    texts = ["a", " the cat ", "the cat sat on a mat " * 9]
    with t2x.Predictor(pretrained="model") as predictor:
        np.testing.assert_allclose(predictor.predict(texts), model.encode(texts), atol=1e-5)

    shutil.rmtree("model")
    SentenceTransformer(modules=[*layers, modules.Dense(96, 4)], device="cpu").save("model")
    with pytest.raises(t2x.UsageError, match=r"modules.json has .*Dense"):
        t2x.Predictor(pretrained="model")

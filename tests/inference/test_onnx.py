"""ONNX Runtime and LiteRT answer raw inputs as the run does, with only the exported files."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
import tokenizers
import toys
from PIL import Image
from scipy.special import expit, softmax
from support import fine_tune, train

import t2x
from t2x import registry
from t2x.cli import exporter

pytestmark = pytest.mark.slow
TEXTS = ["the cat", "yes [PAD] <pad> no, Héllo 🙂", "red green blue " * 60]
BRIEFLY = {"train_steps": 2, "hparams": "learning_rate=0.01"}


def exported(**options):
    folder = Path(t2x.export_run("run", "onnx", options=options))
    return onnxruntime.InferenceSession(folder / "model.onnx"), folder


def tokenized(folder, texts):
    rows = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode_batch(texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(row, field) for row in rows]) for name, field in fields.items()}


def run_on(session, inputs):
    return session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})


def probabilities(inputs):
    with t2x.Predictor("run") as predictor:
        return [list(each["probabilities"].values()) for each in predictor.predict_records(inputs)]


def write_texts(header, *labels):
    rows = [f"{'the cat ' * (n % 4)}w{n},{labels[n % len(labels)]}" for n in range(24)]
    Path("texts.csv").write_text("\n".join([header, *rows]))
    return "texts.csv"


def test_a_published_classifier_in_onnx_int8_and_litert(published, said):
    fine_tune(
        published("bert"), "classify_text", write_texts("text,label", "a", "b", "c"), **BRIEFLY
    )
    shutil.rmtree("data", ignore_errors=True), Path("texts.csv").unlink()
    (session, folder), expected = exported(), probabilities(TEXTS)
    assert "In ONNX Runtime the export differs from the run by" in said()
    assert [each.name for each in session.get_inputs()] == [*tokenized(folder, TEXTS)]
    assert [each.name for each in session.get_outputs()] == ["logits"]
    assert json.loads((folder / "labels.json").read_text()) == ["a", "b", "c"]
    np.testing.assert_allclose(
        softmax(run_on(session, tokenized(folder, TEXTS))[0], 1), expected, atol=1e-5
    )

    session, _ = exported(int8=True)
    found = softmax(run_on(session, tokenized(folder, TEXTS))[0], 1)
    assert 1e-5 < np.abs(found - expected).max() < 0.1
    before, given = (
        (folder / "model.onnx").read_bytes(),
        ["--output_dir=run", "--format=onnx", "--int8"],
    )
    assert exporter.main([*given, "--export_options=tolerance=1e-9"]) == 1
    assert "it was not kept" in said() and (folder / "model.onnx").read_bytes() == before

    saved = Path(t2x.export_run("run"))
    ids = tokenized(saved / "assets.extra", [TEXTS[0], "red green blue yes no"])["input_ids"]
    converted = tf.lite.TFLiteConverter.from_saved_model(str(saved)).convert()
    runner = tf.lite.Interpreter(model_content=converted).get_signature_runner()
    found = runner(inputs=ids.astype(np.int32))["probabilities"]
    np.testing.assert_allclose(found[0], expected[0], atol=1e-5)


@pytest.mark.parametrize(
    "task", ["classify_pairs", "regress_text", "multilabel_text", "embed_text", "tag_text"]
)
def test_a_published_encoder_of_each_task(published, task):
    family, inputs = ("roberta" if task in ("classify_pairs", "tag_text") else "mpnet"), TEXTS
    if task == "tag_text":
        Path(data := "tags.conll").write_text("the O\ncat B-X\n\nred B-Y\n\n" * 4)
    else:
        header, *labels = {
            "classify_pairs": ("premise,hypothesis,label", "yes,a", "no no,b"),
            "regress_text": ("text,price", 1000, 3000, 1500),
            "multilabel_text": ("text,labels", "a|b", "b", "c"),
            "embed_text": ("anchor,positive", "yes", "no", "red"),
        }[task]
        data = write_texts(header, *labels)
    fine_tune(published(family), task, data, eval_data=data, **BRIEFLY)
    inputs = list(zip(TEXTS, TEXTS[::-1], strict=True)) if task == "classify_pairs" else inputs
    inputs = ["cat", "dog"] if task == "tag_text" else inputs
    session, folder = exported()
    (found,) = run_on(session, tokenized(folder, inputs))
    if task == "tag_text":
        with t2x.Predictor("run") as predictor:
            expected = [
                [*each["probabilities"][0].values()] for each in predictor.predict_records(inputs)
            ]
        found = softmax(found[:, 1], 1)
    elif task in ("regress_text", "embed_text"):
        expected, found = t2x.Predictor("run").predict(inputs), found.squeeze()
    else:
        expected, found = (
            probabilities(inputs),
            softmax(found, 1) if "pairs" in task else expit(found),
        )
    np.testing.assert_allclose(found, expected, 1e-5, 1e-5)


def test_a_published_image_model_takes_pixel_values(published):
    import transformers

    images = np.random.default_rng(0).integers(0, 255, (6, 25, 30, 3), np.uint8)
    for n, image in enumerate(images):
        Path(f"images/{n % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"images/{n % 2}/{n}.png")
    fine_tune(published("dinov2"), "classify_images", "images", eval_data="images", **BRIEFLY)
    session, folder = exported()
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    (found,) = run_on(session, processor(list(images), return_tensors="np"))
    np.testing.assert_allclose(softmax(found, 1), probabilities(list(images)), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "hparams_set", "hparams"),
    [
        ("convnet", "convnet_small", "filters=[2]"),
        ("unet", "unet_small", ""),
        ("transformer_encoder", "transformer_encoder_fast", "num_hidden_layers=1,hidden_size=16"),
    ],
)
def test_a_built_in_model_passes_the_check(model, hparams_set, hparams, said):
    train(
        model=model,
        hparams_set=hparams_set,
        hparams=hparams or None,
        schedule="train",
        train_steps=2,
    )
    session, _ = exported()
    assert "In ONNX Runtime the export differs" in said()
    assert "outputs" in [each.name for each in session.get_outputs()]


def test_a_table_takes_its_columns_as_they_are(said):
    rows = [f"{1.7e9 + n},{'abc'[n % 3]},{1.8e9 + n % 3 * 10}" for n in range(120)]
    Path("table.csv").write_text("\n".join(["time,kind,label", *rows]))
    given = {"problem": "regress_table", "train_data": "table.csv", "train_steps": 40}
    train(model="wide_deep", hparams_set="wide_deep_base", problem_options="numeric=time", **given)
    columns = {"time": [1.7e9 + 5, np.nan, 1.7e9, 1.7e9 + 99], "kind": ["a", " B", "unseen", "N/A"]}
    (found,) = run_on(exported()[0], {name: np.array(each) for name, each in columns.items()})
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    np.testing.assert_allclose(found, t2x.Predictor("run").predict(rows), 0, 1e-3)
    t2x.export_run("run")
    assert "In TensorFlow the export differs from the run by 0 on" in said()


def test_int8_keeps_the_common_numbers_of_a_table_exact():
    rows = [f"{n + 0.1},{'low' if n % 2 else 'high'}" for n in range(6)] * 60
    rows += [f"{n + 10.5},high" for n in range(40)]
    Path("table.csv").write_text("\n".join(["price,label", *rows]))
    given = {"problem": "classify_table", "train_data": "table.csv", "train_steps": 200}
    given |= {"eval_data": "table.csv", "problem_options": "numeric=price"}
    train(model="wide_deep", hparams_set="wide_deep_auto", **given)
    prices, (session, _) = [0.1, 1.1, 2.1, 3.1, np.nan], exported(int8=True)
    (found,) = session.run(["probabilities"], {"price": np.float32(prices)})
    expected = probabilities([{"price": each} for each in prices])
    np.testing.assert_allclose(found, expected, atol=0.03)
    assert found[:4].argmax(1).tolist() == [0, 1, 0, 1]


def test_a_users_model_converts_or_is_refused_with_the_op(text_run, said):
    @registry.register_model
    class Smooth(toys.Net):
        def predict(self, features):
            return tf.nn.gelu(super().predict(features))

    @registry.register_model
    class Exotic(toys.Net):
        def predict(self, features):
            return tf.math.lgamma(super().predict(features))

    train(model="smooth", schedule="train")
    points = np.float32([[1, 2, 3], [0, 0, -1]])
    expected = t2x.Predictor("run").predict([{"x": each, "id": 0} for each in points])
    np.testing.assert_allclose(run_on(exported()[0], {"x": points})[0], expected, atol=1e-5)
    train("exotic", model="exotic", schedule="train", train_steps=1)
    for run, cause in [("exotic", "Lgamma"), (text_run, "generates text")]:
        assert exporter.main([f"--output_dir={run}", "--format=onnx", "--export_dir=out"]) == 2
        assert cause in said() and not Path("out").exists()

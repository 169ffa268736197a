import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import LIGHT_TEXT, TEXT, flags, records, train, warm_python

import t2x
from t2x import registry
from t2x.cli import exporter
from t2x.data.vocab.vocabulary_files import build_vocabulary, load_vocabulary
from t2x.export.agreement import difference
from t2x.inference import samples

TEXTS = ["ab cd", "", " a  b ", "é\t新 😀", "<EOS> ab", " \u3000", "cd ab cd ab"]
WITHOUT_T2X = """
import json, sys, tensorflow as tf
if sys.argv[1] == "subword":
    import tensorflow_text
found = tf.saved_model.load(sys.argv[2]).signatures["serving_default"](inputs=tf.constant(sys.argv[3:]))
assert "t2x" not in sys.modules
print(json.dumps([[text.decode() for text in found["outputs"].numpy()], found["scores"].numpy().tolist()]))
"""


def served(run="run", **values):
    assert exporter.main(flags(output_dir=run, export_dir="export", **values)) == 0
    return tf.saved_model.load(str(next(Path("export").iterdir()))).signatures["serving_default"]


@pytest.mark.parametrize("kind", ["subword", "word", "character"])
def test_a_vocabulary_does_the_same_in_a_graph(kind, tmp_path):
    build_vocabulary(kind, ["ab cd é", "cd  ab"], 300, tmp_path)
    vocabulary = load_vocabulary(tmp_path)
    rows = vocabulary.encode(TEXTS)
    assert vocabulary.encode_tensor(tf.constant(TEXTS)).to_list() == rows
    ids = tf.ragged.constant([[*row, 1, 4] for row in rows]).to_tensor()
    found = [text.decode() for text in vocabulary.decode_tensor(ids).numpy()]
    assert found == list(map(vocabulary.decode, rows))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["subword", "word"])
def test_an_export_in_a_fresh_process_equals_the_decoder(kind):
    Path("pairs.tsv").write_text("".join(f"ab cd {n}\tcd {n} ab\n" for n in range(40)))
    given = {"train_data": "pairs.tsv", "problem_options": f"vocab_type={kind}", "train_steps": 40}
    train(
        **{**TEXT, "problem": "translate_text"}, **given, schedule="train", hparams="ema_decay=0.9"
    )
    assert exporter.main(["--output_dir=run"]) == 0
    command = [warm_python(), "-c", WITHOUT_T2X, kind, "run/export/40", *TEXTS]
    outputs, scores = json.loads(subprocess.check_output(command))
    expected = t2x.Predictor("run").predict_records([t if t.strip() else None for t in TEXTS])
    assert outputs == [record["outputs"] or "" for record in expected] and outputs[0]
    assert scores[0] == pytest.approx(expected[0]["score"], 1e-4)


@pytest.mark.slow
@pytest.mark.stock_tensorflow
def test_beams_export_as_text(text_run):
    found = served(text_run, decode_hparams="return_beams=true")(inputs=tf.constant(["abc"]))
    (record,) = t2x.Predictor(text_run, "return_beams=true").predict_records(["abc"])
    assert [b.decode() for b in found["beams"].numpy()[0]] == [
        b["outputs"] for b in record["beams"]
    ]


def test_the_difference_follows_the_size_of_the_outputs():
    first, second = np.float32(np.random.default_rng(0).normal(size=(2, 768)) / 768**0.5)
    assert difference(first, second) > 1 and difference(first, first + 1e-6) < 1e-4
    assert difference(1.8e9 + np.arange(20.0), 1.8e9 + np.arange(20.0) + 1) > 0.05
    assert difference([np.nan, 1], [np.nan, 1]) == 0 and difference([1.0], [np.nan]) == np.inf
    assert difference([b"a", b"b"], [b"a", b"c"]) == 0.5 and difference([1], [[1]]) == np.inf


def test_stored_samples_keep_their_bytes():
    samples.save(Path(), [{"raw": np.array([b"\1\0\0", b""], object), "a/b": np.arange(9)}])
    (batch,) = samples.load(Path())
    assert batch["raw"].tolist() == [b"\1\0\0", b""] and batch["a/b"].tolist() == [0, 1, 2, 3]


@pytest.mark.slow
def test_an_export_that_reads_texts_in_another_way_is_not_kept(said, monkeypatch):
    Path("pairs.tsv").write_text("".join(f"ab cd {n}\tcd {n} ab\n" for n in range(20)))
    given = {"train_data": "pairs.tsv", "problem_options": "vocab_type=word,source_prefix='fix: '"}
    train(**{**LIGHT_TEXT, "problem": "translate_text"}, **given)
    assert exporter.main(["--output_dir=run", "--export_dir=good"]) == 0
    assert "In TensorFlow the export differs from the run by 0 on" in said()
    monkeypatch.setattr(t2x.data.TextEncoder, "parse_tensor", lambda self, texts: texts + " cd")
    assert exporter.main(["--output_dir=run", "--export_dir=bad"]) == 1
    assert "it was not kept" in said() and not list(Path("bad").glob("[0-9]*"))


def test_a_plain_model_fn_exports():
    train(model="plain", schedule="train")
    found = served()(x=tf.ones([1, 3]), id=tf.zeros([1], tf.int64))["y"]
    (expected,) = t2x.Predictor("run").predict([{"x": [1, 1, 1], "id": 0}])
    assert found.numpy()[0] == pytest.approx(expected["y"])


@pytest.mark.slow
def test_an_image_model_exports_its_class_names():
    train(model="convnet", hparams_set="convnet_small", hparams="filters=[2]", schedule="test")
    images = np.random.default_rng(0).integers(0, 255, (3, 24, 24, 1), np.uint8)
    found = served()(inputs=tf.constant(images))["outputs"].numpy()
    assert [name.decode() for name in found] == t2x.Predictor("run").predict(list(images))


def test_training_keeps_an_export_of_the_best_checkpoint():
    given = {"hparams": "scores=[3,1,2]", "eval_early_stopping_metric": "error", "train_steps": 30}
    train(**given, local_eval_frequency=10, schedule="train", export_saved_model=True)
    assert [path.name for path in Path("run/export/best").iterdir()] == ["20"] and records("run")
    signature = tf.saved_model.load("run/export/best/20").signatures["serving_default"]
    found = signature(x=tf.ones([1, 3]), id=tf.zeros([1], tf.int64))["outputs"].numpy()
    assert found == pytest.approx(
        t2x.Predictor("run", checkpoint=20).predict([{"x": [1] * 3, "id": 0}])
    )


def test_a_model_that_calls_python_is_refused(said):
    @registry.register_model
    class CallsPython(registry.model("net")):
        def predict(self, features):
            found = super().predict(features)
            return found if self.training else tf.numpy_function(np.abs, [found], tf.float32)

    train(model="calls_python", schedule="train", train_steps=1)
    assert exporter.main(["--output_dir=run"]) == 2
    assert "calls Python" in said() and not list(Path("run/export").iterdir())


@pytest.mark.slow
def test_only_an_export_of_t2x_is_replaced(said):
    train(schedule="train", train_steps=1)
    assert served() and served()
    Path("export/1/.t2x-written").rename("record")
    assert exporter.main(flags(output_dir="run", export_dir="export")) == 2
    assert "did not write" in said() and Path("export/1/saved_model.pb").exists()
    Path("export").rename("run/export")  # As the first release left it, without a record.
    assert exporter.main(["--output_dir=run"]) == 0

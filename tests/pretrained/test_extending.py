"""A head, a family and an exporter, each added with the code of docs/extending.md."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import FIXTURES, ROOT, TOYS, Process, fine_tune, snapshot, weights

import t2x
from t2x import registry
from t2x.cli import exporter


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extending")
    page = (ROOT / "docs/extending.md").read_text()
    for name, code in re.findall(r"```python\n# project/(\S+)\n(.*?)```", page, re.S):
        (folder / name).write_text(code)
    return folder


@pytest.fixture
def _tickets():
    rows = (f"the {['cat', 'dog'][n % 2]} {n},{['a', 'b'][n % 2]}\n" for n in range(12))
    Path("tickets.csv").write_text("text,label\n" + "".join(rows))


@pytest.mark.slow
@pytest.mark.usefixtures("_tickets")
def test_a_head_on_a_published_encoder_and_an_export_format(project, published, said):
    fine_tune(
        published("bert"),
        usr_dir=project,
        model="mean_pooled",
        train_steps=2,
        schedule="train",
        hparams="lora_rank=2",
    )
    first, last = weights("run", 0), weights("run")
    moved = {name for name in first if (first[name] != last[name]).any()}
    assert "mean_head/kernel" in moved
    assert [name for name in moved if not re.search("lora_|mean_head|power|step", name)] == []
    assert "New: LoRA, mean_head/kernel, mean_head/bias." in said()
    assert (
        exporter.main(["--output_dir=run", "--format=npz", "--export_options=dtype=float16"]) == 0
    )
    written, trained = np.load("run/export/npz/weights.npz"), weights("run")
    assert set(written) == {name for name in trained if not re.search("Adam|power|step|lora", name)}
    assert (written["embedding"] == trained["embedding"].astype("float16")).all()
    assert t2x.export_run("run", "npz", "mine") == str(Path("mine").absolute())
    assert json.loads(Path("mine/classes.json").read_text()) == ["a", "b"]

    Path("mine/notes.txt").write_text("precious")
    before = snapshot("mine")
    for flag, words in [
        ("--export_dir=mine", "notes.txt"),
        ("--int8", "Unknown export option 'int8'"),
        ("--decode_hparams=beam_size=2", "does not hold decode hparams"),
        ("--format=npy", "Did you mean 'npz'"),
    ]:
        assert exporter.main(["--output_dir=run", "--format=npz", flag]) == 2 and words in said()
    assert snapshot("mine") == before


@pytest.mark.slow
@pytest.mark.usefixtures("_tickets")
def test_a_family_goes_the_whole_way_round(project, published, said):
    import transformers as hf

    hf.AutoTokenizer.from_pretrained(published("bert")).save_pretrained("electra")
    sizes = {"hidden_size": 16, "embedding_size": 16, "intermediate_size": 8, "vocab_size": 304}
    config = hf.ElectraConfig(
        **sizes, num_attention_heads=2, num_hidden_layers=1, initializer_range=0.5
    )
    hf.ElectraModel(config).save_pretrained("electra")
    fine_tune("electra", usr_dir=project, train_steps=1, schedule="train")
    assert "New: classes/kernel, classes/bias, pooler/kernel, pooler/bias." in said()
    folder = t2x.export_run("run", "huggingface")
    model = hf.AutoModelForSequenceClassification.from_pretrained(folder)
    logits = model(
        **hf.AutoTokenizer.from_pretrained(folder)("the cat", return_tensors="pt")
    ).logits
    (record,) = t2x.Predictor("run").predict_records(["the cat"])
    assert list(record["probabilities"].values()) == pytest.approx(
        logits.softmax(1)[0].tolist(), 1e-4
    )


def test_a_family_that_lacks_a_member_is_told_so():
    registry.register_family("halfway")(type("Halfway", (t2x.pretrained.Family,), {}))
    Path("config.json").write_text('{"model_type": "halfway"}')
    with pytest.raises(t2x.UsageError, match="define model, hparams_set, architecture"):
        t2x.pretrained_hparams(".")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "shares", "words"),
    [
        ("llama", (2, 1, 1), "k_proj.weight is loaded, but layers.0.self_attn.k_proj.bias is not"),
        ("qwen2", (), "Give that Weight the right `shares`"),
    ],
)
def test_a_family_that_would_misplace_a_bias_is_refused(model, shares, words, published, said):
    class Family(t2x.models.Qwen2Family):
        def weights(self, hparams):
            return [replace(w, shares=shares) if w.shares else w for w in super().weights(hparams)]

    Family.model = model
    registry.register_family("misplacing")(Family)
    shutil.copytree(published("qwen2"), "qwen")
    config = json.loads(Path("qwen/config.json").read_text())
    Path("qwen/config.json").write_text(json.dumps({**config, "model_type": "misplacing"}))
    Path("a.txt").write_text("the cat sat\n" * 400)
    fine_tune("qwen", "languagemodel_text", "a.txt", train_steps=1, status=2)
    assert words in said()


EXPORTERS = """
import t2x

@t2x.registry.register_exporter
class Answers(t2x.Exporter):
    def write(self, trained, folder):
        with trained.predictor() as predictor:
            (folder / "step").write_text(str(predictor.step))

@t2x.registry.register_exporter
class Nothing(t2x.Exporter):
    def write(self, trained, folder):
        pass
"""


@pytest.mark.slow
def test_an_exporter_can_live_apart_from_the_code_of_the_run():
    shutil.copytree(FIXTURES / "format_1/run", "run")
    record = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps({**record, "usr_dir": TOYS}))
    Path("formats.py").write_text(EXPORTERS)
    given = ["--output_dir=run", "--usr_dir=formats.py"]
    Process("exporter", [*given, "--format=answers"]).ends_with(0)
    assert Path("run/export/answers/step").read_text() == "40"
    assert exporter.main([*given, "--format=nothing"]) == 2
    assert not Path("run/export/nothing").exists()

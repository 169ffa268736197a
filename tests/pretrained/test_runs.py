"""A run from a published model is an ordinary run, and a model that t2x cannot use is refused."""

import json
import resource
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
from support import Process, assert_same, fine_tune, flags, records, snapshot, steps, weights

import t2x
from t2x.cli import exporter, trainer

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _tickets():
    rows = [f"the {animal} sat {n},{animal}" for n in range(21) for animal in ("cat", "dog")]
    Path("tickets.csv").write_text("\n".join(["text,label", *rows]))


def test_a_run_resumes_exactly_and_decodes_without_its_source(published, said):
    shutil.copytree(published("bert"), "model")
    given = {"hparams": "batch_size=8,learning_rate=0.01", "local_eval_frequency": 0}
    fine_tune("model", **given, run="whole")
    assert steps("whole") == [20]  # Four epochs of 39 examples.
    fine_tune("model", **given, train_steps=3, schedule="train")
    shutil.rmtree("model")
    fine_tune("model", train_steps=20)
    assert_same("run", "whole")
    with t2x.Predictor("whole", checkpoint="best") as predictor:
        assert predictor.predict(["the cat sat 4", "the dog sat" + " on" * 200])[0] == "cat"
    assert "Cut 1 of 2 inputs to 160 tokens" in said()

    before = snapshot("whole")
    fine_tune(published("distilbert"), run="whole", status=2)
    assert "did not start from" in said() and snapshot("whole") == before


def test_a_cluster_starts_from_the_published_weights(published):
    given = flags(pretrained=published("bert"), problem="classify_text", train_data="tickets.csv")
    given += flags(output_dir="cluster", schedule="train", train_steps=2, random_seed=1)
    Process("launch", ["--workers=1", "--ps=2", "--", *given]).ends_with(0)
    fine_tune(published("bert"), train_steps=1, schedule="train")
    there, here = weights("cluster", 0), weights("run", 0)
    for name in ("embedding", "encoder/layer_1/self/qkv/kernel"):
        np.testing.assert_array_equal(there[name], here[name])


def test_python_fine_tunes_a_language_model_on_running_text(published):
    Path("text.txt").write_text("the cat sat on a mat\n" * 60)
    overrides = "sequence_length=16,learning_rate=0.03,fine_tuning_epochs=24"
    t2x.create_experiment(
        t2x.create_run_config("run", 1),
        t2x.pretrained_hparams(str(published("gpt2")), overrides),
        problem_name="languagemodel_text",
        data=t2x.DataOptions(train_data="text.txt"),
    ).run()
    assert records("run")[-1]["perplexity"] < 3
    with t2x.Predictor("run", "max_length=9") as predictor:
        assert predictor.predict("the cat").startswith("the cat sat on a mat\nthe cat")


def edit_config(**changes):
    path = Path("model/config.json")
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


@pytest.mark.parametrize(
    ("damage", "given", "message"),
    [
        (lambda: edit_config(model_type="albert"), {}, "does not have the architecture 'albert'"),
        (lambda: edit_config(position_embedding_type="relative_key"), {}, "does not implement"),
        (lambda: edit_config(num_hidden_layers=3), {}, "lack bert.encoder.layer.2"),
        (lambda: edit_config(intermediate_size=8), {}, "does not match"),
        (lambda: edit_config(vocab_size=100), {}, "but its config.json has only 100"),
        (lambda: Path("model/config.json").unlink(), {}, "has no config.json"),
        (lambda: Path("model/config.json").write_text("{"), {}, "is not a JSON object"),
        (lambda: Path("model/tokenizer.json").unlink(), {}, "has no tokenizer"),
        (lambda: Path("model/model.safetensors").unlink(), {}, "has no model.safetensors"),
        (lambda: Path("model/model.safetensors").write_text("version 1"), {}, "is damaged"),
        (None, {"pretrained": "./nowhere"}, "is not a folder"),
        (None, {"hparams": "num_heads=4"}, "num_heads is 4, but the weights"),
        (None, {"model": "transformer_encoder"}, "fit the model bert"),
        (None, {"problem_options": "vocab_size=500"}, "brings its own tokenizer"),
        (None, {"problem": "translate_text"}, "does not suit the problem"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused(published, said, damage, given, message):
    shutil.copytree(published("bert"), "model")
    if damage:
        damage()
    values = {"pretrained": "model", "problem": "classify_text", "train_data": "tickets.csv"}
    assert trainer.main(flags(**{**values, **given})) == 2
    assert message in said()


def test_an_unreachable_hub_gives_one_message():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{unused.getsockname()[1]}", "no_proxy": "*"}
        env["HF_HUB_CACHE"] = "cache"
        given = flags(pretrained="nobody/nothing", problem="classify_text")
        output = Process("trainer", given, env).ends_with(2)
    assert "cannot be downloaded from the Hugging Face Hub" in output and "Traceback" not in output


def test_only_a_pretrained_run_exports_for_transformers(text_run, said):
    assert exporter.main([f"--output_dir={text_run}", "--format=huggingface"]) == 2
    assert "needs a run that started from --pretrained" in said()


def test_a_full_disk_during_an_export_is_one_message(published, said):
    fine_tune(published("bert"), train_steps=1, schedule="train")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    size = (published("bert") / "model.safetensors").stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2, limits[1]))
    try:
        assert (
            exporter.main(["--output_dir=run", "--format=huggingface", "--export_dir=out/m"]) == 1
        )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Error: The disk is full" in said() and not snapshot("out")

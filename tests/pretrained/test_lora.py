"""With LoRA, checkpoints after the first hold only what trains, and everything still reads them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import Process, assert_same, fine_tune, flags, weights

import t2x
from t2x.cli import average, exporter
from t2x.run_dir.checkpoints import Checkpoints

pytestmark = pytest.mark.slow
LORA = "lora_rank=2,learning_rate=0.05,learning_rate_decay_steps=10,batch_size=8"


@pytest.fixture(autouse=True)
def _tickets():
    rows = [f"the {animal} sat {n},{animal}" for n in range(21) for animal in ("cat", "dog")]
    Path("tickets.csv").write_text("\n".join(["text,label", *rows]))


def probability(run, **options):
    with t2x.Predictor(run, **options) as predictor:
        return predictor.predict_records(["the cat sat"])[0]["probabilities"]["cat"]


def test_a_light_run_moves_resumes_exactly_and_exports(published, said):
    given = {
        "hparams": f"{LORA},ema_decay=0.5",
        "save_checkpoints_steps": 1,
        "keep_checkpoint_max": 2,
    }
    given |= {"local_eval_frequency": 0}
    fine_tune(published("bert"), run="whole", train_steps=5, **given)
    assert [each.step for each in Checkpoints(Path("whole")).all()] == [0, 4, 5]
    saved = dict(tf.train.list_variables("whole/model.ckpt-5"))
    trained = [name for name in weights("whole") if f"{name}/Adam" in saved]
    assert {name.split("/")[0] for name in saved if "lora" not in name and "/" in name} == {
        "classes",
        "pooler",
    }
    assert f"{sum(np.prod(saved[name]) for name in trained):,} of them trainable" in said()

    fine_tune(published("bert"), train_steps=2, schedule="train", **given)
    shutil.copytree("run", "moved")
    shutil.rmtree("run")
    fine_tune(published("bert"), run="moved", train_steps=5, **given)
    assert_same("moved", "whole")

    assert not average.main(["--output_dir=moved", "--checkpoints=5", "--average_dir=mean"])
    expected = probability("moved")
    serve = tf.saved_model.load(t2x.export_run("moved")).signatures["serving_default"]
    for file in Path("moved").glob("model.ckpt-0.*"):
        file.unlink()
    assert probability("mean") == expected and serve(inputs=tf.constant([[2, 3]]))
    with pytest.raises(t2x.UsageError, match=r"model.ckpt-0, which has the others, is missing"):
        probability("moved")


def test_a_warm_start_with_another_rank_or_alpha_is_the_same_function(published, said):
    fine_tune(published("bert"), hparams=LORA, train_steps=4, schedule="train")
    expected = probability("run")
    for n, change in enumerate(
        ["lora_rank=2", "lora_rank=0", "lora_rank=3", "lora_rank=2,lora_alpha=4"]
    ):
        given = {"hparams": f"{change},learning_rate=0", "train_steps": 1, "schedule": "train"}
        fine_tune(published("bert"), run=f"next{n}", warm_start_from="run", **given)
        assert probability(f"next{n}") == pytest.approx(expected, abs=1e-6)
    for n, status, words in [
        (0, 0, "Exported"),
        (1, 2, "needs a run with lora_rank"),
        (2, 2, "is not that of"),
    ]:
        assert exporter.main([f"--output_dir=next{n}", "--format=peft"]) == status
        assert words in said()


def test_a_cluster_saves_and_restores_light_checkpoints(published):
    given = flags(pretrained=published("bert"), problem="classify_text", train_data="tickets.csv")
    given += flags(output_dir="cluster", schedule="train", hparams=LORA, random_seed=1)
    fine_tune(published("bert"), run="cluster", hparams=LORA, train_steps=2, schedule="train")
    Process("launch", ["--workers=1", "--ps=2", "--", *given, "--train_steps=4"]).ends_with(0)
    fine_tune(published("bert"), hparams=LORA, train_steps=4, schedule="train")
    assert "embedding" not in dict(tf.train.list_variables("cluster/model.ckpt-4"))
    assert_same("cluster", "run", 1e-4)

"""Each built-in model on its own generated problem."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import assert_same, records, steps, train

import t2x

NARROW = (
    "hidden_size=32,filter_size=32,num_hidden_layers=1,batch_size=256,learning_rate_warmup_steps=20"
)
LSTM_LM = "hidden_size=32,batch_size=256,num_sampled=16,learning_rate=0.03"
COREF = (
    "hidden_size=16,ffnn_size=32,stretch=16,max_span_width=3,spans_per_word=0.4,learning_rate=0.01"
    ",dropout=0,word_dropout=0"
)
# Model, set, overrides, steps, and a metric with the range that shows learning.
CASES = [
    ("lstm_lm", "lstm_lm_small", LSTM_LM, 400, "perplexity", (1.5, 3.5)),
    ("transformer_lm", "transformer_lm_tiny", NARROW, 200, "perplexity", (1.5, 4)),
    ("transformer_encoder", "transformer_encoder_tiny", NARROW, 60, "macro_f1", (0.95, 1)),
    (
        "convnet",
        "convnet_small",
        "filters=[8,16,16],hidden_size=32,batch_size=32,learning_rate=0.005",
        300,
        "accuracy",
        (0.8, 1),
    ),
    ("unet", "unet_small", "filters=[8,8],learning_rate=0.005", 80, "iou_0", (0.9, 1)),
    ("coref", "coref_small", COREF, 500, "mean_f1", (85, 100)),
    (
        "a3c",
        "a3c_cartpole",
        "rollout_length=8",
        20_000,
        "episode_return",
        (60, 500),
    ),
]


def run_case(case, run="run", **values):
    model, hparams_set, overrides, length = case[:4]
    given = {"hparams": overrides, "train_steps": length, "local_eval_frequency": 0, **values}
    return train(run, model=model, hparams_set=hparams_set, **given)


@pytest.mark.slow
@pytest.mark.stock_tensorflow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_it_learns_and_shows_its_predictions(case):
    run_case(case, eval_set="name=few,examples=2,qualitative=true")
    low, high = case[5]
    assert low <= records("run")[-1][case[4]] <= high
    (file,) = Path("run/qualitative/few").glob("*.jsonl")
    shown = [json.loads(line) for line in file.read_text().splitlines()]
    assert len(shown) == 2
    predictor = t2x.Predictor("run", "sampling_temp=0.5" if "lm" in case[0] else "")
    if "lm" in case[0]:
        texts = predictor.predict(["the sailor"] * 20)
        assert all(text.startswith("the sailor ") for text in texts) and len(set(texts)) > 1
    elif case[0] == "transformer_encoder":
        assert predictor.predict("the baker stirs the soup") == "cooking"
    elif case[0] == "convnet":
        images, _, names = zip(
            *itertools.islice(t2x.data.synthetic_shapes("eval"), 60), strict=True
        )
        enlarged = [image.repeat(2, 0).repeat(2, 1) for image in images]  # They must be resized.
        assert np.mean(np.array(predictor.predict(enlarged)) == names) > 0.7
    elif case[0] == "unet":
        assert Image.open(file.with_name(shown[0]["picture"])).size == (3 * 24 + 8, 24)
        assert np.sum(shown[0]["confusion"]) == 24 * 24 and "macro_f1" in shown[0]
    elif case[0] == "coref":
        found = predictor.predict(["the king ran home . he slept well .", "the dog ate late ."])
        assert found[0]["mentions"] == [["the king", "he"]]
    else:
        assert predictor.predict([[0, 0, 0.2, 1], [0, 0, -0.2, -1]]) == [1, 0]
        assert steps("run", "train")[:3] == [64, 128, 192]


@pytest.mark.slow
@pytest.mark.parametrize("case", [c for c in CASES if c[0] != "a3c"], ids=lambda case: case[0])
def test_it_resumes_exactly(case):
    run_case(case, "whole", train_steps=6, schedule="train")
    for stop in (3, 6):
        run_case(case, "parts", train_steps=stop, schedule="train")
    assert_same("whole", "parts")


@pytest.mark.slow
def test_dropout_on_the_recurrent_weights_changes_the_training_loss():
    losses = []
    for rate in (0, 0.5):
        overrides = f"{LSTM_LM},num_hidden_layers=1,weight_dropout={rate}"
        run = run_case(("lstm_lm", "lstm_lm_medium", overrides, 1), f"run{rate}", schedule="train")
        losses.append(records(run, "train")[0]["loss"])
    assert losses[0] != losses[1] and losses[1] == pytest.approx(losses[0], rel=0.1)


@pytest.mark.slow
def test_each_part_of_a_split_batch_carries_the_state_of_its_own_rows():
    still = (
        "hidden_size=16,embedding_width=8,dropout=0,weight_dropout=0,word_dropout=0,num_sampled=0"
    )
    for run, batch, devices in [
        ("whole", "batch_size=160", 1),
        ("split", "batch_size=160", 2),
        ("rows", "batch_size=5,batch_unit=examples", 1),
    ]:
        case = "lstm_lm", "lstm_lm_medium", f"{still},{batch}", 4
        run_case(case, run, cpu_devices=devices, schedule="train")
    assert_same("whole", "split", 1e-5)
    assert_same("whole", "rows")
    assert t2x.Predictor("split").predict("the sailor").startswith("the sailor")


@pytest.mark.slow
def test_games_can_be_split_over_cpu_devices():
    case = "a3c", "a3c_cartpole", "rollout_length=2,batch_size=3,lstm_size=4", 12
    assert steps(run_case(case, cpu_devices=2, schedule="train"), "train") == [6, 12]


@pytest.mark.slow
def test_a_language_models_score_ignores_the_batch_size_and_projection_works():
    overrides = LSTM_LM + ",projection_size=8,num_hidden_layers=1"
    run_case(CASES[0], hparams=overrides, train_steps=2)
    run_case(CASES[0], hparams=overrides + ",batch_size=32", schedule="evaluate")
    first, second = records("run")
    assert (
        first["perplexity"]
        == second["perplexity"]
        == pytest.approx(np.exp(first["log_perplexity"]))
    )


@pytest.mark.slow
def test_the_sampled_softmax_estimates_the_full_one():
    losses = {}
    for sampled in (0, 1500):
        overrides = f"hidden_size=8,num_sampled={sampled}"
        Path("words.txt").write_text(" ".join(f"{n} {n % 7} the" for n in range(2000)) + "\n")
        Path("held.txt").write_text("the end")
        given = {
            "problem": "languagemodel_text",
            "train_data": "words.txt",
            "eval_data": "held.txt",
        }
        given.update(problem_options="vocab_type=word", hparams=overrides, train_steps=1)
        run = run_case(CASES[0], f"run{sampled}", **given, schedule="train")
        losses[sampled] = records(run, "train")[0]["loss"]
    assert losses[1500] == pytest.approx(losses[0], abs=0.05) and losses[1500] != losses[0]


@pytest.mark.parametrize(
    ("env", "words"), [("Pendulum-v1", "discrete"), ("CartPol-v1", "CartPole")]
)
def test_an_unsuitable_environment_is_explained(env, words, said):
    train(status=2, model="a3c", hparams_set="a3c_cartpole", problem_options=f"env={env}")
    assert words in said().splitlines()[-1]

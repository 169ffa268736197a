"""What a run chooses by itself: its sizes, the split over cores, its precision and its length penalty."""

import json
from pathlib import Path

import pytest
from support import LIGHT_TEXT, TEXT, assert_same, flags, records, steps, train

import t2x
from t2x.cli import trainer
from t2x.data.vocab.vocabulary_files import size_for
from t2x.experiment import evaluation
from t2x.experiment.length_penalty import best_alpha
from t2x.system import process
from t2x.training import sizing

NARROW = "hidden_size=16,num_hidden_layers=1"


def pairs(count, name="pairs.tsv"):
    Path(name).write_text("".join(f"one {n} of {n % 7}\t{n % 7} has {n}\n" for n in range(count)))
    return name


def sized(count, overrides="", run="run", **length):
    """Returns the hparams of an experiment on so many pairs, which takes no step."""
    data = t2x.DataOptions(train_data=pairs(count), problem_options="vocab_size=0")
    hparams = t2x.create_hparams("transformer_auto", overrides)
    config, train = t2x.create_run_config(run), t2x.TrainOptions(**length)
    return t2x.create_experiment(
        config, hparams, "transformer", "translate_text", data=data, train=train
    ).hparams


def test_more_data_gets_larger_batches_more_steps_and_less_dropout():
    few, many = sized(200), sized(12_000)
    assert few.batch_size < many.batch_size and few.train_steps < many.train_steps
    assert few.layer_prepostprocess_dropout > many.layer_prepostprocess_dropout > 0
    assert few.learning_rate_decay_steps == few.train_steps


def test_the_vocabulary_grows_with_the_text_unless_single_words_are_rewritten():
    assert [size_for([["é" * n]]) for n in (0, 135_000, 2_000_000)] == [512, 2048, 4096]
    assert size_for([["word", "W ER D"]] * 9999) == 448 < size_for([["a word", "W ER D"]] * 9999)


def test_an_override_wins_and_the_later_choices_follow_it():
    usual, changed = sized(200), sized(200, "hidden_size=48,weight_decay=0", train_steps=4)
    assert (changed.hidden_size, changed.filter_size, changed.weight_decay) == (48, 96, 0)
    assert changed.learning_rate_decay_steps == 4
    assert changed.layer_prepostprocess_dropout == 0 < usual.layer_prepostprocess_dropout
    with pytest.raises(t2x.UsageError, match="hidden_size takes a whole number"):
        sized(200, "hidden_size=wide")


@pytest.mark.parametrize("is_faster", [False, True])
def test_bfloat16_is_chosen_where_the_cpu_has_it(is_faster, monkeypatch):
    monkeypatch.setattr(sizing, "has_bfloat16", lambda: is_faster)
    assert sized(50).precision == ("bfloat16" if is_faster else "float32")


def test_bfloat16_needs_both_the_instructions_and_onednn(monkeypatch):
    found = []
    for instructions, uses_onednn in [("avx2 amx_bf16", True), ("avx512f", True), ("amx_bf16", 0)]:
        Path("cpuinfo").write_text(f"flags : fpu {instructions}\n")
        monkeypatch.setattr(sizing, "uses_onednn", lambda answer=uses_onednn: answer)
        found.append(bool(sizing.has_bfloat16(Path("cpuinfo"))))
    assert found == [True, False, False]


@pytest.mark.slow
def test_a_recipe_shows_its_choices_scores_early_and_keeps_them_on_another_machine(
    monkeypatch, said
):
    given = {"gin_file": "translate", "train_data": pairs(60), "hparams": NARROW, "random_seed": 1}
    given |= {"decode_hparams": "extra_length=2,alpha=1", "first_eval_secs": 1e-9}
    monkeypatch.setattr(sizing, "has_bfloat16", lambda: False)
    assert trainer.main(flags(**given, output_dir="run", train_steps=3)) == 0
    output = said()
    assert "filter_size=32" in output and "--pretrained=" in output
    assert steps("run") == [1, 3]
    saved = json.loads(Path("run/hparams.json").read_text())
    monkeypatch.setattr(sizing, "has_bfloat16", lambda: True)
    assert sized(60, NARROW, train_steps=9).values() == saved
    assert trainer.main(flags(**given, output_dir="run", train_steps=5, schedule="train")) == 0
    assert json.loads(Path("run/hparams.json").read_text()) == saved


@pytest.mark.slow
def test_sizes_are_chosen_again_until_a_step_is_taken_and_a_warm_start_keeps_its_shapes():
    given = flags(gin_file="translate", train_data=pairs(60), schedule="train", output_dir="run")
    diverging = f"--hparams={NARROW},learning_rate=1e30"
    assert trainer.main([*given, diverging, "--train_steps=9", "--first_eval_secs=0"]) == 1
    assert (
        trainer.main([*given, "--hparams=hidden_size=8,num_hidden_layers=1", "--train_steps=2"])
        == 0
    )
    tuned = sized(60, run="tuned", warm_start_from="run")
    assert (tuned.hidden_size, tuned.filter_size, tuned.num_hidden_layers) == (8, 16, 1)


@pytest.mark.slow
def test_a_run_keeps_its_split_over_cores_and_so_resumes_exactly(monkeypatch, said):
    given = {**TEXT, "hparams": "batch_size=1024", "schedule": "train"}
    monkeypatch.setattr(process, "count_cores", lambda: 2)
    train("whole", **given, train_steps=4)
    train("parts", **given, train_steps=2)
    assert "/device:CPU:0, /device:CPU:1" in said()
    monkeypatch.setattr(process, "count_cores", lambda: 1)
    hparams = t2x.create_hparams("transformer_toy", "batch_size=1024")
    t2x.create_experiment(
        t2x.create_run_config("parts"), hparams, "transformer", "reversed"
    ).train()
    assert_same("whole", "parts")


class Derived(t2x.models.Transformer):
    pass


@pytest.mark.parametrize(
    ("model", "batch_size", "devices", "expected"),
    [
        ("transformer", 8192, {}, 4),
        ("transformer", 1024, {}, 2),
        ("transformer", 256, {}, 1),
        ("transformer", 8192, {"cpu_devices": 1}, 1),
        ("transformer", 8192, {"intra_op_parallelism_threads": 2}, 1),
        (Derived, 8192, {}, 1),
    ],
)
def test_a_batch_is_split_only_where_that_is_safe_and_wanted(
    model, batch_size, devices, expected, monkeypatch
):
    monkeypatch.setattr(process, "count_cores", lambda: 16)
    config = t2x.create_run_config("run", devices=t2x.DeviceOptions(**devices))
    hparams = t2x.create_hparams("transformer_toy", {"batch_size": batch_size})
    experiment = t2x.create_experiment(config, hparams, model, "reversed")
    assert experiment.run_config.session_config.device_count["CPU"] == expected


@pytest.mark.parametrize(
    ("peak", "expected", "passes"), [(1.5, 1.4, 4), (0.1, 0.2, 3), (9, 1.8, 4)]
)
def test_the_search_for_alpha_climbs_to_the_peak(peak, expected, passes):
    scores = best_alpha(0.6, lambda alpha: -abs(alpha - peak))
    assert (next(iter(scores)), len(scores)) == (expected, passes)
    assert next(iter(best_alpha(0.6, lambda alpha: 0.0))) == 0.6


@pytest.mark.slow
def test_the_chosen_alpha_is_the_runs_default_until_one_is_given(monkeypatch):
    monkeypatch.setattr(evaluation, "best_alpha", lambda start, score: {2.2: score(2.2)})
    given = {**LIGHT_TEXT, "eval_early_stopping_metric": "bleu", "decode_hparams": "min_length=2"}
    train(**given)
    train(**given)  # A finished run is not evaluated again for it.
    assert len(records("run")) == 1

    def score(overrides):
        with t2x.Predictor("run", overrides) as predictor:
            return predictor.predict_records(["abc"])[0]["score"]

    assert score("") == score("alpha=2.2") != score("alpha=0.6")
    assert score("early_stopping=false") == score("early_stopping=false,alpha=0.6")
    train(**{**given, "decode_hparams": "min_length=2,alpha=0.6"})
    assert score("") == score("alpha=0.6")

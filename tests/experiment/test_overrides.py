"""Every override of an hparam takes effect or is refused."""

from pathlib import Path

import pytest
from support import TEXT, assert_same, records, train, weights

import t2x
from t2x import registry

ONE_STEP = {"train_steps": 2, "schedule": "train"}


@pytest.mark.slow
def test_learning_rate_replaces_a_set_s_constant_and_the_later_of_the_two_wins(said):
    # This is also the value of the set's own learning_rate, which the constant hides.
    rate = registry.hparams(TEXT["hparams_set"]).learning_rate
    train("a", **TEXT, **ONE_STEP, hparams=f"learning_rate={rate},position_encoding=rotary")
    train(
        "b", **TEXT, **ONE_STEP, hparams=f"learning_rate_constant={rate},position_encoding=rotary"
    )
    assert_same("a", "b")
    assert records("a", "train")[-1]["learning_rate"] < rate * 16**-0.5
    both = ["learning_rate=0.01", "learning_rate_constant=0.5"]
    train("c", 2, **TEXT, **ONE_STEP, hparams=both)
    assert "override of learning_rate would have no effect" in said()


@pytest.mark.parametrize(
    ("model", "override"),
    [
        ("net", "optimizer=sgd,optimizer_adam_beta1=0.5"),
        ("net", "learning_rate_warmup_steps=5"),
        ("net", "position_encoding=rotary"),
        ("net", "lora_rank=4"),
        ("plain", "precision=bfloat16"),
    ],
)
def test_an_override_that_nothing_reads_is_refused_before_anything_is_kept(model, override, said):
    train(status=2, model=model, hparams=override, **ONE_STEP)
    assert override.split(",")[-1].partition("=")[0] in said().rpartition("Error:")[2]
    assert not Path("run/run.json").exists()


def test_a_built_in_model_s_own_hparams_are_checked_too(said):
    names = {"model": "transformer_encoder", "hparams_set": "transformer_encoder_tiny"}
    train(status=2, **names, **ONE_STEP, hparams="num_decoder_layers=3,num_hidden_layers=1")
    assert "--unused_hparams=num_decoder_layers." in said()


def test_the_own_hparams_of_a_user_s_model_are_checked_too(said):
    t2x.registry.register_model("mine")(type("Mine", (t2x.models.TransformerEncoder,), {}))
    values = t2x.registry.hparams("transformer_encoder_tiny").parse("num_hidden_layers=1")
    t2x.registry.register_hparams("mine")(lambda: t2x.HParams(**values, head_width=4))
    train(status=2, model="mine", hparams_set="mine", **ONE_STEP, hparams="head_width=8")
    assert "--unused_hparams=head_width." in said()


def test_a_user_s_own_hparam_an_unchanged_value_and_a_listed_name_pass():
    overrides = "scores=[1],label_smoothing=0,max_length=9"
    train(**ONE_STEP, hparams=overrides, unused_hparams="max_length")
    assert weights("run")["global_step"] == 2


def test_an_experiment_s_hparams_are_frozen_and_have_every_key():
    given = t2x.create_hparams("toy")
    experiment = t2x.create_experiment(t2x.create_run_config("run"), given, "net")
    assert experiment.hparams == given and experiment.hparams.fine_tuning_epochs == 0
    for hparams in (given, experiment.hparams):
        with pytest.raises(t2x.UsageError, match="frozen"):
            hparams.batch_size = 1


def test_a_user_s_set_replaces_a_built_in_one_and_changes_no_other(said):
    before, other = registry.HPARAMS_SETS.entries(), registry.hparams("transformer_lm_tiny")
    try:

        @registry.register_hparams
        def transformer_tiny():
            return registry.hparams("transformer_tiny").parse("hidden_size=24")

        assert "The hparams set transformer_tiny of" in said()
        assert registry.hparams("transformer_tiny").hidden_size == 24
        assert registry.hparams("transformer_lm_tiny") == other
    finally:
        registry.HPARAMS_SETS.restore(before)

"""Environments, and what A3C learns from the end of an episode."""

import itertools
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import flags, records, train

import t2x
from t2x.cli import report
from t2x.tasks.games import _Games

ATARI = {"env": "ALE/Pong-v5", "frame_size": 42, "sticky_actions": 0.0}


class Counting(gymnasium.Env):
    """Shows how many steps it has taken, and gives no reward."""

    observation_space = gymnasium.spaces.Box(0, 9, [1])
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.count = np.zeros(1, np.float32)
        return self.count, {}

    def step(self, action):
        self.count = self.count + 1
        return self.count, 0.0, False, False, {}


gymnasium.register("Counting-v0", Counting, max_episode_steps=3)


@t2x.registry.register_model
class ValuesTheCount(t2x.models.A3C):
    def think(self, seen, state):
        logits, _, state = super().think(seen, state)
        return logits, seen[:, 0], state

    def advantages(self, *args, **kwargs):
        self.found = super().advantages(*args, **kwargs)
        return self.found

    def loss(self, features, labels):
        losses = super().loss(features, labels)
        return {**losses, **{f"step_{n}": self.found[n] for n in range(4)}}


@pytest.mark.slow
@pytest.mark.parametrize("parts", [1, 2])
def test_a_time_limit_is_bootstrapped_from_the_state_that_was_reached(parts):
    given = {"hparams_set": "a3c_cartpole", "problem_options": "env=Counting-v0", "train_steps": 1}
    hparams = f"rollout_length=4,discount=0.5,gae_lambda=0,gradient_accumulation_steps={parts}"
    train(**given, model="values_the_count", hparams=hparams, schedule="train")
    (record,) = records("run", "train")
    expected = [0.5 * after - before for before, after in [(0, 1), (1, 2), (2, 3), (0, 1)]]
    assert [record[f"step_{n}"] for n in range(4)] == expected


def test_a_raw_atari_screen_is_prepared_as_the_emulator_does_it():
    small, shown = _Games(ATARI, 1, 3), _Games(ATARI, 1, 3, is_shown=True)
    for action, games in itertools.product([2, 3] * 15, (small, shown)):
        games.step(np.array([action]))
    assert shown.screen().shape == (210, 160, 3) and small.observations.std() > 0.05
    assert np.abs(small.preprocess(shown.screen()) - small.observations[0]).mean() < 0.004


@pytest.mark.slow
def test_an_episode_is_saved_as_an_animation_that_the_report_shows():
    given = flags(gin_file="pong", output_dir="run", train_steps=8, random_seed=1)
    given += flags(hparams="batch_size=2,rollout_length=2,filters=[4,4]")
    given += flags(problem_options="episodes=2,max_episode_steps=40")
    assert t2x.cli.trainer.main(given) == 0
    (file,) = Path("run/qualitative/episode").glob("*.gif")
    with Image.open(file) as animation:
        assert animation.size == (160, 210) and 20 < animation.n_frames <= 40
    assert tf.train.load_variable("run", "mean_screen").std() > 0.05
    assert report.main(["run", "--html=page.html"]) == 0
    assert "data:image/gif" in Path("page.html").read_text()

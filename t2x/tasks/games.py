"""Live Gymnasium environments with discrete actions."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

import t2x
from t2x import registry


class _Environment:
    """One environment, which is reset whenever an episode ends."""

    def __init__(self, name: str, frame_size: int, seed: int) -> None:
        self._gym, self._frame_size = t2x.data.require("gymnasium", "rl"), frame_size
        if name.startswith("ALE/"):
            self._gym.register_envs(t2x.data.require("ale_py", "atari"))
        try:
            self.env = self._gym.make(name)
        except (self._gym.error.Error, ImportError) as error:
            raise t2x.UsageError(f"Cannot make the environment {name!r}: {error}") from error
        if not isinstance(self.env.action_space, self._gym.spaces.Discrete):
            raise t2x.UsageError(f"{name} takes {self.env.action_space}. Choose discrete actions.")
        self.observation, self._return = self.preprocess(self.env.reset(seed=seed)[0]), 0.0

    def preprocess(self, raw: t2x.data.RawInput) -> np.ndarray:
        """Converts a screen to a small grey image from 0 to 1, and anything else to a vector."""
        space = self.env.observation_space
        if space.dtype == np.uint8 and len(space.shape) > 1:
            frame = t2x.data.resize_image(
                t2x.data.read_pixels(raw), self._frame_size, self._frame_size, smooth=True
            )
            return frame.mean(2, np.float32, keepdims=True) / 255
        return np.asarray(self._gym.spaces.flatten(space, raw), np.float32)

    def act(self, action: int) -> tuple[float, bool, bool, float]:
        """Returns the reward, whether the episode ended and was truncated, and its return so far."""
        first_action = int(self.env.action_space.start)
        raw, reward, terminated, truncated, _ = self.env.step(action + first_action)
        episode_return = self._return = self._return + float(reward)
        if terminated or truncated:
            raw, self._return = self.env.reset()[0], 0.0
        self.observation = self.preprocess(raw)
        return float(reward), terminated or truncated, truncated and not terminated, episode_return


@registry.register_problem
class Gym(t2x.Problem):
    """Any Gymnasium environment with discrete actions: --problem_options=env=Acrobot-v1."""

    prefetch = 0
    env, episodes = "CartPole-v1", 100

    def __init__(self, data: t2x.DataOptions | None = None) -> None:
        super().__init__(data)
        self._environments: dict[int, _Environment] = {}

    def default_options(self) -> t2x.data.Options:
        return {
            "env": self.env,
            "episodes": self.episodes,
            "frame_size": 42,
            "max_episode_steps": 30_000,
        }

    @functools.cached_property
    def _prototype(self) -> _Environment:
        return self._create_environment(0)

    def describe(self) -> t2x.Description:
        return t2x.Description(
            observation_shape=self._prototype.observation.shape,
            num_actions=int(self._prototype.env.action_space.n),
            max_episode_steps=self.options.max_episode_steps,
            act=self.act,
        )

    def batches(
        self, split: str, hparams: t2x.HParams, reading: t2x.InputContext
    ) -> tf.data.Dataset:
        """Returns batches of environment ids, as `game`, with each one's current `observation`.

        Training keeps `batch_size` environments running. Evaluation creates one for each episode.
        """

        def training(seed: int) -> Iterator[t2x.data.Arrays]:
            ids = np.arange(hparams.batch_size) + reading.shard * hparams.batch_size
            self._environments.update({n: self._create_environment(int(seed + n)) for n in ids})
            while True:
                yield self._batch(ids)

        def evaluation() -> Iterator[t2x.data.Arrays]:
            first, count = (
                {"eval": 1, "test": 2, "train": 3}[split] << 40,
                reading.limit or self.options.episodes,
            )
            for start in range(0, count, 100):
                ids = -1 - np.arange(min(count - start, 100))
                self._environments.update(
                    {n: self._create_environment(int(first + start - n)) for n in ids}
                )
                yield self._batch(ids)

        spec = {"game": tf.TensorSpec([None], tf.int64), **self.input_spec(hparams)}
        if reading.seed is None:
            return tf.data.Dataset.from_generator(evaluation, output_signature=spec)
        return tf.data.Dataset.from_generator(training, output_signature=spec, args=[reading.seed])

    def act(self, games: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Takes one step in each environment.

        Args:
            games: The environments' ids, of shape `[batch]`.
            actions: An action for each, of shape `[batch]`.

        Returns:
            The next observations, and four float32 tensors of shape `[batch]`: the rewards, which
            episodes ended, which of those were truncated, and each episode's return so far.
        """

        def step(ids: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            results = [
                self._environments[n].act(a)
                for n, a in zip(ids.tolist(), chosen.tolist(), strict=True)
            ]
            return self._batch(ids)["observation"], np.array(results, np.float32)

        observed, results = tf.numpy_function(step, [games, actions], [tf.float32, tf.float32])
        observed = tf.ensure_shape(observed, [None, *self._prototype.observation.shape])
        return observed, *tf.unstack(tf.ensure_shape(results, [None, 4]), axis=1)

    def input_spec(self, hparams: t2x.HParams) -> t2x.data.Specs:
        return {
            "observation": tf.TensorSpec([None, *self._prototype.observation.shape], tf.float32)
        }

    def encode(self, inputs: Sequence[t2x.data.RawInput]) -> t2x.data.Arrays:
        return {"observation": np.stack([self._prototype.preprocess(raw) for raw in inputs])}

    def decode(
        self, features: t2x.data.Arrays, label: None, prediction: t2x.data.Arrays
    ) -> t2x.data.Decoded:
        observed = features["observation"]
        action = int(prediction["outputs"] + self._prototype.env.action_space.start)
        shown = (observed * 255).astype(np.uint8) if observed.ndim == 3 else observed
        return {**prediction, "inputs": shown, "outputs": action}

    def _create_environment(self, seed: int) -> _Environment:
        return _Environment(self.options.env, self.options.frame_size, seed)

    def _batch(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "game": ids,
            "observation": np.stack([self._environments[n].observation for n in ids.tolist()]),
        }


@registry.register_problem
class GymPong(Gym):
    """Atari Pong, from 42 × 42 grey frames."""

    env, episodes = "ALE/Pong-v5", 3

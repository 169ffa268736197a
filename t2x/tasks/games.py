"""Live Gymnasium environments with discrete actions."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

import t2x
from t2x import registry

_MAX_ANIMATION_FRAMES = 1500
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)


class _Games:
    """Some environments that step together. Each is reset as soon as its episode ends.

    Args:
        options: The problem's options.
        count: The number of environments.
        seed: The seed of the first one. The others count on from it.
        is_shown: Whether this is for `screen`, and not for a model.

    Attributes:
        observations: What each environment shows now, ready for a model.
        actions: With `keeps_actions`, what was done at each step.
    """

    keeps_actions = False

    def __init__(
        self, options: t2x.data.Options, count: int, seed: int, is_shown: bool = False
    ) -> None:
        gym = self._gym = t2x.data.require("gymnasium", "rl")
        name, self._size, self.seed = options["env"], options["frame_size"], seed % 2**30
        self._is_atari, mode = name.startswith("ALE/"), gym.vector.AutoresetMode.SAME_STEP
        try:
            if self._is_atari:
                height, width = (210, 160) if is_shown else (self._size, self._size)
                # It skips 4 frames, takes the maximum of the last 2, and starts with 0 to 30 no-ops.
                self._envs = t2x.data.require("ale_py", "atari").AtariVectorEnv(
                    gym.spec(name).kwargs["game"],
                    count,
                    num_threads=1,
                    repeat_action_probability=options["sticky_actions"],
                    autoreset_mode=mode,
                    img_height=height,
                    img_width=width,
                    grayscale=not is_shown,
                    stack_num=1,
                    reward_clipping=False,
                )
            else:
                make = functools.partial(
                    gym.make, name, **{"render_mode": "rgb_array"} if is_shown else {}
                )
                self._envs = gym.vector.SyncVectorEnv([make] * count, autoreset_mode=mode)
        except (gym.error.Error, ImportError) as error:
            raise t2x.UsageError(f"Cannot make the environment {name!r}: {error}") from error
        if not isinstance(space := self._envs.single_action_space, gym.spaces.Discrete):
            raise t2x.UsageError(f"{name} takes {space}. Choose discrete actions.")
        self.num_actions, self.first_action = int(space.n), int(space.start)
        self.observations = self._batch(self._envs.reset(seed=self.seed)[0])
        self.actions: list[np.ndarray] = []
        self._returns = np.zeros(count, np.float32)

    def preprocess(self, raw: t2x.data.RawInput) -> np.ndarray:
        """Converts a screen to a small grey image from 0 to 1, and anything else to a vector."""
        space = self._envs.single_observation_space
        if not (space.dtype == np.uint8 and len(space.shape) > 1):
            return np.asarray(self._gym.spaces.flatten(space, raw), np.float32)
        pixels = t2x.data.read_pixels(raw)
        if self._is_atari:  # This is what the emulator does.
            grey = pixels @ _LUMINANCE if pixels.shape[2] == 3 else pixels[..., 0]
            return _averaged(_averaged(grey, self._size).T, self._size).T[..., None] / 255
        frame = t2x.data.resize_image(pixels, self._size, self._size, smooth=True)
        return frame.mean(2, np.float32, keepdims=True) / 255

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the observations before any reset, and a row of what `Gym.act` reports for each."""
        raw, rewards, terminated, truncated, info = self._envs.step(actions + self.first_action)
        self.actions += [actions] * self.keeps_actions
        self.observations, ended = self._batch(raw), terminated | truncated
        reached, returns = self.observations.copy(), self._returns + rewards
        for n in np.flatnonzero(ended):
            final = info["final_obs"][n]
            reached[n] = self._batch(final[None])[0] if self._is_atari else self.preprocess(final)
        self._returns = np.where(ended, 0, returns)
        return reached, np.stack([rewards, ended, truncated & ~terminated, returns], 1)

    def screen(self) -> np.ndarray:
        """Returns the first environment's picture, in color."""
        if self._is_atari:
            return np.round(self.observations[0, :, :, :, 0] * 255).astype(np.uint8)
        try:
            return self._envs.render()[0]
        except self._gym.error.DependencyNotInstalled as error:
            raise t2x.UsageError(
                f"The option animate cannot draw this environment: {error}"
            ) from error

    def _batch(self, raw: np.ndarray) -> np.ndarray:
        if self._is_atari:
            return raw[:, 0, ..., None] / np.float32(255)
        each = self._gym.vector.utils.iterate(self._envs.observation_space, raw)
        return np.stack(list(map(self.preprocess, each)))


def _averaged(pixels: np.ndarray, size: int) -> np.ndarray:
    """Shrinks the first axis to `size`, so that each row is the mean of the area that it covers."""
    return np.repeat(pixels, size, 0).reshape(size, len(pixels), -1).mean(1, np.float32)


@registry.register_problem
class Gym(t2x.Problem):
    """Any Gymnasium environment with discrete actions: --problem_options=env=Acrobot-v1.

    Its option `sticky_actions` is the chance that an Atari game repeats the last action. With
    `animate`, a qualitative evaluation set saves each of its episodes as a GIF.
    """

    prefetch = 0
    env, episodes, sticky_actions = "CartPole-v1", 100, 0.25

    def __init__(self, data: t2x.DataOptions | None = None) -> None:
        super().__init__(data)
        # Training's games by their first id. Each part of a batch that is split has its own.
        self._training: dict[int, _Games] = {}
        self._evaluation: _Games | None = None  # These have negative ids.
        self._last_played: _Games | None = None

    def default_options(self) -> t2x.data.Options:
        return {
            "env": self.env,
            "episodes": self.episodes,
            "frame_size": 42,
            "max_episode_steps": 30_000,
            "sticky_actions": self.sticky_actions,
            "animate": False,
        }

    @functools.cached_property
    def _prototype(self) -> _Games:
        return _Games(self.options.values(), 1, 0)

    def describe(self) -> t2x.Description:
        return t2x.Description(
            observation_shape=self._prototype.observations.shape[1:],
            num_actions=self._prototype.num_actions,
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
            count = hparams.batch_size
            whole = _Games(self.options.values(), count, int(seed) + reading.shard * count)
            self._training, self._seed, seen = {0: whole}, whole.seed, whole.observations.copy()
            while True:
                for first, games in self._training.items():
                    seen[first : first + len(games.observations)] = games.observations
                yield {"game": np.arange(count), "observation": seen.copy()}

        def evaluation() -> Iterator[t2x.data.Arrays]:
            first = {"eval": 1, "test": 2, "train": 3}[split] << 28
            total = reading.limit or self.options.episodes
            for start in range(0, total, 100):
                count = min(total - start, 100)
                games = self._evaluation = _Games(self.options.values(), count, first + start)
                games.keeps_actions = self.options.animate
                yield {"game": ~np.arange(count), "observation": games.observations}

        spec = {"game": tf.TensorSpec([None], tf.int64), **self.input_spec(hparams)}
        if reading.seed is None:
            return tf.data.Dataset.from_generator(evaluation, output_signature=spec)
        spec["game"] = tf.TensorSpec([hparams.batch_size], tf.int64)
        return tf.data.Dataset.from_generator(training, output_signature=spec, args=[reading.seed])

    def act(self, games: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Takes one step in each environment. In evaluation, those that are left out take action 0.

        Args:
            games: The environments' ids, of shape `[batch]`.
            actions: An action for each, of shape `[batch]`.

        Returns:
            The next observations, and four float32 tensors of shape `[batch]`: the rewards, which
            episodes ended, which of those were truncated, and each episode's return so far. Last
            come the observations that the step reached, which differ where an episode ended.
        """

        def step(ids: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, ...]:
            if ids[0] < 0:
                assert self._evaluation
                playing = self._last_played = self._evaluation
                rows = ~ids
            else:
                playing, rows = self._part(int(ids[0]), len(ids)), np.arange(len(ids))
            every = np.zeros(len(playing.observations), np.int64)
            every[rows] = chosen
            reached, results = playing.step(every)
            return playing.observations[rows], reached[rows], results[rows].astype(np.float32)

        *seen, results = tf.numpy_function(step, [games, actions], [tf.float32] * 3)
        shape = [None, *self._prototype.observations.shape[1:]]
        observed, reached = (tf.ensure_shape(each, shape) for each in seen)
        return observed, *tf.unstack(tf.ensure_shape(results, [None, 4]), axis=1), reached

    def input_spec(self, hparams: t2x.HParams) -> t2x.data.Specs:
        shape = self._prototype.observations.shape[1:]
        return {"observation": tf.TensorSpec([None, *shape], tf.float32)}

    def encode(self, inputs: Sequence[t2x.data.RawInput]) -> t2x.data.Arrays:
        return {"observation": np.stack([self._prototype.preprocess(raw) for raw in inputs])}

    def decode(
        self, features: t2x.data.Arrays, label: None, prediction: t2x.data.Arrays
    ) -> t2x.data.Decoded:
        observed = features["observation"]
        action = int(prediction["outputs"] + self._prototype.first_action)
        shown = (observed * 255).astype(np.uint8) if observed.ndim == 3 else observed
        record = {**prediction, "inputs": shown, "outputs": action}
        if (played := self._last_played) and played.actions and "game" in features:
            record["animation"] = self._replayed(played, ~int(features["game"]))
        return record

    def _part(self, first: int, count: int) -> _Games:
        """Returns some of training's games. Their seeds make them start as the first batch showed."""
        if first not in self._training or len(self._training[first].observations) != count:
            self._training[first] = _Games(self.options.values(), count, self._seed + first)
        return self._training[first]

    def _replayed(self, played: _Games, number: int) -> np.ndarray:
        """Plays an episode again from its seed and actions, and returns its pictures."""
        again = _Games(self.options.values(), 1, played.seed + number, is_shown=True)
        stride, screens = len(played.actions) // _MAX_ANIMATION_FRAMES + 1, []
        for step, actions in enumerate(played.actions):
            if step % stride == 0:
                screens.append(again.screen())
            if again.step(actions[number : number + 1])[1][0, 1]:
                break
        return np.stack(screens)


@registry.register_problem
class GymPong(Gym):
    """Atari Pong, from 42 × 42 grey frames."""

    env, episodes, sticky_actions = "ALE/Pong-v5", 20, 0.0

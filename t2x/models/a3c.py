"""Asynchronous advantage actor-critic (Mnih et al. 2016), with generalized advantage estimation."""

import math
from functools import partial
from types import MappingProxyType

import tensorflow as tf

import t2x
from t2x import layers, registry

# The LSTM's cell and output if there is an LSTM, and then any earlier screens.
State = tuple[tf.Tensor, ...]


@registry.register_model("a3c")
class A3C(t2x.Model):
    """Plays short rollouts with a local copy of the network. Its global step counts game steps."""

    # The observation is left out, because its rank depends on the environment.
    input_ranks = MappingProxyType({"game": 1})

    def build(self) -> None:
        hp, shape = self.hparams, list(self.description.observation_shape)
        if hp.filters and len(shape) != 3:
            raise t2x.UsageError("This environment shows no screen. Set the hparam filters=[].")
        # Without an LSTM, only the earlier screens show how things move.
        earlier = hp.get("earlier_screens", 0)
        self.state_shapes = {
            **({"cell": [hp.lstm_size], "output": [hp.lstm_size]} if hp.lstm_size else {}),
            **({"screens": [*shape[:-1], earlier * shape[-1]]} if earlier else {}),
        }
        self.gain = hp.get("screen_gain", 0)
        if self.gain:
            statistic = partial(
                tf.compat.v1.get_variable, initializer=tf.zeros_initializer(), trainable=False
            )
            self.mean_screen, self.updates = (
                statistic("mean_screen", shape),
                statistic("updates", []),
            )
            self.background = self.mean_screen.read_value()
        self.convs, shape[-1] = [], shape[-1] * (earlier + 1)
        for n, filters in enumerate(hp.filters):
            self.convs.append(layers.Conv(f"conv_{n}", shape[2], filters, stride=2))
            shape = [math.ceil(shape[0] / 2), math.ceil(shape[1] / 2), filters]
        self.flat = math.prod(shape)
        self.lstm = layers.LSTM("lstm", self.flat, hp.lstm_size) if hp.lstm_size else None
        feature_size = hp.lstm_size or self.flat
        self.actor = [
            layers.Dense("actor/hidden", feature_size, hp.hidden_size),
            layers.Dense("actor/logits", hp.hidden_size, self.description.num_actions),
        ]
        self.critic = [
            layers.Dense("critic/hidden", feature_size, hp.hidden_size),
            layers.Dense("critic/value", hp.hidden_size, 1),
        ]
        # Each worker acts with its own copy of the weights, and sends gradients to the shared ones.
        network: list[layers.Conv | layers.Dense | layers.LSTM]
        network = [*self.convs, *self.actor, *self.critic, *([self.lstm] if self.lstm else [])]
        for layer in network:
            layer.kernel, layer.bias = self.local_copy(layer.kernel), self.local_copy(layer.bias)

    def think(self, seen: tf.Tensor, state: State) -> tuple[tf.Tensor, tf.Tensor, State]:
        """Runs the network for one time step.

        Args:
            seen: The observations, `[games, *observation_shape]`.
            state: The recurrent state.

        Returns:
            The policy's logits `[games, num_actions]`, the values `[games]`, and the next state.
        """
        # What moves covers few pixels, and is learned much sooner once nothing else is left.
        hidden, screens = (seen - self.background) * self.gain if self.gain else seen, []
        if "screens" in self.state_shapes:
            hidden = tf.concat([hidden, state[-1]], -1)
            state, screens = state[:-1], [hidden[..., : -seen.shape[-1]]]
        for conv in self.convs:
            hidden = tf.nn.elu(conv(hidden))
        hidden = tf.reshape(hidden, [-1, self.flat])
        if self.lstm:
            state = self.lstm.step(layers.LSTMState(*state), hidden)
            hidden = state.output
        logits = self.actor[1](tf.nn.relu(self.actor[0](hidden)))
        values = self.critic[1](tf.nn.relu(self.critic[0](hidden)))
        return logits, values[:, 0], (*state, *screens)

    def loss(self, features: dict[str, tf.Tensor], labels: None) -> dict[str, tf.Tensor | t2x.Mean]:
        if not self.training:
            return self.play(features)
        hp, observation = self.hparams, features["observation"]
        shapes, games = self.state_shapes.items(), features["game"].shape[0] or hp.batch_size
        state = tuple(self.carried(name, [games, *shape]) for name, shape in shapes)
        thoughts, outcomes = [], []
        for _ in range(hp.rollout_length):
            logits, value, next_state = self.think(observation, state)
            thoughts.append((logits, value, observation, state))
            action = tf.random.stateless_categorical(logits, 1, self.seed(), tf.int32)[:, 0]
            observation, *results, reached = self.description.act(features["game"], action)
            outcomes.append((action, *results, reached, next_state))
            is_over = results[1] > 0
            state = tuple(
                tf.where(tf.reshape(is_over, [-1] + [1] * (part.shape.rank - 1)), 0.0, part)
                for part in next_state
            )
        for name, part in zip(self.state_shapes, state, strict=True):
            self.carry(name, part)
        logits, values, seen, states = _stacked(thoughts)
        actions, rewards, ended, truncated, episode_returns, *reached = _stacked(outcomes)
        self.step_size = hp.batch_size * hp.rollout_length
        if not self.lstm:  # One pass over all steps has a much faster gradient than one for each.
            logits, values = self._think_at_once(seen, states)
        if self.gain:
            weight = tf.maximum(1 / self.updates.assign_add(1.0), 0.001)
            self.mean_screen.assign_add((tf.reduce_mean(seen, [0, 1]) - self.background) * weight)

        _, bootstrap_value, _ = self.think(observation, state)
        cut_values = tf.cond(
            tf.reduce_any(truncated > 0),
            lambda: self._think_at_once(*reached)[1] * truncated,
            lambda: truncated,
        )
        advantages = self.advantages(values, bootstrap_value, rewards, ended, cut_values=cut_values)
        policy_loss = tf.nn.sparse_softmax_cross_entropy_with_logits(actions, logits) * advantages
        value_loss = tf.square(tf.stop_gradient(values + advantages) - values)
        entropy = -tf.reduce_sum(tf.nn.softmax(logits) * tf.nn.log_softmax(logits), -1)
        return {
            "loss": policy_loss + hp.value_weight * value_loss - hp.entropy_bonus * entropy,
            "entropy": entropy,
            "episode_return": t2x.Mean(episode_returns * ended, ended),
        }

    def _think_at_once(self, seen: tf.Tensor, states: State) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the logits and the values for arguments that start with `[steps, games]`."""
        rows = tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), (seen, states))
        logits, values, _ = self.think(*rows)
        steps = self.hparams.rollout_length
        return tf.reshape(logits, [steps, -1, logits.shape[1]]), tf.reshape(values, [steps, -1])

    def advantages(
        self,
        values: tf.Tensor,
        last_value: tf.Tensor,
        rewards: tf.Tensor,
        ended: tf.Tensor,
        cut_values: tf.Tensor,
    ) -> tf.Tensor:
        """Computes generalized advantage estimates (Schulman et al. 2016).

        Args:
            values: The critic's value before each step, `[steps, games]`.
            last_value: Its value after the last step, `[games]`.
            rewards: The reward for each step, `[steps, games]`.
            ended: 1 where the step ended an episode, and otherwise 0.
            cut_values: Where a time limit ended it, the value of the state that was reached, and
                otherwise 0.

        Returns:
            The advantages, `[steps, games]`. No gradient passes through them.
        """
        hp = self.hparams
        rewards = hp.reward_scale * (tf.sign(rewards) if hp.clip_rewards else rewards)
        next_values = tf.concat([values[1:], [last_value]], 0) * (1 - ended) + cut_values
        td_errors = tf.unstack(rewards + hp.discount * next_values - values)
        decays = tf.unstack(hp.discount * hp.gae_lambda * (1 - ended))
        advantage, advantages = tf.zeros_like(last_value), []
        for td_error, decay in zip(reversed(td_errors), reversed(decays), strict=True):
            advantage = td_error + decay * advantage
            advantages.append(advantage)
        return tf.stop_gradient(tf.stack(advantages[::-1]))

    def play(self, features: dict[str, tf.Tensor]) -> dict[str, t2x.Mean]:
        """Plays one episode of each game with the most probable actions. Returns the mean return."""

        def step(games: tf.Tensor, observation: tf.Tensor, state: State, total: tf.Tensor) -> tuple:
            logits, _, state = self.think(observation, state)
            observation, reward, ended, *_ = self.description.act(games, tf.argmax(logits, 1))
            unfinished = tf.nest.map_structure(
                lambda part: tf.boolean_mask(part, ended < 1), (games, observation, state)
            )
            return *unfinished, total + tf.reduce_sum(reward)

        count = tf.size(features["game"])
        *_, total = tf.while_loop(
            lambda games, *_: tf.size(games) > 0,
            step,
            (features["game"], features["observation"], self.blank(count), 0.0),
            maximum_iterations=self.description.max_episode_steps,
        )
        return {"loss": t2x.Mean(-total, count), "episode_return": t2x.Mean(total, count)}

    def blank(self, count: tf.Tensor) -> State:
        """Returns the recurrent state at the start of an episode, for `count` games."""
        return tuple(tf.zeros([count, *shape]) for shape in self.state_shapes.values())

    def predict(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        observation = features["observation"]
        logits, value, _ = self.think(observation, self.blank(tf.shape(observation)[0]))
        return {"outputs": tf.argmax(logits, 1), "policy": tf.nn.softmax(logits), "value": value}


def _stacked(steps: list[tuple]) -> tuple:
    return tf.nest.map_structure(lambda *each: tf.stack(each), *steps)


@registry.register_hparams("a3c_cartpole")
def a3c_cartpole() -> t2x.HParams:
    """One hidden layer each for actor and critic; 8 games a worker."""
    return t2x.HParams(
        problem="gym",
        train_steps=400_000,
        batch_size=8,
        rollout_length=16,
        filters=[],
        lstm_size=0,
        hidden_size=128,
        discount=0.99,
        gae_lambda=0.95,
        value_weight=0.5,
        entropy_bonus=0.001,
        reward_scale=0.1,
        clip_rewards=False,
        learning_rate=0.003,
        learning_rate_schedule="constant*linear_decay",
        learning_rate_decay_steps=400_000,
        clip_grad_norm=0.5,
    )


@registry.register_hparams("a3c_atari")
def a3c_atari() -> t2x.HParams:
    """Four convolutions and an LSTM of 256, for screens."""
    return a3c_cartpole().parse(
        "problem=gym_pong,filters=[32,32,32,32],lstm_size=256,batch_size=4,rollout_length=20,"
        "entropy_bonus=0.01,reward_scale=1,clip_rewards=true,learning_rate=0.0002,"
        "train_steps=2e7,learning_rate_decay_steps=2e7,clip_grad_norm=1"
    )


@registry.register_hparams("a3c_atari_fast")
def a3c_atari_fast() -> t2x.HParams:
    """The same convolutions over the last four screens, less their background, and no LSTM."""
    hparams = a3c_atari()
    hparams.earlier_screens, hparams.screen_gain = 3, 10.0
    return hparams.parse(
        "lstm_size=0,hidden_size=256,batch_size=16,rollout_length=10,gae_lambda=0.95,"
        "optimizer=muon,learning_rate=0.001,learning_rate_schedule=constant,train_steps=1.5e6"
    )

"""A graph and session that are built once, and then load one checkpoint after another."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from t2x.modeling.fit import check_fit
from t2x.modeling.model_fn import build_spec
from t2x.modeling.recipe import Outlets, Recipe
from t2x.run_dir.checkpoints import Checkpoint

_train = tf.compat.v1.train


class KeptGraph:
    """The model in evaluation or prediction mode, on the inputs that `make_inputs` builds."""

    def __init__(
        self, recipe: Recipe, mode: str, make_inputs: Callable[[], tuple[Any, Any]], config: Any
    ) -> None:
        self._recipe = recipe
        self.graph = tf.Graph()
        with self.graph.as_default(), tf.device(config.eval_device):
            tf.compat.v1.set_random_seed(recipe.seed)
            tf.compat.v1.train.create_global_step()
            self.features, self.labels = make_inputs()
            self.spec = build_spec(recipe, self.features, self.labels, mode, config)
            self.outlets = Outlets.of_graph()
            scaffold = self.spec.scaffold
            self._saver = scaffold.saver or _train.Saver(sharded=True)
            self._saver.build()
            self._reset = scaffold.local_init_op or tf.compat.v1.local_variables_initializer()
        self.session = tf.compat.v1.Session(graph=self.graph, config=config.eval_session_config)
        self._tables_ready = 0

    def restore(self, checkpoint: Checkpoint) -> None:
        """Loads the weights, or their averages where those are on."""
        with self.graph.as_default():
            check_fit(checkpoint, self._recipe.hparams, reads_averages=True)
            self._saver.restore(self.session, str(checkpoint.prefix))

    def reset(self) -> None:
        """Zeroes metrics and carried state, and fills any lookup table that is new."""
        tables = self.graph.get_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS)
        self.session.run([self._reset, tables[self._tables_ready :]])
        self._tables_ready = len(tables)

    @contextlib.contextmanager
    def hooked(self, hooks: Sequence[Any]) -> Iterator[Any]:
        """The session, seen through hooks. The block ends quietly when its input does."""
        with (
            self.graph.as_default(),
            _train.MonitoredSession(_Lender(self.session), hooks) as session,
        ):
            yield session

    def close(self) -> None:
        """Frees the session."""
        self.session.close()


class _Lender(_train.SessionCreator):  # type: ignore[name-defined]
    """Lends a session to a MonitoredSession, which would otherwise close it."""

    def __init__(self, session: Any) -> None:
        self._session = session

    def create_session(self) -> "_Lender":
        return self

    def close(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

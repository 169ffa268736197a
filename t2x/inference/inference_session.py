"""A graph and session that are built once, and then load one checkpoint after another."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from t2x.data.types import Arrays, Tensors
from t2x.errors import UsageError
from t2x.estimator.internals import as_saver
from t2x.estimator.types import Features, Hook, Labels, Session
from t2x.inference.composite import with_static_shapes
from t2x.inference.concurrency import divide_cores
from t2x.inference.sessions import LocalRunConfig, check_eval_device
from t2x.modeling.model_fn import BaseModelFn
from t2x.modeling.scaffolds import assignments, only_variables_saved_by_name, scaffold_field
from t2x.run_dir.checkpoints import Checkpoint
from t2x.run_dir.saver import Saver
from t2x.training.checkpoint_compatibility import check_compatible

_v1 = tf.compat.v1
_train = _v1.train

# Takes fetches and optional feeds, as `Session.run` does.
RunFn: TypeAlias = Callable[..., Arrays]


class InferenceSession:
    """Holds the model in evaluation or prediction mode, on the inputs that `make_inputs` builds.

    Attributes:
        graph: The graph.
        session: Its session.
        features: The features that `make_inputs` returned.
        spec: The model's EstimatorSpec.
        own_saver: The saver of the model's Scaffold, or None.
        local_init_op: The `local_init_op` of the model's Scaffold, or None.
        own_hooks: The spec's `evaluation_hooks` or `prediction_hooks`.
        concurrency: How many batches to run at once, from as many threads.
    """

    def __init__(
        self,
        model_fn: BaseModelFn,
        mode: str,
        make_inputs: Callable[[], tuple[Features, Labels]],
        config: LocalRunConfig,
    ) -> None:
        self._hparams = model_fn.hparams
        self.graph, threading = tf.Graph(), config.eval_session_config
        with self.graph.as_default(), tf.device(config.eval_device):
            _v1.set_random_seed(model_fn.seed)
            _train.create_global_step()
            self.features, self.labels = make_inputs()
            features = with_static_shapes(self.features) if mode == "infer" else self.features
            self.spec = spec = model_fn(features, self.labels, mode, config)
            saver = as_saver(scaffold_field(spec.scaffold, "saver"))
            self.own_saver = None if isinstance(saver, Saver) else saver
            self._saver = saver or _train.Saver(sharded=True)
            self._saver.build()
            self.local_init_op = scaffold_field(spec.scaffold, "local_init_op")
            self._ready_ops = {
                name: scaffold_field(spec.scaffold, name)
                for name in ("ready_for_local_init_op", "ready_op")
            }
            self.own_hooks = spec.evaluation_hooks if mode == "eval" else spec.prediction_hooks
            self.concurrency = divide_cores(spec, threading) if mode == "infer" else 1
        self.session = _v1.Session(graph=self.graph, config=threading)
        check_eval_device(config.eval_device, self.session)
        self._tables_ready = 0
        self._restored: list[tuple[tf.Variable, np.ndarray]] = []

    def check_compatible(self, checkpoint: Checkpoint) -> None:
        """Raises a UsageError if the checkpoint lacks a variable that this graph would restore."""
        with self.graph.as_default(), only_variables_saved_by_name(self.own_saver):
            check_compatible(checkpoint, self._hparams, reads_averages=True)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Loads the weights, or their moving averages if the run keeps those."""
        self.check_compatible(checkpoint)
        with self.graph.as_default():
            try:
                self._saver.restore(self.session, str(checkpoint.prefix))
            except (tf.errors.NotFoundError, tf.errors.InvalidArgumentError) as error:
                if not self.own_saver:
                    raise
                raise UsageError(
                    f"The model's scaffold.saver cannot restore step {checkpoint.step}. It must use"
                    f" the names and shapes that training saved: {', '.join(checkpoint.shapes())}."
                ) from error
            changing = self._changing_variables()
        self._restored = list(zip(changing, self.session.run(changing), strict=True))

    def initialize(self, set_initial_values: Callable[[], None]) -> None:
        """Gives the variables their initial values, which a function sets in the default graph."""
        with self.graph.as_default():
            set_initial_values()
            self.session.run(_v1.global_variables_initializer())

    def reset(self) -> None:
        """Puts the session in the state of a new one that has just restored the checkpoint.

        It zeroes metrics and carried state, fills any lookup table that is new, and runs the
        model's `local_init_op` and ready ops.
        """
        for variable, value in self._restored:
            self.session.run(variable.initializer, {variable.initializer.inputs[1]: value})
        self._check_ready("ready_for_local_init_op")
        feeds = self.spec.scaffold.local_init_feed_dict
        variables = self.graph.get_collection(_v1.GraphKeys.LOCAL_VARIABLES)
        tables = self.graph.get_collection(_v1.GraphKeys.TABLE_INITIALIZERS)
        starts = [*(each.initializer for each in variables), *tables[self._tables_ready :]]
        self.session.run(starts, feeds)
        self._tables_ready = len(tables)
        if self.local_init_op is not None:
            self.session.run(self.local_init_op, feeds)
        self._check_ready("ready_op")

    @contextlib.contextmanager
    def running(
        self, hooks: Sequence[Hook] = (), start: Callable[[], object] = lambda: None
    ) -> Iterator[RunFn]:
        """Resets the session for one pass, and yields a function that runs it through the hooks.

        Args:
            hooks: SessionRunHooks to run besides the model's own.
            start: Called after the reset and before the hooks see the session.

        Yields:
            A function of fetches and feeds. It returns None once a hook has asked to stop.
        """

        def prepare() -> None:
            self.reset()
            start()

        hooks = [*self.own_hooks, *hooks]
        if not (hooks or self.graph.get_collection(_v1.GraphKeys.QUEUE_RUNNERS)):
            prepare()
            yield self.session.run
            return

        # The graph is the default only while hooks run, because the caller may be a generator.
        def run(fetches: Tensors, feeds: dict[tf.Tensor, Arrays] | None = None) -> Arrays:
            with self.graph.as_default():
                return None if monitored.should_stop() else monitored.run(fetches, feeds)

        with self.graph.as_default():
            monitored = _train.MonitoredSession(_ExistingSession(self.session, prepare), hooks)
        yield run
        with self.graph.as_default():
            monitored.close()

    def close(self) -> None:
        """Frees the session."""
        self.session.close()

    def _changing_variables(self) -> list[tf.Variable]:
        """Lists the restored variables that a pass may change, such as by swapping in averages."""
        if self.own_hooks:
            found = _v1.global_variables()
        elif self.local_init_op is not None:
            found = [variable for variable, _ in assignments(self.local_init_op)]
        else:
            return []
        restored = {each.ref() for each, _ in assignments(self._saver.saver_def.restore_op_name)}
        return [each for each in found if each.ref() in restored]

    def _check_ready(self, name: str) -> None:
        op = self._ready_ops[name]
        if op is not None and np.size(missing := self.session.run(op)):
            raise UsageError(
                f"The model's scaffold.{name} reports {np.ravel(missing).tolist()} as not ready"
                " after the checkpoint was restored. Initialize them in scaffold.local_init_op."
            )


class _ExistingSession(_train.SessionCreator):  # type: ignore[name-defined]
    """Gives a MonitoredSession an existing session, and keeps it from closing that session."""

    def __init__(self, session: Session, prepare: Callable[[], None]) -> None:
        self._session, self._prepare = session, prepare

    def create_session(self) -> "_ExistingSession":
        self._prepare()  # Only now, because a hook's `begin` may have made local variables.
        return self

    def close(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

"""Which hooks a trainer runs, and in what order."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from t2x.cluster.all_reduce import AllReduce
from t2x.config.hparams import saved_form
from t2x.config.options import EvalOptions, TrainOptions
from t2x.errors import UsageError
from t2x.estimator.internals import debugger_hook
from t2x.estimator.types import Hook
from t2x.experiment.inline_evaluation import InlineEvaluation
from t2x.experiment.inputs import training_shard
from t2x.experiment.preflight import PreflightHook
from t2x.experiment.resolution import is_fine_tuning, steps_in_an_epoch
from t2x.experiment.run_config import RunConfig
from t2x.hooks import cluster
from t2x.hooks.evaluating import EarlyStopHook, EvaluateHook
from t2x.hooks.live_scoring import LiveScoreHook
from t2x.hooks.logging import LogHook, ProgressBarHook
from t2x.hooks.overview import OverviewHook
from t2x.hooks.profile import ProfileHook
from t2x.hooks.progress import Progress, StepHook, StopHook
from t2x.hooks.restore import RestoreHook, TruncateMetricsHook
from t2x.hooks.saving import SaveHook
from t2x.hooks.summaries import SummaryHook
from t2x.hooks.tensorboard import DescribeRunHook
from t2x.modeling.model_fn import BaseModelFn
from t2x.modeling.scaffolds import split_saver_hooks
from t2x.run_dir.checkpoints import Checkpoints
from t2x.run_dir.directory import RunDir
from t2x.run_dir.recorder import Recorder

# These only report, so a TrainSpec may leave them out.
_OPTIONAL = (
    DescribeRunHook,
    OverviewHook,
    LogHook,
    ProgressBarHook,
    SummaryHook,
    ProfileHook,
    LiveScoreHook,
)


@dataclass(frozen=True)
class TrainingHooks:
    """A trainer's hooks, in the order in which they run.

    Attributes:
        built_in: t2x's hooks. `StepHook` updates the progress before those that read it.
        from_options: The hooks that `TrainOptions` asks for.
        stop: Ends the session. It runs last, because any other hook may ask to stop.
        model_dir: The run directory.
    """

    built_in: Sequence[Hook]
    from_options: Sequence[Hook]
    stop: StopHook
    model_dir: str

    def all(self) -> list[Hook]:
        """Returns the hooks for the experiment's TrainSpec."""
        return [*self.built_in, *self.from_options, self.stop]

    def merged_with(self, given: Sequence[Hook]) -> list[Hook]:
        """Returns the hooks to run for a TrainSpec that has the hooks `given`.

        A spec with none of t2x's hooks gets them all. A CheckpointSaverHook for the run directory
        is handed to `SaveHook`, because its checkpoints would lack the position in the data.

        Raises:
            UsageError: If the spec has some of t2x's hooks, but lacks one that training needs.
        """
        own = [*self.built_in, self.stop]
        if not any(hook in given for hook in own):
            given = [*self.all(), *(hook for hook in given if hook not in self.from_options)]
        for hook in own:
            if hook not in given and not isinstance(hook, _OPTIONAL):
                raise UsageError(
                    f"train_spec.hooks lacks t2x's {type(hook).__name__}, which training needs. Put"
                    " it back, or give only hooks of your own, to which t2x adds all of its own."
                )
        savers, others = split_saver_hooks([h for h in given if h not in own], self.model_dir)
        for hook in self.built_in:
            if isinstance(hook, SaveHook):
                hook.saver_hooks = savers
        return [*(hook for hook in self.built_in if hook in given), *others, self.stop]

    def close(self) -> None:
        """Releases the terminal and any files, however training ended."""
        for hook in self.built_in:
            if hasattr(hook, "close"):
                hook.close()


def training_hooks(
    model_fn: BaseModelFn,
    config: RunConfig,
    train: TrainOptions,
    eval_options: EvalOptions,
    *,
    progress: Progress,
    recorder: Recorder,
    evaluation: InlineEvaluation,
    peers_ready: threading.Event,
    summary: Mapping[str, str],
    recipe: Mapping[str, str],
    on_session: Callable[[], None],
) -> TrainingHooks:
    """Builds a trainer's hooks.

    Args:
        model_fn: The model to train.
        config: The run directory and this task's place in the cluster.
        train: When to log, save and profile.
        eval_options: When to evaluate, and when to stop early.
        progress: The state that the hooks share.
        recorder: Writes this task's metrics.
        evaluation: Evaluates the checkpoints that the chief saves.
        peers_ready: Is set when the tasks that this one needs are running.
        summary: The lines to print before the first step.
        recipe: What each checkpoint records of the code and settings behind it.
        on_session: The chief calls it once the model has been initialized or restored.
    """
    run, role, shard = RunDir(config.model_dir), config.role, training_shard(config)
    checkpoints, step = Checkpoints(run.path), model_fn.train_step
    all_reduce = AllReduce(role) if role and config.is_sync else None
    hparams = model_fn.hparams
    eval_frequency = eval_options.local_eval_frequency
    if eval_frequency is None:
        eval_frequency = _default_eval_frequency(model_fn, progress)

    hooks: list[Hook] = [
        OverviewHook(summary, train.verbose, saved_form(hparams)["frozen_variables"])
    ]
    if role:
        hooks.append(cluster.WaitForPeersHook(peers_ready))
    if role and all_reduce:
        hooks.append(cluster.BroadcastHook(all_reduce, role))
    is_asynchronous = shard.num_shards > 1 and not config.is_sync
    hooks.append(StepHook(progress, checkpoints, step, hparams.batch_size, is_asynchronous))
    if config.is_chief:
        hooks.append(RestoreHook(checkpoints, model_fn, config, train, on_session))
    if role and all_reduce:
        hooks.append(cluster.GatherCarriedHook(all_reduce, role, checkpoints))
    elif role:
        hooks.append(_asynchronous_hook(run, config))

    live = ["eval_train"] if eval_options.live_eval_steps else []
    hooks.append(TruncateMetricsHook(recorder, [*evaluation.evaluator.set_names, *live]))
    if config.is_chief:
        hooks.append(DescribeRunHook(recorder, hparams))
    hooks += _reporting_hooks(config, train, recorder)
    if batches := eval_options.live_eval_steps:
        hooks.append(LiveScoreHook(model_fn, config, shard, recorder, eval_frequency, batches))

    if config.is_chief:
        saver = SaveHook(
            checkpoints, hparams, recipe, train, config, model_fn.has_light_checkpoints
        )
        hooks += [
            EvaluateHook(
                saver, evaluation.evaluate, evaluation.stopping, eval_options, eval_frequency
            ),
            saver,
            PreflightHook(evaluation.preflight),
        ]
        if role and eval_options.eval_early_stopping_steps:
            hooks.append(EarlyStopHook(evaluation.stopping))

    from_options = [debugger_hook(), *train.hooks] if train.tfdbg else list(train.hooks)
    stop = cluster.SynchronizedStopHook(progress, all_reduce) if all_reduce else StopHook(progress)
    return TrainingHooks(hooks, from_options, stop, config.model_dir)


def _default_eval_frequency(model_fn: BaseModelFn, progress: Progress) -> int:
    """Returns the steps between evaluations: a fifth of the run, or an eighth of a fine-tuning."""
    hparams, length = model_fn.hparams, progress.length
    steps = length.steps
    if length.examples and progress.epoch_size:
        micro_batches = model_fn.train_step.parallelism.batch_multiple
        epoch = steps_in_an_epoch(model_fn.problem, hparams, micro_batches)
        epoch = epoch or progress.epoch_size / hparams.batch_size / micro_batches
        by_epochs = math.ceil(length.examples / progress.epoch_size * epoch)
        steps = min(steps or by_epochs, by_epochs)
    if is_fine_tuning(hparams):  # It can overfit within a few dozen steps.
        return min(max((steps or hparams.learning_rate_decay_steps) // 8, 3), 1000)
    return min(max(steps // 5, 100), 1000) if steps else 1000


def _asynchronous_hook(run: RunDir, config: RunConfig) -> Hook:
    role, options = config.role, config.cluster_options
    assert role
    if role.is_chief:
        return cluster.WaitForWorkersHook(run, role, options.peer_timeout_secs)
    return cluster.WorkerHook(run, role, role.rank * options.worker_stagger_steps)


def _reporting_hooks(config: RunConfig, train: TrainOptions, recorder: Recorder) -> list[Hook]:
    summaries = SummaryHook(recorder, train.save_summary_steps, train.save_summary_secs)
    is_cluster_chief = bool(config.role and config.is_chief)
    hooks = [
        summaries,
        LogHook(summaries.record, train.log_step_count_steps, train.log_secs, is_cluster_chief),
        ProgressBarHook(),
    ]
    if train.dbgprofile:
        task = config.role.name if config.role and not config.is_chief else ""
        folder = Path(config.model_dir) / "profile" / task
        hooks.append(ProfileHook(folder, train.profile_steps, train.profile_secs))
    return hooks

"""`t2x.create_experiment`: builds a run's Estimator, hooks, specs and server."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import tensorflow as tf

from t2x import estimator, registry
from t2x.cluster.roles import check_mode
from t2x.cluster.server import start_server
from t2x.cluster.supervision import Supervisor
from t2x.config import plugins
from t2x.config.hparams import HParams, hparams_set_name, unread_copy
from t2x.config.options import (
    DataOptions,
    DecodeOptions,
    EvalOptions,
    EvalSet,
    RunOptions,
    Settings,
    TrainOptions,
)
from t2x.data.files.frames import with_frames_saved
from t2x.data.input_fns.problem import InputFnProblem
from t2x.data.problem import Problem
from t2x.errors import UsageError
from t2x.estimator import types
from t2x.experiment import inputs, resolution
from t2x.experiment.evaluation import Evaluator, eval_sets
from t2x.experiment.experiment import T2TExperiment
from t2x.experiment.inline_evaluation import InlineEvaluation
from t2x.experiment.prediction import Prediction
from t2x.experiment.run_config import RunConfig, create_run_config
from t2x.experiment.run_config_fields import apply_run_config
from t2x.experiment.run_history import RunHistory, recipe_of
from t2x.experiment.startup_summary import startup_summary
from t2x.experiment.training import Trainer, callbacks_of, check_train_spec, task_name
from t2x.experiment.training_hooks import training_hooks
from t2x.experiment.training_model_fn import (
    batch_multiple,
    create_model_fn,
    estimator_model_fn,
    with_cpu_split,
)
from t2x.hooks.progress import Length, Progress
from t2x.inference.inputs import EvalInput
from t2x.modeling.model import Model
from t2x.pretrained import published
from t2x.run_dir.best import Goal
from t2x.run_dir.directory import RunDir
from t2x.run_dir.recorder import Recorder
from t2x.run_dir.status import JobStatus
from t2x.system import process
from t2x.tasks.lookup import make_problem
from t2x.tasks.mixture import MixtureProblem


def create_experiment(
    run_config: types.RunConfig,
    hparams: HParams | str | Callable[[], HParams] | None = None,
    model_name: str | type[Model] | types.ModelFn | types.Estimator | None = None,
    problem_name: str | type[Problem] | types.InputFn | None = None,
    *,
    schedule: str | Callable[[T2TExperiment], object] = "train_and_evaluate",
    data: DataOptions | None = None,
    train: TrainOptions | None = None,
    evaluation: EvalOptions | None = None,
    decode: DecodeOptions | None = None,
    train_spec: types.TrainSpec | None = None,
    eval_spec: types.EvalSpec | None = None,
) -> T2TExperiment:
    """Builds the Estimator, hooks and specs of a run, and on a cluster starts this task's server.

    It generates any data that is missing, and changes nothing in the run directory. A class or
    function that is given in place of a name is registered under its own name in snake case.

    Args:
        run_config: What `create_run_config` returned, or a `tf.estimator.RunConfig`.
        hparams: The hparams, which become frozen; or an hparams set, by name or as a function.
        model_name: A registered name, a `t2x.Model` subclass, a model_fn, an Estimator, or a
            function that returns an Estimator. The result of `pretrained_hparams` needs none.
        problem_name: A registered name, a `t2x.Problem` subclass or an input_fn. It defaults to
            the hparam `problem`.
        schedule: What `T2TExperiment.run` does: a registered name, or a function of the
            experiment. Only "run_std_server" needs neither hparams nor a model.
        data: Where the data is, and the problem's options.
        train: How long to train, and when to log and save.
        evaluation: When and what to evaluate.
        decode: The settings of decoding.
        train_spec: A TrainSpec to use in place of the one built from the problem and `train`.
        eval_spec: An EvalSpec to use in place of the one built from the problem and `evaluation`.

    Returns:
        The experiment. Call `run`, or the method of any schedule.

    Raises:
        UsageError: If a name is unknown, a setting cannot be honoured, or the run directory holds
            another model's run or files that t2x did not write.
    """
    run_config, train = apply_run_config(run_config, train or TrainOptions())
    if train_spec is not None:
        check_train_spec(train_spec)
        if train.train_steps not in (None, train_spec.max_steps or 0):
            raise UsageError(
                f"train_spec.max_steps is {train_spec.max_steps}, but TrainOptions.train_steps is"
                f" {train.train_steps}. Leave train_steps out."
            )
        train = replace(train, train_steps=train_spec.max_steps or 0)
    data = with_frames_saved(data or DataOptions())
    if isinstance(hparams, HParams) and hparams.pretrained_from and not model_name:
        record = RunDir(run_config.model_dir).record() if run_config.model_dir else None
        model_name = record["model"] if record else published.model_name(hparams.pretrained_from)
    names = RunOptions(
        model=registry.MODELS.name_of(model_name) if model_name else None,
        hparams_set=None
        if hparams is None or isinstance(hparams, HParams)
        else registry.HPARAMS_SETS.name_of(hparams),
        output_dir=run_config.model_dir,
        problem=registry.PROBLEMS.name_of(problem_name) if problem_name else None,
        schedule=registry.SCHEDULES.name_of(schedule),
    )
    names = plugins.qualified(names, data, hparams if isinstance(hparams, HParams) else None)
    if isinstance(hparams, str) or callable(hparams):
        hparams = registry.hparams(str(names.hparams_set))
    settings = Settings(
        run=names,
        data=data,
        train=train,
        evaluation=evaluation or EvalOptions(),
        decode=decode or DecodeOptions(),
        devices=run_config.device_options,
        cluster=run_config.cluster_options,
    )
    experiment = experiment_from(settings, run_config, hparams)
    experiment.train_spec = train_spec or experiment.train_spec
    experiment.eval_spec = eval_spec or experiment.eval_spec
    return experiment


def create_experiment_fn(
    *args: Any, **kwargs: Any
) -> Callable[[types.RunConfig, HParams], T2TExperiment]:
    """Binds the later arguments of `create_experiment`.

    Args:
        *args: The model and the problem, as for `create_experiment`.
        **kwargs: Any of the keyword arguments of `create_experiment`.

    Returns:
        A function that takes `(run_config, hparams)` and returns the experiment.
    """
    return lambda run_config, hparams: create_experiment(run_config, hparams, *args, **kwargs)


def debug(
    model: str | type[Model] | None,
    hparams: HParams | str | Callable[[], HParams],
    problem: str | type[Problem] | None = None,
    output_dir: str | None = None,
    data: DataOptions | None = None,
) -> types.Scores:
    """Runs a model eagerly on one real batch, as --schedule=debug does.

    Args:
        model: As for `create_experiment`.
        hparams: The same.
        problem: The same.
        output_dir: A run whose newest checkpoint to use, if any.
        data: Where the data is, and the problem's options.

    Returns:
        What `T2TExperiment.debug` does.
    """
    with tempfile.TemporaryDirectory() as empty:
        config = create_run_config(output_dir or empty)
        return create_experiment(config, hparams, model, problem, data=data).debug()


def experiment_from(
    settings: Settings, config: RunConfig, hparams: HParams | None, is_named: bool = True
) -> T2TExperiment:
    """Builds the experiment for settings in which the model and the problem are registered names.

    `is_named` says whether the user chose the run directory.
    """
    process.keep_freed_memory()
    plugins.import_installed()
    registry.SCHEDULES[settings.run.schedule]  # An unknown name is refused before any work.
    if settings.run.schedule == "run_std_server":
        return T2TExperiment(settings, config, None, job_status=_job_status(settings, config, None))
    role = config.role
    if role:
        check_mode(role, settings.cluster.sync)
    if not (isinstance(hparams, HParams) and settings.run.model and config.model_dir):
        raise UsageError(
            "An experiment needs an output directory, a t2x.HParams and a model's name."
        )
    names = replace(
        settings.run,
        problem=problem_name(settings.run.problem, hparams),
        hparams_set=settings.run.hparams_set or hparams_set_name(hparams),
        random_seed=config.tf_random_seed,
    )
    hparams = unread_copy(hparams.freeze())  # A later change to the caller's would be lost.
    resolution.keep_earlier_sizes(hparams, RunDir(config.model_dir))
    train = resolution.with_default_length(settings.train, hparams)
    settings = replace(settings, run=names, train=train)
    config = config.for_training(settings.train)
    job_status = _job_status(settings, config, hparams)
    # The server starts before any data is generated, so that the other tasks can reach this one.
    has_server = role and role.me.job != "evaluator"
    server = (
        start_server(role, config.session_config, settings.cluster.allowed_hosts)
        if role and has_server
        else None
    )
    if config.task_type == "ps":
        return T2TExperiment(
            settings, config, hparams.freeze(), job_status=job_status, server=server
        )
    assert job_status
    return _assemble(settings, config, hparams, job_status, server, is_named)


def problem_name(given: str | None, hparams: HParams) -> str:
    """Returns the problem that was named, or else the one that the hparams set names."""
    if not (given or hparams.problem):
        known = ", ".join(registry.PROBLEMS.names())
        raise UsageError(f"The hparams set names no problem. Give --problem, one of: {known}.")
    return given or hparams.problem


def _assemble(
    settings: Settings,
    config: RunConfig,
    hparams: HParams,
    job_status: JobStatus,
    server: tf.distribute.Server | None,
    is_named: bool,
) -> T2TExperiment:
    """Builds the parts of a task that runs the model."""
    run, train = RunDir(config.model_dir), settings.train
    history = RunHistory(run, is_named)
    registry.model(str(settings.run.model))
    history.check_model(str(settings.run.model), hparams)
    problem = make_problem(str(settings.run.problem), settings.data, run.assets)
    eval_options = _with_task_sets(settings.evaluation, problem)
    Goal.of(eval_options)
    if isinstance(problem, InputFnProblem):
        problem.use_run(config.for_model_fn(), eval_options.eval_steps)
    if hparams.sizing:
        _prepare(problem, settings, hparams, history)
        sizes = resolution.size_from_data(hparams, problem, train, batch_multiple(config, hparams))
        job_status.limits["steps"] = train.steps_for(hparams)
        model_fn = create_model_fn(settings, config, hparams, problem)
    else:  # This checks the hparams first, because generating the data may take long.
        model_fn, sizes = create_model_fn(settings, config, hparams, problem), {}
        _prepare(problem, settings, hparams, history)
    model_fn = model_fn.with_decoding(settings.decode.decode_hparams, {})
    model_fn, config = with_cpu_split(model_fn, config, history.cpu_devices)
    eval_options = resolution.with_default_goal(eval_options, problem)
    settings = replace(settings, evaluation=eval_options, devices=config.device_options)
    input_hparams = resolution.complete_and_freeze(model_fn, train)
    shard = inputs.training_shard(config)

    epochs = train.train_epochs or 0
    epoch_size = inputs.count_training_examples(problem, hparams, bool(epochs), shard.num_shards)
    progress = Progress(Length(train.steps_for(hparams), epochs * (epoch_size or 0)), epoch_size)
    tf_estimator = estimator.Estimator(
        estimator_model_fn(model_fn, lambda: progress.is_running, train.unused_hparams),
        config=config,
        params=hparams,
    )

    eval_spec = estimator.EvalSpec(
        EvalInput.of(problem, eval_sets(eval_options)[0], hparams),
        steps=eval_options.eval_steps or None,
        hooks=eval_options.hooks,
        start_delay_secs=0,
        throttle_secs=0,
    )
    prediction = Prediction(model_fn, config, settings.decode)
    evaluator = Evaluator(config, eval_options, eval_spec, prediction, tf_estimator)

    recorder = Recorder(run.path, task_name(config), callbacks_of(train))
    evaluation = InlineEvaluation(model_fn, evaluator, config, eval_options, progress, recorder)
    timeout = config.cluster_options.peer_timeout_secs
    supervisor = Supervisor(config.role, config.is_sync, timeout, job_status)
    recipe = recipe_of(settings, model_fn)
    hooks = training_hooks(
        model_fn,
        config,
        train,
        eval_options,
        progress=progress,
        recorder=recorder,
        evaluation=evaluation,
        peers_ready=supervisor.peers_ready,
        summary=startup_summary(settings.run, model_fn, config, epoch_size) | sizes,
        recipe=recipe,
        on_session=lambda: history.record_job(settings, model_fn, job_status.limits["steps"]),
    )
    train_spec = estimator.TrainSpec(
        inputs.TrainInput(problem, input_hparams, model_fn.seed, progress.position, shard),
        max_steps=progress.length.steps or None,
        hooks=hooks.all(),
    )
    trainer = Trainer(
        config,
        model_fn,
        hooks,
        progress,
        recorder,
        evaluation,
        supervisor,
        job_status,
        history,
        recipe,
    )
    return T2TExperiment(
        settings,
        config,
        hparams,
        job_status=job_status,
        server=server,
        problem=problem,
        estimator=tf_estimator,
        train_spec=train_spec,
        eval_spec=eval_spec,
        trainer=trainer,
        evaluator=evaluator,
    )


def _with_task_sets(options: EvalOptions, problem: Problem) -> EvalOptions:
    """Adds an evaluation set for each task of a mixture, unless one has the task's name."""
    names = problem.task_names() if isinstance(problem, MixtureProblem) else []
    given = [each.name for each in options.eval_set]
    added = [EvalSet(name) for name in names if name not in given]
    return replace(options, eval_set=[*options.eval_set, *added])


def _prepare(problem: Problem, settings: Settings, hparams: HParams, history: RunHistory) -> None:
    """Generates any missing data, with the vocabulary that the run's weights need."""
    source = settings.train.warm_start_from
    problem.warm_start_assets = inputs.warm_start_assets(source, history.is_resuming)
    if hparams.pretrained_from and not history.is_resuming:
        problem.pretrained_files = published.folder_for(
            hparams.pretrained_from, str(settings.run.model)
        )
    problem.trained_on = history.sources
    problem.prepare(history.assets_to_keep(problem))
    if hparams.pretrained_from:
        published.check_is_used(problem)


def _job_status(settings: Settings, config: RunConfig, hparams: HParams | None) -> JobStatus | None:
    limits = {
        "steps": settings.train.steps_for(hparams),
        "epochs": settings.train.train_epochs,
        "patience": settings.evaluation.eval_early_stopping_steps,
    }
    return JobStatus(RunDir(config.model_dir), limits) if config.model_dir else None

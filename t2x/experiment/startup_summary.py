"""The lines that a trainer prints before its first step."""

import tensorflow as tf

from t2x.config.options import RunOptions
from t2x.config.plugins import plugins
from t2x.data.record_problem import RecordProblem
from t2x.experiment.run_config import RunConfig
from t2x.modeling.model_fn import BaseModelFn


def startup_summary(
    names: RunOptions, model_fn: BaseModelFn, config: RunConfig, epoch_size: int | None
) -> dict[str, str]:
    """Returns the text of each line by its label."""
    problem, sizes = model_fn.problem, {"train": epoch_size}
    if isinstance(problem, RecordProblem):
        sizes = {**problem.sizes(), **sizes}
    counts = ", ".join(f"{size:,} {split}" for split, size in sizes.items() if size is not None)
    has_gpu = config.device_options.worker_gpu and tf.config.list_physical_devices("GPU")
    devices = ", ".join(model_fn.train_step.parallelism.devices) or ("GPU:0" if has_gpu else "CPU")
    if role := config.role:
        devices += f"; {role.me} of {len(role.trainers)} trainers, {config.num_ps_replicas} ps"
    origin = model_fn.hparams.pretrained_from or names.hparams_set
    return {
        "Model": f"{names.model} ({origin})" if origin else f"{names.model}",
        "Data": f"{names.problem}: {counts} examples" if counts else f"{names.problem}",
        **problem.overview(),
        **{label: text for plugin in plugins() for label, text in plugin.facts(names).items()},
        "Devices": devices,
        "Run": f"{config.model_dir}, seed {model_fn.seed}",
    }

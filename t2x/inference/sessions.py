"""Configures the threads and devices of the sessions that train, evaluate and decode."""

import copy
import dataclasses
from typing import Any, TypeAlias, TypeVar

import tensorflow as tf

from t2x.config.options import DeviceOptions
from t2x.errors import UsageError
from t2x.estimator.internals import SESSIONS_BEFORE_IMPORT, PlacedRunConfig
from t2x.system import process
from t2x.system.console import log
from t2x.system.gpus import warn_of_unusable_gpu

ConfigProto: TypeAlias = tf.compat.v1.ConfigProto
_Config = TypeVar("_Config", bound="LocalRunConfig")


class LocalRunConfig(PlacedRunConfig):
    """A RunConfig that also says how evaluation and decoding run."""

    def __init__(self, model_dir: str | None, devices: DeviceOptions, **settings: Any) -> None:
        super().__init__(model_dir, session_config=_session_config(devices), **settings)
        if devices.worker_gpu and not tf.config.list_physical_devices("GPU"):
            warn_of_unusable_gpu()
        self.device_options = devices
        self._shown_to_model: dict[str, Any] = {}
        try:
            self.eval_device = tf.DeviceSpec.from_string(devices.eval_device).to_string()
        except ValueError as error:
            raise UsageError(f"--eval_device: {error}. Name one such as /cpu:0.") from None
        if devices.intra_op_parallelism_threads or devices.eval_intra_op_parallelism_threads:
            warn_if_threads_are_shared()

    @property
    def eval_session_config(self) -> ConfigProto:
        """The `session_config` for a session in this process, with evaluation's thread counts."""
        config, devices = copy.deepcopy(self.session_config), self.device_options
        config.ClearField("device_filters")
        config.experimental.ClearField("collective_group_leader")
        if _cpu_devices(devices) > 1:  # Evaluation does not split its batches.
            config.intra_op_parallelism_threads = devices.intra_op_parallelism_threads
        if threads := devices.eval_intra_op_parallelism_threads:
            config.intra_op_parallelism_threads = threads
        if threads := devices.eval_inter_op_parallelism_threads:
            config.inter_op_parallelism_threads = threads
        use_own_inter_op_pool(config)
        return config

    @property
    def cores_to_split_over(self) -> int:
        """The number of cores, or 1 if there is a GPU or the user has divided them in another way."""
        config, devices = self.session_config, self.device_options
        threads = config.intra_op_parallelism_threads or config.inter_op_parallelism_threads
        is_divided = threads or config.device_count.get("CPU", 1) > 1
        return 1 if is_divided or uses_gpu(devices) else process.count_cores()

    def with_cpu_devices(self: _Config, count: int) -> _Config:
        """Returns a copy in which --cpu_devices is `count`."""
        config = copy.deepcopy(self)
        config.device_options = dataclasses.replace(self.device_options, cpu_devices=count)
        _split_cores(config.session_config, config.device_options)
        return config

    def for_model_fn(self) -> "LocalRunConfig":
        """Returns a copy with the intervals that t2x's hooks follow in place of Estimator's."""
        shown = copy.copy(self)
        shown._place(**self._shown_to_model)
        return shown


def training_devices(devices: DeviceOptions) -> list[str]:
    """Returns the devices that a batch is split over: GPUs, or logical CPUs if there is no GPU."""
    wanted, gpus = devices.worker_gpu, len(tf.config.get_visible_devices("GPU"))
    if (count := _cpu_devices(devices)) > 1:
        return [f"/device:CPU:{index}" for index in range(count)]
    if wanted <= 1:
        return [""]
    if 0 < gpus < wanted:
        raise UsageError(f"--worker_gpu={wanted}, but this task sees {gpus} GPUs. Lower it.")
    if not gpus:
        log.warning(f"There is no GPU, so --worker_gpu={wanted} uses {wanted} logical CPU devices.")
    return [f"/device:{'GPU' if gpus else 'CPU'}:{index}" for index in range(wanted)]


def uses_gpu(devices: DeviceOptions) -> bool:
    """Returns whether training runs on a GPU."""
    return bool(devices.worker_gpu and tf.config.get_visible_devices("GPU"))


def select_gpus(numbers: str, setting: str) -> None:
    """Limits this process to some of its GPUs, or to none if `numbers` is empty.

    TensorFlow numbers GPUs once for a whole process, so a session's `visible_device_list` takes
    effect only if the eager context has the same list.

    Args:
        numbers: The GPUs' numbers with commas between, such as "0,1".
        setting: The name of the setting that gave them, for messages.

    Raises:
        UsageError: If a number names no GPU, or TensorFlow has already claimed other GPUs.
    """
    present, wanted = tf.config.list_physical_devices("GPU"), numbers.replace(",", " ").split()
    if not all(each.isdecimal() for each in wanted):
        raise UsageError(f"{setting} is {numbers!r}. Give the GPUs' numbers, such as '0,1'.")
    if not present:
        if wanted:
            log.warning(f"There is no GPU, so {setting} has no effect.")
        return
    if any(int(each) >= len(present) for each in wanted):
        raise UsageError(f"{setting} is {numbers!r}, but the GPUs are 0 to {len(present) - 1}.")
    try:
        tf.config.set_visible_devices([present[int(each)] for each in wanted], "GPU")
    except RuntimeError:
        if wanted:  # Otherwise the sessions' `device_count` is enough to keep them off the GPUs.
            raise UsageError(
                f"It is too late to apply {setting}: an op has already run in this process, and"
                " TensorFlow then keeps its GPUs. Run no op before the RunConfig is made, such as"
                " at the top level of --usr_dir, or set CUDA_VISIBLE_DEVICES instead."
            ) from None


def use_own_inter_op_pool(config: ConfigProto) -> None:
    """Makes a local session use its inter-op count, which by default only a process's first does."""
    if config.inter_op_parallelism_threads > 0 and not config.session_inter_op_thread_pool:
        config.use_per_session_threads = True


def warn_if_threads_are_shared() -> None:
    """Warns if every session of this process shares one intra-op pool, whatever it asks for."""
    if reason := process.why_thread_pool_is_shared(SESSIONS_BEFORE_IMPORT):
        log.warning(f"intra_op_parallelism_threads may have no effect in this process: {reason}")


def check_eval_device(name: str, session: tf.compat.v1.Session) -> None:
    """Warns if --eval_device names a device that soft placement will replace with another."""
    if not name:
        return
    wanted = tf.DeviceSpec.from_string(name)
    present = [tf.DeviceSpec.from_string(each.name) for each in session.list_devices()]
    if not any(each.make_merged_spec(wanted) == each for each in present):
        names = ", ".join(f"/{each.device_type}:{each.device_index}" for each in present)
        log.warning(f"--eval_device={name} has no effect, because this task has only {names}.")


def _cpu_devices(devices: DeviceOptions) -> int:
    """Returns --cpu_devices, or 1 if training uses a GPU or --worker_gpu splits the batch."""
    is_used = devices.cpu_devices > 1 and devices.worker_gpu <= 1
    return devices.cpu_devices if is_used and not uses_gpu(devices) else 1


def _session_config(devices: DeviceOptions) -> ConfigProto:
    threading = tf.config.threading
    intra = devices.intra_op_parallelism_threads or threading.get_intra_op_parallelism_threads()
    inter = devices.inter_op_parallelism_threads or threading.get_inter_op_parallelism_threads()
    config = ConfigProto(
        allow_soft_placement=True,
        intra_op_parallelism_threads=intra,
        inter_op_parallelism_threads=inter,
        device_count={"CPU": devices.worker_gpu} if devices.worker_gpu else {"GPU": 0},
    )
    _split_cores(config, devices)
    config.gpu_options.allow_growth = True
    use_own_inter_op_pool(config)
    return config


def _split_cores(config: ConfigProto, devices: DeviceOptions) -> None:
    if (count := _cpu_devices(devices)) > 1:
        config.device_count["CPU"], threads = count, max(process.count_cores() // count, 1)
        config.intra_op_parallelism_threads = config.intra_op_parallelism_threads or threads

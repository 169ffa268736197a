"""Session settings: threads, devices and soft placement."""

from typing import Any

import tensorflow as tf

from t2x.console import log
from t2x.errors import UsageError
from t2x.estimator.internals import PlacedRunConfig
from t2x.options import DeviceOptions


class LocalRunConfig(PlacedRunConfig):
    """A RunConfig that also says how evaluation and decoding run."""

    def __init__(self, model_dir: str | None, devices: DeviceOptions, **settings: Any) -> None:
        intra, inter = devices.intra_op_parallelism_threads, devices.inter_op_parallelism_threads
        config = _session_config(devices, intra, inter)
        super().__init__(model_dir, session_config=config, **settings)
        self.device_options = devices
        try:
            self.eval_device = tf.DeviceSpec.from_string(devices.eval_device).to_string()
        except ValueError as error:
            raise UsageError(f"--eval_device: {error}. Name one such as /cpu:0.") from None
        eval_intra = devices.eval_intra_op_parallelism_threads or intra
        eval_inter = devices.eval_inter_op_parallelism_threads or inter
        self.eval_session_config = _session_config(devices, eval_intra, eval_inter)


def training_devices(devices: DeviceOptions) -> list[str]:
    """The devices that share a step: GPUs, or logical CPUs on a machine with none."""
    wanted, gpus = devices.worker_gpu, len(tf.config.list_physical_devices("GPU"))
    if wanted <= 1:
        return [""]
    if 0 < gpus < wanted:
        raise UsageError(f"--worker_gpu={wanted}, but this task sees {gpus} GPUs. Lower it.")
    if not gpus:
        log.warning(f"There is no GPU, so --worker_gpu={wanted} uses {wanted} logical CPU devices.")
    return [f"/device:{'GPU' if gpus else 'CPU'}:{index}" for index in range(wanted)]


def _session_config(devices: DeviceOptions, intra: int, inter: int) -> Any:
    config = tf.compat.v1.ConfigProto(
        allow_soft_placement=True,
        intra_op_parallelism_threads=intra,
        inter_op_parallelism_threads=inter,
        use_per_session_threads=bool(inter),
        device_count={"CPU": devices.worker_gpu} if devices.worker_gpu else {"GPU": 0},
    )
    config.gpu_options.allow_growth = True
    return config

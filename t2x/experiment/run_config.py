"""`t2x.create_run_config`, which sets a run's directory, seed, devices and place in a cluster."""

import copy
import secrets
from pathlib import Path
from typing import Any

import tensorflow as tf

from t2x.cluster.placement import device_function
from t2x.cluster.roles import Role, find_role
from t2x.config.options import ClusterOptions, DeviceOptions, TrainOptions
from t2x.errors import UsageError
from t2x.inference.sessions import (
    ConfigProto,
    LocalRunConfig,
    select_gpus,
    use_own_inter_op_pool,
    uses_gpu,
    warn_if_threads_are_shared,
)
from t2x.run_dir.directory import RunDir
from t2x.system import storage
from t2x.system.console import log
from t2x.system.gpus import share_of_gpus


class RunConfig(LocalRunConfig):
    """An Estimator RunConfig, with the options that it was made from.

    Attributes:
        replaced: The names of the fields that were set through `replace`.
    """

    def __init__(
        self,
        output_dir: str | None,
        seed: int | None,
        devices: DeviceOptions,
        cluster: ClusterOptions,
        role: Role | None,
    ) -> None:
        # t2x's hooks log and write summaries.
        super().__init__(
            output_dir,
            devices,
            tf_random_seed=_checked_seed(seed, output_dir, role),
            save_summary_steps=0,
            log_step_count_steps=None,
            checkpoint_save_graph_def=False,
        )
        self.replaced, self._given_seed = frozenset[str](), seed
        self.cluster_options, self.role = cluster, role
        self.is_sync = bool(role and cluster.sync and len(role.trainers) > 1)
        if role:
            self._join(role)
        elif cluster.gpus:
            log.warning("ClusterOptions.gpus has no effect, because this task is in no cluster.")

    def replace(self, **fields: Any) -> "RunConfig":
        """Returns a copy with other values for some of Estimator's fields.

        A `session_config` is merged into t2x's, which holds the device options and what a cluster
        needs. With another `model_dir`, a seed that was not given becomes that run's.
        """
        seed = fields.get("tf_random_seed", self._given_seed)
        if fields.get("model_dir"):
            fields["model_dir"] = str(RunDir(fields["model_dir"]).path)
        if fields.keys() & {"model_dir", "tf_random_seed"}:
            folder = fields.get("model_dir", self.model_dir)
            fields["tf_random_seed"] = _checked_seed(seed, folder, self.role)
        if "session_config" in fields:
            fields["session_config"] = self._merged(fields["session_config"] or ConfigProto())
        if fields.get("device_fn", self) is None:  # None asks for the default placement.
            fields["device_fn"] = (
                device_function(self.role) if self.role and self.num_ps_replicas else None
            )
        changed = super().replace(**fields)
        changed.replaced, changed._given_seed = self.replaced.union(fields), seed
        return changed

    def for_training(self, options: TrainOptions) -> "RunConfig":
        """Returns the copy that Estimator gets, which leaves logging and summaries to t2x's hooks."""
        config = copy.deepcopy(self)
        config._place(
            keep_checkpoint_max=options.keep_checkpoint_max,
            save_summary_steps=0,
            log_step_count_steps=None,
        )
        config._shown_to_model = {
            "save_summary_steps": options.save_summary_steps,
            "log_step_count_steps": options.log_step_count_steps or None,
        }
        return config

    @property
    def reduces_on_gpus(self) -> bool:
        """Whether all-reduce can use NCCL, which refuses two tasks on one GPU.

        All tasks must give the same answer, so their hosts are taken to have equally many GPUs.
        """
        role, count = self.role, len(tf.config.list_physical_devices("GPU"))
        if not (role and uses_gpu(self.device_options)):
            return False
        first_gpus = []
        for task in role.trainers:
            place = Role(role.tasks, task).neighbours.index(task)
            own = share_of_gpus(count, place, self.device_options.worker_gpu)[0]
            listed = (self.cluster_options.gpus or {}).get(f"{task.job}:{task.index}", own)
            first_gpus.append((task.host, str(listed).partition(",")[0].strip()))
        return len(set(first_gpus)) == len(first_gpus)

    def _merged(self, given: ConfigProto) -> ConfigProto:
        if not isinstance(given, tf.compat.v1.ConfigProto):
            raise UsageError("RunConfig.session_config must be a tf.compat.v1.ConfigProto.")
        config = copy.deepcopy(self.session_config)
        for name in ("device_filters", "session_inter_op_thread_pool"):
            if getattr(given, name):  # Merging would append to these lists.
                config.ClearField(name)
        config.MergeFrom(given)
        if given.intra_op_parallelism_threads:
            warn_if_threads_are_shared()
        if given.gpu_options.visible_device_list:
            select_gpus(
                given.gpu_options.visible_device_list, "session_config's visible_device_list"
            )
        if not self.master:
            use_own_inter_op_pool(config)
        return config

    def _join(self, role: Role) -> None:
        """Sets the fields that place this task in its cluster."""
        me, servers, config = role.me, role.of_job("ps"), self.session_config
        self._place(task_type=me.job, task_id=me.index, is_chief=role.is_chief)
        self._select_gpus(role)
        if me.job == "evaluator":
            return
        config.use_per_session_threads = False  # A server has its own thread pool.
        config.device_filters.extend(
            [me.device, *(["/job:ps"] if me.job != "ps" and servers else [])]
        )
        if self.is_sync:
            leader = role.chief
            config.experimental.collective_group_leader = (
                f"/job:{leader.job}/replica:0/task:{leader.index}"
            )
        self._place(
            cluster_spec=tf.train.ClusterSpec(role.addresses()),
            master=f"grpc://localhost:{me.host_and_port[1]}",
            num_ps_replicas=len(servers),
            num_worker_replicas=len(role.trainers),
            global_id_in_cluster=[*role.trainers, *servers].index(me),
            device_fn=device_function(role) if servers else None,
        )

    def _own_gpus(self, role: Role) -> str | None:
        """Returns this task's share of its host's GPUs, or None if there is nothing to divide."""
        count, wanted = len(tf.config.list_physical_devices("GPU")), self.device_options.worker_gpu
        if count <= wanted or len(role.neighbours) < 2:
            return None
        return ",".join(map(str, share_of_gpus(count, role.neighbours.index(role.me), wanted)))

    def _select_gpus(self, role: Role) -> None:
        me, by_task = role.me, self.cluster_options.gpus or {}
        for name in by_task:
            job, _, index = str(name).partition(":")
            # An evaluator need not be listed in the cluster.
            if job != "evaluator" and index not in [str(task.index) for task in role.of_job(job)]:
                raise UsageError(
                    f"ClusterOptions.gpus names {name!r}, which is not a task of the cluster. Write"
                    " each task as JOB:INDEX, such as 'worker:0'."
                )
        uses_none = me.job == "ps" or not self.device_options.worker_gpu
        gpus = by_task.get(f"{me.job}:{me.index}", "" if uses_none else self._own_gpus(role))
        if gpus is None:
            return
        select_gpus(str(gpus), "ClusterOptions.gpus")
        if str(gpus):
            self.session_config.gpu_options.visible_device_list = str(gpus)
        else:
            self.session_config.device_count["GPU"] = 0


def create_run_config(
    output_dir: str | Path | None,
    random_seed: int | None = None,
    devices: DeviceOptions | None = None,
    cluster: ClusterOptions | None = None,
) -> RunConfig:
    """Creates the RunConfig to pass to `create_experiment`.

    Estimator's fields have these effects, whether you set them with `replace` or pass a
    `tf.estimator.RunConfig` of your own:

    - `model_dir` and `tf_random_seed` set the run directory and its seed.
    - `save_summary_steps`, `log_step_count_steps`, `save_checkpoints_steps`,
      `save_checkpoints_secs` and `keep_checkpoint_max` set the `TrainOptions` of the same names,
      where None becomes 0. A `tf.estimator.RunConfig` brings its own defaults, such as keeping 5
      checkpoints. Two different values for one setting are refused. t2x also saves at each
      evaluation and at the end.
    - `keep_checkpoint_every_n_hours` keeps checkpoints in the run's `kept/` folder.
    - `checkpoint_save_graph_def`, which this function turns off, writes a `.meta` file with each
      checkpoint, and `graph.pbtxt` once.
    - `session_config` is merged into t2x's own settings for training, evaluation, decoding and
      export. Soft device placement stays on.
    - `device_fn` and `session_creation_timeout_secs` apply to training, as under Estimator.
    - `protocol` must be `grpc`.
    - `train_distribute`, `eval_distribute` and `experimental_distribute` are refused. Use
      `--worker_gpu`, `--sync` or `--eval_device`.
    - `experimental_max_worker_delay_secs` is refused. Use `--worker_stagger_steps`.

    Args:
        output_dir: The run directory. It may be None only for the schedule "run_std_server".
        random_seed: The seed of the initial weights, the order of the data and dropout. By default,
            an existing run keeps its recorded seed, and a new run gets a random one.
        devices: The GPUs and thread counts to use.
        cluster: The cluster and this task's place in it. By default, they are read from the
            environment variable `TF_CONFIG`. Without that, the run has a single process.

    Returns:
        A `tf.estimator.RunConfig`. Call its `replace` method to set Estimator's other fields.

    Raises:
        UsageError: If the seed is out of range, or the devices or the cluster are not valid.
    """
    cluster = cluster or ClusterOptions()
    role = find_role(cluster)
    folder = None if output_dir is None else str(RunDir(output_dir).path)
    return RunConfig(folder, random_seed, devices or DeviceOptions(), cluster, role)


def _checked_seed(seed: int | None, output_dir: str | None, role: Role | None) -> int:
    if seed is None:
        seed = _seed_for(RunDir(output_dir) if output_dir else None, role)
    if not isinstance(seed, int) or not 0 <= seed < 2**31:
        raise UsageError(f"--random_seed must be a whole number from 0 to {2**31 - 1}.")
    return seed


def _seed_for(run: RunDir | None, role: Role | None) -> int:
    if record := run and run.record():
        return record["random_seed"]
    seed = secrets.randbelow(2**31)
    if run and role:  # The tasks of a cluster all use the seed of the first one to get here.
        with run.exclusive("seed"):
            if not (shared := run.task_file("seed", "json")).exists():
                storage.write_json(shared, seed)
            return storage.read_json(shared)
    return seed

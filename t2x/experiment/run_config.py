"""`t2x.create_run_config`: where a run lives, its seed, its devices and its place in a cluster."""

import secrets
from pathlib import Path

import tensorflow as tf

from t2x import disk
from t2x.cluster.placement import device_function
from t2x.cluster.roles import Role, find_role
from t2x.errors import UsageError
from t2x.inference.sessions import LocalRunConfig
from t2x.options import ClusterOptions, DeviceOptions
from t2x.run_dir.directory import RunDir


class RunConfig(LocalRunConfig):
    """An Estimator RunConfig, with the options that it was made from."""

    def __init__(
        self,
        output_dir: str | None,
        seed: int,
        devices: DeviceOptions,
        cluster: ClusterOptions,
        role: Role | None,
    ) -> None:
        # t2x's hooks log and write summaries.
        super().__init__(
            output_dir,
            devices,
            tf_random_seed=seed,
            save_summary_steps=0,
            log_step_count_steps=None,
        )
        self.cluster_options, self.role = cluster, role
        self.is_sync = bool(role and cluster.sync and len(role.trainers) > 1)
        if role:
            self._join(role)

    def _join(self, role: Role) -> None:
        me, servers, config = role.me, role.of_job("ps"), self.session_config
        self._place(task_type=me.job, task_id=me.index, is_chief=role.is_chief)
        gpus = (self.cluster_options.gpus or {}).get(f"{me.job}:{me.index}")
        for each in (config, self.eval_session_config):
            if gpus:
                each.gpu_options.visible_device_list = str(gpus)
            elif gpus is not None or me.job == "ps":
                each.device_count["GPU"] = 0
        if me.job == "evaluator":
            return
        config.use_per_session_threads = False  # A server has its own.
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


def create_run_config(
    output_dir: str | Path | None,
    random_seed: int | None = None,
    devices: DeviceOptions | None = None,
    cluster: ClusterOptions | None = None,
) -> RunConfig:
    """The RunConfig of a run in `output_dir`, which only a bare server may leave as None.

    Without a seed, it takes the run's recorded one, or picks one.
    """
    cluster = cluster or ClusterOptions()
    role = find_role(cluster)
    run = None if output_dir is None else RunDir(output_dir)
    if random_seed is None:
        random_seed = _seed_for(run, role)
    if not isinstance(random_seed, int) or not 0 <= random_seed < 2**31:
        raise UsageError(f"--random_seed must be a whole number from 0 to {2**31 - 1}.")
    return RunConfig(
        str(run.path) if run else None, random_seed, devices or DeviceOptions(), cluster, role
    )


def _seed_for(run: RunDir | None, role: Role | None) -> int:
    if record := run and run.record():
        return record["random_seed"]
    seed = secrets.randbelow(2**31)
    if run and role:  # Tasks that start together must agree: the first to ask decides.
        with disk.locked(run.task_file("seed", "lock"), wait=True):
            if not (shared := run.task_file("seed", "json")).exists():
                disk.write_json(shared, seed)
            return disk.read_json(shared)
    return seed

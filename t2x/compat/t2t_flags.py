"""Handles Tensor2Tensor's flags that t2x does not have: translates, ignores or refuses each."""

import re
from collections.abc import Collection, Sequence

from absl import flags

from t2x.errors import UsageError
from t2x.system.console import log

_SUCCESSORS = ("t2x-trainer", "t2x-datagen", "t2x-decoder", "t2x-exporter", "t2x-sweep")
_NO_USE = "this command has no use for it"

# Each key lists flag names, and a name that ends in "?" is a boolean flag. Where a flag has several
# translations, a command uses the first one that it accepts.
TRANSLATED = {
    "eval_use_test_set?": "--eval_set=name=eval,split=test --decode_split=test",
    "profile?": "--dbgprofile",
}
IGNORED = {
    "master worker_job worker_id ps_job ps_replicas": "TF_CONFIG gives the roles",
    "worker_replicas": (
        "TF_CONFIG gives the roles. Tensor2Tensor also divides the learning rate by the square root"
        " of this number, and t2x does not, so do that in --hparams"
    ),
    "ps_gpu gpu_order locally_shard_to_cpu?": "bind ClusterOptions.gpus in gin to assign GPUs",
    "worker_gpu_memory_fraction": "GPU memory grows as needed",
    "std_server_protocol": "the servers speak gRPC",
    "optionally_use_dist_strat?": "--worker_gpu and --sync choose how to distribute",
    "generate_data?": "missing data is always generated",
    "num_shards task_id task_id_start task_id_end num_concurrent_processes": (
        "one process generates, and sizes the shards itself"
    ),
    "eval_throttle_seconds": "evaluation is not throttled unless --eval_time_share is given",
    "eval_run_autoregressive?": "Tensor2Tensor reads only the hparam of that name",
    "log_device_placement?": "--verbose lists each variable's device",
    "enable_graph_rewriter? disable_grappler_optimizations? xla_compile? xla_jit_level": (
        "TensorFlow's defaults apply"
    ),
    "gpu_automatic_mixed_precision?": "the hparam precision sets that for a t2x.Model",
    "decode_in_memory? keep_timestamp?": "decoding streams its input to a new file",
    "export_saved_model_api_version use_guarantee_const_getter? as_text?": "there is one kind of export",
    "tpu_num_shards tpu_job_name tpu_zone gcp_project tpu_infeed_sleep_secs": "there is no TPU support",
    "random_seed worker_gpu": _NO_USE,
    "logtostderr? alsologtostderr? verbosity": "the log goes to standard error",
}
# Tensor2Tensor's decoder and exporter accepted all of its trainer's flags.
_OF_THE_TRAINER = (
    "schedule sync? train_steps eval_steps local_eval_frequency tmp_dir iterations_per_loop"
    " log_step_count_steps save_checkpoints_secs keep_checkpoint_max eval_timeout_mins"
    " eval_early_stopping_steps eval_early_stopping_metric eval_early_stopping_metric_delta"
    " eval_early_stopping_metric_minimize? export_saved_model? warm_start_from dbgprofile? tfdbg?"
    " decode_from_file decode_to_file decode_reference inter_op_parallelism_threads"
    " intra_op_parallelism_threads keep_checkpoint_every_n_hours"
)
UNSUPPORTED = {
    "use_tpu? use_tpu_estimator? cloud_tpu_name": "t2x does not run on TPUs",
    "cloud_mlengine? cloud_mlengine_master_type": "t2x-launch --tfjob_image writes a Kubeflow job",
    "hparams_range autotune_objective autotune_maximize? autotune_max_trials"
    " autotune_parallel_trials": "t2x-sweep runs sweeps",
    "score_file": "t2x-decoder scores files",
    "decode_shards": "split the file, and run a decoder on each part",
    "export_as_tfhub?": "TensorFlow Hub loads the SavedModel as it is",
    "only_list? registry_help?": "t2x-trainer --registry_help lists the names",
    "env_problem_batch_size env_problem_max_env_steps": "t2x does not run its gym environments",
    "job-dir": "give --output_dir",
    "max_cases": "yield fewer samples from generate_samples",
}


def translate(argv: Sequence[str], command: str, own: Collection[str]) -> list[str]:
    """Returns `argv` with Tensor2Tensor's flags translated or removed, except those in `own`."""
    argv = [
        re.sub(r"^--?t2t_usr_dir(?==|$)", "--usr_dir", each) if "usr_dir" in own else each
        for each in argv
    ]
    if command not in _SUCCESSORS:
        return argv
    values, meanings = flags.FlagValues(), {}
    ignored = {**IGNORED, _OF_THE_TRAINER: _NO_USE} if "output_dir" in own else IGNORED
    for table in (TRANSLATED, ignored, UNSUPPORTED):
        for names, text in table.items():
            for name in (each for each in names.split() if each.rstrip("?") not in own):
                define = flags.DEFINE_boolean if name.endswith("?") else flags.DEFINE_string
                define(name.rstrip("?"), None, "", values)
                meanings[name.rstrip("?")] = table, text
    rest = values(["", *argv], known_only=True)[1:]
    if "hparams" in own:
        rest = _with_hp_flags_as_hparams(rest)
    for name, (table, text) in sorted(meanings.items()):
        value = values[name].value
        if table is ignored and value is not None:
            log.warning(f"Tensor2Tensor's --{name} has no effect here: {text}.")
        elif value in (None, False, "", "None") or (name, value) == ("decode_shards", "1"):
            continue
        elif table is UNSUPPORTED:
            raise UsageError(f"Tensor2Tensor's --{name} cannot be honoured: {text}. Leave it out.")
        else:
            accepted = [flag for flag in text.split() if flag[2:].partition("=")[0] in own]
            rest = accepted[:1] + rest
    return rest


def _with_hp_flags_as_hparams(argv: Sequence[str]) -> list[str]:
    """Turns each `--hp_NAME VALUE` into an --hparams flag, which overrides any other."""
    others, overrides, arguments = [], [], iter(argv)
    for argument in arguments:
        if not argument.startswith("--hp_"):
            others.append(argument)
            continue
        name, equals, value = argument.removeprefix("--hp_").partition("=")
        if not equals and not (value := next(arguments, "")):
            raise UsageError(f"{argument} needs a value. Write {argument} VALUE.")
        overrides.append(f"--hparams={name}={value}")
    return others + overrides

"""Distributed training: task roles, the TensorFlow server, supervision and a local launcher.

**The chief** initializes or restores the variables, saves checkpoints, writes predictions and marks
the job as finished. It fetches the variables 128 MB at a time to save them. It assumes that the
other workers' batches are as large as its own, to report `cluster_tokens_per_sec` and to count
epochs on an asynchronous cluster. Each worker writes its own metrics file and summary folder.

**Start and end.** A task that is waiting says which task it waits for. A `--sync` job also gives up
after `--peer_timeout_secs` if the host of one of its tasks disappears. When the job is finished,
every task exits with status 0, even one that starts later. The exception is a parameter server that
was started with `--schedule=run_std_server` alone and that no task has contacted. It keeps serving.

**Large jobs.** A task probes only the chief and the parameter servers each second, and under `--sync`
the chief probes every worker. Names are looked up again every 2 seconds, so a task may come back at a
new address. A worker takes only a few of them each time.

**Under Slurm**, a task that has lost a peer runs `scontrol requeue`, unless the job has been cancelled.

**A TFJob's** pods opt out of Istio's sidecar, and mount the volume claim `--tfjob_claim` unless
`--output_dir` is a URL. The operator restarts a task that was killed or evicted. It also restarts
one that has lost a peer, because the TFJob sets `--lost_peer_status=138`. Each task counts its starts
in the run directory, and fails the job after `--max_restarts` without a new checkpoint. Any other
error, such as a wrong flag, fails the job at once. Without `--tfjob_policy`, the NetworkPolicy
is printed to standard error.

**GPUs.** All-reduce uses NCCL if each worker has a GPU of its own, and otherwise the CPU. The workers'
hosts must have equally many GPUs. A
parameter server gets no GPU unless `ClusterOptions.gpus` lists it. TensorFlow fixes its list of
devices when it runs its first op, so that option is refused if the process has already run one, for
example at the top level of a module in `--usr_dir`. Use `CUDA_VISIBLE_DEVICES` in that case. The
tests assign GPUs against a mock, and only build NCCL's graph. They also check that each op of a
built-in model's training step and prediction has a GPU kernel, apart from the hashing of texts in
`wide_deep` and the games of `a3c`.

**Threads.** `--intra_op_parallelism_threads` and `--inter_op_parallelism_threads` size the thread
pools of a task's server. Evaluation, decoding and export run outside the server, and use the
options of the same names with `eval_` in front.
"""

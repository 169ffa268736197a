"""Describes a cluster for real hosts, as shell commands or as Kubernetes objects."""

import collections
import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from t2x.cluster.roles import Task

_MOUNT = "/runs"
# The operator restarts a task whose status is 128 or more, and fails the job for any other.
RETRIED_STATUS = 138


def tf_config(tasks: Sequence[Task], me: Task) -> str:
    """Returns the value of TF_CONFIG for the task `me`."""
    cluster = collections.defaultdict(list)
    for task in tasks:
        cluster[task.job].append(task.address)
    return json.dumps({"cluster": cluster, "task": {"type": me.job, "index": me.index}})


def shell_commands(tasks: Sequence[Task], flags: Sequence[str]) -> str:
    """Returns a comment and a command line for each task."""
    command = shlex.join(["t2x-trainer", *flags])
    return "\n".join(
        f"# {task}\nTF_CONFIG={shlex.quote(tf_config(tasks, task))} {command}" for task in tasks
    )


@dataclass(frozen=True)
class Pod:
    """What each pod of a TFJob runs with.

    Attributes:
        image: The container image.
        cpus: The CPU request, as a Kubernetes quantity.
        memory: The memory request, as a Kubernetes quantity.
        gpus: The GPUs of each trainer.
        claim: The persistent volume claim to work in, or None if the files are in a bucket.
        secret: The Secret whose keys become environment variables, or None.
    """

    image: str
    cpus: str
    memory: str
    gpus: int
    claim: str | None
    secret: str | None


def tfjob(tasks: Sequence[Task], flags: Sequence[str], name: str, pod: Pod) -> dict[str, Any]:
    """Returns a Kubeflow TFJob. The operator sets TF_CONFIG."""
    replicas = {
        "PS" if job == "ps" else job.title(): {
            "replicas": count,
            "restartPolicy": "ExitCode",
            "template": _template(job, flags, name, pod),
        }
        for job, count in collections.Counter(task.job for task in tasks).items()
    }
    # Every task exits by itself, and the evaluator must outlive the chief. The operator's
    # backoffLimit counts nothing under ExitCode, so the tasks count their own restarts.
    spec = {"runPolicy": {"cleanPodPolicy": "None"}, "tfReplicaSpecs": replicas}
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "TFJob",
        "metadata": {"name": name},
        "spec": spec,
    }


def network_policy(name: str) -> dict[str, Any]:
    """Returns a NetworkPolicy under which only a TFJob's own pods can connect to them."""
    pods = {"podSelector": {"matchLabels": {"t2x-job": name}}}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": name},
        "spec": {**pods, "policyTypes": ["Ingress"], "ingress": [{"from": [pods]}]},
    }


def _template(job: str, flags: Sequence[str], name: str, pod: Pod) -> dict[str, Any]:
    resources: dict[str, Any] = {"requests": {"cpu": pod.cpus, "memory": pod.memory}}
    command = ["t2x-trainer", f"--lost_peer_status={RETRIED_STATUS}"]
    if pod.gpus and job in ("chief", "worker"):
        resources["limits"] = {"nvidia.com/gpu": pod.gpus}
        command.append(f"--worker_gpu={pod.gpus}")
    container: dict[str, Any] = {
        "name": "tensorflow",
        "image": pod.image,
        "command": command,
        "args": [flag.replace("$", "$$") for flag in flags],  # Kubernetes expands $(NAME).
        "resources": resources,
    }
    spec: dict[str, Any] = {"containers": [container], "terminationGracePeriodSeconds": 120}
    if pod.secret:
        container["envFrom"] = [{"secretRef": {"name": pod.secret}}]
    if pod.claim:
        container.update(workingDir=_MOUNT, volumeMounts=[{"name": "runs", "mountPath": _MOUNT}])
        spec["volumes"] = [{"name": "runs", "persistentVolumeClaim": {"claimName": pod.claim}}]
    # Istio's sidecar would keep a finished pod running, and hide the address of each peer.
    no_sidecar = {"sidecar.istio.io/inject": "false"}
    metadata = {"labels": {"t2x-job": name, **no_sidecar}, "annotations": no_sidecar}
    return {"metadata": metadata, "spec": spec}

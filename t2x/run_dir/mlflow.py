"""Implements --mlflow_uri. It sends the task's metrics file, so an outage loses nothing.

A run logs to the experiment `t2x`, or to `MLFLOW_EXPERIMENT_NAME`. A resumed run and all tasks of a
cluster share one MLflow run, in which a changed hparam becomes the tag `t2x.changed.NAME`. A server
that is down does not stop training, and gets the missing metrics when it is back. If it is still down
20 seconds after the end, run the same command later to send the rest.
"""

import os
import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from t2x.errors import require
from t2x.run_dir.callbacks import MetricsCallback
from t2x.run_dir.metrics import RESERVED, MetricsFile
from t2x.system import storage, url_secrets
from t2x.system.console import log
from t2x.system.urls import with_urls

_STATUSES = {"finished": "FINISHED", "failed": "FAILED", "interrupted": "KILLED"}
_INTERVAL_SECONDS, _LAST_WAIT_SECONDS = 5.0, 20.0
_BATCH_SIZE, _MAX_PARAM_LENGTH = 100, 500


class MlflowCallback(MetricsCallback):
    """Talks to MLflow on a thread of its own. The chief creates the run, and the others join it."""

    def __init__(self, uri: str) -> None:
        # The thread does its own retrying, and MLflow's would hold up the end of a run for minutes.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        self._mlflow, self._uri = require("mlflow", "mlflow"), url_secrets.require(uri)
        self._shown = url_secrets.without_marks(url_secrets.remember(self._uri))

    def on_begin(self, run_dir: Path, task: str, params: Mapping[str, Any]) -> None:
        self._folder, self._task, self._params = run_dir, task, params
        self._run_id, self._state, self._is_complete = "", "training", False
        self._sent: dict[str, set[tuple[int, float]]] = {}
        self._has_news, self._ended = True, threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True, name="t2x-mlflow")
        self._thread.start()

    def on_metrics(self, step: int, set_name: str, values: Mapping[str, float]) -> None:
        self._has_news = True

    def on_end(self, state: str) -> None:
        self._state = state
        self._ended.set()
        self._thread.join(_LAST_WAIT_SECONDS)
        if not self._is_complete:
            log.warning(
                f"MLflow at {self._shown} lacks some of this run's metrics. Run the same command"
                " again to send them."
            )

    def _work(self) -> None:
        is_down = False
        while True:
            is_last = self._ended.is_set()
            try:
                if self._has_news or is_last or is_down or not self._run_id:
                    self._has_news = False
                    self._is_complete = self._send(is_last) and is_last
                is_down = False
            except Exception as error:
                if not is_down:
                    cause = url_secrets.scrubbed(error).partition("\n")[0][:300]
                    log.warning(f"MLflow at {self._shown} failed ({cause}). Training goes on.")
                is_down = True
            if is_last:
                return
            self._ended.wait(_INTERVAL_SECONDS)

    def _send(self, is_last: bool) -> bool:
        """Sends the metrics that MLflow lacks. Returns False if the chief has made no run yet."""
        client = self._mlflow.MlflowClient(self._uri)
        if not (run_id := self._run_id or self._open_run(client)):
            return False
        self._run_id, new = run_id, []
        for record in MetricsFile(self._folder, self._task).read():
            worker = f"{self._task}/" if self._task.startswith("worker") else ""
            for name, value in record.items():
                if name in RESERVED or not isinstance(value, int | float):
                    continue
                key, step = _key(f"{worker}{record['set']}/{name}"), record["step"]
                if key not in self._sent:
                    history = client.get_metric_history(run_id, key)
                    self._sent[key] = {(metric.step, metric.value) for metric in history}
                # A resumed run may repeat a step with another result. MLflow shows the later one.
                if (step, value) not in self._sent[key]:
                    new.append(
                        self._mlflow.entities.Metric(key, value, int(record["time"] * 1000), step)
                    )
        for start in range(0, len(new), 10 * _BATCH_SIZE):
            client.log_batch(run_id, batch := new[start : start + 10 * _BATCH_SIZE])
            for metric in batch:
                self._sent[metric.key].add((metric.step, metric.value))
        if is_last and self._task == "chief" and self._state in _STATUSES:
            client.set_terminated(run_id, _STATUSES[self._state])
        return True

    def _open_run(self, client: Any) -> str:
        """Returns the id of the MLflow run, which the run directory keeps for each server."""
        file = self._folder / "mlflow.json"
        saved = storage.read_state(file)
        ids = {url_secrets.without_marks(server): run for server, run in saved.items()}
        if self._task != "chief":
            return ids.get(self._shown, "")
        if self._shown not in ids:
            name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "t2x")
            found = client.get_experiment_by_name(name)
            experiment = found.experiment_id if found else client.create_experiment(name)
            location = with_urls(self._folder)
            run = client.create_run(
                experiment, None, {"t2x.output_dir": location}, Path(location).name
            )
            ids[self._shown] = run.info.run_id
        if ids != saved:
            storage.write_json(file, ids)
        client.update_run(run_id := ids[self._shown], "RUNNING")
        self._send_params(client, run_id)
        return run_id

    def _send_params(self, client: Any, run_id: str) -> None:
        """MLflow's parameters cannot change, so one that a resume has changed becomes a tag."""
        known, entities = client.get_run(run_id).data.params, self._mlflow.entities
        params = {
            _key(name): str(value)[:_MAX_PARAM_LENGTH] for name, value in self._params.items()
        }
        new = [entities.Param(name, value) for name, value in params.items() if name not in known]
        for start in range(0, len(new), _BATCH_SIZE):
            client.log_batch(run_id, params=new[start : start + _BATCH_SIZE])
        for name, value in params.items():
            if known.get(name, value) != value:
                client.set_tag(run_id, f"t2x.changed.{name}", value)


def _key(name: str) -> str:
    """Replaces the characters that MLflow does not allow in a name."""
    return re.sub(r"[^\w\-./ ]|(?<=/)[./]|/$", "_", name)[:250]

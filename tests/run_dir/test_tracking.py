"""Callbacks, MLflow and TensorBoard."""

import json
from pathlib import Path

import pytest
import tensorflow as tf
from servers import serving
from support import records, train
from tensorboard.plugins.hparams import metadata

import t2x
from t2x import registry
from t2x.cluster.launcher import free_addresses
from t2x.run_dir.recorder import Recorder


def events(folder):
    files = sorted(Path(folder).glob("events.*"))
    return [each for file in files for each in tf.compat.v1.train.summary_iterator(str(file))]


def test_a_callback_gets_every_record_and_cannot_stop_training(said):
    calls = []

    class Listening(t2x.MetricsCallback):
        def on_begin(self, run_dir, task, params):
            calls.append((run_dir.name, task, params["model"], params["batch_size"]))

        def on_metrics(self, step, set_name, values):
            calls.append((step, set_name, values["loss"]))
            raise OSError("down")

        def on_end(self, state):
            calls.append(state)

    config, options = t2x.create_run_config("run"), t2x.TrainOptions(callbacks=[Listening()])
    t2x.create_experiment(config, "toy", "net", train=options).run()
    written = map(json.loads, Path("run/metrics/chief.jsonl").read_text().splitlines())
    expected = [(each["step"], each["set"], each["loss"]) for each in written]
    assert calls == [("run", "chief", "net", 10), *expected, "finished"]
    assert said().count("Listening.on_metrics raised OSError('down')") == 1


@pytest.mark.slow
def test_one_mlflow_run_gets_every_step_once_across_an_outage_and_a_resume(said, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    import mlflow

    address = free_addresses(1)[0]
    given = {"mlflow_uri": f"http://{address}", "local_eval_frequency": 5}
    train(**given, train_steps=10)
    assert "lacks some of this run's metrics" in said()
    arguments = ["server", "--backend-store-uri=sqlite:///mlflow.db", "--workers=1"]
    with serving("mlflow", *arguments, address=address) as uri:
        train(**given, train_steps=10)
        train(**given, train_steps=20, hparams="learning_rate=0.5")
        assert "MLflow" not in said()
        client = mlflow.MlflowClient(uri)
        (run,) = client.search_runs([client.get_experiment_by_name("t2x").experiment_id])
        sent = client.get_metric_history(run.info.run_id, "eval/loss")
        written = records("run")
        again = {"loss": 123.0, "scored_on": written[-1]["scored_on"]}
        Recorder(Path("run"), "chief").record(20, "eval", again)
        train(**given, train_steps=20)
        assert client.get_run(run.info.run_id).data.metrics["eval/loss"] == 123
    assert [(m.step, m.value) for m in sent] == [(r["step"], r["loss"]) for r in written]
    assert len(sent) == 4 and run.info.status == "FINISHED" and run.data.params["model"] == "net"
    assert run.data.tags["t2x.changed.learning_rate"] == "0.5"


def test_tensorboard_gets_the_graph_the_hparams_and_the_gradient_norm(said):
    @registry.register_model
    class Slope(t2x.Model):
        def build(self):
            self.weight = t2x.layers.variable("weight", [2])

        def loss(self, features, labels):
            tf.compat.v1.summary.scalar("own", 7.0)
            return tf.reduce_sum(self.weight * [3.0, 4.0])

    train(model="slope", train_steps=6, schedule="train")
    assert "  own 7" in said() and records("run", "train")[-1]["own"] == 7
    values = [value for each in events("run") for value in each.summary.value]
    assert {v.simple_value for v in values if v.tag == "gradient_norm"} == {5}
    assert [v.simple_value for v in values if v.tag == "own"] == [7]
    (table,) = [v for v in values if v.tag == metadata.SESSION_START_INFO_TAG]
    start = metadata.parse_session_start_info_plugin_data(table.metadata.plugin_data.content)
    assert start.hparams["batch_size"].number_value == 10
    (graph,) = [each.graph_def for each in events("run") if each.graph_def]
    assert "weight" in {node.name for node in tf.compat.v1.GraphDef.FromString(graph).node}


def test_a_restarted_chief_keeps_the_evaluators_curve(tmp_path):
    evaluator = Recorder(tmp_path, "evaluator")
    for step in (10, 20):
        evaluator.record(step, "eval", {"loss": 1.0})
    Recorder(tmp_path, "chief").rewind(20, ["eval"])
    evaluator.record(30, "eval", {"loss": 1.0})
    assert [each.step for each in events("eval") if each.step] == [10, 20, 30]

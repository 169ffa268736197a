"""The fields of EstimatorSpec, Scaffold and RunConfig, under t2x and under a plain Estimator."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import assert_same, records, steps, weights
from toys import points

import t2x
from t2x import registry
from t2x.cli import exporter
from t2x.cluster.all_reduce import with_worker_initialization
from t2x.run_dir.checkpoints import Checkpoints

pytestmark = pytest.mark.slow
v1 = tf.compat.v1
Scaffold = v1.train.Scaffold
LOCAL = [v1.GraphKeys.LOCAL_VARIABLES]
X = points("eval", 4)[0]["x"]
NUMBERS = itertools.count()


@registry.register_problem
class OneBatch(t2x.Problem):
    """The same four points at every step, so that the order of the data plays no part."""

    def examples(self, split, hparams):
        return tf.data.Dataset.from_tensor_slices((X, X.sum(1)))


def input_fn():
    return tf.data.Dataset.from_tensors((X, X.sum(1)))


def linear(fields):
    """Makes a model_fn. `fields(mode, w, config)` returns spec fields, and may add a `shift`."""

    def model_fn(features, labels, mode, config):
        w = v1.get_variable("w", initializer=[1.0, 2.0, 3.0])
        more = fields(mode, w, config)
        y = tf.reduce_sum(features * w, 1) + more.pop("shift", 0.0)
        if "export_outputs" in more:
            more["export_outputs"] = more["export_outputs"](y)
        if labels is None:
            return tf.estimator.EstimatorSpec(mode, y, **more)
        loss, step = tf.reduce_mean((y - labels) ** 2), v1.train.get_global_step()
        train_op = v1.train.GradientDescentOptimizer(0.05).minimize(loss, step, [w])
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, **more)

    return model_fn


def register(model_fn):
    name = f"fields_{next(NUMBERS)}"
    registry.register_model(name)(model_fn)
    return name


def experiment(name, config=None, hparams="", problem="one_batch", evaluation=None, **train):
    return t2x.create_experiment(
        config or t2x.create_run_config("run", 1),
        t2x.create_hparams("toy", hparams),
        name,
        problem,
        train=t2x.TrainOptions(**{"train_steps": 4, **train}),
        evaluation=evaluation,
    )


def reference(model_fn, count=4, **config):
    v1.summary.FileWriterCache.clear()  # It would reuse the writer of an earlier test's folder.
    made = tf.estimator.Estimator(model_fn, config=tf.estimator.RunConfig("plain", **config))
    return made.train(lambda: input_fn().repeat(), max_steps=count)


def signatures():
    assert exporter.main(["--output_dir=run"]) == 0
    return tf.saved_model.load("run/export/4").signatures


def saved_steps(folder):
    return [each.step for each in Checkpoints(Path(folder)).all()]


def curves(folder):
    found = {}
    v1.summary.FileWriterCache.clear()
    for file in Path(folder).glob("events.*"):
        for event in v1.train.summary_iterator(str(file)):
            for value in event.summary.value:
                found.setdefault(value.tag, []).append((event.step, value.simple_value))
    return found


def local_init(mode, w, config):
    shift = v1.Variable(0.0, trainable=False, collections=LOCAL)
    with tf.control_dependencies([shift.initializer]):  # Estimator evaluates with both at once.
        op = shift.assign(7 + 0 * w[0]).op
    return {"shift": shift, "scaffold": Scaffold(local_init_op=op)}


def doubling_local_init(mode, w, config):
    return {} if mode == "train" else {"scaffold": Scaffold(local_init_op=w.assign(2 * w).op)}


def local_feed(mode, w, config):
    value = v1.placeholder(tf.float32, [])
    return {
        "shift": v1.Variable(value, trainable=False, collections=LOCAL),
        "scaffold": Scaffold(local_init_feed_dict={value: 7.0}),
    }


def initial_values(mode, w, config):
    value = v1.placeholder(tf.float32, [])
    shift, triple = v1.Variable(value, trainable=False, name="shift"), w.assign(3 * w)
    scaffold = Scaffold(
        init_op=v1.global_variables_initializer(),
        init_feed_dict={value: 5.0},
        init_fn=lambda _, session: session.run(triple),
    )
    return {"shift": shift, "scaffold": scaffold}


def renaming_saver(mode, w, config):
    saver = v1.train.Saver({"renamed": w, "global_step": v1.train.get_global_step()})
    return {"scaffold": Scaffold(saver=saver)}


def partial_saver(mode, w, config):
    shift, saved = (
        v1.Variable(7.0, trainable=False, name="unsaved"),
        [w, v1.train.get_global_step()],
    )
    scaffold = Scaffold(
        saver=v1.train.Saver(saved),
        ready_for_local_init_op=v1.report_uninitialized_variables(saved),
        local_init_op=shift.initializer,
    )
    return {"shift": shift, "scaffold": scaffold}


def object_saver(mode, w, config):
    return {"scaffold": Scaffold(saver=tf.train.Checkpoint(w=w, step=v1.train.get_global_step()))}


class Doubling(tf.estimator.SessionRunHook):
    def __init__(self, w):
        self.w = w

    def begin(self):
        self.factor = v1.Variable(2.0, trainable=False, collections=LOCAL)
        self.double = self.w.assign(self.w * self.factor)

    def after_create_session(self, session, coord):
        session.run(self.double)


def hooks(mode, w, config):
    shift = v1.placeholder_with_default(0.0, [])
    feed = tf.estimator.FeedFnHook(lambda: {shift: 7.0})
    log = tf.estimator.LoggingTensorHook([shift], every_n_iter=config.log_step_count_steps)
    return {
        "shift": shift,
        "training_chief_hooks": [feed],
        "training_hooks": [log],
        "evaluation_hooks": [feed, Doubling(w)],
        "prediction_hooks": [feed, Doubling(w)],
    }


@pytest.mark.parametrize(
    "fields",
    [
        local_init,
        doubling_local_init,
        local_feed,
        initial_values,
        renaming_saver,
        partial_saver,
        object_saver,
        hooks,
    ],
)
def test_a_spec_trains_resumes_scores_decodes_and_exports_as_under_estimator(fields, said):
    plain, name = reference(linear(fields)), register(linear(fields))
    experiment(name, train_steps=2).train()
    made = experiment(name)
    assert made.train_and_evaluate()["loss"] == pytest.approx(
        plain.evaluate(input_fn)["loss"], 1e-5
    )
    ours, theirs = weights("run"), weights("plain")
    if fields is object_saver:
        assert ours.pop("global_step") == 4
        assert ours.pop("_CHECKPOINTABLE_OBJECT_GRAPH") == theirs.pop(
            "_CHECKPOINTABLE_OBJECT_GRAPH"
        )
    assert_same(ours, theirs, 1e-5)
    expected, predictor = pytest.approx(list(plain.predict(input_fn)), 1e-5), t2x.Predictor("run")
    assert predictor.predict(list(X)) == expected and predictor.predict(list(X)) == expected
    if fields is local_feed:
        assert exporter.main(["--output_dir=run"]) == 2 and "local_init_feed_dict" in said()
    elif fields is hooks:
        assert exporter.main(["--output_dir=run"]) == 2 and "FeedFnHook, Doubling" in said()
    else:
        served = signatures()["serving_default"](inputs=tf.constant(X))
        assert list(served["outputs"].numpy()) == expected


@pytest.mark.parametrize("fields", [local_init, initial_values])
def test_a_scaffold_serves_every_replica(fields):
    reference(linear(fields))
    experiment(
        register(linear(fields)), hparams="gradient_accumulation_steps=2,batch_size=2"
    ).train()
    assert_same("run", "plain", 1e-5)


@pytest.mark.parametrize("fields", [local_init, initial_values])
def test_a_synchronous_worker_initializes_itself(fields):
    with tf.Graph().as_default():
        v1.train.create_global_step()
        made = {}
        model_fn = linear(lambda *given: dict(made.setdefault("fields", fields(*given))))
        spec = with_worker_initialization(model_fn(tf.constant(X), tf.zeros([4]), "train", None))
        creator = v1.train.WorkerSessionCreator(spec.scaffold, max_wait_secs=1)
        with v1.train.MonitoredSession(creator, spec.training_hooks) as session:
            assert session.run(made["fields"]["shift"]) == (7 if fields is local_init else 5)


def test_live_scoring_runs_the_local_init_op_unless_it_changes_the_weights():
    live = t2x.EvalOptions(live_eval_steps=1)
    with pytest.raises(t2x.UsageError, match="local_init_op"):
        experiment(register(linear(doubling_local_init)), evaluation=live).train()
    scores = experiment(register(linear(local_init)), evaluation=live).train_and_evaluate()
    assert records("run", "eval_train")[-1]["loss"] == pytest.approx(scores["loss"])


@pytest.mark.parametrize(
    ("named", "scaffold", "hparams"),
    [
        ("global step", lambda w: {"saver": v1.train.Saver([w])}, ""),
        ("ema_decay", lambda w: {"saver": v1.train.Saver()}, "ema_decay=0.9"),
        ("write_version", lambda w: {"saver": v1.train.Saver(write_version=1)}, ""),
    ],
)
def test_a_saver_that_cannot_work_is_refused(named, scaffold, hparams):
    name = register(linear(lambda mode, w, config: {"scaffold": Scaffold(**scaffold(w))}))
    with pytest.raises(t2x.UsageError, match=named):
        experiment(name, hparams=hparams).train()


def test_a_ready_op_is_checked():
    def fields(mode, w, config):
        return {"scaffold": Scaffold(ready_op=tf.constant(["table"]))} if mode == "eval" else {}

    with pytest.raises(t2x.UsageError, match=r"ready_op.*table"):
        experiment(register(linear(fields))).train_and_evaluate()


@pytest.mark.parametrize("with_summary_op", [False, True])
def test_summaries_keep_their_names(with_summary_op):
    def fields(mode, w, config):
        own = [v1.summary.scalar(name, 42.0) for name in ("loss", "loss_2", "other")]
        return (
            {"scaffold": Scaffold(summary_op=v1.summary.merge(own[:2]))} if with_summary_op else {}
        )

    reference(linear(fields), save_summary_steps=1, log_step_count_steps=None)
    experiment(register(linear(fields)), save_summary_steps=1).train()
    ours, theirs = curves("run"), curves("plain")
    assert {tag: ours[tag] for tag in theirs} == theirs and "loss" in theirs
    assert ("other" in ours) != with_summary_op
    assert ours["loss/mean"][-1][1] == pytest.approx(records("run", "train")[-1]["loss"])


def test_metrics_of_every_kind():
    def fields(mode, w, config):
        mean = tf.keras.metrics.Mean()
        mean.update_state(w)
        metrics = {
            "keras": mean,
            "array": v1.metrics.mean_tensor(tf.identity(w)),
            "summary": (v1.summary.histogram("w", w), tf.no_op()),
            "text": (tf.constant("good"), tf.no_op()),
        }
        return {"eval_metric_ops": metrics} if mode == "eval" else {}

    theirs = reference(linear(fields)).evaluate(input_fn)
    made = experiment(register(linear(fields)))
    made.train_and_evaluate()
    made.evaluate_on_train_data()
    (ours,) = records("run", "eval_train")
    assert ours["keras"] == pytest.approx(theirs["keras"]) and ours["text"] == "good"
    assert ours["array"] == pytest.approx(theirs["array"])
    assert "summary/0" in curves("plain/eval") and "summary/0" in curves("run/eval_train")


def test_live_scoring_reads_a_keras_metric():
    def fields(mode, w, config):
        if mode != "eval":
            return {}
        mean = tf.keras.metrics.Mean()
        mean.update_state(w)
        return {"eval_metric_ops": {"mean": mean}}

    live = t2x.EvalOptions(live_eval_steps=1, local_eval_frequency=2)
    experiment(register(linear(fields)), evaluation=live).train()
    assert records("run", "eval_train")[-1]["mean"] == pytest.approx(weights("run")["w"].mean())


def test_a_model_fn_on_one_of_estimators_heads():
    def model_fn(features, labels, mode):
        logits = v1.layers.dense(features, 1, kernel_initializer=v1.ones_initializer())
        optimizer = tf.keras.optimizers.legacy.SGD(0.1)
        optimizer.iterations = v1.train.get_global_step()
        labels = None if labels is None else tf.cast(labels > 0, tf.float32)
        return tf.estimator.BinaryClassHead().create_estimator_spec(
            {}, mode, logits, labels, optimizer, v1.trainable_variables()
        )

    plain = reference(model_fn)
    theirs = plain.evaluate(input_fn)
    assert experiment(register(model_fn)).train_and_evaluate() == pytest.approx(theirs, 1e-5)
    expected = [each["probabilities"] for each in plain.predict(input_fn)]
    served = signatures()
    assert set(served) == {"serving_default", "classification", "regression", "predict"}
    np.testing.assert_allclose(
        served["classification"](inputs=tf.constant(X))["scores"], expected, 1e-5
    )


def test_a_checkpoint_saver_hook_sets_the_schedule_and_keeps_its_listeners():
    calls = {}

    def fields(mode, w, config):
        seen = calls.setdefault(Path(config.model_dir).name, [])

        class Listener(tf.estimator.CheckpointSaverListener):
            def after_save(self, session, step):
                seen.append(step)
                return step >= 6

            def end(self, session, step):
                seen.append("end")

        saver = v1.train.Saver(max_to_keep=2)
        hook = tf.estimator.CheckpointSaverHook(
            config.model_dir, None, 2, saver, listeners=[Listener()]
        )
        return {"training_chief_hooks": [hook]}

    reference(linear(fields), 20)
    experiment(register(linear(fields)), train_steps=20).train()
    assert calls["run"] == calls["plain"] == [0, 2, 4, 6, "end"]
    assert saved_steps("run") == saved_steps("plain") == [4, 6]
    assert all("position" in each.notes() for each in Checkpoints(Path("run")).all())


@pytest.mark.parametrize("parses", [False, True])
def test_every_class_of_export_output_has_a_signature(parses):
    class Serving(OneBatch):
        def serving_inputs(self, hparams):
            if not parses:
                return super().serving_inputs(hparams)
            examples = v1.placeholder(tf.string, [None])
            parsed = tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([3], tf.float32)})
            return {"inputs": examples}, parsed["x"]

    kinds = tf.estimator.export

    def outputs(y):
        return {
            "serving_default": kinds.RegressionOutput(y),
            "classify": kinds.ClassificationOutput(y[:, None], tf.as_string(y > 0)[:, None]),
            "twice": kinds.PredictOutput({"twice": 2 * y}),
        }

    registry.register_problem(problem := f"serving_{next(NUMBERS)}")(Serving)
    experiment(register(linear(lambda *_: {"export_outputs": outputs})), problem=problem).train()
    example = tf.train.Example(features={"feature": {"x": {"float_list": {"value": X[0]}}}})
    inputs, served = tf.constant([example.SerializeToString()] if parses else X[:1]), signatures()
    y = X[0] @ weights("run")["w"]
    for key, output, value in [
        ("serving_default", "outputs", y),
        ("classify", "scores", y),
        ("twice", "twice", 2 * y),
    ]:
        np.testing.assert_allclose(served[key](inputs=inputs)[output], value, 1e-5)
    with v1.Session(graph=tf.Graph()) as session:
        stored = v1.saved_model.load(session, ["serve"], "run/export/4").signature_def
    assert stored["classify"].method_name.endswith("classify" if parses else "predict")


@pytest.mark.parametrize("is_plain", [False, True])
def test_run_config_fields_take_effect(is_plain):
    placed, seen = [], {}

    def fields(mode, w, config):
        v1.summary.scalar("own", w[0])
        seen[mode] = config
        return {}

    given = {
        "tf_random_seed": 9,
        "save_checkpoints_steps": 3,
        "keep_checkpoint_max": 2,
        "keep_checkpoint_every_n_hours": 1e-12,
        "save_summary_steps": 4,
        "log_step_count_steps": 5,
        "checkpoint_save_graph_def": True,
        "device_fn": lambda op: placed.append(op.name) or "/cpu:0",
        "session_config": v1.ConfigProto(device_count={"CPU": 3}),
    }
    if is_plain:
        config = tf.estimator.RunConfig("run", **given)
    else:
        config = t2x.create_run_config("elsewhere").replace(model_dir="run", **given)
    devices = []

    class Devices(tf.estimator.SessionRunHook):
        def after_create_session(self, session, coord):
            devices.append(sum(each.device_type == "CPU" for each in session.list_devices()))

    name, scoring = register(linear(fields)), t2x.EvalOptions(hooks=[Devices()])
    experiment(
        name, config, evaluation=scoring, train_steps=12, hooks=[Devices()]
    ).train_and_evaluate()
    assert saved_steps("run") == [9, 12] and saved_steps("run/kept") == [0, 3, 6, 9, 12]
    assert [step for step, _ in curves("run")["own"]] == [4, 8, 12]
    assert steps("run", "train")[-3:] == [5, 10, 12] and "loss/mean" not in curves("run")
    assert devices == [3, 3] and "w" in placed and not Path("elsewhere").exists()
    assert (seen["train"].tf_random_seed, seen["train"].save_summary_steps) == (9, 4)
    assert Path("run/graph.pbtxt").exists() and Path("run/model.ckpt-12.meta").exists()


@pytest.mark.parametrize(
    "field",
    [
        {"train_distribute": tf.distribute.OneDeviceStrategy("/cpu:0")},
        {"eval_distribute": tf.distribute.OneDeviceStrategy("/cpu:0")},
        {"experimental_max_worker_delay_secs": 5},
        {"protocol": "grpc+verbs"},
        {"keep_checkpoint_max": 2},
    ],
    ids=lambda field: next(iter(field)),
)
def test_a_run_config_field_that_cannot_be_honoured_is_named(field):
    for config in (
        tf.estimator.RunConfig("run", **field),
        t2x.create_run_config("run").replace(**field),
    ):
        with pytest.raises(t2x.UsageError, match=f"RunConfig.{next(iter(field))}"):
            experiment("plain", config, keep_checkpoint_max=3)

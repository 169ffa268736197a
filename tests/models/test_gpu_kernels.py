"""Every op in a built-in's training step and prediction has a GPU kernel in TensorFlow's registry."""

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

import t2x
from t2x.training.step_outputs import StepFetches

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="This build has no GPU kernels."),
]
ONE_LAYER = "num_hidden_layers=1"
BUILT_INS = [
    ("transformer", "transformer_tiny", ONE_LAYER),
    ("transformer", "transformer_fast", f"{ONE_LAYER},precision=float16"),
    ("transformer_lm", "transformer_lm_tiny", f"{ONE_LAYER},precision=bfloat16"),
    ("transformer_encoder", "transformer_encoder_tiny", ONE_LAYER),
    ("lstm_lm", "lstm_lm_small", ""),
    ("convnet", "convnet_small", ""),
    ("unet", "unet_small", ""),
    ("wide_deep", "wide_deep_base", ""),
    ("coref", "coref_small", ""),
    ("a3c", "a3c_cartpole", ""),
]
PUBLISHED = {
    **dict.fromkeys(["bert", "mpnet"], "classify_topics"),
    **dict.fromkeys(["t5", "gpt2", "llama", "mistral", "qwen2", "qwen3"], "dates"),
    **dict.fromkeys(["vit", "dinov2"], "classify_shapes"),
}
# No GPU can hash a table's texts or run a game that is written in Python.
HOST_OPS = {"wide_deep": {"Equal", "StringToHashBucketFast"}, "a3c": {"PyFunc"}}


def allows(constraint, node):
    given, allowed = node.attr[constraint.name], constraint.allowed_values.list.type
    return set(given.list.type or [given.type]) <= set(allowed)


def has_gpu_kernel(node):
    return any(
        kernel.device_type in ("GPU", "DEFAULT")
        and not kernel.label
        and all(allows(constraint, node) for constraint in kernel.constraint)
        for kernel in kernels.get_registered_kernels_for_op(node.op).kernel
    )


def cpu_only(target):
    """The ops that `target` needs and that no GPU can run, apart from those that read the batch."""
    graph = target.graph.as_graph_def()
    nodes = {node.name: node for node in graph.node}
    functions = {each.signature.name: each.node_def for each in graph.library.function}
    waiting, seen, needed = [target.op.name], set(), []
    while waiting:
        if (name := waiting.pop()) not in seen and nodes[name].op != "IteratorGetNext":
            seen.add(name)
            needed.append(nodes[name])
            waiting += [each.lstrip("^").partition(":")[0] for each in nodes[name].input]
    for node in needed:  # The list grows by the bodies of loops and branches.
        for value in node.attr.values():
            for function in [value.func, *value.list.func]:
                needed += functions.pop(function.name, [])
    # A string constant, such as an assertion's message, stays on the host and computes nothing.
    return {node.op for node in needed if not has_gpu_kernel(node)} - {"Const"}


def test_the_check_finds_an_op_inside_a_loop():
    with tf.Graph().as_default():
        (text,) = tf.while_loop(lambda _: True, lambda x: [tf.strings.lower(x)], ["A"])
        assert "StringLower" in cpu_only(text)


def cpu_only_in(experiment):
    """Returns such ops of the training step, and those of prediction."""
    estimator, found = experiment.estimator, []
    for mode in ("train", "infer"):
        with tf.Graph().as_default():
            tf.compat.v1.train.create_global_step()
            spec = estimator.model_fn(*experiment.train_spec.input_fn(), mode, estimator.config)
            results = [StepFetches.required().packed] if mode == "train" else spec.predictions
            found.append(set().union(*map(cpu_only, tf.nest.flatten(results))))
    return found


@pytest.mark.parametrize(("model", "hparams_set", "overrides"), BUILT_INS)
def test_no_op_falls_back_to_the_cpu(model, hparams_set, overrides, tmp_path_factory):
    hparams = t2x.registry.hparams(hparams_set).parse(overrides)
    data = t2x.DataOptions(data_dir=str(tmp_path_factory.getbasetemp() / "built-in-data"))
    experiment = t2x.create_experiment(t2x.create_run_config("run"), hparams, model, data=data)
    training, prediction = cpu_only_in(experiment)
    assert training == HOST_OPS.get(model, set()) and prediction - training == set()


@pytest.mark.parametrize(("family", "problem"), PUBLISHED.items())
def test_no_op_of_a_published_model_does(family, problem, published):
    hparams = t2x.pretrained_hparams(str(published(family)))
    experiment = t2x.create_experiment(t2x.create_run_config("run"), hparams, None, problem)
    assert cpu_only_in(experiment) == [set(), set()]


def test_every_built_in_model_is_checked():
    families = {t2x.registry.FAMILIES[family].model for family in PUBLISHED}
    models = t2x.registry.MODELS
    built_in = {name for name in models.names() if models[name].__module__.startswith("t2x.models")}
    assert built_in == families | {model for model, *_ in BUILT_INS}

import copy
import functools
import gc
import sys

import gin
import hypothesis
import pytest

import t2x.estimator

t2x.estimator.install()
pytest.register_assert_rewrite("support")

import support  # noqa: E402
import toys  # noqa: E402
from tensorflow.python.client import pywrap_tf_session  # noqa: E402

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("quick")

# Building a graph makes many objects. By default, that would scan the whole heap again and again.
gc.set_threshold(50_000, 10, 10)


_SESSION_OPTIONS = pywrap_tf_session.TF_NewSessionOptions


def _options_without_grappler(target=None, config=None):
    config = copy.deepcopy(config)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return _SESSION_OPTIONS(target=target, config=config)


# Optimizing a graph takes a third of a short run's time, and pays only in a long one. It stays on in
# every process that a test starts, and in the tests that are marked `grappler`.
pywrap_tf_session.TF_NewSessionOptions = _options_without_grappler


def pytest_collection_finish():
    # The garbage collector need not scan what the test modules have imported.
    gc.freeze()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TF_CONFIG", raising=False)
    gin.clear_config()
    toys.BUILDS.clear()
    toys.SEEN.clear()
    yield
    while support.Process.started:
        support.Process.started.pop().kill()


@pytest.fixture(autouse=True)
def _grappler_if_marked(request, monkeypatch):
    if request.node.get_closest_marker("grappler"):
        monkeypatch.setattr(pywrap_tf_session, "TF_NewSessionOptions", _SESSION_OPTIONS)


@pytest.fixture
def warm_children(monkeypatch):
    """Gives the trainers that t2x starts from this process a TensorFlow that is already imported."""
    monkeypatch.setattr(sys, "executable", support.warm_python())


@pytest.fixture
def said(capfd):
    """A function that returns what has gone to standard error since it was last called."""
    return lambda: capfd.readouterr().err


@pytest.fixture(scope="session")
def text_run(tmp_path_factory):
    """A briefly trained Transformer, not to be changed."""
    folder = tmp_path_factory.mktemp("text")
    return support.train(folder / "run", **support.TEXT, data_dir=folder / "data", train_steps=60)


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """A function from a family's name to the folder of a tiny model, which is not to be changed."""
    import published_toys

    return functools.cache(lambda name: published_toys.save(name, tmp_path_factory.mktemp(name)))

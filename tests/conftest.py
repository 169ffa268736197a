import functools
import gc
import shutil
import sys

import gin
import hypothesis
import pytest

import t2x.estimator

t2x.estimator.install()
pytest.register_assert_rewrite("support")

import shortcuts  # noqa: E402
import support  # noqa: E402
import toys  # noqa: E402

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


shortcuts.take()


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
def _stock_tensorflow_if_marked(request, monkeypatch):
    if request.node.get_closest_marker("stock_tensorflow"):
        shortcuts.undo(monkeypatch)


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


@pytest.fixture
def browser_page():
    """A page in a real Chromium. An error in its script or its policy fails the test."""
    if not (program := shutil.which("chromium")):
        pytest.skip("This needs chromium on the PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser, errors = playwright.chromium.launch(executable_path=program), []
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", errors.append)
        yield page
        browser.close()
    assert [each for each in errors if "responded with a status" not in str(each)] == []

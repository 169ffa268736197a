"""Compares t2x's `tf.contrib` with the results that scripts/fixtures/contrib_reference.py recorded."""

import ast
import importlib
import json
import pkgutil
from pathlib import Path

import pytest
from compat.contrib.cases import extra, harness
from support import ROOT

from t2x.compat import contrib

CASES = harness.all_cases()
RECORDED = json.loads((ROOT / "tests/fixtures/contrib_1_15.json").read_text())
# Building gradients takes most of the time, so only the script compares all of them in all modes.
WITH_GRADIENTS = {"coupled_lstm", "embeddings", "sequence_loss"}
IN_OTHER_MODES = [
    *[(name, "usr_dir") for name in ("lazy_adam", "nadam", "adamax", "adam_w", "fixed_loss_scale")],
    *[(name, "version 2") for name in ("custom_helper", "fixed_loss_scale")],
]
RUNS = [(name, "t2x-run") for name in CASES if f"case_{name}" not in vars(extra)] + IN_OTHER_MODES


@pytest.mark.slow
@pytest.mark.parametrize(("name", "mode"), RUNS)
def test_gives_what_tensorflow_1_15_gave(name, mode):
    with harness.mode(mode):
        found = harness.run(CASES[name], contrib, gradients=name in WITH_GRADIENTS)
    recorded = RECORDED[name]
    if name not in WITH_GRADIENTS and "gradients" in recorded:
        recorded = recorded | {"gradients": {}}
    differences = harness.differences(found, recorded)
    assert [where for where, size in differences if size > harness.TOLERANCE] == []


@pytest.mark.parametrize("found", [{"a": [1.001]}, {"a": [float("nan")]}, {"a": []}, {"b": [1.0]}])
def test_the_comparison_sees_wrong_values_shapes_and_names(found):
    assert max(size for _, size in harness.differences(found, {"a": [1.0]})) > harness.TOLERANCE


@pytest.mark.slow
def test_every_function_and_class_that_t2x_implements_has_a_case():
    files = set(Path(harness.__file__).parent.glob("*.py")) - {Path(extra.__file__)}
    sources = [file.read_text() for file in files]
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    used = [getattr(node, "attr", None) for node in nodes]
    implemented = {}
    for file in pkgutil.walk_packages(contrib.__path__, f"{contrib.__name__}."):
        module = importlib.import_module(file.name)
        for name in getattr(module, "__all__", ()):
            member = getattr(module, name)
            if str(getattr(member, "__module__", "")).startswith(contrib.__name__):
                implemented.setdefault(member, set()).add(name)
    assert len(implemented) > 100
    assert [names for names in implemented.values() if names.isdisjoint(used)] == []
    assert CASES.keys() == RECORDED.keys()

"""The built-in problems can be copied, and pass their options on."""

import json
import re
from pathlib import Path

import pytest
from support import ROOT

import t2x
from t2x import registry
from t2x.cli import datagen
from t2x.tasks.lookup import make_problem


@pytest.fixture
def _problems_restored():
    before = registry.PROBLEMS.entries()
    yield
    registry.PROBLEMS.restore(before)


@pytest.mark.slow
@pytest.mark.usefixtures("_problems_restored")
@pytest.mark.parametrize(
    ("file", "name"), [("tables/problems", "classify_customers"), ("coreference", "coref_toy")]
)
def test_a_copied_file_generates_the_same_data(file, name):
    source = (ROOT / f"t2x/tasks/{file}.py").read_text()
    Path(f"copied_{name}.py").write_text(
        re.sub(r"\b(Classify|Regress|Coref)(Text|Table|Customers|Toy)\b", r"My\1\2", source)
    )
    assert datagen.main([f"--usr_dir=copied_{name}.py", f"--problem=my_{name}"]) == 0
    assert datagen.main([f"--problem={name}"]) == 0
    (copied,), (original,) = (
        Path("runs/data").glob(f"{n}-*/train-*") for n in (f"my_{name}", name)
    )
    assert copied.read_bytes() == original.read_bytes() != b""


def test_the_coreference_encoding_applies_to_vectors_and_to_inputs():
    document = {"doc_key": "a", "sentences": [["кот", "спит"]], "clusters": [[[0, 0]]]}
    Path("a.jsonl").write_text(json.dumps(document, ensure_ascii=False), "koi8-r")
    Path("vectors.txt").write_text("кот 0 1\n", "koi8-r")
    options = t2x.DataOptions(problem_options="vectors=vectors.txt,encoding=koi8-r")
    problem = make_problem("coref_toy", options)
    problem.prepare()
    features = problem.encode(list(problem.read_inputs(Path("a.jsonl"))))
    assert features["vectors"].tolist() == [[[0, 1], [0, 0]]]

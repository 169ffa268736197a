"""Built-in problems and models use only public names, so a user can copy one and change it."""

import ast
import importlib
import inspect
import re

import pytest
from support import ROOT

import t2x

# The other modules of t2x/tasks define the public parts themselves.
TASKS = ["coreference", "games", "image_classification", "segmentation", "tables/problems"]
FILES = [
    *(ROOT / f"t2x/tasks/{name}.py" for name in TASKS),
    *(f for f in sorted(ROOT.glob("t2x/models/**/[!_]*.py")) if f.stem != "ctranslate2"),
]


def is_public(dotted):
    """Whether each step from `t2x` is in an `__all__`."""
    value = t2x
    for name in dotted.removeprefix(value.__name__).split(".")[1:]:
        if not inspect.ismodule(value):
            return not name.startswith("_")
        if name not in getattr(value, "__all__", ()):
            return False
        value = getattr(value, name)
    return True


def private_names(source):
    """Returns the non-public t2x names and the foreign underscore attributes that `source` uses."""
    nodes, imported, used = list(ast.walk(ast.parse(source))), {"t2x": "t2x"}, set()
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = "" if isinstance(node, ast.Import) else f"{node.module}."
            prefix = "t2x.relative." if getattr(node, "level", 0) else prefix
            imported.update({a.asname or a.name: prefix + a.name for a in node.names})
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    for node in attributes:
        first, _, rest = ast.unparse(node).partition(".")
        if first in imported and re.fullmatch(r"[\w.]+", rest):
            used.add(f"{imported[first]}.{rest}")
    ours = {name for name in {*used, *imported.values()} if name.split(".")[0] == "t2x"}
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    defined |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    foreign = {node.attr for node in attributes if is_underscored(node.attr)} - defined
    return {name for name in ours if not is_public(name)} | foreign


def is_underscored(name):
    return name.startswith("_") and not name.endswith("__")


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_a_built_in_uses_only_public_names(file):
    assert private_names(file.read_text()) == set()
    module = importlib.import_module(".".join(file.relative_to(ROOT).with_suffix("").parts))
    for _, cls in inspect.getmembers(module, inspect.isclass):
        if cls.__module__ == module.__name__:
            bases = [base for base in cls.__mro__ if base.__module__ != module.__name__]
            inherited = {name for base in bases for name in vars(base)} - {"_abc_impl"}
            assert not inherited.intersection(filter(is_underscored, vars(cls))), cls


@pytest.mark.parametrize(
    "source",
    [
        "from t2x.data.problem import Problem",
        "import t2x.system.storage",
        "from t2x import data as d\nd.pipeline.store.ensure()",
        "import t2x\nt2x.registry.PROBLEMS",
        "from t2x.layers.core import flatten",
        "from t2x.pretrained.hub import model_folder",
        "from . import dates",
        "self._manifest",
    ],
)
def test_a_private_name_is_found(source):
    assert private_names(source)

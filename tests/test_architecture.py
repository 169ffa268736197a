"""The rules for imports and private APIs that docs/architecture.md gives."""

import ast
import functools
import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, TOY, flags

import t2x

# Each may import itself, those before it, and the top-level modules, which import only the first two.
LAYERS = [
    *("system", "config", "remote", "estimator", "keras_graph", "run_dir", "metrics", "data"),
    *("layers", "tasks", "decoding", "training", "modeling", "pretrained", "cluster", "inference"),
    *("export", "serving", "hooks", "experiment", "sweep", "report", "models", "cli", "compat"),
]
MAY_USE_PRIVATE_APIS = ("estimator", "keras_graph", "compat")
# An import, a string and a comment all count. The class T2TExperiment is t2x's own.
NAMES_THE_PLUG_IN = re.compile(
    r"(?i)tensor2tensor|(?<![a-z])t2t(?!experiment)|(?<![\w.])(t2x[./]|\.+)?compat\b(?!\.v[12])"
)
PRIVATE_API = re.compile(
    r"(tensorflow\.(python|core)|tensorflow_estimator|(tf_)?keras\.src)\b"
    r"|(tensorflow|tf_keras|keras)(\.\w+)*\._(?!_(version|init)__)"
)
DYNAMIC_IMPORT = re.compile(r"(?:\w+\.)?(?:import_module|__import__|require)\(f?'([\w.]+)")
# The files that use the private attributes of a library other than TensorFlow.
OTHER_PRIVATE_APIS = {"t2x/config/gin_scope.py": "gin"}


def imports(source, package):
    """Yields the full name of each import in a module of `package`, with the name it is bound to.

    A dynamic import counts if its argument starts with a string literal.
    """
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, alias.asname) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{module}.{a.name}", a.asname or a.name) for a in node.names)
        elif isinstance(node, ast.Call) and (call := DYNAMIC_IMPORT.match(ast.unparse(node))):
            yield importlib.util.resolve_name(call[1], package), None


def names_used(source, package):
    """Returns the full names that a module imports, or reaches as attributes of its imports."""
    found = list(imports(source, package))
    roots = {bound: name for name, bound in found if bound}
    roots |= {name.split(".")[0]: name.split(".")[0] for name, bound in found if not bound}
    names = {name for name, _ in found}
    for node in ast.walk(ast.parse(source)):  # Aliases such as `v1 = tf.compat.v1`.
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Attribute):
            root, _, rest = ast.unparse(node.value).partition(".")
            if root in roots:
                roots[ast.unparse(node.targets[0])] = f"{roots[root]}.{rest}"
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            root, _, rest = ast.unparse(node).partition(".")
            if root in roots:
                names.add(f"{roots[root]}.{rest}")
    return names


def private_attributes(source):
    """Returns the private attributes that a module defines, and those it uses on other objects."""
    defined, used = set(), set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            is_own = ast.unparse(node.value) in ("self", "cls")
            if is_own and isinstance(node.ctx, ast.Store):
                defined.add(node.attr)
            elif not is_own:
                used.add(node.attr)
        elif isinstance(node, ast.Call) and re.fullmatch(
            "(get|set|has)attr", ast.unparse(node.func)
        ):
            used.add(ast.unparse(node.args[1]).strip("'"))
    return defined, {name for name in used if re.fullmatch(r"_[a-z]\w*", name)}


@functools.cache
def modules():
    """Returns each module's top-level package or file name, its path, and its source."""
    files = sorted(ROOT.glob("t2x/**/*.py"))
    return [(f.relative_to(ROOT).parts[1], f.relative_to(ROOT), f.read_text()) for f in files]


@functools.cache
def uses():
    """Returns the top-level package and path of each module with each full name that it uses."""
    return [
        (home, str(path), name)
        for home, path, source in modules()
        for name in sorted(names_used(source, ".".join(path.parent.parts)))
    ]


def layer_of(name):
    """Returns the package behind `t2x.NAME`, which may be one of the lazily imported names."""
    part = name.split(".")[1]
    if part in t2x.__all__ and part not in LAYERS:
        return ".".join(t2x._NAMES.origins[part]).split(".")[1]
    return part


def rank(name):
    return LAYERS.index(name) if name in LAYERS else -1


def test_every_package_has_a_place():
    assert {file.parent.name for file in ROOT.glob("t2x/*/__init__.py")} == set(LAYERS)


def test_imports_point_one_way():
    highest = {"registry.py": "config", "errors.py": None, "__init__.py": "models"}
    backwards = [
        (path, name)
        for home, path, name in uses()
        if name.startswith("t2x.")
        and rank(layer_of(name)) > rank(highest.get(home, home))
        # This file only names the public parts of problems, and loads each when it is used.
        and not (path == "t2x/data/__init__.py" and name.startswith("t2x.tasks."))
    ]
    assert backwards == []


def test_the_core_reaches_the_built_in_models_only_through_the_registry():
    found = {home for home, _, name in uses() if re.match(r"t2x\.models\b", name)}
    assert found == {"models", "__init__.py"}


def test_the_core_never_names_the_plug_in():
    sources = {str(path): source for home, path, source in modules() if home != "compat"}
    assert [path for path, source in sources.items() if NAMES_THE_PLUG_IN.search(source)] == []


@pytest.mark.parametrize(
    "source",
    [
        "from t2x import compat",
        "from ..compat import tf1",
        "NAME = 't2x.compat.tf1'",
        "is_t2t(x)",
        "'t2x.' + 'compat'",
    ],
)
def test_the_rule_sees_the_plug_in_by_import_and_by_string(source):
    assert NAMES_THE_PLUG_IN.search(source) and not NAMES_THE_PLUG_IN.search("tf.compat.v1")


@pytest.mark.slow
def test_the_core_trains_and_decodes_without_the_plug_in():
    shutil.copytree(ROOT / "t2x", "t2x", ignore=shutil.ignore_patterns("compat"))
    code = (
        "import sys, t2x; from t2x.cli import trainer; assert not trainer.main(sys.argv[1:]);"
        " print(t2x.__file__, t2x.Predictor('run').predict([{'x': [0, 0, 0], 'id': 0}]))"
    )
    given = flags(**TOY, output_dir="run", train_steps=1, schedule="train")
    output = subprocess.check_output([sys.executable, "-c", code, *given], text=True)
    assert output.startswith(str(Path("t2x").absolute()))


def test_private_modules_of_tensorflow_stay_in_the_bridge():
    found = [(home, path, name) for home, path, name in uses() if PRIVATE_API.match(name)]
    assert found and [each for each in found if each[0] not in MAY_USE_PRIVATE_APIS] == []


def test_private_attributes_of_other_libraries_stay_in_the_bridge():
    """A private attribute that t2x never defines, such as `op._add_control_inputs`, is foreign."""
    found = [(home, str(path), *private_attributes(source)) for home, path, source in modules()]
    allowed = {
        "_asdict",
        "_fields",
        "_make",
        "_replace",
        "_exit",
    }  # Documented, despite the underscore.
    allowed.update(*(defined for _, _, defined, _ in found))
    foreign = {
        path: used - allowed
        for home, path, _, used in found
        if home not in MAY_USE_PRIVATE_APIS and used - allowed
    }
    assert foreign.keys() == OTHER_PRIVATE_APIS.keys(), foreign


def test_only_the_commands_know_flags():
    # Tensor2Tensor's code reads the global flags, so the bridge to it fills them in.
    assert {home for home, _, name in uses() if name.startswith("absl")} == {"cli", "compat"}


def test_nothing_is_patched_with_mock():
    assert {path for _, path, name in uses() if re.match(r"(unittest|mock)\b", name)} == set()


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("def f():\n from t2x import cli", "t2x.cli"),
        ("from ..cli import flags", "t2x.cli.flags"),
        ("from . import problem", "t2x.data.problem"),
        ("importlib.import_module('t2x.cli')", "t2x.cli"),
        ("import_module(f't2x.models.{name}')", "t2x.models."),
        ("__import__('unittest.mock')", "unittest.mock"),
        ("import t2x\nt2x.Model", "t2x.Model"),
        ("import tensorflow as tf\ntf.__internal__.x", "tensorflow.__internal__.x"),
        ("import tensorflow as tf\nv1 = tf.compat.v1\nv1._x", "tensorflow.compat.v1._x"),
    ],
)
def test_the_rules_see_every_form_of_import(source, name):
    assert name in names_used(source, "t2x.data")


def test_the_rules_see_private_attributes():
    source = "self._own = op._add_inputs(getattr(variable, '_info'), self._other, x.__name__)"
    assert private_attributes(source) == ({"_own"}, {"_add_inputs", "_info"})

"""Builds the wheel, installs it with pip into empty environments, and runs the main jobs there.

Usage: python scripts/checks/check_install.py [highest] [lowest] [lowest-export]

With no name, it checks what the README's command installs today on this Python. A name checks an
end of the ranges in pyproject.toml, and also runs the tests that depend most on other libraries.
"""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from environments import ROOT, THIS_PYTHON, environment


class Setup(NamedTuple):
    python: str
    extras: str
    is_lowest: Callable[[str], bool] = lambda package: False


# TensorFlow 2.15 has no tensorflow-text that still imports, so that extra is checked on its own.
ALL_BUT_EXPORT = "atari,coref,ctranslate2,gcs,mlflow,onnx,pretrained,report,s3,serve,sweep,t2t"
ENDS = {
    "highest": Setup("3.14", "all"),
    "lowest": Setup("3.10", ALL_BUT_EXPORT, lambda package: True),
    "lowest-export": Setup("3.10", "export", lambda package: package == "tensorflow-text"),
}
# The tests to run at the ends, by a package that they need.
TESTS = {
    "t2x": [
        "tests/data/test_generated_data.py::test_a_download_that_breaks_off_is_tried_again",
        "tests/estimator/test_estimator.py",
        "tests/experiment/test_schedules.py",
        "tests/run_dir/test_formats.py",
        "tests/test_built_in_configs.py::test_a_built_in_gin_file_takes_a_step_and_scores[unet]",
    ],
    "ale-py": [
        "tests/test_built_in_configs.py::test_a_built_in_gin_file_takes_a_step_and_scores[pong]"
    ],
    "scipy": ["tests/metrics"],
    "s3fs": ["tests/remote/test_commands.py::test_warm_starts_exports_averages_and_reports"],
    "mesh-tensorflow": [
        "tests/compat/tensor2tensor/test_package.py::test_a_reversed_problem_trains_decodes_and_exports"
    ],
}


def build_wheel(work: Path) -> Path:
    """Builds from a copy, because an earlier build's files in the checkout would get in."""
    unwanted = shutil.ignore_patterns(".*", "*.egg-info", "build", "runs", "tests")
    source = shutil.copytree(ROOT, work / "source", ignore=unwanted)
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", work]
    subprocess.run([*command, source], check=True)
    return next(work.glob("*.whl"))


def lower_bounds(wheel: Path) -> dict[str, str]:
    """Returns each dependency's lowest version, and exits if a range is open at either end."""
    (info,) = (path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info"))
    lowest = {}
    for needed in map(Requirement, importlib.metadata.PathDistribution(info).requires):
        ends = {each.operator: each.version for each in needed.specifier}
        if needed.name != "t2x" and ends.keys() not in ({">=", "<"}, {"=="}):
            sys.exit(f"Give {needed.name} a range of the form >=LOW,<HIGH in pyproject.toml.")
        if ">=" in ends and str(needed.marker) != 'extra == "dev"':
            lowest[needed.name] = ends[">="]
    return lowest


def constrained(file: Path, versions: dict[str, str]) -> list[str]:
    """Returns the arguments that hold pip to these versions of whatever it installs."""
    file.write_text("".join(f"{name}=={version}\n" for name, version in versions.items()))
    return ["--constraint", str(file)]


def check(setup: Setup, wheel: Path, work: Path, with_tests: bool) -> None:
    """Installs into the new folder `work`, and raises CalledProcessError if anything fails."""
    work.mkdir()
    bounds = lower_bounds(wheel)
    pins = {name: version for name, version in bounds.items() if setup.is_lowest(name)}
    # Most modules are never imported, so compiling them all would only take time.
    install = ["--no-compile", f"{wheel}[{setup.extras}]", *constrained(work / "pins.txt", pins)]
    tools = environment(work / "env", setup.python, install)
    site = map(str, tools.parent.glob("lib/python*/site-packages"))
    installed = {
        canonicalize_name(each.name): each.version
        for each in importlib.metadata.distributions(path=list(site))
    }
    print(*(f"{name}=={installed[name]}" for name in bounds if name in installed), flush=True)

    # PYTHONPATH would let the checkout in, and PYTHONDONTWRITEBYTECODE would slow each process.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    variables |= {"HF_HUB_OFFLINE": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}

    def run(program: str, *arguments: str | Path, folder: Path = work) -> None:
        subprocess.run([tools / program, *arguments], cwd=folder, env=variables, check=True)

    run("python", "-I", ROOT / "scripts/checks/main_jobs.py", setup.extras)
    if with_tests:
        # These come only now, so that the jobs cannot use one that t2x forgot to declare.
        wanted = ["pytest", "hypothesis", "moto[s3]", "flask", "flask-cors"]
        if "botocore" in installed:  # Otherwise pip tries each release in turn.
            wanted.append(f"boto3=={installed['botocore']}")
        run("pip", "install", "--quiet", *wanted, *constrained(work / "pins.txt", installed))
        run("pip", "install", "--quiet", "--no-deps", "tensor2tensor==1.15.7")
        tests = [test for package in TESTS if package in installed for test in TESTS[package]]
        run("pytest", "--quiet", "--tb=short", *tests, folder=ROOT)


def main(*names: str) -> None:
    if not ENDS.keys() >= set(names):
        sys.exit(__doc__)
    setups = {name: ENDS[name] for name in names} or {"today": Setup(THIS_PYTHON, "all")}
    failed = []
    with tempfile.TemporaryDirectory(prefix="t2x-install-") as folder:
        wheel = build_wheel(Path(folder))
        for name, setup in setups.items():
            try:
                check(setup, wheel, Path(folder, name), with_tests=bool(names))
            except subprocess.CalledProcessError:
                failed.append(name)
            shutil.rmtree(Path(folder, name))
    if failed:
        sys.exit(f"The install check FAILED: {', '.join(failed)}")
    print(f"The install check passed: {', '.join(setups)}")


if __name__ == "__main__":
    main(*sys.argv[1:])

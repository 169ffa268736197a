"""Checks that the manual's examples run, its links resolve, and its reference matches the code."""

import dataclasses
import importlib
import os
import re
import runpy
import shlex
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from support import ROOT, shell_commands, warm_python

import t2x
from t2x.config.hparams import decode_hparams
from t2x.config.options import GROUPS

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
# A whole page, or the section under one of its headings.
TUTORIALS = [
    ("README.md", "A model of your own"),
    ("docs/own-model.md", None),
    ("docs/training.md", "From Python"),
    ("docs/old-code.md", "Registering Estimator code"),
]
CODE_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
GENERATOR = runpy.run_path(str(ROOT / "scripts/api_reference.py"))
Reference, COMMANDS = GENERATOR["Reference"], GENERATOR["COMMANDS"]


def page_name(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def run_shell(script):
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", shell_commands() + script],
        env={**os.environ, "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}"
    return done.stdout


def shows(shown, output):
    """Returns whether `output` is what a page shows, apart from `...` and decimal numbers."""
    pattern = ""
    for line in shown.splitlines():
        between_numbers = map(re.escape, re.split(r"\d+\.\d+", line))
        pattern += r"(.*\n)*" if line == "..." else r"[\d.]+(e-\d+)?".join(between_numbers) + "\n"
    return bool(re.fullmatch(pattern, output))


def run_examples(blocks):
    for language, text in blocks:
        if named := re.match(r"# (\S+\.\w+)\n", text):
            Path(named[1]).parent.mkdir(exist_ok=True)
            Path(named[1]).write_text(text)
        elif language == "python":
            subprocess.run([warm_python(), "-c", text], check=True)
        elif language == "sh":
            run_shell(text)
        elif language == "console":
            for example in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                line, _, shown = example.partition("\n")
                output = run_shell(line)
                assert shows(shown, output), f"{line} printed:\n{output}"
    assert list(Path().rglob("run.json")), "The examples trained nothing."


@pytest.mark.slow
@pytest.mark.parametrize(("name", "heading"), TUTORIALS)
def test_a_tutorial_runs_from_an_empty_folder(name, heading):
    text = (ROOT / name).read_text()
    if heading:
        text = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    run_examples(CODE_BLOCK.findall(text))


def test_shown_output_may_differ_only_in_decimals_and_omitted_lines():
    shown = "...\nstep 2: loss 0.5\n"
    assert shows(shown, "start\nstep 2: loss 1e-05\n")
    assert not shows(shown, "start\nstep 3: loss 0.5\n")
    assert not shows(shown, "step 2: loss nan\n")
    assert not shows(shown, "step 2: loss 0.5\nError\n")


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_every_command_parses(page):
    for line in re.findall(r"\bt2x-[a-z]+ -[^`\n]*", page.read_text().replace("\\\n", " ")):
        name, *arguments = shlex.split(line, comments=True)
        if "--help" not in arguments and len(arguments) > 1:
            module = importlib.import_module(COMMANDS[name])
            if name == "t2x-run":  # The rest belongs to the program.
                module.COMMAND.parse(module._split(arguments)[0])
            else:
                assert module.COMMAND.parse(arguments)[0], line


def anchors(page):
    """Returns the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def links(page):
    """Yields the text, the file and the anchor of each link within the repository."""
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_every_link_and_anchor_resolves(page):
    broken = [
        link
        for link, file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {file for _, file, _ in links(ROOT / "README.md")}
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} - listed == set()


def test_the_manual_can_be_read_in_an_hour():
    assert sum(len(page.read_text().split()) for page in ROOT.glob("docs/*.md")) <= 15_000


@pytest.fixture(scope="module")
def reference():
    return Reference().with_settings()


def test_the_reference_has_every_command_option_and_hparam(reference):
    def rows(page):
        return set(re.findall(r"^\| `-*(\w+)`", reference.pages[page], re.MULTILINE))

    options = {field.name for group in GROUPS.values() for field in dataclasses.fields(group)}
    assert options <= rows("commands.md")
    assert {*t2x.HParams(), *decode_hparams("")} <= rows("hparams.md")
    assert {"transformer", "transformer_tiny", "dates", "adam", "train"} <= rows("registered.md")
    assert {"t2x-trainer", "t2x-run"} <= anchors(ROOT / "docs/api/commands.md")


def test_the_api_reference_is_up_to_date(reference):
    written = {page.name: page.read_text() for page in ROOT.glob("docs/api/*.md")}
    stale = [
        name for name in written | reference.pages if written.get(name) != reference.pages.get(name)
    ]
    assert not stale, "docs/api is out of date. Run: python scripts/api_reference.py"


def test_every_public_name_has_a_docstring(reference):
    assert reference.undocumented == []


def test_the_api_reference_covers_every_public_package(reference):
    modules = {name for name in t2x.__all__ if isinstance(getattr(t2x, name), type(t2x))}
    # TensorFlow documents the names in t2x.estimator.
    assert {name for name in modules if f"t2x.{name}.md" not in reference.pages} == {"estimator"}


def test_the_api_reference_shows_sections_and_finds_missing_docstrings(monkeypatch):
    Path("sample_package.py").write_text(
        '''"""A sample."""
__all__ = ["Box", "bare", "scale"]
def bare(): ...
def scale(x: float, *, by: int = 2) -> float:
    """Scales a number.

    Args:
        x: The number.

    Returns:
        The scaled number: `x * by`.

    Raises:
        ValueError: If it is negative.
    """
class Box:
    """A box."""
    def open(self): ...
    def _hidden(self): ...
'''
    )
    monkeypatch.syspath_prepend(Path.cwd())
    sample = Reference(("sample_package",), Path.cwd())
    assert sample.undocumented == ["sample_package.bare", "sample_package.Box.open"]
    assert sample.pages["sample_package.md"].endswith(
        "```python\nsample_package.scale(x: float, *, by: int = 2) -> float\n```\n\n"
        "Scales a number.\n\n**Args**\n\n- `x`: The number.\n\n"
        "**Returns**\n\nThe scaled number: `x * by`.\n\n"
        "**Raises**\n\n- `ValueError`: If it is negative.\n"
    )

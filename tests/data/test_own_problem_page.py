"""The examples in docs/own-problem.md run."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support import ROOT, warm_python

from t2x import registry
from t2x.cli import trainer


@pytest.mark.slow
def test_the_page_runs_from_an_empty_folder():
    page = (ROOT / "docs/own-problem.md").read_text()
    registered = [(catalog, catalog.entries()) for catalog in registry.CATALOGS]
    Path("project").mkdir()
    try:
        for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
            if named := re.match(r"# (\S+\.py)\n", text):
                Path(named[1]).write_text(text)
            elif language == "python":
                subprocess.run([warm_python(), "-c", text], check=True)
            else:
                assert trainer.main(shlex.split(text)[1:]) == 0, text
    finally:
        for catalog, entries in registered:
            catalog.restore(entries)
    assert Path("runs/sums/run.json").exists()

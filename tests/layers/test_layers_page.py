"""The examples on the reference pages of t2x.layers and t2x.decoding run."""

import re
import runpy
from pathlib import Path

import pytest

from t2x import decoding, layers


@pytest.mark.parametrize("package", [layers, decoding])
def test_the_examples_pass_their_own_assertions(package):
    examples = re.findall(r"^```python\n(.*?)^```", package.__doc__, re.MULTILINE | re.DOTALL)
    assert examples and all("assert " in example for example in examples)
    for example in examples:
        Path("example.py").write_text(example)
        runpy.run_path("example.py")

"""How URLs and escape codes are shown."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import flags

from t2x.cli import trainer
from t2x.config.options import DataOptions
from t2x.system import url_secrets, urls
from t2x.system.console import log
from t2x.system.url_secrets import hidden


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    monkeypatch.setattr(url_secrets, "_WHOLE", {})


@pytest.mark.parametrize(
    "url",
    [
        *("https://me:SECRET@host/a.csv", "https://SECRET@host/a.csv", "https://SECRET:@host/a"),
        *("https://SECRET:x-oauth-basic@host:8443/a.csv", "ftp://me:SECRET@[::1]:21/a.csv"),
        *("https://me:SECRET@SECRET,SECRET@host/a.csv", "sftp://me:SECRET/SECRET?#@host/a.csv"),
        "https://host/a.csv?X-Amz-Credential=SECRET%2Fs3&X-Amz-Signature=SECRET",
        *("https://host/my data.csv?sv=1&sig=SECRET", "az://box/a.csv?sv=1&sig=SECRET%3D"),
        *("https://host/a.csv?SECRET", "https://host/get?unheard_of=SECRET,SECRET&format=csv"),
        "https://host/a.csv?disposition=UTF-8''a.csv&Signature=SECRET",
        *("postgresql+psycopg2://host/db?password=SECRET", "zip://a::https://me:SECRET@host/a.zip"),
    ],
)
@pytest.mark.parametrize(
    "text", ["{}", "name=news,data={},examples=8", "{0},{0}", 'x = ["{}", 1]', "See {}. Or ({})."]
)
def test_a_secret_is_hidden_wherever_it_stands_and_comes_back_for_a_request(url, text):
    shown = url_secrets.remember(url)
    assert "SECRET" not in shown and hidden(shown) == shown
    assert url_secrets.revealed(shown) == url
    assert "SECRET" not in hidden(text.format(url, url))
    if not text.startswith("See"):
        assert hidden(text.format(url)) == text.format(shown)


@pytest.mark.parametrize(
    "text",
    [
        *("s3://bucket/day-?/year=2020/part-?.tsv", "s3://bucket/a.csv?versionId=3"),
        *("abfs://box@account.dfs.core.windows.net/a", "sftp://me@host/a", "file:///home/a@b/c"),
        *("http://host:8080/me@home.csv", "hf://datasets/me/set@main/a.csv", "sqlite:///mlflow.db"),
        *("https://host/a.csv?raw=true", "Is it at https://host/a? Ask me@home.", "/job:ps/task:0"),
    ],
)
def test_text_without_a_secret_stays_as_it_is(text):
    assert hidden(text) == text


@pytest.mark.parametrize(
    ("pattern", "is_same"),
    [
        ("https://host/a?X-Amz-Date={0}&X-Amz-Signature={0}", True),
        ("https://host/a?se={0}&sig={0}", True),
        ("https://host/a.csv?token={}", True),
        ("https://me:{}@host/a.csv", True),
        ("https://{}@host/a.csv", True),
        ("https://host/export?gid={}&sig=1", False),
        ("https://host/download.php?token={}", False),
        ("ftp://user{}:secret@host/a.csv", False),
    ],
)
def test_a_new_signature_names_the_same_object_and_nothing_else_does(pattern, is_same):
    first, second = (DataOptions(train_data=pattern.format(n)).train_data for n in (1, 2))
    assert (first == second) == (urls.local_path(first) == urls.local_path(second)) == is_same
    assert urls.with_urls(urls.local_path(first)) == first
    assert url_secrets.revealed(second) == pattern.format(2)


def test_a_message_has_no_secret_that_a_library_quotes_alone(said):
    url_secrets.remember("https://host/api?token=long-secret")
    log.warning("Max retries exceeded with url: /api?token=long-secret")
    assert said() == "Warning: Max retries exceeded with url: /api?token=***\n"


def test_escape_codes_in_a_table_are_spelled_out(said):
    rows = [f"{'xy'[n % 2]},{n},{'ab'[n % 2]}\x1b[5m\x07\x9b\u202e" for n in range(40)]
    Path("t\x1b[2J.csv").write_text("\n".join(["a\x1b[31m,n,label", *rows]))
    given = flags(gin_file="classify_table", train_data="t\x1b[2J.csv", train_steps=1)
    assert trainer.main([*given, "--problem_options=label=none"]) == 2
    assert trainer.main(given) == 0
    output = said()
    assert r"a\x1b[31m" in output and not set(output) & set("\x1b\x07\x9b\u202e")


FAILING_COMMAND = """
import sys
from t2x.cli import exits
exits.command(lambda argv: int(argv[0]))(sys.argv[1:])
"""


@pytest.mark.slow
def test_a_traceback_has_no_secret():
    command = [sys.executable, "-c", FAILING_COMMAND, "https://me:SECRET@host/a"]
    error = subprocess.run(command, capture_output=True, text=True).stderr
    assert "ValueError" in error and "@host/a" in error and "SECRET" not in error

"""Generating data: the overview, damaged folders and broken downloads."""

import hashlib
import http.server
import threading
from pathlib import Path

import pytest

import t2x
from t2x.data.files import download
from t2x.tasks.lookup import make_problem

ROWS = "".join(f"{n},text {n},{'neg' if n < 12 else 'pos'}\n" for n in range(20))


def prepared(files="a.csv", **data):
    options = t2x.DataOptions(train_data=files, problem_options="vocab_type=word", **data)
    problem = make_problem("classify_text", options)
    problem.prepare()
    return problem


@pytest.fixture
def folder():
    Path("a.csv").write_text("id,tweet,label\n" + ROWS)
    return prepared().assets.parent


def test_the_overview_is_kept_with_the_data(folder, said):
    said()
    assert prepared().overview() == {
        "Columns": "text from 'tweet', label from 'label'",
        "Unused columns": "'id'",
        "First example": "inputs='text 0', label='neg'",
        "Classes": "2 in training: 'neg' 10, 'pos' 6",
    }
    assert "Generating" not in said()


def test_a_pattern_s_data_follows_its_matches():
    def check(*names):
        problem = prepared("*.csv")
        assert sum(problem.sizes().values()) == 20 * len(names)
        digest = hashlib.sha256(ROWS.encode()).hexdigest()
        assert problem.source_digests() == {str(Path(n).absolute()): digest for n in names}

    Path("a.csv").write_text(ROWS)
    check("a.csv")
    Path("b.csv").write_text(ROWS)
    check("a.csv", "b.csv")
    Path("a.csv").unlink()
    check("b.csv")


@pytest.mark.parametrize("manifest", [None, "", "[]", "{}", '{"format_version": 1, "files'])
def test_damaged_data_is_generated_again(folder, manifest, said):
    (shard,) = folder.glob("train-*")
    whole = shard.read_bytes()
    shard.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    if manifest is not None:
        (folder / "manifest.json").write_text(manifest)
    prepared()
    assert shard.read_bytes() == whole


def test_generating_again_never_deletes_a_user_s_file(folder):
    (folder / "assets/notes.txt").write_text("mine")
    Path("a.csv").write_text(ROWS)
    for _ in range(2):
        with pytest.raises(t2x.UsageError, match=r"notes\.txt"):
            prepared()
        (folder / "manifest.json").write_text("")
    assert (folder / "assets/notes.txt").read_text() == "mine"


def test_a_missing_file_is_reported_before_any_is_read():
    Path("a.csv").write_bytes(b"\xff")
    with pytest.raises(t2x.UsageError, match=r"--test_data: Cannot read .*b\.csv"):
        prepared(test_data="b.csv")


@pytest.mark.parametrize("failures", [2, 9])
def test_a_download_that_breaks_off_is_tried_again(failures, monkeypatch):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", "4")
            self.end_headers()
            self.wfile.write(b"text" if len(requests) > failures else b"te")

    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url, digest = (
            f"http://127.0.0.1:{server.server_port}/a",
            hashlib.sha256(b"text").hexdigest(),
        )
        try:
            if failures == 2:
                assert download.fetch(url, "raw", digest).read_text() == "text"
            else:
                with pytest.raises(t2x.RunError, match="2 more expected"):
                    download.fetch(url, "raw", digest)
                assert len(requests) == 3 and not list(Path("raw").iterdir())
        finally:
            server.shutdown()

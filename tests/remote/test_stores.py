"""Stores that change, refuse, fill up or say little, and what a run sends to them."""

import errno
import json
import os
from pathlib import Path

import fsspec
import pytest
import tensorflow as tf
from fsspec.implementations.local import LocalFileSystem
from support import Process, assert_same, snapshot, train

from t2x.cli import exporter
from t2x.remote import files, growing, lease, mirror, store
from t2x.run_dir.directory import RunDir
from t2x.run_dir.events import EventFile
from t2x.run_dir.metrics import MetricsFile, read_metrics

TENSORS = "20/variables/variables.data-00000-of-00001"


def test_an_export_replaces_its_own_tensors_in_a_store_but_not_the_users(url, new_machine, said):
    train()

    def export():
        new_machine()
        return exporter.main(["--output_dir=run", f"--export_dir={url}"])

    assert export() == export() == 0
    Path("store", TENSORS).write_text("mine")
    for _ in ("among t2x's files", "alone"):
        before = snapshot("store")
        assert export() == 2
        assert f"{url}/{TENSORS}" in said() and snapshot("store") == before
        for file in before.keys() - {Path("store", TENSORS)}:
            file.unlink()


def test_a_checkpoint_does_not_replace_the_users_object(url, said):
    Path("store").mkdir()
    (file := Path("store/model.ckpt-20.data-00000-of-00001")).write_text("mine")
    train(url, status=2)
    assert file.name in said() and file.read_text() == "mine"


@pytest.mark.slow
def test_an_object_that_is_replaced_during_its_download_arrives_whole(bucket, monkeypatch):
    import s3fs

    s3, call, parts = fsspec.filesystem("s3"), s3fs.S3FileSystem._call_s3, []
    s3.pipe(f"{bucket}/data.txt", b"a" * 3000)
    monkeypatch.setattr(s3fs.S3FileSystem, "default_block_size", 1000)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"max_concurrency": 2})

    async def replacing(self, method, *arguments, **options):
        parts.extend([options["Range"]] if "Range" in options else [])
        if options.get("Range", "").startswith("bytes=2000") and len(parts) == 3:
            await call(
                self, "put_object", Bucket=options["Bucket"], Key="data.txt", Body=b"b" * 3000
            )
        return await call(self, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", replacing)
    assert files.download(f"{bucket}/data.txt").read_bytes() == b"b" * 3000 and len(parts) == 6


def test_an_edit_of_the_same_size_is_fetched_without_an_etag(web):
    for contents in (b"old", b"new"):
        web.answer = lambda request, contents=contents: (200, contents)
        copy = files.download(f"http://{web.host}/a.txt")
        assert copy.read_bytes() == contents
    assert copy.stat().st_mtime == files.download(f"http://{web.host}/a.txt").stat().st_mtime


def test_a_store_without_versions_holds_no_lease(url, monkeypatch, said):
    with lease.Lease(store.Store(url), "tasks/chief").held(wait=False):
        monkeypatch.setattr(store, "_VERSION_FIELDS", ())
        lease.workspace.own_folder.cache_clear()
        train(url, status=2)
        assert len(list(Path("store/tasks").glob("*lease*"))) == 1
    train(url, status=2)
    assert said().count("could not keep two processes") == 2 and not snapshot("store")


def test_uploads_grow_with_what_is_new(url, new_machine, monkeypatch):
    monkeypatch.setattr(growing, "PIECE_BYTES", 500)
    monkeypatch.setattr("t2x.run_dir.events.PIECE_BYTES", 500)
    run, reader = RunDir(url), mirror.Mirror(url, Path("reader").absolute())
    events, metrics = EventFile(run.path), MetricsFile(run.path, "chief")
    with run.exclusive("chief"):
        events.graph(os.urandom(20_000))
        for step in range(150):
            events.scalars(step, {"loss": 1.0})
            metrics.append(step, "train", {f"metric_{n}": 0.5 for n in range(10)})
            if step == 100:
                metrics.drop(lambda step, _: step > 90)
            run._mirror.push()
            if step % 10 == 9:
                reader.pull()
                assert read_metrics(reader.path) == read_metrics(run.path)
        assert list(Path("store/metrics").glob("*.after-*"))
    stored = snapshot("store")
    assert run._mirror._store.bytes_sent < 6 * sum(map(len, stored.values()))
    assert snapshot("store/metrics") == {
        Path("store/metrics/chief.jsonl"): metrics.path.read_bytes()
    }
    read = tf.compat.v1.train.summary_iterator
    found = [e for file in sorted(Path("store").glob("events.*")) for e in read(str(file))]
    assert [event.step for event in found if event.HasField("summary")] == list(range(150))


def test_a_full_disk_is_not_retried(url, monkeypatch, said):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("store").mkdir()
    Path("store/notes.txt").write_text("mine")
    monkeypatch.setattr(LocalFileSystem, "get_file", full)
    train(url, status=1)
    (message,) = said().splitlines()
    assert "disk is full" in message and "TMPDIR" in message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "text"), [(401, "Anonymous caller"), (401, "Invalid Credentials"), (403, "Denied")]
)
def test_a_refusal_by_gcs_is_one_message(status, text, web):
    error = json.dumps({"error": {"code": status, "message": text}}).encode()
    requests = []
    web.answer = lambda request: requests.append(request.path) or (status, error)
    env = {
        "FSSPEC_GCS": {"token": "anon", "endpoint_url": f"http://{web.host}", "project": "test"},
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",  # That would ask Google's own servers.
    }
    (message,) = Process("report", ["gs://bucket/run"], env, fresh=True).ends_with(2).splitlines()
    assert "gs://bucket/run refused access" in message and text in message
    assert len(requests) == len(set(requests))


@pytest.mark.slow
def test_training_stops_when_uploads_are_refused_and_its_work_is_kept(url, monkeypatch, said):
    put = LocalFileSystem.put_file

    def expiring(self, source, target):
        if Path("store/model.ckpt-5.index").exists():
            raise PermissionError("The token has expired.")
        put(self, source, target)

    given = {"save_checkpoints_steps": 5, "schedule": "train"}
    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "put_file", expiring)
        train(url, **given, hparams="sleep=0.05", train_steps=0, status=2)
    assert "refused access" in said()
    mirror._MIRRORS[0].keep_if_unsent()
    kept = said().partition(" is kept in ")[2].partition(". Go on")[0]
    train(kept, **given, hparams="sleep=0", train_steps=100)
    assert "Resuming from step" in said()
    assert_same(kept, train("local", **given, train_steps=100))

"""The order of uploads, retries and leases, on a store that is a local folder."""

import shutil
import time
from pathlib import Path

import pytest
from fsspec.implementations.local import LocalFileSystem
from support import assert_same, steps, train, weights

import t2x
from t2x.remote import lease, store, workspace
from t2x.run_dir.checkpoints import Checkpoints

RUN = {"train_steps": 9, "local_eval_frequency": 3, "keep_checkpoint_max": 1}


@pytest.mark.slow
def test_a_kill_after_any_upload_leaves_a_run_that_resumes(url, new_machine, monkeypatch):
    states = []

    def keeping_a_copy(method):
        def wrapped(self, *arguments):
            method(self, *arguments)
            if lease.MARK not in str(arguments):
                ignored = shutil.ignore_patterns(".partial-*", f"*{lease.MARK}*")
                states.append(shutil.copytree("store", f"state-{len(states)}", ignore=ignored))

        return wrapped

    with monkeypatch.context() as patch:
        for name in ("upload", "write", "delete"):
            patch.setattr(store.Store, name, keeping_a_copy(getattr(store.Store, name)))
        train(url, **RUN, hparams="sleep=0.1")
    newest = 0
    for state in map(Path, states):
        for checkpoint in Checkpoints(state).all() + Checkpoints(state / "best").all():
            assert checkpoint.damage() is None and checkpoint.is_ours()
        assert newest <= (newest := max((c.step for c in Checkpoints(state).all()), default=0))
    for state in states[1 :: len(states) // 6]:
        new_machine()
        train(f"file://{Path(state).absolute()}", **RUN)
        assert_same(state, "store")
        assert_same(weights(state, "best"), weights("store", "best"))
        assert steps(state) == [3, 6, 9]


def test_a_passing_error_is_retried_and_a_lasting_one_is_named(url, monkeypatch, said):
    failures, put = iter([True, True]), LocalFileSystem.pipe_file

    def unreliable(*arguments):
        if next(failures, False):
            raise ConnectionResetError("reset")
        put(*arguments)

    monkeypatch.setattr(LocalFileSystem, "pipe_file", unreliable)
    store.Store(url).write("a", b"1")
    assert Path("store/a").read_bytes() == b"1" and said().count("Trying again") == 1
    monkeypatch.setattr(store, "PATIENCE_SECONDS", 0.1)
    failures = iter([True] * 9)
    with pytest.raises(t2x.RunError, match=r"Gave up on file://.*reset"):
        store.Store(url).write("a", b"2")


def test_a_lease_is_refused_while_renewed_and_lost_once_taken_over(url, new_machine):
    first = lease.Lease(store.Store(url), "tasks/chief")
    new_machine()
    second = lease.Lease(store.Store(url), "tasks/chief")
    assert not workspace.has_ended(first._own.split(lease.MARK)[1])
    with first.held(wait=False):
        with pytest.raises(BlockingIOError), second.held(wait=False):
            pass
        with first._renewing, second.held(wait=False):  # The first is out of reach meanwhile.
            second.confirm()
        time.sleep(0.3)
        with pytest.raises(t2x.RunError, match="taken over"):
            first.confirm()
    assert not store.Store(url).versions()

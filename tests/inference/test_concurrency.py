"""Token batches on several threads give what one input at a time gives."""

import threading

import pytest
from support import TEXT, assert_same, train

import t2x
from t2x.inference import concurrency
from t2x.system import process

LINES = [" ".join("abcdefg"[: 1 + n % 7][::step]) for n in range(20) for step in (1, -1)]


@pytest.fixture(autouse=True)
def _three_cores(monkeypatch):
    monkeypatch.setattr(process, "count_cores", lambda: 3)


def decoded(run, hparams, **threads):
    """Returns the records, the rows of each batch and the number of batches that run at once."""
    with t2x.Predictor(run, hparams, devices=t2x.DeviceOptions(**threads)) as predictor:
        decoder, sizes = predictor._decoder, []
        encode = decoder.encode
        decoder.encode = lambda inputs: sizes.append(len(inputs)) or encode(inputs)
        return predictor.predict_records(LINES), sizes, decoder.inference.concurrency


@pytest.mark.slow
def test_token_batches_on_several_threads_change_no_output(text_run):
    plain, sizes, threads = decoded(
        text_run, "batch_size=1,extra_length=3", intra_op_parallelism_threads=2
    )
    assert (set(sizes), threads) == ({1}, 1)
    fast, sizes, threads = decoded(text_run, "batch_tokens=40,extra_length=3")
    assert threads == 3 and sizes[0] <= 4 < max(sizes)
    assert [each["outputs"] for each in fast] == [each["outputs"] for each in plain]
    assert [each["score"] for each in fast] == pytest.approx([e["score"] for e in plain], abs=1e-4)


def test_results_keep_their_order_when_a_later_one_ends_first():
    second_ended = threading.Event()

    def work(n):
        assert n or second_ended.wait(30)
        second_ended.set()
        return -n

    assert list(concurrency.map_in_order(work, range(9), 2)) == [(n, -n) for n in range(9)]


@pytest.mark.slow
def test_cpu_devices_split_the_same_batch(said):
    still = "attention_dropout=0,relu_dropout=0,layer_prepostprocess_dropout=0,optimizer=sgd"
    for count in (1, 2):
        train(
            f"on{count}", **TEXT, hparams=still, cpu_devices=count, train_steps=3, schedule="train"
        )
    assert "/device:CPU:0, /device:CPU:1" in said()
    assert_same("on1", "on2", 1e-5)

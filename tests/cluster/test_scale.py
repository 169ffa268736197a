"""Sparse all-reduce, sharded reading, and saving in chunks."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import TOY, Process, assert_same, flags, train, weights

from t2x.cluster import chunked_saver
from t2x.cluster.all_reduce import AllReduce
from t2x.cluster.roles import Role, Task
from t2x.run_dir.checkpoints import find_checkpoint
from t2x.training.data_parallel import GradientAccumulator, Parallelism

v1 = tf.compat.v1


def test_a_sparse_gradient_stays_sparse_and_a_dense_one_uses_nccl_on_gpus():
    tasks = Task("worker", 0, "a:1"), Task("worker", 1, "b:1")
    with tf.Graph().as_default() as graph:
        table, bias = v1.get_variable("table", [1000, 4]), v1.get_variable("bias", [4])
        found = tf.gradients(tf.gather(table, [3, 3, 5]) + bias, [table, bias])
        total = GradientAccumulator(
            Parallelism(workers=2, all_reduce=AllReduce(Role(tasks, tasks[0]), True))
        )
        total.add(list(zip(found, [table, bias], strict=True)), tf.constant(1.0))
        assert [isinstance(each, tf.IndexedSlices) for each, _ in total.mean()] == [True, False]
    ops = [op for op in graph.get_operations() if op.type == "CollectiveReduceV2"]
    assert [op.get_attr("communication_hint") for op in ops if "GPU" in op.device] == [b"nccl"]


@pytest.mark.slow
def test_sparse_all_reduce_equals_one_worker():
    given = {
        "model": "tables",
        "train_steps": 12,
        "schedule": "train",
        "problem_options": "train=97",
    }
    hparams = "optimizer=adagrad,learning_rate=0.3,batch_size="
    job = flags(**{**TOY, **given}, hparams=f"{hparams}8", output_dir="run", sync=True)
    launcher = Process("launch", ["--", *job])
    train("alone", **given, hparams=f"{hparams}16")
    launcher.ends_with(0)
    assert_same("run", "alone", 2e-5)


@pytest.mark.slow
def test_workers_read_their_own_shards_and_resume_exactly():
    # A pass is two batches for one worker and one for the other, so their positions differ.
    given = {**TOY, "problem_options": "train=21", "schedule": "train", "save_checkpoints_steps": 3}
    job = ["--", *flags(**given, sync=True, shard_data=True, train_steps=6)]
    Process("launch", [*job, "--output_dir=whole"], {"TOY_IDS": "ids"}).ends_with(0)
    batches = [list(map(int, line.split())) for line in Path("ids").read_text().splitlines()]
    assert sorted(map(len, batches)) == [1] * 3 + [10] * 9
    assert all(len({n % 2 for n in batch}) == 1 for batch in batches)
    assert find_checkpoint(Path("whole").absolute(), None).notes()["examples"] == 93
    whole = weights("whole")
    for file in [*Path("whole").glob("model.ckpt-6.*"), Path("whole/status.json")]:
        file.unlink()
    assert "Resuming from step 3" in Process("launch", [*job, "--output_dir=whole"]).ends_with(0)
    assert_same("whole", whole)


def test_a_partitioned_table_is_saved_in_bounded_chunks(monkeypatch, tmp_path):
    monkeypatch.setattr(chunked_saver, "CHUNK_BYTES", 200)
    with tf.Graph().as_default() as graph, v1.Session() as session:
        table = v1.get_variable("table", [53, 4], partitioner=v1.fixed_size_partitioner(2))
        bias = v1.get_variable("bias", [4])
        tf.nn.embedding_lookup(table, [1, 2])
        saver = chunked_saver.ChunkedSaver(tf.compat.v1.global_variables())
        saves = [op for op in graph.get_operations() if op.type == "SaveV2"]
        session.run(v1.global_variables_initializer())
        saver.save(session, str(tmp_path / "saved"))
        for op in saves:
            assert sum(each.nbytes for each in session.run(list(op.inputs[3:]))) <= 200
        expected = session.run([tf.convert_to_tensor(table), bias])
        session.run(v1.global_variables_initializer())
        v1.train.Saver().restore(session, str(tmp_path / "saved"))
        np.testing.assert_equal(session.run([tf.convert_to_tensor(table), bias]), expected)
    assert all(file.name.startswith("saved.") for file in tmp_path.iterdir())

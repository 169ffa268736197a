"""Compares a converted Tensor2Tensor model, and its subwords, with Tensor2Tensor itself."""

import numpy as np
import tensorflow as tf

import t2x
from benchmarks.decoding import decode_with_t2t
from benchmarks.workspace import Workspace
from t2x.inference.saved import saved_model_fn
from t2x.run_dir.checkpoints import find_checkpoint
from t2x.run_dir.directory import RunDir
from t2x.tasks.lookup import make_problem


def measure(work: Workspace) -> None:
    run, reference = work.fresh("converted"), decode_with_t2t(work, 1)
    work.run(work.t2x("convert", "--t2t_dir=t2t", f"--output_dir={run}"))
    logits, model_fn = np.array(reference["logits"]), saved_model_fn(RunDir(run))
    rows = [reference[side][: len(logits)] for side in ("inputs", "targets")]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs, targets = (tf.ragged.constant(ids).to_tensor() for ids in rows)
        model = model_fn.instantiate("eval")
        ours = tf.matmul(model.decode(inputs, targets), model.embed.table, transpose_b=True)
        tf.compat.v1.train.Saver().restore(session, str(find_checkpoint(run).prefix))
        difference = session.run(ours)[:, : logits.shape[2]].reshape(logits.shape) - logits
    print(f"  Logits differ by at most {np.abs(difference).max():.1e}")
    outputs = t2x.Predictor(run, "beam_size=1,max_length=60").predict(work.lines("ids/test.source"))
    same = sum(map(str.__eq__, outputs, reference["outputs"]))
    print(f"  Greedy outputs: {same:,} of {len(outputs):,} identical")

    problem = make_problem("pairs_subwords", t2x.DataOptions(work.folder / "subwords"))
    problem.prepare()
    stored = {tuple(ids.numpy()) for _, ids in problem.examples("train", model_fn.hparams)}
    encoded = problem.ids([line.strip() for line in work.lines("text/train.target")])
    same = sum(tuple(ids) in stored for ids in encoded)
    print(f"  Subword ids: {same:,} of {len(encoded):,} German lines as in t2t-datagen's records")

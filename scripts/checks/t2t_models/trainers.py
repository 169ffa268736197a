"""Gives t2t-trainer under TensorFlow 1.15, and t2x-trainer under a newer one, one interface."""

import importlib.util
import multiprocessing
import os
import sys
from pathlib import Path

IS_T2X = importlib.util.find_spec("t2x") is not None
SECONDS = 1200


def load_trainer(work, usr_dir="problems.py"):
    """Imports Tensor2Tensor and `usr_dir`, so that forked processes need not do it again.

    Returns:
        A function and the names of the registered models. The function takes a log file and flags
        by name, runs the trainer in a new process, and returns its exit status.
    """
    common = {"data_dir": work / "data", "tmp_dir": work / "tmp", "random_seed": 1}
    if IS_T2X:
        from t2x import estimator
        from t2x.cli import trainer
        from t2x.config.user_code import import_usr_dir

        estimator.install()
        common["t2t_usr_dir"] = Path(__file__).with_name(usr_dir)
        import_usr_dir(str(common["t2t_usr_dir"]))
    else:
        import tensorflow as tf
        from tensor2tensor.bin import t2t_trainer

        importlib.import_module(Path(usr_dir).stem)
        common.update(generate_data=True, worker_gpu=0)

    def run(log, values):
        with log.open("w") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        if IS_T2X:
            values["model"] = f"t2t.{values['model']}"
        argv = [f"--{name}={value}" for name, value in {**common, **values}.items()]
        if IS_T2X:
            sys.exit(trainer.main(argv))
        # On Python 3.7, a child process that calls sys.exit(None) has the status 1.
        tf.app.run(lambda rest: t2t_trainer.main(rest) or 0, ["", *argv])

    def train(log, **values):
        process = multiprocessing.get_context("fork").Process(target=run, args=(log, values))
        process.start()
        process.join(SECONDS)
        process.kill()
        process.join()
        return process.exitcode

    return train, sys.modules["tensor2tensor.utils.registry"].list_models()

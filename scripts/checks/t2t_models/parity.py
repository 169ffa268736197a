"""Compares the logits of Tensor2Tensor's models under t2t-trainer and under t2x-trainer.

    TF_1_15_PYTHON scripts/checks/t2t_models/parity.py WORK
    python scripts/checks/t2t_models/parity.py WORK

The first command trains each model and evaluates it. The second evaluates the same training
directories, and exits with status 1 if a logit differs by more than the tolerance.
"""

import os
import sys
from pathlib import Path

import numpy as np
from cases import CASES
from trainers import IS_T2X, load_trainer

MODELS = ("transformer", "lstm_seq2seq_attention", "resnet")
STEPS, TOLERANCE = 20, 1e-4


def main():
    work = Path(sys.argv[1]).resolve()
    work.mkdir(parents=True, exist_ok=True)
    train, _ = load_trainer(work, "recording.py")
    side, schedule = ("t2x", "evaluate") if IS_T2X else ("t2t", "continuous_train_and_eval")
    largest = 0.0
    for model in MODELS:
        os.environ["RECORD_TO"] = str(work / f"{model}-{side}.npz")
        flags = {"output_dir": work / model, "schedule": schedule, "train_steps": STEPS}
        log = work / f"{model}-{side}.txt"
        if train(log, model=model, **flags, **CASES[model]):
            sys.exit(f"{model} failed. See {log}.")
        if IS_T2X:
            old, new = (np.load(work / f"{model}-{each}.npz") for each in ("t2t", "t2x"))
            np.testing.assert_array_equal(old["targets"], new["targets"])
            difference = np.abs(old["logits"] - new["logits"]).max()
            largest, scale = np.maximum(largest, difference), np.abs(old["logits"]).max()
            print(
                f"{model}: {old['logits'].size} logits up to {scale:.3g} differ by {difference:.2g}"
            )
    sys.exit(not largest <= TOLERANCE)


if __name__ == "__main__":
    main()

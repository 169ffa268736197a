"""Compares the recipe classify_table with LightGBM, both with their defaults, by the AUC on a test set.

    pip install lightgbm
    python scripts/benchmarks/tables.py TRAIN.csv TEST.csv

The files have no header, and one of two classes in their last column.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.pop(0)  # This folder's modules would hide others, such as ctranslate2.

import lightgbm
import pandas as pd
from sklearn.metrics import roc_auc_score

from t2x.run_dir.metrics import read_metrics


def with_t2x(train: str, test: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--train_data={train}", f"--test_data={test}", f"--data_dir={folder}/data"]
        flags += ["--gin_file=classify_table", f"--output_dir={folder}/run"]
        subprocess.run([sys.executable, "-m", "t2x.cli.trainer", *flags], check=True)
        return next(
            each["auc"] for each in read_metrics(Path(folder, "run")) if each["set"] == "test"
        )


def with_lightgbm(train: str, test: str) -> float:
    files = [pd.read_csv(name, header=None, skipinitialspace=True) for name in (train, test)]
    rows, size = pd.concat(files, ignore_index=True), len(files[0])
    labels = rows.pop(rows.columns[-1]).astype(str).str.rstrip(".").factorize()[0]
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    model = lightgbm.LGBMClassifier(verbose=-1).fit(rows[:size], labels[:size])
    return roc_auc_score(labels[size:], model.predict_proba(rows[size:])[:, 1])


if __name__ == "__main__":
    for name, system in {"t2x": with_t2x, "LightGBM": with_lightgbm}.items():
        started = time.monotonic()
        print(f"{name}: AUC {system(*sys.argv[1:]):.4f} in {time.monotonic() - started:.0f} s")

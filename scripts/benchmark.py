"""Measures t2x beside Tensor2Tensor and OpenNMT-tf, which it installs into environments of their own.

Usage: python scripts/benchmark.py WORK_FOLDER [--steps=N] [--tmp_dir=MULTI30K] [PART ...]
"""

import argparse
import os
from pathlib import Path

from benchmarks import conversion, decoding, generation, launch, loops, training
from benchmarks.workspace import Workspace

# Each may use what an earlier one left in the folder.
PARTS = {
    "generation": generation.measure,
    "launch": launch.measure,
    "training": training.measure,
    "decoding": decoding.measure,
    "conversion": conversion.measure,
    "loops": loops.measure_loops,
    "evaluation": loops.measure_evaluation,
    "lstm": loops.measure_lstm,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; default: all")
    parser.add_argument("--steps", type=int, default=2000, help="how long each system trains")
    parser.add_argument("--tmp_dir", type=Path, help="where Multi30k is, or is downloaded to")
    given = parser.parse_intermixed_args()
    work = Workspace(given.work.absolute(), (given.tmp_dir or given.work).absolute(), given.steps)
    work.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(work.folder)  # Whatever t2x puts in ./runs stays here.
    for part in given.parts or PARTS:
        print(f"\n{part.capitalize()}", flush=True)
        PARTS[part](work)


if __name__ == "__main__":
    main()

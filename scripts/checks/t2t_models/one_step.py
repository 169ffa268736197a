"""Takes one training step with every model in Tensor2Tensor's registry, and lists the failures.

    python scripts/checks/t2t_models/one_step.py WORK [MODEL ...]

With t2x's Python it runs t2x-trainer. With a Python that has TensorFlow 1.15 it runs t2t-trainer
with the same flags, which shows whether a failure is Tensor2Tensor's own. Each model's log and run
are kept in WORK.
"""

import re
import sys
import tempfile
from pathlib import Path

from cases import CASES
from trainers import load_trainer


def main():
    work = Path(sys.argv[1]).resolve()
    work.mkdir(parents=True, exist_ok=True)
    train, registered = load_trainer(work)
    models, failed = sys.argv[2:] or registered, 0
    for model in models:
        cause = _failure(train, model, Path(tempfile.mkdtemp(prefix=f"{model}-", dir=work)))
        failed += bool(cause)
        print(f"{model:<46}{cause or 'ok'}", flush=True)
    print(f"{len(models) - failed} of {len(models)} models took a step.")


def _failure(train, model, folder):
    """Returns the last error in the model's log, or None if it trained."""
    log, run = folder / "log.txt", folder / "run"
    status = train(
        log, model=model, output_dir=run, schedule="train", train_steps=1, **CASES[model]
    )
    if status == 0 and (run / "model.ckpt-1.index").exists():
        return None
    errors = re.findall(r"^\S*(?:[Ee]rror|Exception)\b.*", log.read_text(), re.MULTILINE)
    return errors[-1][:200] if errors else f"It ended with status {status}."


if __name__ == "__main__":
    main()

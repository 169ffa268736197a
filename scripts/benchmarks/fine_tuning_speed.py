"""Compares fine-tuning under t2x-trainer with transformers' Trainer on PyTorch.

    python scripts/benchmarks/fine_tuning_speed.py WORK TRAIN.csv [MODEL]

TRAIN.csv has a text and a class in each row, under a header. Each system fine-tunes the same model
in float32 with Adam and clipping, for one epoch over the same sample of rows, in batches of 32. They
take turns at ten steps, while the others are paused. Trainer runs twice: with its defaults, and with
batches of similar length, as t2x makes them.
"""

import csv
import random
import sys
from pathlib import Path

BATCH_SIZE, INTERVALS = 32, 10


def read_rows(path: str) -> list[list[str]]:
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def train_with_transformers(data: str, name: str, sampling: str, steps: str) -> None:
    import transformers

    _, *rows = read_rows(data)
    classes = sorted({label for _, label in rows})
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    examples = [
        {**tokenizer(text, truncation=True), "labels": classes.index(label)} for text, label in rows
    ]

    class StepPrinter(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            print(f"step {state.global_step} ", flush=True)

    arguments = transformers.TrainingArguments(
        f"trainer-{sampling}",
        per_device_train_batch_size=BATCH_SIZE,
        max_steps=int(steps),
        train_sampling_strategy=sampling,
        disable_tqdm=True,
    )
    kind = transformers.AutoModelForSequenceClassification
    transformers.Trainer(
        kind.from_pretrained(name, num_labels=len(classes)),
        arguments,
        train_dataset=examples,
        processing_class=tokenizer,
        callbacks=[StepPrinter()],
    ).train()


def main(folder: str, data: str, name: str = "sentence-transformers/all-MiniLM-L6-v2") -> None:
    # These import TensorFlow, which must not count towards the memory of Trainer's process.
    from benchmarks.trainers import STEPS_PER_INTERVAL, Trainer
    from benchmarks.workspace import Workspace, show

    steps = STEPS_PER_INTERVAL * (INTERVALS + 1)
    work = Workspace(Path(folder).absolute(), Path(), steps)
    # The timed steps make one epoch, so every system meets the same mix of short and long texts.
    size = (steps - STEPS_PER_INTERVAL) * BATCH_SIZE
    path = work.fresh("data") / "sample.csv"
    header, *rows = read_rows(data)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *random.Random(1).sample(rows, size)])
    flags = [f"--pretrained={name}", "--problem=classify_text", f"--train_data={path}"]
    flags += [f"--hparams=batch_size={BATCH_SIZE},max_batch_tokens=100000", "--schedule=train"]
    flags += [f"--output_dir={work.fresh('t2x')}", f"--train_steps={steps}", "--log_secs=0"]
    flags += [f"--eval_data={path}", "--random_seed=1"]
    commands = {"t2x": work.t2x("trainer", *flags, f"--log_step_count_steps={STEPS_PER_INTERVAL}")}
    for sampling in ("random", "group_by_length"):
        script = [sys.executable, Path(__file__).absolute(), "--transformers"]
        commands[f"Trainer, {sampling}"] = [*script, path, name, sampling, str(steps)]
    trainers = {
        key: Trainer(work, each, "step 1 ", r"step \d+0 ") for key, each in commands.items()
    }
    try:
        for _ in range(INTERVALS):
            for trainer in trainers.values():
                trainer.run_interval()
        memory = {key: trainer.megabytes() for key, trainer in trainers.items()}
    finally:
        for trainer in trainers.values():
            trainer.process.kill()
    show("Examples/s", {key: size / sum(each.seconds) for key, each in trainers.items()})
    show("Peak MB", memory)


if __name__ == "__main__":
    # This folder is a package, and on the path its modules would hide others, such as ctranslate2.
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    if sys.argv[1] == "--transformers":
        train_with_transformers(*sys.argv[2:])
    else:
        main(*sys.argv[1:])

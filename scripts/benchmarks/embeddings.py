"""Compares embed_text with sentence-transformers on scored pairs.

    python scripts/benchmarks/embeddings.py WORK TRAIN.csv EVAL.csv [EPOCHS] [MODEL]

The files have two texts and a score in each row, and no header, as STS-B's do. Each system trains
on all of TRAIN.csv, and is scored once on EVAL.csv, after its last step. t2x has its defaults.
sentence-transformers has CoSENT, in batches of 16 at a rate of 2e-5, with a warm-up of 10%. The times
are from launch to exit. It needs Python 3.11 or later, and the package datasets.
"""

import csv
import re
import subprocess
import sys
import time
from pathlib import Path


def train_with_sentence_transformers(train: str, evaluation: str, epochs: str, name: str) -> None:
    import datasets
    import sentence_transformers as library
    from sentence_transformers.sentence_transformer import evaluation as evaluators
    from sentence_transformers.sentence_transformer import losses

    def columns(path: str) -> dict[str, list]:
        with open(path, encoding="utf-8", newline="") as file:
            first, second, scores = map(list, zip(*csv.reader(file), strict=True))
        return {"first": first, "second": second, "score": [float(each) / 5 for each in scores]}

    model = library.SentenceTransformer(name, device="cpu")
    arguments = library.SentenceTransformerTrainingArguments(
        "peer",
        num_train_epochs=int(epochs),
        per_device_train_batch_size=16,
        learning_rate=2e-5,
        warmup_steps=0.1,
        save_strategy="no",
        disable_tqdm=True,
    )
    data = datasets.Dataset.from_dict(columns(train))
    library.SentenceTransformerTrainer(
        model, arguments, data, loss=losses.CoSENTLoss(model)
    ).train()
    scores = evaluators.EmbeddingSimilarityEvaluator(*columns(evaluation).values())(model)
    print(f"spearman {scores['spearman_cosine']:.4f}")


def main(
    work: str,
    train: str,
    evaluation: str,
    epochs: str = "1",
    name: str = "distilbert/distilbert-base-uncased",
) -> None:
    files = [str(Path(each).absolute()) for each in (train, evaluation)]
    flags = [f"--pretrained={name}", "--problem=embed_text", f"--train_epochs={epochs}"]
    flags += [f"--train_data={files[0]}", f"--eval_data={files[1]}", "--local_eval_frequency=0"]
    commands = {
        "t2x": ["-m", "t2x.cli.trainer", *flags, "--output_dir=run", "--random_seed=1"],
        # With -P, this folder's modules do not hide others, such as ctranslate2.
        "sentence-transformers": ["-P", Path(__file__).absolute(), "--peer", *files, epochs, name],
    }
    Path(work).mkdir(parents=True)
    for system, command in commands.items():
        start, log = time.monotonic(), Path(work, f"{system}.log")
        with log.open("w") as file:
            subprocess.run(
                [sys.executable, *command], cwd=work, stdout=file, stderr=file, check=True
            )
        score = re.findall(r"spearman ([\d.]+)", log.read_text())[-1]
        print(f"{system}: Spearman {score} in {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        train_with_sentence_transformers(*sys.argv[2:])
    else:
        main(*sys.argv[1:])

"""Measures the peak memory of reading a table to train and to decode, at two sizes.

Usage: python scripts/benchmarks/reader_memory.py ROWS [FORMAT...]. The second size is ten times ROWS.
"""

import os
import subprocess
import sys
import tempfile
import time

_WRITE = """
import random, sys
import pandas as pd
rows, name = int(sys.argv[1]), sys.argv[2]
rng = random.Random(0)
words = [f"word{n}" for n in range(500)]
texts = [" ".join(rng.choices(words, k=12)) for _ in range(rows)]
frame = pd.DataFrame({"text": texts, "label": [rng.choice("ab") for _ in texts]})
{
    "csv": lambda: frame.to_csv(name, index=False),
    "jsonl": lambda: frame.to_json(name, orient="records", lines=True),
    "json": lambda: frame.to_json(name, orient="records"),
    "parquet": lambda: frame.to_parquet(name),
    "xlsx": lambda: frame.to_excel(name, index=False),
}[name.rpartition(".")[2]]()
"""


def measured(command: str, *flags: str) -> str:
    """Runs one of t2x's commands, and returns its peak memory and its time."""
    start = time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen([sys.executable, "-m", f"t2x.cli.{command}", *flags], stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(log.read())
    return f"{usage.ru_maxrss / 1024:,.0f} MB in {time.monotonic() - start:.0f} s"


def main() -> None:
    rows, formats = int(sys.argv[1]), sys.argv[2:] or ["csv", "jsonl", "json", "parquet", "xlsx"]
    problem = ["--problem=classify_text", "--problem_options=vocab_type=word"]
    model = ["--model=transformer_encoder", "--hparams_set=transformer_encoder_tiny"]
    model += ["--hparams=hidden_size=8,filter_size=8,num_hidden_layers=1", "--schedule=train"]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in formats:
            for count in (rows, 10 * rows):
                file = f"{count}.{name}"
                subprocess.run([sys.executable, "-c", _WRITE, str(count), file], check=True)
                data = [*problem, f"--train_data={file}"]
                generating = measured("datagen", *data)
                if not os.path.exists("run"):
                    measured("trainer", *data, *model, "--train_steps=1", "--output_dir=run")
                files = [f"--decode_from_file={file}", f"--decode_to_file=out-{file}.parquet"]
                decoding = measured(
                    "decoder", "--output_dir=run", "--decode_hparams=batch_size=256", *files
                )
                print(
                    f"{name:8}{count:>10,} rows   generating {generating}   decoding {decoding}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

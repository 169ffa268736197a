"""Compares a published language model's greedy decoding of one prompt with transformers', in turns.

Usage: python scripts/benchmarks/greedy_speed.py [MODEL]
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

PROMPT, TOKENS = "The history of the printing press begins", 64


def main(name: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    import transformers

    import t2x
    from benchmarks.workspace import medians, show

    settings = f"extra_length={TOKENS},min_length={TOKENS},sampling_temp=0"
    ours = t2x.Predictor(decode_hparams=settings, pretrained=name, problem="languagemodel_text")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")

    def generate() -> str:
        lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
        ids = theirs.generate(**tokenizer(PROMPT, return_tensors="pt"), **lengths, do_sample=False)
        return tokenizer.decode(ids[0], skip_special_tokens=True)

    def speed(run: Callable[[], str]) -> float:
        started = time.monotonic()
        run()
        return TOKENS / (time.monotonic() - started)

    systems = {"t2x": lambda: ours.predict(PROMPT), "transformers": generate}
    print(f"  Identical outputs: {len({run() for run in systems.values()}) == 1}")
    show("Tokens/s", medians({key: lambda run=run: speed(run) for key, run in systems.items()}))


if __name__ == "__main__":
    # This folder is a package, and on the path its modules would hide others, such as ctranslate2.
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    main(*sys.argv[1:])

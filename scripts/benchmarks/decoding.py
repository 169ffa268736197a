"""Times beam-4 decoding of test_2016 after a warm-up, each system using the model it trained."""

import json
import time
from typing import Any

import sacrebleu

import t2x
from benchmarks.workspace import SCRIPTS, Workspace, show


def decode_with_t2t(work: Workspace, beam_size: int) -> dict[str, Any]:
    files = ["ids/test.source", "ids/test.target", str(beam_size), "oracle.json"]
    work.run(work.t2t(SCRIPTS / "t2t_side/oracle.py", "t2t", "ids", "pairs_tokens", *files))
    return json.loads((work.folder / "oracle.json").read_text())


def measure(work: Workspace) -> None:
    vocabulary, sources = work.problem.vocabulary, work.lines("text/test.source")
    with t2x.Predictor(work.folder / "ours", "max_length=60,alpha=0.6") as predictor:
        predictor.predict(sources[:32])
        started = time.monotonic()
        outputs = predictor.predict(sources)
        ours = {"seconds": time.monotonic() - started, "outputs": outputs}
    other_systems = {"Tensor2Tensor": decode_with_t2t(work, 4)}
    for result in other_systems.values():
        rows = [[int(n) for n in line.split() if n.isdigit()] for line in result["outputs"]]
        result["outputs"] = list(map(vocabulary.decode, rows))
    results = {"t2x": ours, **other_systems}
    show(
        "Sentences/s", {name: len(sources) / result["seconds"] for name, result in results.items()}
    )
    for name, result in results.items():
        bleu = sacrebleu.corpus_bleu(result["outputs"], [work.lines("text/test.target")])
        print(
            f"  {name}: BLEU {bleu.score:.1f}, {bleu.sys_len / len(sources):.1f} words a sentence"
        )

"""Compares decoding with CTranslate2's, on the weights that t2x trained in the part `quality`."""

import os
import time
from collections.abc import Callable

import ctranslate2
import sacrebleu

import t2x
from benchmarks.workspace import Workspace, medians, show

RUN, MAX_LENGTH = "multi30k-1", 60
Translate = Callable[[list[str]], list[str]]


def ctranslate2_translator(
    work: Workspace, kind: str, beam_size: int, **batches: object
) -> Translate:
    cores, vocabulary = len(os.sched_getaffinity(0)), work.problem.vocabulary
    model = ctranslate2.Translator(str(work.folder / kind), inter_threads=cores, intra_threads=1)
    tokens = vocabulary.tokens  # The property builds this list anew each time.
    ids = {token: n for n, token in enumerate(tokens)}
    search = {"beam_size": beam_size, "length_penalty": 0.6, "max_decoding_length": MAX_LENGTH}

    def translate(lines: list[str]) -> list[str]:
        rows = [[tokens[n] for n in row] for row in vocabulary.encode(lines)]
        found = model.translate_batch(rows, **search, **batches)
        return [vocabulary.decode([ids[token] for token in each.hypotheses[0]]) for each in found]

    return translate


def measure(work: Workspace) -> None:
    for kind, flags in {"float32": [], "int8": ["--int8"]}.items():
        flags += [f"--output_dir={RUN}", "--format=ctranslate2", f"--export_dir={kind}"]
        work.run(work.t2x("exporter", *flags))
    assert work.problem
    sources, references = work.lines("text/test.source"), [work.lines("text/test.target")]
    with t2x.Predictor(work.folder / RUN, f"beam_size=1,max_length={MAX_LENGTH}") as predictor:
        theirs = ctranslate2_translator(work, "float32", 1, max_batch_size=32)(sources)
        same = sum(map(str.__eq__, predictor.predict(sources), theirs))
    print(f"  Greedy outputs: {same:,} of {len(sources):,} identical")

    systems: dict[str, Translate] = {}
    for name, setting in {"t2x": "", "t2x, alpha=0.6": ",alpha=0.6"}.items():
        systems[name] = t2x.Predictor(
            work.folder / RUN, f"max_length={MAX_LENGTH}{setting}"
        ).predict
    for kind, size in (("float32", 32), ("float32", 128), ("int8", 32)):
        name = f"CTranslate2, {kind}, batches of {size}"
        systems[name] = ctranslate2_translator(work, kind, 4, max_batch_size=size)
    for name, translate in systems.items():  # This also warms each system up.
        bleu = sacrebleu.corpus_bleu(translate(sources), references)
        print(
            f"  {name}: BLEU {bleu.score:.2f}, {bleu.sys_len / len(sources):.1f} words a sentence"
        )

    def speed(translate: Translate) -> float:
        started = time.monotonic()
        translate(sources)
        return len(sources) / (time.monotonic() - started)

    show("Sentences/s", medians({key: lambda f=each: speed(f) for key, each in systems.items()}))

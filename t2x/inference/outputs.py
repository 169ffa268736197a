"""Decodes files and splits, scores the outputs, and writes them as records or as lines of text."""

import contextlib
import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from t2x.config.hparams import Values
from t2x.config.options import DecodeOptions, EvalSet
from t2x.data.input_reader import Input, as_input
from t2x.data.problem import Coverage, Problem
from t2x.data.types import Decoded, Scores
from t2x.data.vocab.classes import Classes
from t2x.errors import UsageError
from t2x.inference import records as record_files
from t2x.inference.decoder import Decoder
from t2x.inference.inputs import EvalInput
from t2x.metrics.examples import Examples, class_lines
from t2x.remote.files import download
from t2x.run_dir.qualitative import as_text, is_picture, side_by_side
from t2x.system import ownership
from t2x.system.console import escaped, figures, log
from t2x.system.urls import is_url

_FLAG = "--decode_to_file"
_KEPT_CHARACTERS, _LEAST_PROBABILITY = 600, 1e-4
_BREAKS = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def as_line(record: Decoded, settings: Values) -> str:
    """Formats a record's output as one line.

    Tabs separate the beams that `return_beams` adds and the scores that `write_beam_scores` adds.
    A line break in an output is spelled out, as in `\\n`.
    """
    cells = []
    for each in record.get("beams", [record]):
        cells.append(_BREAKS.sub(lambda found: ascii(found[0])[1:-1], as_text(each["outputs"])))
        if settings.write_beam_scores and "score" in each:
            cells.append(f"{each['score']:.4f}")
    return "\t".join(cell.replace("\t", "\\t") for cell in cells) if cells[1:] else cells[0]


def inputs_in(problem: Problem, path: Path, encoding: str | None = None) -> Iterator[Input]:
    """Yields the inputs of a file to decode, or of standard input for `-`."""
    if problem.has_own_format:
        return map(as_input, problem.read_inputs(path))
    return problem.input_reader().from_file(path, encoding)


def decode_inputs(decoder: Decoder, inputs: Iterable[Input]) -> Iterator[tuple[Input, Decoded]]:
    """Yields each input with its decoded prediction, in order."""
    given, ahead = itertools.tee(inputs)
    decoded = decoder.decode_inputs(each.raw for each in ahead)
    return ((each, record) for record, each in zip(decoded, given, strict=True))


def write(
    results: Iterable[tuple[Input, Decoded]],
    settings: Values,
    path: str | None,
    in_run: bool = False,
) -> None:
    """Writes a record or a line for each input. A file appears only once it is complete.

    Args:
        results: The inputs with their predictions.
        settings: The decode hparams.
        path: The file to write, whose name chooses the format, or None for standard output.
        in_run: Whether t2x chose the path, inside a run directory.
    """
    count, top_k = 0, settings.top_k

    def counted() -> Iterator[tuple[Input, Decoded]]:
        nonlocal count
        for given, decoded in results:
            count += 1
            if is_picture(decoded["outputs"]):
                decoded = {"outputs": _save_picture(decoded["outputs"], path, count, in_run)}
            yield given, decoded

    if writer := path and not _is_stream(Path(path)) and record_files.writer_for(Path(path)):
        with ownership.writing(Path(str(path)), _FLAG, known=["*"] * in_run) as partial:
            writer((record_files.record_of(*each, top_k) for each in counted()), partial, top_k)
    else:
        with _opened(path, in_run) as file:
            lines = (as_line(decoded, settings) for _, decoded in counted())
            file.writelines(f"{escaped(line) if file.isatty() else line}\n" for line in lines)
    if path:
        log.info(f"Wrote {count:,} {'records' if writer else 'lines'} to {path}")


def decode_file(
    decoder: Decoder, options: DecodeOptions, target: str | None, encoding: str | None
) -> Scores:
    """Decodes --decode_from_file or standard input. Returns the scores on --decode_reference."""
    problem, settings, in_run = (
        decoder.problem,
        decoder.decode_hparams,
        target != options.decode_to_file,
    )
    name = options.decode_from_file or "-"
    inputs = inputs_in(problem, download(name) if is_url(name) else Path(name), encoding)
    if not options.decode_reference:
        write(decode_inputs(decoder, inputs), settings, target, in_run)
        return {}
    given = list(inputs)
    answers = _read_reference(problem, options.decode_reference, len(given), encoding)
    results = list(decode_inputs(decoder, given))
    write(results, settings, target, in_run)
    pairs = zip(results, answers, strict=True)
    return _score(
        problem,
        [
            {**r, "targets": answer}
            for (each, r), answer in pairs
            if each.raw is not None or answer != ""
        ],
    )


def decode_split(
    decoder: Decoder, split: str, options: DecodeOptions, to_stdout: bool = False
) -> tuple[list[Decoded], Scores]:
    """Decodes a split, and returns its records and scores. It writes to any --decode_to_file."""
    input_fn = EvalInput.of(decoder.problem, EvalSet(f"decode_{split}", split), decoder.hparams)
    target, problem = options.decode_to_file, input_fn.problem
    records = decoder.decode_set(
        input_fn, is_whole=bool(target and record_files.writer_for(Path(target)))
    )
    if target or to_stdout:
        write(
            ((_own_columns(record), record) for record in records), decoder.decode_hparams, target
        )
    scored = records
    if options.decode_reference:
        answers = _read_reference(problem, options.decode_reference, len(records), None)
        scored = [{**r, "targets": answer} for r, answer in zip(records, answers, strict=True)]
    return records, _score(problem, scored, problem.coverage(split))


def unseen_scores(problem: Problem, records: Sequence[Decoded], coverage: Coverage) -> Scores:
    """Returns the scores of the examples whose input is not in the training data, if some are."""
    unseen = [record for n, record in enumerate(records) if n not in coverage.seen]
    scores = problem.score(unseen) if 0 < len(unseen) < len(records) else {}
    return {f"unseen_{name}": value for name, value in scores.items() if isinstance(value, float)}


def examples_of(
    problem: Problem,
    records: Sequence[Decoded],
    losses: Sequence[Sequence[float]] = (),
    step: int = 0,
    scored_on: str = "",
) -> Examples:
    """Returns what is kept of an evaluation's examples, which is nothing if their kind is unknown."""
    description, classes = problem.describe(), Classes(problem.assets, "merge")
    task, first = getattr(description, "task", ""), records[0].get("outputs") if records else None
    if not all({"targets", "outputs"} <= each.keys() for each in records):
        kind = ""
    elif task in ("tagging", "multi_label"):
        kind = task
    elif not all(np.isscalar(each[key]) for each in records for key in ("targets", "outputs")):
        kind = ""
    elif isinstance(first, str):
        kind = "classes" if classes.names else "text"
    elif isinstance(first, int | np.integer) and hasattr(description, "num_classes"):
        kind = "classes"
    else:
        kind = "numbers" if isinstance(first, float | np.floating) else ""

    def name_of(label: object) -> str:  # A reference may spell a class in another way.
        return str(label) if (n := classes.find(str(label))) is None else classes.names[n]

    def row(record: Decoded) -> Decoded:
        inputs, convert = record.get("inputs"), {"classes": name_of, "numbers": float}.get(kind)
        kept = {
            name: convert(record[name]) if convert else record[name]
            for name in ("targets", "outputs")
        }
        kept["inputs"] = (
            "" if inputs is None or is_picture(inputs) else as_text(inputs)[:_KEPT_CHARACTERS]
        )
        if isinstance(probabilities := record.get("probabilities"), Mapping):
            kept["probabilities"] = {
                k: v for k, v in probabilities.items() if v >= _LEAST_PROBABILITY
            }
        return kept

    return Examples(kind, list(map(row, records)) if kind else [], losses, step, scored_on)


def caveats(coverage: Coverage) -> str:
    """Returns the sentences to print after a set's scores."""
    notes = [f"{len(coverage.seen):,} of its inputs are in the training data too"] * bool(
        coverage.seen
    )
    if absent := coverage.absent_classes:
        more = f" and {len(absent) - 10:,} more" * (len(absent) > 10)
        notes.append(
            f"It has no example of {', '.join(repr(name[:40]) for name in absent[:10])}{more}"
        )
    return "".join(f"  {note}." for note in notes)


def _own_columns(record: Decoded) -> Input:
    inputs = record.get("inputs")
    columns = dict(inputs) if isinstance(inputs, dict) else {"inputs": inputs}
    columns["targets"] = record.get("targets")
    return Input({k: v for k, v in columns.items() if not is_picture(v)}, raw=True)


def _read_reference(problem: Problem, path: str, count: int, encoding: str | None) -> list[Any]:
    if not problem.has_metrics:
        raise UsageError(
            f"The problem {problem.name} has no score(). Leave out --decode_reference."
        )
    answers = problem.input_reader().references(Path(path), encoding)
    if len(answers) != count or not count:
        raise UsageError(
            f"{path} has {len(answers):,} answers for {count:,} inputs. Give one for each."
        )
    return answers


def _score(problem: Problem, records: list[Decoded], coverage: Coverage | None = None) -> Scores:
    coverage = coverage or Coverage()
    if scores := {**problem.score(records), **unseen_scores(problem, records, coverage)}:
        log.info(f"Scores: {figures(scores)}{caveats(coverage)}")
    if scores and (lines := class_lines(examples_of(problem, records))):
        log.info("\n  ".join(["Classes:", *lines]))
    return scores


def _save_picture(picture: np.ndarray, listing: str | None, number: int, in_run: bool) -> str:
    if listing is None:
        raise UsageError("The outputs are pictures. Give --decode_to_file; they go beside it.")
    path = Path(f"{listing}-{number}.png")
    with ownership.writing(path, _FLAG, known=["*"] * in_run) as partial:
        partial.write_bytes(side_by_side([picture]))
    return str(path)


def check_destination(path: str | None) -> None:
    """Refuses a --decode_to_file that cannot be written, before any time is spent on decoding."""
    if path and Path(path).is_dir():
        raise UsageError(f"--decode_to_file: {path} is a folder. Name a file.")
    if path and not _is_stream(Path(path)):
        ownership.check_replaceable(Path(path).resolve(), _FLAG)


def _is_stream(path: Path) -> bool:
    """Returns whether `path` is a device, a pipe or an open descriptor such as /dev/stdout."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", str(path))
    return bool(is_descriptor) or (path.exists() and not path.is_file())


@contextlib.contextmanager
def _opened(path: str | None, in_run: bool) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        sys.stdout.flush()
    elif _is_stream(Path(path)):
        with open(path, "a", encoding="utf-8") as file:
            yield file
    else:
        writing = ownership.writing(Path(path), _FLAG, known=["*"] * in_run)
        with writing as partial, partial.open("w", encoding="utf-8") as file:
            yield file

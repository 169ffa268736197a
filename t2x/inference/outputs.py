"""Decodes files and splits, and writes each decoded example as one line of text."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from t2x.config.hparams import Values
from t2x.config.options import DecodeOptions, EvalSet
from t2x.data.problem import Problem
from t2x.data.files import read_lines
from t2x.data.types import Decoded, RawInput, Scores
from t2x.errors import UsageError
from t2x.inference.decoder import Decoder, has_prediction_metrics
from t2x.inference.inputs import EvalInput
from t2x.run_dir.qualitative import as_text, is_picture, side_by_side
from t2x.system import ownership
from t2x.system.console import figures, log

_FLAG = "--decode_to_file"
_BREAKS = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def as_line(record: Decoded, settings: Values) -> str:
    """Formats a record's output as one line.

    Tabs separate the beams that `return_beams` adds and the scores that `write_beam_scores` adds.
    """
    cells = []
    for each in record.get("beams", [record]):
        cells.append(_BREAKS.sub(" ", as_text(each["outputs"])))
        if settings.write_beam_scores and "score" in each:
            cells.append(f"{each['score']:.4f}")
    return "\t".join(cell.replace("\t", " ") for cell in cells) if cells[1:] else cells[0]


def write_lines(
    records: Iterable[Decoded], settings: Values, path: str | None, in_run: bool = False
) -> None:
    """Writes a line for each record. A file appears only once it is complete.

    Args:
        records: The decoded examples.
        settings: The decode hparams.
        path: The file to write, or None for standard output.
        in_run: Whether t2x chose the path, inside a run directory.
    """
    with _opened(path, in_run) as file:
        count = 0
        for record in records:
            if is_picture(record["outputs"]):
                record = {"outputs": _save_picture(record["outputs"], path, count + 1, in_run)}
            file.write(as_line(record, settings) + "\n")
            count += 1
    if path:
        log.info(f"Wrote {count:,} lines to {path}")


def decode_file(decoder: Decoder, options: DecodeOptions, target: str | None) -> Scores:
    """Decodes --decode_from_file or standard input. Returns the scores on --decode_reference."""
    problem, path = decoder.problem, Path(options.decode_from_file or "-")
    settings, in_run = decoder.decode_hparams, target != options.decode_to_file
    inputs: Iterable[RawInput] = problem.read_inputs(path)
    if not options.decode_reference:
        write_lines(decoder.decode_inputs(inputs), settings, target, in_run)
        return {}
    inputs = list(inputs)
    answers = _read_reference(problem, options.decode_reference, len(inputs))
    records = list(decoder.decode_inputs(inputs))
    write_lines(records, settings, target, in_run)
    return _score(problem, records, answers)


def decode_split(
    decoder: Decoder, split: str, options: DecodeOptions, to_stdout: bool = False
) -> tuple[list[Decoded], Scores]:
    """Decodes a split, and returns its records and scores. It writes to any --decode_to_file."""
    input_fn = EvalInput.of(decoder.problem, EvalSet(f"decode_{split}", split), decoder.hparams)
    problem, records = input_fn.problem, decoder.decode_set(input_fn)
    if options.decode_to_file or to_stdout:
        write_lines(records, decoder.decode_hparams, options.decode_to_file)
    reference = options.decode_reference
    answers = _read_reference(problem, reference, len(records)) if reference else None
    return records, _score(problem, records, answers)


def _read_reference(problem: Problem, path: str, count: int) -> list[str]:
    answers = list(read_lines(Path(path)))
    if not has_prediction_metrics(problem):
        raise UsageError(
            f"The problem {problem.name} has no score(). Leave out --decode_reference."
        )
    if len(answers) != count or not count:
        raise UsageError(
            f"{path} has {len(answers):,} lines for {count:,} inputs. Give one answer for each."
        )
    return answers


def _score(problem: Problem, records: list[Decoded], answers: list[str] | None) -> Scores:
    if answers:
        records = [{**r, "targets": answer} for r, answer in zip(records, answers, strict=True)]
    if scores := problem.score(records):
        log.info(f"Scores: {figures(scores)}")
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

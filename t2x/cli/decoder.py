"""t2x-decoder: decodes a file, standard input or a data split, or runs an interactive prompt."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from t2x.cli.exits import command
from t2x.cli.flags import Command, existing_run_dir, options_from_flags
from t2x.config.options import DataOptions, DecodeOptions, DeviceOptions, OptionGroup, option
from t2x.config.overrides import resolve
from t2x.errors import UsageError
from t2x.system import process
from t2x.system.console import escaped, log

if TYPE_CHECKING:
    from t2x.inference.decoder import Decoder
    from t2x.inference.inference_session import InferenceSession


@dataclass(frozen=True)
class DecoderFlags(OptionGroup):
    """Other things to do"""

    decode_interactive: bool = option(
        False, "Decode each line as it is typed. The default on a terminal."
    )
    score_file: str | None = option(
        None, "Write the log-probability of each line of this file: SOURCE<TAB>TARGET.", path=True
    )


COMMAND = Command(
    "t2x-decoder",
    "Decodes with a trained run or a published model: standard input, unless a file or a split is named.",
    [DataOptions, DecodeOptions, DeviceOptions, DecoderFlags],
    shared=("output_dir", "usr_dir", "model", "hparams_set", "hparams", "problem", "pretrained"),
)


@command
def main(argv: Sequence[str]) -> None:
    flag_values, _ = COMMAND.parse(argv)
    is_published = "pretrained" in flag_values
    if is_published and (
        extra := {"output_dir", "checkpoint_path", "decode_split"} & {*flag_values}
    ):
        raise UsageError(
            f"--pretrained runs a model as it is, without a run. Leave out --{min(extra)}."
        )
    run = None if is_published else existing_run_dir(flag_values, or_foreign=True)
    from t2x.cli.settings import load_hparams, load_settings

    settings = load_settings(flag_values, uses_run=not is_published)
    from t2x.data.input_reader import Input
    from t2x.inference.as_published import load_published, published_model_fn
    from t2x.inference.decoder import Decoder
    from t2x.inference.line_scores import log_probabilities
    from t2x.inference.outputs import check_destination, decode_file, decode_split, write
    from t2x.inference.saved import model_fn_for
    from t2x.inference.sessions import LocalRunConfig
    from t2x.run_dir.choice import checkpoint_to_predict_with

    process.keep_freed_memory()
    options = settings.decode
    check_destination(options.decode_to_file)
    model_fn = (
        model_fn_for(run, settings, load_hparams(settings.run))
        if run
        else published_model_fn(settings)
    )
    config = LocalRunConfig(str(run.path if run else model_fn.problem.assets), settings.devices)

    def load(inference: "InferenceSession") -> None:
        if run is None:
            return load_published(inference, model_fn)
        with checkpoint_to_predict_with(run, options.checkpoint_path) as checkpoint:
            inference.restore(checkpoint)

    if path := options_from_flags(DecoderFlags, flag_values).score_file:
        if options.decode_split or options.decode_from_file or options.decode_reference:
            raise UsageError("--score_file decodes nothing. Leave out the flags that name inputs.")
        if path == options.decode_to_file:
            raise UsageError(f"--decode_to_file would overwrite {path}. Name another.")
        results = (
            (Input({}, score), {"outputs": "" if score is None else f"{score:.6f}"})
            for score in log_probabilities(model_fn, config, load, Path(path))
        )
        return write(results, model_fn.decode_hparams, options.decode_to_file)
    if options.decode_split:
        model_fn.problem.prepare(model_fn.problem.assets)
    decoder = Decoder(model_fn, config)
    load(decoder.inference)
    interactive = flag_values.get("decode_interactive", sys.stdin.isatty())
    if options.decode_split:
        decode_split(decoder, options.decode_split, options, to_stdout=True)
    elif interactive and not (options.decode_from_file or options.decode_to_file):
        _decode_interactively(decoder)
    else:
        # A new file need not have the training data's encoding, and would be misread in silence.
        known = model_fn.problem.options.values()
        given = resolve(flag_values.get("problem_options", ""), known, "problem option")
        encoding = given.get("encoding", "" if "encoding" in known else None)
        decode_file(decoder, options, options.decode_to_file, encoding)


def _decode_interactively(decoder: "Decoder") -> None:
    from t2x.inference.outputs import as_line

    problem, earlier = decoder.problem, None
    log.info("Type an input and press Enter. Ctrl-D ends.")
    while True:
        try:
            raw = problem.parse_input(input("> " if sys.stdin.isatty() else ""), Path("-"), 1)
            if raw is not None and earlier:
                raw = problem.follow_up(*earlier, raw)
            record = next(decoder.decode_inputs([raw]))
            earlier = earlier if raw is None else (raw, record["outputs"])
            is_reply = getattr(problem.describe(), "task", "") == "chat" and "beams" not in record
            lines = (
                record["outputs"].split("\n")
                if is_reply
                else [as_line(record, decoder.decode_hparams)]
            )
            print(*map(escaped, lines), sep="\n", flush=True)
        except UsageError as error:
            log.warning(str(error))
        except EOFError:
            return


if __name__ == "__main__":
    raise SystemExit(main())

"""Decodes with a run's checkpoints, and writes the predictions into the run directory."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path

from t2x.config.hparams import DECODE_DEFAULTS
from t2x.config.options import DecodeOptions
from t2x.config.overrides import resolve
from t2x.decoding.from_hparams import cut_counts
from t2x.errors import UsageError
from t2x.estimator.types import Scores
from t2x.experiment.run_config import RunConfig
from t2x.inference import outputs
from t2x.inference.decoder import Decoder
from t2x.modeling.class_model_fn import ClassModelFn
from t2x.modeling.model_fn import BaseModelFn
from t2x.run_dir.checkpoints import Checkpoint
from t2x.run_dir.qualitative import PredictionWriter
from t2x.run_dir.recorder import Recorder
from t2x.system.console import log
from t2x.system.urls import is_url

# What a schedule does with one checkpoint. It returns the scores, if there are any.
CheckpointJob = Callable[[Checkpoint, Recorder], Scores]


class Prediction:
    """Holds the prediction graph, which evaluation and the decoding schedules share.

    Attributes:
        model_fn: The run's model, with the decode hparams in force.
        writer: Writes predictions in the background.
    """

    def __init__(self, model_fn: BaseModelFn, config: RunConfig, options: DecodeOptions) -> None:
        self.model_fn, self._config, self._options = model_fn, config, options
        self._folder = Path(config.model_dir) / "decode"
        self._decoder: Decoder | None = None
        self.writer = PredictionWriter()

    @property
    def decoder(self) -> Decoder:
        """The prediction graph. It is built on first use."""
        self._decoder = self._decoder or Decoder(self.model_fn, self._config)
        return self._decoder

    @functools.cached_property
    def is_possible(self) -> bool:
        """Whether the model has a prediction mode. A plain model_fn is called to find out."""
        if self.model_fn.can_predict is not None:
            return self.model_fn.can_predict
        try:
            return bool(self.decoder)
        except Exception as error:  # A model_fn that was written only to train may fail in any way.
            log.warning(
                f"No scores from decoding: the model_fn fails in PREDICT mode with {error!r}"
            )
            return False

    @property
    def can_choose_alpha(self) -> bool:
        """Whether this is a beam search with a length penalty that nobody has set."""
        model_fn = self.model_fn
        if not isinstance(model_fn, ClassModelFn) or model_fn.hparams.pretrained_from:
            return False
        given = resolve(self._options.decode_hparams, DECODE_DEFAULTS, "decode hparam")
        settings, is_set = (
            model_fn.decode_hparams,
            "alpha" in given | model_fn.problem.decode_defaults(),
        )
        has_beams = settings.beam_size > 1 and not settings.sampling_temp
        return has_beams and not is_set and bool(cut_counts(self.decoder.inference.graph))

    def use_defaults(self, chosen: Mapping[str, object]) -> None:
        """Decodes from now on with these decode hparams, apart from those that the user gave."""
        changed = self.model_fn.with_decoding(self._options.decode_hparams, chosen)
        if changed.decode_hparams != self.model_fn.decode_hparams:
            self.close()
            self.model_fn = changed

    def job(self, needs_file: bool = False) -> CheckpointJob:
        """Returns the job that decodes --decode_from_file, or else --decode_split.

        Raises:
            UsageError: If the input file is missing or the output file cannot be written, so that
                a schedule fails before it trains.
        """
        options, path = self._options, self._options.decode_from_file
        if (path or needs_file) and not (path and (is_url(path) or Path(path).exists())):
            raise UsageError(
                f"Cannot read {path or 'the inputs'}. Give a file as --decode_from_file."
            )
        outputs.check_destination(options.decode_to_file)
        return self._decode_file if path else self.split_job(options.decode_split or "eval")

    def split_job(self, split: str) -> CheckpointJob:
        """Returns the job that writes a split's predictions under decode/ and scores them."""
        return functools.partial(self._decode_split, split=split)

    def close(self) -> None:
        """Frees the session."""
        if self._decoder:
            self._decoder.inference.close()
        self._decoder = None

    def _decode_split(self, checkpoint: Checkpoint, recorder: Recorder, split: str) -> Scores:
        step, name, folder = checkpoint.step, f"decode_{split}", self._folder / split
        self.decoder.inference.restore(checkpoint)
        records, scores = outputs.decode_split(self.decoder, split, self._options)
        self.writer.write(folder, step, records, recorder.events(name))
        log.info(f"Decoded {len(records):,} examples to {folder}/step-{step}.jsonl")
        if scores:
            recorder.record(step, name, scores)
        return scores

    def _decode_file(self, checkpoint: Checkpoint, recorder: Recorder) -> Scores:
        in_run = self._folder / "file" / f"step-{checkpoint.step}.txt"
        target = self._options.decode_to_file or str(in_run)
        self.decoder.inference.restore(checkpoint)
        encoding = self.model_fn.problem.options.get("encoding")
        if scores := outputs.decode_file(self.decoder, self._options, target, encoding):
            recorder.record(checkpoint.step, "decode_file", scores)
        return scores

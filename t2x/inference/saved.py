"""Rebuilds a trained run's model and problem from its directory alone."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from t2x import estimator, registry
from t2x.config import plugins, user_code
from t2x.config.catalog import Catalog
from t2x.config.gin_files import other_bindings
from t2x.config.gin_scope import GinBindings, hide_configurables
from t2x.config.hparams import HParams
from t2x.config.options import DataOptions, DecodeOptions, RunOptions, Settings
from t2x.config.overrides import Overrides
from t2x.data.thresholds import Thresholds
from t2x.modeling.create import model_fn_class
from t2x.modeling.model_fn import BaseModelFn
from t2x.run_dir.checkpoints import Checkpoints
from t2x.run_dir.directory import RunDir
from t2x.tasks.lookup import make_problem


def model_fn_for(run: RunDir, settings: Settings, hparams: HParams) -> BaseModelFn:
    """Returns the model_fn, with a problem that uses the run's own assets. No data is generated."""
    names = settings.run
    problem = make_problem(str(names.problem), settings.data, run.assets)
    problem.assets = run.assets if run.assets.exists() else None
    problem.thresholds = Thresholds.load(run.path)
    model = registry.model(str(names.model))
    kind, given = model_fn_class(model), settings.decode.decode_hparams
    newest, decoding = Checkpoints(run.path).newest(), kind.parse_decode_hparams("")
    seed, notes = names.random_seed or 0, newest.notes() if newest else {}
    model_fn = kind(model, hparams.freeze(), problem, seed, decoding, checkpoint_notes=notes)
    return model_fn.with_decoding(given, run.chosen_decoding())


def saved_model_fn(run: RunDir, decode_overrides: Overrides = "") -> BaseModelFn:
    """Returns the model and problem as they were trained. Call it inside `run_code(run)`."""
    record = run.required_record()
    settings = Settings(
        RunOptions(record["model"], problem=record["problem"], random_seed=record["random_seed"]),
        DataOptions(**record["data"]),
        decode=DecodeOptions([record["decode_hparams"], decode_overrides]),
    )
    return model_fn_for(run, settings, run.hparams(with_secrets=True))


@contextlib.contextmanager
def opened_run(
    run: RunDir, decode_overrides: Overrides = ""
) -> Iterator[tuple[BaseModelFn, GinBindings]]:
    """Yields a run's model_fn and gin bindings. Its code and those bindings are in force meanwhile."""
    with run_code(run):
        bindings = GinBindings(other_bindings(run.config))
        with bindings.active():
            yield saved_model_fn(run, decode_overrides), bindings


@contextlib.contextmanager
def run_code(run: RunDir) -> Iterator[None]:
    """Imports the run's --usr_dir, and makes its names win over any others inside the block.

    Another run's code may use the same module names, registered names or gin configurables. If so,
    the process gets its earlier ones back after the block. If not, the import stays.
    """
    record = run.required_record()
    plugins.import_installed()
    usr_dir = record["usr_dir"]
    is_registered = (
        record["model"] in registry.MODELS.names()
        and record["problem"] in registry.PROBLEMS.names()
    )
    # Code that has moved is not an error if the program has imported it from its new place.
    if not usr_dir or (is_registered and not Path(usr_dir).exists()):
        yield
        return
    estimator.install()
    with contextlib.ExitStack() as undo:
        if others := user_code.hide_other_code(usr_dir, undo):
            hide_configurables(others, undo)
        modules, entries = set(sys.modules), [each.entries() for each in registry.CATALOGS]
        with Catalog.overriding():
            user_code.import_usr_dir(usr_dir)
        pairs = list(zip(registry.CATALOGS, entries, strict=True))
        if others or any(catalog.has_replaced(earlier) for catalog, earlier in pairs):
            undo.callback(user_code.forget, set(sys.modules) - modules)
            for catalog, earlier in pairs:
                undo.callback(catalog.restore, earlier)
        yield

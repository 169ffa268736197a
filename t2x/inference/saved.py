"""A trained run's model and problem, rebuilt from its directory alone."""

from t2x import estimator, registry
from t2x.data.lookup import make_problem
from t2x.hparams import HParams, decode_hparams
from t2x.modeling.recipe import Recipe
from t2x.options import DataOptions, DecodeOptions, RunOptions, Settings
from t2x.overrides import Overrides
from t2x.run_dir.directory import RunDir
from t2x.run_dir.gin_config import restore_other_bindings
from t2x.user_code import import_plugins, import_usr_dir


def recipe_for(run: RunDir, settings: Settings, hparams: HParams) -> Recipe:
    """The model on the run's own assets, with no data generated."""
    names = settings.run
    problem = make_problem(str(names.problem), settings.data, run.assets)
    problem.assets = run.assets if run.assets.exists() else None
    decoding = decode_hparams(settings.decode.decode_hparams)
    return Recipe(
        registry.model(str(names.model)),
        hparams.freeze(),
        problem,
        names.random_seed or 0,
        decoding,
    )


def saved_recipe(run: RunDir, decode_overrides: Overrides = "") -> Recipe:
    """As it was trained. Imports the run's --usr_dir if its names are not yet registered."""
    record = run.required_record()
    import_plugins()
    known = (
        record["model"] in registry.MODELS.names()
        and record["problem"] in registry.PROBLEMS.names()
    )
    if record["usr_dir"] and not known:
        estimator.install()
        import_usr_dir(record["usr_dir"])
    restore_other_bindings(run.config)
    settings = Settings(
        RunOptions(record["model"], problem=record["problem"], random_seed=record["random_seed"]),
        DataOptions(**record["data"]),
        decode=DecodeOptions([record["decode_hparams"], decode_overrides]),
    )
    return recipe_for(run, settings, run.hparams())

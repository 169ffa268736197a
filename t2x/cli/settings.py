"""Merges a run's settings from all their sources.

From the lowest priority to the highest, they are the defaults, the saved run, gin files, gin
parameters and flags.
"""

import dataclasses
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gin

from t2x import registry
from t2x.config import gin_files, plugins
from t2x.config.hparams import DEFAULTS, HParams, copy_as_set, override, saved_form
from t2x.config.options import GROUPS, RunOptions, Settings, absolute
from t2x.config.overrides import resolve
from t2x.config.plugins import Bindings
from t2x.config.user_code import import_usr_dir
from t2x.errors import UsageError
from t2x.run_dir.directory import RunDir
from t2x.system import url_secrets
from t2x.system.console import log

_Source = Path | str | Bindings

_ACCUMULATING_OPTIONS = ("hparams", "problem_options", "decode_hparams")
# Changing the hparams set or the problem discards the values that belonged to the previous one.
_DEPENDENT_OPTIONS = {
    ("run", "hparams_set"): ("run", "saved_hparams"),
    ("run", "problem"): ("data", "problem_options"),
}
_NAMES = [("run", "model"), ("run", "hparams_set"), ("run", "problem")]
_LENGTH_OPTIONS = {("train", "train_steps"), ("train", "train_epochs")}


def load_settings(
    flag_values: Mapping[str, Any], uses_run: bool = True, adds_code: bool = False
) -> Settings:
    """Imports the user's code and returns the merged settings.

    Args:
        flag_values: The flags that were given, by name.
        uses_run: Whether to read the saved configuration of the run directory, if it has one.
        adds_code: Whether a --usr_dir without models or problems adds to the run's own.
    """
    sources: list[_Source] = [
        *map(gin_files.find_gin_file, flag_values.get("gin_file", ())),
        *flag_values.get("gin_param", ()),
    ]
    flags = {
        (key, field.name): flag_values[field.name]
        for key, group in GROUPS.items()
        for field in dataclasses.fields(group)
        if field.name in flag_values
    }
    from t2x import estimator

    estimator.install()
    plugins.import_installed()
    # Gin is parsed twice. It may set usr_dir, whose code defines names that it also binds.
    run_options = _run_options(sources, flags)
    earlier = registry.MODELS.entries(), registry.PROBLEMS.entries()
    if run_options.usr_dir:
        import_usr_dir(run_options.usr_dir)
    adds_code &= earlier == (registry.MODELS.entries(), registry.PROBLEMS.entries())
    if uses_run and (output_dir := run_options.output_dir or _default_output_dir(run_options)):
        run = RunDir(output_dir)
        flags["run", "output_dir"] = str(run.path)
        foreign = None if run.record() else run.foreign
        if foreign or run.record():
            sources = [foreign.bindings() if foreign else run.config, *sources]
            if not run_options.usr_dir and (usr_dir := _run_options(sources, flags).usr_dir):
                import_usr_dir(usr_dir)
            elif adds_code and (own := (run.record() or {}).get("usr_dir")) and Path(own).exists():
                import_usr_dir(own)
            if foreign:
                sources[0] = foreign.bindings(_run_options(sources, flags))
    merged = _merge(sources, flags, lenient=False)
    merged.update(gin_files.bound_objects())
    settings = Settings(**{key: _build_options(key, merged) for key in GROUPS})
    from t2x.pretrained.published import model_name

    names = plugins.qualified(settings.run, settings.data)
    problem = names.pretrained and names.problem and registry.problem(names.problem)
    if (own := getattr(problem, "fine_tuned_as", None)) and not names.hparams_set:
        names = dataclasses.replace(names, model=names.model or own[0], hparams_set=own[1])
    if names.pretrained and not names.model:
        names = dataclasses.replace(names, model=model_name(names.pretrained))
    return dataclasses.replace(settings, run=names)


def load_hparams(run_options: RunOptions) -> HParams:
    """Returns the hparams set, overridden by the run's saved values and then by --hparams."""
    if run_options.model:
        registry.model(run_options.model)  # Raises for an unknown model.
    if (name := run_options.pretrained) and not _started_from(name, run_options):
        from t2x.pretrained.published import pretrained_hparams

        return pretrained_hparams(name, run_options.hparams, run_options.hparams_set)
    if not (run_options.model and (run_options.hparams_set or run_options.saved_hparams)):
        missing = "hparams_set" if run_options.model else "model"
        raise UsageError(
            f"Give --{missing}, --pretrained, a --gin_file, or the --output_dir of an existing run."
            " t2x-trainer --registry_help lists the names."
        )
    saved = dict(run_options.saved_hparams or {})
    set_name = run_options.hparams_set
    uses_set = set_name and (not saved or set_name in registry.HPARAMS_SETS)
    defined = registry.hparams(str(set_name)).values() if uses_set else {}
    # The set decides the type of an override, and the saved run decides the other values.
    overrides = resolve(run_options.hparams, {**DEFAULTS, **saved, **defined}, "hparam")
    kept = [
        f"{name}={value!r}"
        for name, value in saved.items()
        if defined.get(name) not in (None, value) and name not in overrides
    ]
    if kept:
        log.info(f"Saved hparams that differ from {run_options.hparams_set}'s: {', '.join(kept)}")
    hparams = copy_as_set(HParams(**{**defined, **saved}), set_name if uses_set else None)
    return override(hparams, overrides)


def require_secrets(settings: Settings, hparams: HParams | None) -> None:
    """Refuses to hand the user's own code a URL that was saved without its secret."""
    given = settings.data.problem_options
    layers = list(given) if isinstance(given, list | tuple) else [given]
    values: list[object] = [saved_form(hparams) if hparams else {}, gin.config_str()]
    for number, layer in enumerate(layers, 1):
        if isinstance(layer, Mapping):  # A saved value does not count if a flag replaces it.
            values += [
                v for k, v in layer.items() if all(k not in each for each in layers[number:])
            ]
        else:
            values.append(layer)
    url_secrets.require("\n".join(map(str, values)))


def _started_from(name: str, run_options: RunOptions) -> bool:
    """Returns whether the saved hparams are those of a published model, which may be gone by now."""
    return (run_options.saved_hparams or {}).get("pretrained_from") in (name, absolute(name))


def _run_options(sources: Sequence[_Source], flags: Bindings) -> RunOptions:
    return _build_options("run", _merge(sources, flags, lenient=True))


def _build_options(key: str, merged: Bindings) -> Any:
    values = {name: value for (group, name), value in merged.items() if group == key}
    return GROUPS[key](
        **{
            name: value if name in gin_files.OBJECT_OPTIONS else gin_files.evaluate(value)
            for name, value in values.items()
        }
    )


def _merge(sources: Sequence[_Source], flags: Bindings, lenient: bool) -> Bindings:
    gin.clear_config()
    merged: Bindings = {}
    for source in [*sources, flags]:
        layer = dict(source) if isinstance(source, dict) else gin_files.parse(source, lenient)
        for key in _NAMES:  # A run goes on with a plug-in's entry if it began with that.
            if isinstance(layer.get(key), str) and str(merged.get(key)).endswith(f".{layer[key]}"):
                layer[key] = merged[key]
        if _LENGTH_OPTIONS & set(
            layer
        ):  # A length in steps replaces one in epochs, and the reverse.
            merged = {key: value for key, value in merged.items() if key not in _LENGTH_OPTIONS}
        for name, dependent in _DEPENDENT_OPTIONS.items():
            if layer.get(name) and merged.get(name) not in (None, layer[name]):
                merged.pop(dependent, None)
        for key, value in layer.items():
            merged[key] = (
                [*merged.get(key, ()), value] if key[1] in _ACCUMULATING_OPTIONS else value
            )
    return merged


def _default_output_dir(run_options: RunOptions) -> str | None:
    if run_options.pretrained and run_options.problem:
        return f"runs/{Path(absolute(run_options.pretrained)).name}-{run_options.problem}"
    if run_options.pretrained and not run_options.hparams_set:
        raise UsageError("--pretrained needs a --problem, such as classify_text or translate_text.")
    if not (run_options.model and run_options.hparams_set):
        return None
    problem = (
        run_options.problem
        or load_hparams(dataclasses.replace(run_options, saved_hparams=None)).problem
    )
    return f"runs/{run_options.model}-{run_options.hparams_set}-{problem}"


def show_registry() -> None:
    """Prints every registered name with its description."""
    for catalog in registry.CATALOGS:
        print(f"{catalog.kind.capitalize()}s:".replace("ys:", "ies:"))
        for name in catalog.names():
            print(f"  {name:<32} {catalog.describe(name)}".rstrip())
        for heading, names in catalog.names_of_plugins().items():
            print(f"  {heading}:")
            print(
                textwrap.indent(textwrap.fill(" ".join(names), 96, break_long_words=False), "    ")
            )
        print()
    print("Gin files:")
    for file in sorted(gin_files.BUILT_IN_FOLDER.glob("*.gin")):
        print(f"  {file.stem:<32} {file.read_text('utf-8').splitlines()[0].lstrip('# ')}")

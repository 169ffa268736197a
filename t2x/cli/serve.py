"""t2x-serve: answers HTTP requests with a trained run."""

import gc
import os
import re
import socket
from collections.abc import Sequence

from t2x.cli.exits import command
from t2x.cli.flags import Command, existing_run_dir, options_from_flags
from t2x.config.options import DeviceOptions
from t2x.errors import UsageError, require
from t2x.serving.options import ServeOptions, is_loopback
from t2x.system import process
from t2x.system.console import log

_TOKEN = "T2X_SERVE_TOKEN"
COMMAND = Command(
    "t2x-serve",
    "Serves a run with TensorFlow Serving's REST API, and a chat or embedding run also with OpenAI's.\n"
    f"If the variable {_TOKEN} is set, clients must send it as a bearer token.",
    [ServeOptions, DeviceOptions],
    shared=(
        *("output_dir", "usr_dir", "model", "hparams_set", "hparams", "problem", "problem_options"),
        *("data_dir", "decode_hparams", "checkpoint_path"),
    ),
)


@command
def main(argv: Sequence[str]) -> None:
    flag_values, _ = COMMAND.parse(argv)
    options, token = (
        options_from_flags(ServeOptions, flag_values),
        os.environ.get(_TOKEN, "").strip(),
    )
    if not (token or is_loopback(options.host)):
        raise UsageError(
            f"With --host={options.host}, other machines could use the model. Set the variable {_TOKEN}"
            " to a long random text, which clients must then send as 'Authorization: Bearer TOKEN'."
        )
    if not re.fullmatch(r"[\w.-]+", options.model_name):
        raise UsageError(
            "--model_name is part of a URL. Use only letters, digits, '_', '.' and '-'."
        )
    which = flag_values.get("checkpoint_path")
    if options.follow and which not in (None, "best", "latest"):
        raise UsageError(f"--follow cannot leave --checkpoint_path={which}. Give best or latest.")
    run = existing_run_dir(flag_values, or_foreign=True)
    for library in ("starlette", "uvicorn", "prometheus_client"):
        require(library, "serve")
    with _bound(options) as listener:
        process.import_tensorflow()
        from t2x.cli.settings import load_hparams, load_settings
        from t2x.inference.saved import model_fn_for
        from t2x.inference.sessions import LocalRunConfig
        from t2x.serving.app import create_app, serve
        from t2x.serving.engine import Engine
        from t2x.serving.following import Follower
        from t2x.serving.service import Service

        process.keep_freed_memory()
        settings = load_settings(flag_values)
        model_fn = model_fn_for(run, settings, load_hparams(settings.run))
        config = LocalRunConfig(str(run.path), settings.devices)
        engine = Engine(model_fn, config, options.max_queue, options.max_input_tokens)
        follower = Follower(engine, run, which)
        if options.follow:
            follower.follow(options.follow_secs)
        app, host = create_app(Service(engine, options), token), options.host
        gc.freeze()  # Otherwise a collection would scan the whole graph while requests wait.
        listener.listen(2048)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info(
            f"Serving at {address}/v1/models/{options.model_name}:predict. Try it at {address}"
        )
        serve(app, listener)


def _bound(options: ServeOptions) -> socket.socket:
    """Takes the port before the model is loaded, so that a port in use is reported at once."""
    # With the protocol named, asyncio sends small answers without delay.
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((options.host, options.port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise UsageError(
            f"Cannot listen on {options.host}, port {options.port}: {error}. Choose another --host or --port."
        ) from error
    return listener


if __name__ == "__main__":
    raise SystemExit(main())

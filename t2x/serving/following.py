"""Loads a run's checkpoint into the server, and goes on to each new best one."""

import contextlib
import threading
import time

from t2x.data.thresholds import Thresholds
from t2x.inference import samples
from t2x.run_dir.checkpoints import Checkpoints
from t2x.run_dir.choice import checkpoint_to_predict_with
from t2x.run_dir.directory import RunDir
from t2x.serving.engine import Engine
from t2x.system import storage
from t2x.system.console import log


class Follower:
    """Keeps an engine's weights those that `t2x-decoder` would use with the checkpoint `which`."""

    def __init__(self, engine: Engine, run: RunDir, which: str | None) -> None:
        self._engine, self._run, self._which = engine, run, which
        self._assets, self._state = self._digest_assets(), self._current_state()
        self._load()
        # TensorFlow optimizes a graph when it first runs, which no request should wait for.
        for batch in [] if engine.streams else samples.load(run.path)[:1]:
            with contextlib.suppress(Exception):  # A request that fails in this way will say why.
                engine.decoder.decode_batch(samples.to_predict_from(engine.problem, batch))

    def follow(self, seconds: float) -> None:
        """Starts a thread that looks for a new checkpoint at this interval."""

        def work() -> None:
            last_error = ""
            while True:
                time.sleep(seconds)
                try:
                    self._update()
                    last_error = ""
                except Exception as error:  # Whatever happens to the run, the server goes on.
                    if last_error != (last_error := str(error)):
                        log.warning(f"The run's new checkpoint was not loaded: {error}")

        threading.Thread(target=work, daemon=True, name="t2x-follower").start()

    def _update(self) -> None:
        self._run.synchronize()
        if (state := self._current_state()) == self._state or not state[0]:
            return
        if self._digest_assets() != self._assets:
            raise RuntimeError(
                "The run now has other assets, such as its vocabulary. Start the server again."
            )
        self._load()
        self._state = state

    def _load(self) -> None:
        with checkpoint_to_predict_with(self._run, self._which) as checkpoint:
            self._engine.load(checkpoint, Thresholds.load(self._run.path))

    def _current_state(self) -> tuple[object, ...]:
        best, newest = (Checkpoints(each).newest() for each in (self._run.best, self._run.path))
        chosen = newest if self._which == "latest" else best or newest
        return chosen and (chosen.step, chosen.prefix.parent), Thresholds.load(self._run.path)

    def _digest_assets(self) -> dict[str, str]:
        files = (each for each in self._run.assets.rglob("*") if each.is_file())
        return {str(each): storage.digest_file(each) for each in files}

"""A lock in an object store, which needs neither a conditional write nor agreeing clocks.

Each process that wants the lock writes an object of its own, NAME.lease-OWNER, and then lists the
folder. It holds the lock if it sees no other. The holder rewrites its object every few seconds, and
an object that another process has watched stay the same for `EXPIRY_SECONDS` is deleted.
"""

import contextlib
import random
import threading
import time
import uuid
from collections.abc import Iterator

from t2x.errors import RunError, UsageError
from t2x.remote import workspace
from t2x.remote.store import Store
from t2x.system.console import log

MARK = ".lease-"
EXPIRY_SECONDS = 20.0


class Lease:
    """The lock of one name, which has the form FOLDER/NAME, in a store.

    Attributes:
        is_lost: Whether the lock is known to have passed to another process.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._prefix = store, f"{name}{MARK}"
        self._own = self._prefix + workspace.own_folder().name
        self._renewed, self.is_lost, self._renewing = 0.0, False, threading.Lock()

    @contextlib.contextmanager
    def held(self, wait: bool) -> Iterator[None]:
        """Holds the lock. Raises BlockingIOError if another process does and `wait` is false.

        Raises:
            UsageError: If the store's listing does not show when an object is rewritten.
        """
        self._acquire(wait)
        released = threading.Event()
        renewer = threading.Thread(target=self._keep_renewing, args=[released], daemon=True)
        renewer.start()
        try:
            yield
        finally:
            released.set()
            renewer.join()
            with contextlib.suppress(RunError, UsageError):  # Then it expires.
                self._store.delete(self._own)

    def confirm(self) -> None:
        """Makes sure that the lock is still held, and will be for half of the expiry time."""
        if self._age() > EXPIRY_SECONDS / 2:
            self._renew()
        self.check()

    def check(self) -> None:
        """Raises RunError if the lock is known to have passed to another process."""
        if self.is_lost:
            raise RunError(
                f"Another process has taken over {self._store.url}, because this one was out of"
                f" reach for over {EXPIRY_SECONDS:g} s. This one has stopped writing to it."
            )

    def is_held(self) -> bool:
        """Returns whether another process holds the lock. After a kill, this takes a while."""
        return self._watch(self._others())

    def _acquire(self, wait: bool) -> None:
        if self._store.is_http:
            raise self._unsuitable()
        while True:
            if self._watch(others := self._others()):
                if not wait:
                    raise BlockingIOError(self._prefix)
                continue
            self._write()
            if not self._listing().get(self._own):
                self._store.delete(self._own)
                raise self._unsuitable()
            for expired in others:
                self._store.delete(expired)
            if not self._others():
                return
            self._store.delete(self._own)  # Two processes came at once, so both step back.
            time.sleep(random.SystemRandom().uniform(0, 1))

    def _watch(self, others: dict[str, str]) -> bool:
        """Waits until one of these leases is renewed, and returns False if all end or expire."""
        if not all(others.values()):  # A live lease would look expired.
            raise self._unsuitable()
        started, has_logged = time.monotonic(), False
        others = {k: v for k, v in others.items() if not workspace.has_ended(k.split(MARK)[-1])}
        while others:
            waited, now = time.monotonic() - started, self._others()
            if any(now.get(name, version) != version for name, version in others.items()):
                return True
            others = {name: version for name, version in others.items() if name in now}
            if waited > EXPIRY_SECONDS:
                break
            if waited > EXPIRY_SECONDS / 4 and not has_logged:
                log.info(
                    f"Waiting for the lock of a killed process on {self._store.url} to expire."
                )
                has_logged = True
            time.sleep(EXPIRY_SECONDS / 80)
        return False

    def _keep_renewing(self, released: threading.Event) -> None:
        while not released.wait(EXPIRY_SECONDS / 5):
            with contextlib.suppress(RunError, UsageError):  # The next upload reports it.
                self._renew()

    def _renew(self) -> None:
        with self._renewing:
            if self.is_lost or self._store.version(self._own) is None:
                self.is_lost = True
                return
            before = self._renewed
            self._write()
            if time.monotonic() - before > EXPIRY_SECONDS:  # It may have expired meanwhile.
                self.is_lost = bool(self._others())

    def _write(self) -> None:
        started = time.monotonic()
        self._store.write(self._own, uuid.uuid4().hex.encode())
        self._renewed = started

    def _age(self) -> float:
        return time.monotonic() - self._renewed

    def _others(self) -> dict[str, str]:
        found = self._listing()
        return {k: v for k, v in found.items() if k.startswith(self._prefix) and k != self._own}

    def _listing(self) -> dict[str, str]:
        return self._store.versions(self._prefix.rpartition("/")[0])

    def _unsuitable(self) -> UsageError:
        return UsageError(
            f"The store of {self._store.url} does not list an ETag or a modification time for its"
            " objects, so t2x could not keep two processes from writing there at once. Name a local"
            " folder or another store, such as S3."
        )

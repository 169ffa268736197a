"""Downloads a public data file once, and verifies its checksum."""

import hashlib
import logging
import tempfile
from pathlib import Path

from t2x.data.files import open_bytes
from t2x.errors import RunError, UsageError
from t2x.system import storage
from t2x.system.console import log


def fetch(url: str, folder: str | Path, sha256: str) -> Path:
    """Returns the file that `url` names, downloading it unless it is in `folder` already.

    Args:
        url: The file's address.
        folder: Where the file is kept. A copy there may be gzipped or not, and is never replaced.
        sha256: The checksum of the decompressed contents.

    Returns:
        The path of the local file.

    Raises:
        UsageError: If the copy in `folder` has another checksum.
        RunError: If the download fails three times.
    """
    path = Path(folder) / url.rpartition("/")[2]
    plain = path.with_name(path.name.removesuffix(".gz"))
    for local in (plain, plain.with_name(f"{plain.name}.gz")):
        if local.is_file():
            if _digest(local) != sha256:
                raise UsageError(f"{local} has the wrong checksum. Delete it to download it again.")
            return local
    import pooch  # It is slow to import, and most runs download nothing.

    log.info(f"Downloading {url}")
    pooch.get_logger().setLevel(logging.WARNING)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=storage.PARTIAL, dir=path.parent) as scratch:
            cache = pooch.Pooch(scratch, "", {"file": None}, {"file": url}, retry_if_failed=2)
            if _digest(downloaded := Path(cache.fetch("file"))) != sha256:
                raise OSError("the file has the wrong checksum")
            storage.rename(downloaded, path)
    except (OSError, UsageError) as error:
        raise RunError(
            f"Could not download {url}: {error}. Try again, or put {path.name} in {folder}"
            " (--tmp_dir) yourself."
        ) from error
    return path


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with open_bytes(path) as file:
        while block := file.read(1 << 16):
            digest.update(block)
    return digest.hexdigest()

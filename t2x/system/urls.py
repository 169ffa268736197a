"""Recognizes URLs, and maps between a URL and the local path that holds its copy."""

import hashlib
import os
import re
import tempfile
from pathlib import Path

from t2x.errors import UsageError
from t2x.system import url_secrets

_URL = re.compile(r"[A-Za-z][\w+.-]+://")
# The URL that each local folder or prefix stands for, as far as this process has used it.
_ORIGINS: dict[str, str] = {}


def is_url(location: object) -> bool:
    """Returns whether a location starts with a scheme such as `s3://`."""
    return bool(_URL.match(str(location)))


def cache_folder() -> Path:
    """Returns this user's folder for local copies, in the system's temporary folder."""
    folder = Path(tempfile.gettempdir(), f"t2x-{os.getuid()}").resolve()
    folder.mkdir(0o700, exist_ok=True)
    if folder.stat().st_uid != os.getuid():
        raise UsageError(f"{folder} belongs to another user. Set TMPDIR to a folder of your own.")
    return folder


def local_path(location: str) -> Path:
    """Returns the path of a URL's copy in the cache, or a local path as it is. It copies nothing."""
    if not is_url(location):
        return Path(location)
    location = url_secrets.remember(location)
    address, query = split_query(location)
    scheme, _, rest = address.partition("://")
    login = rest[: rest.index("@") + 1] if re.match(r"\*{3}\w*@", rest) else ""
    rest = rest.removeprefix(login)
    root = cache_folder() / "files" / scheme
    # A name keeps its extension and gets no *, so what else tells URLs apart goes into the root's.
    if detail := location if query else login:
        root = root.with_name(f"{scheme}-{hashlib.sha256(os.fsencode(detail)).hexdigest()[:12]}")
    path = Path(os.path.normpath(f"{root}/{rest}"))
    if not path.is_relative_to(root):
        raise UsageError(f"{location} has too many '..' in it. Write the URL without them.")
    if query:
        add_origin(str(path), location)
    else:
        add_origin(f"{root}/", f"{scheme}:///" if rest.startswith("/") else f"{scheme}://{login}")
    return path


def split_query(url: str) -> tuple[str, str]:
    """Returns a URL up to its query, and the query. Outside HTTP, a lone ? is part of a pattern."""
    found = re.search(r"\?" if url.lower().startswith("http") else r"\?(?=[\w.%-]+=|\*{3})", url)
    return (url[: found.start()], url[found.end() :]) if found else (url, "")


def has_copies() -> bool:
    """Returns whether this process works on the copy of any URL."""
    return bool(_ORIGINS)


def add_origin(local: str, url: str) -> None:
    """Records that the paths which start with `local` are copies of those below `url`."""
    _ORIGINS[local] = url


def with_urls(text: object) -> str:
    """Replaces the path of each local copy in a text with its URL, whose secrets are hidden."""
    text = str(text)
    for local, url in list(_ORIGINS.items()):
        text = text.replace(local, url)
    return text

"""Keeps the passwords, tokens and signatures of URLs out of everything that t2x stores or prints.

`hidden` puts `***` in their place. That form names the object, so it is also what t2x compares and
hashes, and it stays the same when the URL is signed again. The whole URL is held only in memory,
from `remember` until `revealed` needs it for a request.
"""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from t2x.errors import UsageError

VARIABLE = "T2X_WHOLE_URLS"

_MARK = r"\*\*\*(?:[0-9a-f]{8})?"
_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,30}"
# A comma ends a URL if another URL, a setting or a path follows, as in `data=URL,examples=8`.
_NEXT_ITEM = rf"{_SCHEME}://|\w+=|[./~]|[^\s,&=]*\.\w+(?![^\s,'\"])"
_URL = re.compile(
    rf"""
    (?P<start>(?P<scheme>{_SCHEME})://?)  # pathlib leaves one slash.
    (?:(?P<user>[^\s/?"]*|[^\s/:@\["]*:(?!\d*(?:/|$))(?:(?!://)[^\s@"])*)@)?
    (?:
        (?P<path>(?:(?!{_SCHEME}://)[^?"\n])*(?=\?[\w.%-]+=|\?{_MARK})|[^\s?",]*(?=\?))
        \?(?P<query>(?:[^\s"'<>,\\]|'(?=[\w%&'])|,(?!{_NEXT_ITEM}))*[^\s"'<>,\\.:;)\]}}])
        |(?P<plain>(?:(?!::)[^\s"'<>,\\\]])*)
    )
    """,
    re.VERBOSE,
)
# Before the @, these schemes have the name of a container, and these may have that of a user.
_NAMES_CONTAINER = ("abfs", "abfss", "az", "wasb", "wasbs", "oci", "github", "hf")
_NAMES_USER = ("sftp", "ssh", "smb", "hdfs", "webhdfs")
# Any other parameter of a query may be a secret.
_PUBLIC = re.compile(r"versionid|version|v|generation|format|alt|raw|dl|download|split|ref", re.I)
# These never say which object is meant.
_SIGNING = re.compile(
    r"x-(amz|goog|oss)-.*|.*(signature|secret|passw(or)?d)|pass|pwd|expires|policy|key-pair-id"
    r"|(aws|oss)accesskeyid|googleaccessid|sig|s[eiprtv]|s[ips][pr]|srt|ss|sk(oid|tid|[estv])",
    re.I,
)
# These do only in a URL that names no file, such as /download?token=...
_TOKEN = re.compile(r".*(token|auth|jwt|hmac|api.?key|access.?key)|exp|expiry|md5", re.I)
_FILE_NAME = re.compile(r".*/[^/]*\.(?!(php|aspx?|ashx|jsp|cgi)$)\w+")
_SETTINGS_FILES = ("run.json", "config.gin", "hparams.json", "t2x_hparams.json", "mixture.json")
_SHORTEST_SECRET = 8

# The whole form of each hidden URL, and of its start up to the host, which covers its neighbours.
_WHOLE: dict[str, str] = {}
_SECRETS: set[str] = set()


def hidden(text: object) -> str:
    """Returns a text with `***` in place of the secrets of each URL in it."""
    return _URL.sub(_hide, str(text))


def hidden_in(value: Any) -> Any:
    """Returns a JSON value with the secrets of the URLs in all of its strings hidden."""
    return in_strings(hidden, value)


def in_strings(change: Callable[[str], str], value: Any) -> Any:
    """Returns a JSON value with `change` applied to each of its strings."""
    if isinstance(value, dict):
        return {in_strings(change, key): in_strings(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [in_strings(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def scrubbed(message: object) -> str:
    """Returns `hidden(message)`, also without a secret that a library has quoted on its own."""
    text = hidden(message)
    for secret in sorted(_SECRETS, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def without_marks(url: str) -> str:
    """Returns a URL with neither its secrets nor the `***` that stand for them."""
    return re.sub(rf"{_MARK}@|[?&]{_MARK}", "", hidden(url))


def remember(text: str, replace: bool = True) -> str:
    """Returns `hidden(text)`, and keeps its URLs for `revealed`.

    Args:
        text: Any text.
        replace: Whether they take the place of URLs of the same objects that were given earlier.
    """
    keep = _WHOLE.__setitem__ if replace else _WHOLE.setdefault
    for url in _URL.finditer(text):
        if (shown := _hide(url)) != url[0]:
            keep(shown, url[0])
            if url["user"] and (start := _up_to_host(_URL.match(shown))) != _up_to_host(url):
                keep(start, _up_to_host(url))
            _SECRETS.update(_secrets_of(url))
    return hidden(text)


def revealed(text: str) -> str:
    """Returns a text with the whole form of each hidden URL that this process has been given."""

    def reveal(url: re.Match[str]) -> str:
        start = _up_to_host(url)
        return _WHOLE.get(url[0]) or _WHOLE.get(start, start) + url[0].removeprefix(start)

    return _URL.sub(reveal, text)


def completed(text: str) -> str:
    """Remembers the whole URLs in what a user gave, and reveals the hidden ones."""
    remember(text)
    return revealed(text)


def require(text: str) -> str:
    """Returns `revealed(text)`. Raises `UsageError` if a URL in it still lacks its secret."""
    if url := lacking(text):
        raise UsageError(
            f"t2x stores no password, token or signature, so it cannot open {url}. Give the whole"
            f" URL again, in the same flag or binding as before, or in the variable {VARIABLE}."
        )
    return revealed(text)


def lacking(text: str) -> str | None:
    """Returns the first hidden URL in a text whose secret this process has not been given."""
    found = (url[0] for url in _URL.finditer(revealed(text)))
    return next((url for url in found if re.search(rf"/{_MARK}@|[?&]{_MARK}$", url)), None)


def environment() -> dict[str, str]:
    """Returns the variable that passes the remembered URLs on to a child process."""
    return {VARIABLE: "\n".join(_WHOLE.values())} if _WHOLE else {}


def copy_file(source: str | Path, target: str | Path) -> None:
    """Copies a file of a run, without the secrets that an earlier release left in its settings."""
    if Path(source).name in _SETTINGS_FILES:
        with contextlib.suppress(UnicodeError):  # An asset of the user's may have such a name.
            Path(target).write_bytes(hidden(Path(source).read_bytes().decode()).encode())
            return
    shutil.copy2(source, target)


def _hide(url: re.Match[str]) -> str:
    user, query, scheme = url["user"], url["query"], url["scheme"].lower()
    path = url["plain"] if query is None else url["path"]
    names_file = bool(_FILE_NAME.fullmatch(path))
    if user and not re.fullmatch(_MARK, user):
        name, _, password = user.partition(":")
        is_public = scheme in _NAMES_USER + _NAMES_CONTAINER and not password
        if not (is_public or scheme == "github"):  # That has OWNER:REPOSITORY there.
            user = _mark([name] if password or not names_file else [])
    # Outside HTTP, a question mark may be part of a pattern.
    is_query = query and (scheme in ("http", "https") or re.match(r"[\w.%-]+=", query))
    if is_query and not re.search(rf"(^|&){_MARK}$", query):
        public, private = _parameters(query)
        telling = [
            each
            for each in private
            if not _SIGNING.fullmatch(name := each.partition("=")[0])
            and not (names_file and _TOKEN.fullmatch(name))
        ]
        query = "&".join([*public, _mark(telling)] if private else public)
    return f"{url['start']}{'' if user is None else f'{user}@'}{path}{f'?{query}' * bool(query)}"


def _mark(telling: list[str]) -> str:
    """Returns `***`, and a short hash of the hidden parts that may tell two objects apart."""
    digest = hashlib.sha256("&".join(sorted(telling)).encode(errors="replace")).hexdigest()
    return f"***{digest[:8]}" if telling else "***"


def _parameters(query: str) -> tuple[list[str], list[str]]:
    """Divides a query's parameters into the public ones and the others."""
    every = query.split("&")
    public = [each for each in every if _PUBLIC.fullmatch(each.partition("=")[0])]
    return public, [each for each in every if each not in public]


def _secrets_of(url: re.Match[str]) -> set[str]:
    name, _, password = (url["user"] or "").partition(":")
    values = [each.partition("=")[2] or each for each in _parameters(url["query"] or "")[1]]
    found = {url["user"] or "", password or name, *values}
    return {each for each in found | set(map(unquote, found)) if len(each) >= _SHORTEST_SECRET}


def _up_to_host(url: re.Match[str] | None) -> str:
    if not (url and url["user"]):
        return ""
    return f"{url['start']}{url['user']}@{(url['plain'] or url['path'] or '').partition('/')[0]}"


remember(os.environ.get(VARIABLE, ""))

"""Decides which requests reach the server, and reads their bodies within its limits."""

import hmac
import json
from typing import Any
from urllib.parse import urlsplit

import anyio
from starlette.requests import ClientDisconnect, Request

from t2x.serving.instances import Refusal
from t2x.serving.options import is_loopback

_BODY_SECONDS = 60


def admit(request: Request, token: str, is_public: bool) -> None:
    """Raises a `Refusal` for another site's page, or if a route that is not public lacks the token."""
    headers = request.headers
    host, origin = headers.get("host", "localhost"), headers.get("origin")
    try:
        # A site can make its own name stand for 127.0.0.1. With a token, that gains it nothing.
        is_rebound = not (token or is_loopback(urlsplit(f"//{host}").hostname or ""))
        is_foreign = origin is not None and urlsplit(origin).netloc != host
    except ValueError:
        raise Refusal(400, "The header Host or Origin is malformed.") from None
    if is_rebound:
        raise Refusal(403, "Without a token, the server answers only to localhost or 127.0.0.1.")
    is_embedded = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if is_foreign or (
        is_embedded and not (is_public and headers.get("sec-fetch-dest") == "document")
    ):
        raise Refusal(403, "A page from another origin may not call this server.")
    scheme, _, given = headers.get("authorization", "").partition(" ")
    has_token = scheme.lower() == "bearer" and hmac.compare_digest(
        given.encode("latin-1"), token.encode()
    )
    if token and not (is_public or has_token):
        raise Refusal(401, "Send the server's token in the header 'Authorization: Bearer TOKEN'.")


async def json_body(request: Request, max_bytes: int) -> tuple[dict[str, Any], int]:
    """Returns the JSON object in a request's body, and the body's size."""
    too_large = Refusal(
        413, f"The body is over the limit of {max_bytes:,} bytes. Send less at a time."
    )
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        with anyio.fail_after(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise too_large
        value = json.loads(body)
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"The body did not arrive within {_BODY_SECONDS} seconds.") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise Refusal(400, "The body must be a JSON object.")
    return value, len(body)

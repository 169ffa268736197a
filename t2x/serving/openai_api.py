"""OpenAI's chat completions and embeddings. A parameter that t2x cannot honour is refused by name."""

import asyncio
import base64
import secrets
import time
from collections.abc import AsyncIterator, Collection
from typing import Any

import numpy as np
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from t2x.inference.records import as_plain, to_json
from t2x.serving.engine import Job
from t2x.serving.generation import Reply
from t2x.serving.instances import Refusal
from t2x.serving.service import Service, json_response

_CHAT = (
    *("messages", "temperature", "top_p", "seed", "stop", "max_tokens", "max_completion_tokens"),
    *("stream", "stream_options"),
)
# Clients often send these with the value at which they ask for nothing.
_NEUTRAL: dict[str, object] = {
    **dict.fromkeys(["frequency_penalty", "presence_penalty", "top_logprobs"], 0),
    **dict.fromkeys(["logprobs", "store"], False),
    "n": 1,
    "logit_bias": {},
    "tools": [],
    "tool_choice": "none",
    "modalities": ["text"],
    "response_format": {"type": "text"},
}
_MAX_STOPS, _MAX_STOP_CHARACTERS = 4, 200


async def models(service: Service, request: Request) -> Response:
    """Lists the one model."""
    model = {"id": service.options.model_name, "object": "model", "created": 0, "owned_by": "t2x"}
    return json_response({"object": "list", "data": [model]})


async def embeddings(service: Service, request: Request) -> Response:
    """Answers a text, or a list of texts, with a vector for each."""
    if getattr(service.engine.problem.describe(), "task", "") != "embedding":
        raise Refusal(404, "This run gives no embeddings. Serve one of the problem embed_text.")
    body = await _parameters(service, request, ("input", "encoding_format", "dimensions"))
    texts = [body["input"]] if isinstance(body.get("input"), str) else body.get("input")
    if not (isinstance(texts, list) and all(isinstance(each, str) and each for each in texts)):
        raise Refusal(
            400, "input must be a text or a list of texts, and none may be empty.", "input"
        )
    if (encoding := body.get("encoding_format", "float")) not in ("float", "base64"):
        raise Refusal(400, "encoding_format must be float or base64.", "encoding_format")
    job = await service.read(request, texts)
    await service.run(job)
    vectors = np.array([each.record["outputs"] for each in job.instances], "<f4")
    if body.get("dimensions", vectors.shape[1]) != vectors.shape[1]:
        raise Refusal(
            400, f"dimensions can only be {vectors.shape[1]} for this model.", "dimensions"
        )
    values = (
        as_plain(vectors)
        if encoding == "float"
        else [base64.b64encode(each).decode() for each in vectors]
    )
    data = [{"object": "embedding", "index": n, "embedding": each} for n, each in enumerate(values)]
    usage = dict.fromkeys(
        ["prompt_tokens", "total_tokens"], sum(each.tokens for each in job.instances)
    )
    return json_response({"object": "list", "data": data, "model": body["model"], "usage": usage})


async def chat_completions(service: Service, request: Request) -> Response:
    """Answers a conversation with the assistant's next turn, whole or as server-sent events."""
    if not service.engine.streams:
        raise Refusal(404, "This run does not chat. Serve one of the problem chat.")
    body = await _parameters(service, request, _CHAT)
    messages, options = body.get("messages"), body.get("stream_options", {})
    if not (isinstance(messages, list) and messages and all(isinstance(m, dict) for m in messages)):
        raise Refusal(
            400, "messages must be a list of objects with a role and a content.", "messages"
        )
    if messages[-1].get("role") == "assistant":
        raise Refusal(400, "The last of the messages must not be the assistant's.", "messages")
    if not isinstance(options, dict) or any(v for k, v in options.items() if k != "include_usage"):
        raise Refusal(400, "Of stream_options, t2x has only include_usage.", "stream_options")
    if not isinstance(streams := body.get("stream", False), bool):
        raise Refusal(400, "stream must be true or false.", "stream")
    job = await service.read(request, [messages])
    reply = job.instances[0].reply
    _configure(reply, body)
    pieces = _pieces(service, job)
    head = {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "created": int(time.time()),
        "model": body["model"],
    }

    def usage() -> dict[str, int]:
        counts = {"prompt_tokens": job.instances[0].tokens - 1, "completion_tokens": len(reply.ids)}
        return {**counts, "total_tokens": sum(counts.values())}

    def event(delta: dict[str, str] | None, reason: str | None = None, **others: object) -> str:
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": reason}]
        chunk = {**head, "object": "chat.completion.chunk", "choices": choices, **others}
        return f"data: {to_json(chunk)}\n\n"

    async def events() -> AsyncIterator[str]:
        try:
            yield event({"role": "assistant", "content": ""})
            async for piece in pieces:
                yield event({"content": piece})
            yield event({}, reply.finish_reason)
            if options.get("include_usage"):
                yield event(None, usage=usage())
            yield "data: [DONE]\n\n"
        except Refusal as refusal:
            yield f"data: {to_json(error_body(refusal))}\n\n"
        finally:
            reply.cancel()

    if streams:
        return StreamingResponse(events(), media_type="text/event-stream")
    message = {"role": "assistant", "content": ""}
    async for piece in pieces:
        message["content"] += piece
        if await request.is_disconnected():
            reply.cancel()
            break
    choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
    return json_response(
        {**head, "object": "chat.completion", "choices": [choice], "usage": usage()}
    )


def error_body(refusal: Refusal) -> dict[str, Any]:
    """Returns a refusal in the form that OpenAI's clients read."""
    kind = "invalid_request_error" if refusal.status < 500 else "server_error"
    return {"error": {"message": str(refusal), "type": kind, "param": refusal.param, "code": None}}


async def _parameters(service: Service, request: Request, known: Collection[str]) -> dict[str, Any]:
    """Returns the parameters that are not null. `user` only names the caller, so it needs nothing."""
    body = {
        name: value for name, value in (await service.body(request)).items() if value is not None
    }
    for name, value in body.items():
        if name not in (*known, "model", "user") and value != _NEUTRAL.get(name):
            raise Refusal(
                400, f"t2x cannot honour the parameter {name[:60]}. Leave it out.", name[:60]
            )
    if body.setdefault("model", name := service.options.model_name) != name:
        raise Refusal(404, f"This server has only the model {name!r}.", "model")
    return body


def _configure(reply: Reply, body: dict[str, Any]) -> None:
    def number(name: str, default: Any, kind: Any, least: float, most: float) -> Any:
        value = body.get(name, default)
        if isinstance(value, bool) or not (isinstance(value, kind) and least <= value <= most):
            whole = "whole " * (kind is int)
            raise Refusal(400, f"{name} must be a {whole}number from {least:,} to {most:,}.", name)
        return value

    reply.temperature = number(
        "temperature", reply.temperature, int | float, 0, max(reply.temperature, 2)
    )
    reply.top_p = number("top_p", reply.top_p, int | float, 0, 1)
    if reply.temperature < 1e-4 or not reply.top_p:
        reply.temperature = 0
    reply.seed = number("seed", secrets.randbits(31), int, -(2**63), 2**63)
    if "max_tokens" in body or "max_completion_tokens" in body:
        names = ("max_tokens", "max_completion_tokens")
        reply.max_tokens = min(
            number(name, reply.max_tokens, int, 1, reply.max_tokens) for name in names
        )
    stops = [body["stop"]] if isinstance(body.get("stop"), str) else body.get("stop", [])
    are_texts = isinstance(stops, list) and all(isinstance(each, str) and each for each in stops)
    if not are_texts or stops[_MAX_STOPS:] or any(each[_MAX_STOP_CHARACTERS:] for each in stops):
        limits = f"up to {_MAX_STOPS} texts of 1 to {_MAX_STOP_CHARACTERS} characters"
        raise Refusal(400, f"stop must be {limits}.", "stop")
    reply.stops = stops


def _pieces(service: Service, job: Job) -> AsyncIterator[str]:
    """Starts a job, and returns its reply in pieces. That ends without waiting for the rest of its batch."""
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[str | None]()

    def put(piece: str | None) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(queue.put_nowait, piece)

    async def pieces() -> AsyncIterator[str]:
        while (piece := await queue.get()) is not None:
            yield piece
        if not job.instances[0].reply.finish_reason:
            raise job.done.exception() or Refusal(
                500, "The model ended the reply without a reason."
            )

    job.instances[0].reply.listener = put
    job.done.add_done_callback(lambda _: put(None))
    service.engine.submit(job)
    return pieces()

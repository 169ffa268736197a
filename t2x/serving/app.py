"""The server's routes, its metrics and its front page, and the loop that answers them."""

import base64
import hashlib
import re
import signal
import socket
import time
from collections.abc import Awaitable, Callable
from html import escape
from importlib import resources
from typing import Any

import prometheus_client as prometheus
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from t2x.serving import openai_api, tf_serving_api
from t2x.serving.guard import admit
from t2x.serving.instances import Refusal
from t2x.serving.service import Service, json_response

_Handler = Callable[[Service, Request], Awaitable[Response]]


def create_app(service: Service, token: str) -> Starlette:
    """Returns the ASGI application. Only the front page and the health checks need no `token`."""
    engine, registry = service.engine, prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    named: dict[str, Any] = {"namespace": "t2x", "registry": registry}
    requests = prometheus.Counter("requests", "Answered requests.", ["route", "status"], **named)
    seconds = prometheus.Histogram(
        "request_seconds", "Time until the answer starts.", ["route"], **named
    )
    sizes = prometheus.Histogram(
        "batch_size", "Instances in a batch.", buckets=[2**n for n in range(9)], **named
    )
    prometheus.Gauge("waiting", "Instances not yet answered.", **named).set_function(
        lambda: engine.waiting
    )
    prometheus.Gauge("step", "The checkpoint's step.", **named).set_function(
        lambda: engine.step or 0
    )
    engine.on_batch = sizes.observe

    async def metrics(service: Service, request: Request) -> Response:
        return Response(
            prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST
        )

    def route(path: str, handler: _Handler, method: str = "GET") -> Route:
        name, is_openai = handler.__name__.lstrip("_"), handler.__module__ == openai_api.__name__

        async def endpoint(request: Request) -> Response:
            start = time.perf_counter()
            try:
                admit(request, token, is_public=handler in (_front_page, _health))
                response = await handler(service, request)
            except Refusal as refusal:
                body = openai_api.error_body(refusal) if is_openai else {"error": str(refusal)}
                headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
                response = json_response(body, refusal.status, headers.get(refusal.status))
            requests.labels(name, response.status_code).inc()
            seconds.labels(name).observe(time.perf_counter() - start)
            return response

        return Route(path, endpoint, methods=method.split())

    routes = []
    for model in ("/v1/models/{name}", "/v1/models/{name}/versions/{version}"):
        routes.append(route(f"{model}:predict", tf_serving_api.predict, "POST"))
        routes += [
            route(f"{model}/metadata", tf_serving_api.metadata),
            route(model, tf_serving_api.status),
        ]
    return Starlette(
        routes=[
            *routes,
            route("/v1/models", openai_api.models),
            route("/v1/chat/completions", openai_api.chat_completions, "POST"),
            route("/v1/embeddings", openai_api.embeddings, "POST"),
            *(route(path, _health) for path in ("/health", "/healthz", "/readyz")),
            *(route(path, metrics) for path in ("/metrics", "/monitoring/prometheus/metrics")),
            route("/", _front_page),
            route("/{path:path}", _unknown, "GET POST PUT PATCH DELETE OPTIONS"),
        ]
    )


def serve(app: Starlette, listener: socket.socket) -> None:
    """Answers requests until SIGTERM or Ctrl-C, and then finishes those that it has accepted."""
    # Uvicorn raises the signal again when it has finished, which is no failure here.
    signal.signal(signal.SIGTERM, lambda *_: None)
    config = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=75,
    )
    uvicorn.Server(config).run([listener])


async def _health(service: Service, request: Request) -> Response:
    if service.engine.step is None:
        raise Refusal(503, "The checkpoint could not be loaded. See the server's log.")
    return json_response({"status": "ok"})


async def _front_page(service: Service, request: Request) -> Response:
    page = (resources.files("t2x.serving") / "page.html").read_text("utf-8")
    (script,) = re.findall("<script>(.*)</script>", page, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:;"
        " connect-src 'self'; frame-ancestors 'none'"
    )
    page = page.replace("MODEL_NAME", escape(service.options.model_name))
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})


async def _unknown(service: Service, request: Request) -> Response:
    raise Refusal(
        404, f"There is no such route. Use POST /v1/models/{service.options.model_name}:predict."
    )

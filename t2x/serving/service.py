"""What the server's APIs share: the options, and the way from a request to the engine and back."""

import asyncio
from dataclasses import dataclass
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from t2x.inference.records import to_json
from t2x.serving.engine import Engine, Job
from t2x.serving.guard import json_body
from t2x.serving.instances import Refusal, takes_images
from t2x.serving.options import ServeOptions

# A smaller request is read in less time than handing it to a thread would take.
_SMALL_BYTES = 2000


@dataclass(frozen=True)
class Service:
    """The engine with the server's options."""

    engine: Engine
    options: ServeOptions

    async def body(self, request: Request) -> dict[str, Any]:
        """Returns a request's JSON object."""
        body, request.state.size = await json_body(request, int(self.options.max_body_mb * 1e6))
        return body

    async def read(self, request: Request, instances: list[Any]) -> Job:
        """Returns the job for some instances, or raises a `Refusal`."""
        if not instances:
            raise Refusal(400, "The request has nothing to predict from. Give at least one input.")
        if len(instances) > (limit := self.options.max_instances):
            raise Refusal(
                413, f"The request has {len(instances):,} instances, and the limit is {limit:,}."
            )
        reader = self.engine.reader
        with self.engine.reserving(len(instances)):
            if request.state.size < _SMALL_BYTES and not (
                reader.lock.locked() or takes_images(self.engine.problem)
            ):
                return Job(reader.read(instances))
            return Job(await run_in_threadpool(reader.read, instances))

    async def run(self, job: Job) -> int:
        """Waits for a job's records, and returns the step of the checkpoint that gave them."""
        self.engine.submit(job)
        return await asyncio.shield(asyncio.wrap_future(job.done))


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Returns a response with plain values as its JSON body."""
    content = to_json(value).encode(errors="backslashreplace")  # JSON can hold half of a character.
    return Response(content, status, headers, "application/json")

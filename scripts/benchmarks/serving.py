"""Compares t2x-serve with transformers' pipeline behind FastAPI, and puts it under a long load.

    python scripts/benchmarks/serving.py WORK RUN TEXTS.csv [REQUESTS]

RUN is a fine-tuned text classifier that has kept two checkpoints, and TEXTS.csv has a column `text`.
Each request has one text. The clients share the cores with the server, so they speak HTTP directly on
sockets that stay open. The long load has REQUESTS requests, 100,000 by default, of which a tenth are
bad. Halfway, the copy of the run in WORK gets another best checkpoint. It needs Linux.
"""

import asyncio
import contextlib
import csv
import itertools
import json
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

CLIENTS, SECONDS, PATH = 32, 12, "/v1/models/default:predict"
BAD = [b"{", b'{"instances": []}', b'{"instances": [5]}', b'{"instances": [{"b64": "/w=="}]}']


def serve_peer(folder: str, port: str) -> None:
    import fastapi
    import transformers
    import uvicorn

    classify, app = transformers.pipeline("text-classification", folder), fastapi.FastAPI()

    @app.post(PATH)
    def predict(body: dict) -> dict:
        return {"predictions": classify(body["instances"])}

    uvicorn.run(app, port=int(port), log_level="error")


@contextlib.contextmanager
def server(*arguments: object) -> Iterator[tuple[int, int]]:
    """Starts a command whose last argument takes a port. Yields that port and the process's id."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    *command, last = map(str, arguments)
    with subprocess.Popen([sys.executable, "-P", *command, f"{last}{port}"]) as process:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert process.poll() is None, "The server did not start."
                time.sleep(0.2)
            yield port, process.pid
        finally:
            process.terminate()


def load(
    port: int, clients: int, bodies: Iterator[bytes], check: Callable = lambda *_: None
) -> list:
    """Sends all the bodies, and returns the seconds that each took."""
    times = []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        head = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n".encode()
        for body in bodies:
            start = time.perf_counter()
            writer.write(b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body))
            headers = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            answer = await reader.readexactly(int(re.search(r"content-length: (\d+)", headers)[1]))
            times.append(time.perf_counter() - start)
            assert body in BAD or headers.split()[1] == "200", answer
            check(body, headers, answer)
        writer.close()

    async def together() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(together())
    return times


def measure(port: int, bodies: list[bytes]) -> tuple[float, float]:
    """Returns the requests a second with many clients, and the median milliseconds with one."""
    load(port, CLIENTS, iter(bodies[:600]))
    start = time.monotonic()
    timed = itertools.takewhile(
        lambda _: time.monotonic() < start + SECONDS, itertools.cycle(bodies)
    )
    rate = len(load(port, CLIENTS, timed)) / (time.monotonic() - start)
    return rate, 1000 * statistics.median(load(port, 1, iter(bodies[:300])))


def main(work: str, source: str, file: str, requests: str = "100000") -> None:
    import t2x
    from t2x.run_dir.checkpoints import Checkpoints, find_checkpoint

    run = shutil.copytree(source, Path(work, "run").absolute())
    with open(file, encoding="utf-8", newline="") as rows:
        texts = sorted({row["text"] for row in csv.DictReader(rows)}, key=lambda text: text[::-1])
    bodies = [json.dumps({"instances": [text]}).encode() for text in texts]
    best = find_checkpoint(run, "best").step
    other = max({int(re.search(r"\d+", each.name)[0]) for each in run.glob("*.index")} - {best})
    expected = {}
    for step in (other, best):
        with t2x.Predictor(run, checkpoint=step) as predictor:
            expected[step] = dict(zip(bodies, predictor.predict_records(texts), strict=True))
            start = time.monotonic()
            predictor.predict(texts)
            alone = len(texts) / (time.monotonic() - start)
    print(f"Predictor: {alone:.0f} texts/s")
    with server(Path(__file__).absolute(), "--peer", t2x.export_run(run, "huggingface"), "") as (
        port,
        _,
    ):
        print("pipeline and FastAPI: {:.0f} requests/s, {:.1f} ms".format(*measure(port, bodies)))

    counts, memory = dict.fromkeys(["wrong", "refused", best, other], 0), []

    def check(body: bytes, headers: str, answer: bytes) -> None:
        if body in BAD:
            counts["refused" if headers.split()[1] == "400" else "wrong"] += 1
            return
        step, (record,) = (
            int(re.search(r"model-version: (\d+)", headers)[1]),
            json.loads(answer)["predictions"],
        )
        right = expected[step][body]
        errors = [
            record["scores"] - right["scores"],
            right["probabilities"][record["outputs"]] - right["scores"],
        ]
        counts[
            step
            if record["inputs"] == right["inputs"] and max(map(abs, errors)) < 1e-4
            else "wrong"
        ] += 1

    def long_load(total: int, pid: int) -> Iterator[bytes]:
        for n in range(total):
            if n == total // 2:
                Checkpoints(run / "best").add(find_checkpoint(run, other).copy_to, keep=1)
            if (n + 1) % (total // 10) == 0:
                memory.append(
                    int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
                    // 1000
                )
            yield BAD[n // 10 % len(BAD)] if n % 10 == 0 else bodies[n % len(bodies)]

    with server("-m", "t2x.cli.serve", f"--output_dir={run}", "--follow", "--port=") as (port, pid):
        print("t2x-serve: {:.0f} requests/s, {:.1f} ms".format(*measure(port, bodies)), flush=True)
        answered = len(load(port, CLIENTS, long_load(int(requests), pid), check))
    print(f"{answered:,} answers: {counts}, by step if right. MB after each tenth: {memory}")


if __name__ == "__main__":
    (serve_peer(*sys.argv[2:]) if sys.argv[1] == "--peer" else main(*sys.argv[1:]))

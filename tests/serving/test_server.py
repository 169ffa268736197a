"""t2x-serve as a real process on loopback."""

import base64
import http.client
import io
import json
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import Server, train, wait_until

import t2x
from t2x.cli import decoder, serve
from t2x.serving.engine import divide

PREDICT = "/v1/models/default:predict"
TEXTS = ["red", "a blue sky", "<b>red</b> apple and a very long tail of words", "blue", "新 😀"]
OWN_CODE = '''
import os, time
import numpy as np, tensorflow as tf, t2x

@t2x.registry.register_problem
class Named(t2x.Problem):
    def examples(self, split, hparams):
        return tf.data.Dataset.from_tensor_slices(({"n": tf.range(4)}, tf.ones([4])))

    def encode(self, inputs):
        read = {".txt": careless, ".tf": lambda path: tf.io.read_file(path).numpy()}
        inputs = map(os.fsdecode, inputs)
        return {"n": np.int32([read.get(os.path.splitext(x)[1], int)(x) for x in inputs])}

def careless(path):
    try:
        return open(path).read()
    except Exception:
        return 0

def wait(numbers):
    while 3 in numbers and not os.path.exists("go"):
        time.sleep(0.01)
    return numbers

@t2x.registry.register_model
class Fussy(t2x.Model):
    """Fails on numbers over 9, and waits for a file on 3. It may subtract its batch's mean."""

    def build(self):
        self.table = tf.Variable(tf.range(10.0), name="table")

    def loss(self, features, labels):
        return tf.gather(self.table, features["n"]) * 0

    def predict(self, features):
        numbers = tf.ensure_shape(tf.numpy_function(wait, [features["n"]], tf.int32), [None])
        values = tf.gather(self.table, numbers)
        return values - tf.reduce_mean(values) if os.environ.get("MIXES") else values
'''


def assert_close(found, expected):
    tf.nest.assert_same_structure(found, expected)
    assert tf.nest.flatten(found) == pytest.approx(tf.nest.flatten(expected), abs=1e-5)


def decoded(run, rows):
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    files = ["--decode_from_file=rows.jsonl", "--decode_to_file=records.jsonl"]
    assert decoder.main([f"--output_dir={run}", *files]) == 0
    return list(map(json.loads, Path("records.jsonl").read_text().splitlines()))


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """A user's classifier that does not ignore padding."""
    folder = tmp_path_factory.mktemp("colours")
    rows = [f"{'a ' * (n % 5)}{name} w{n},<i>{name}" for n in range(20) for name in ("red", "blue")]
    (folder / "texts.csv").write_text("\n".join(["text,label", *rows]))
    given = {
        "problem": "classify_text",
        "train_data": folder / "texts.csv",
        "data_dir": folder / "d",
    }
    return train(folder / "run", model="bag", hparams="batch_size=200", train_steps=10, **given)


@pytest.fixture(scope="module")
def fussy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fussy")
    (folder / "own.py").write_text(OWN_CODE)
    given = {"usr_dir": folder / "own.py", "model": "fussy", "problem": "named", "train_steps": 1}
    return train(folder / "run", schedule="train", **given)


@pytest.mark.slow
def test_each_prediction_is_the_decoders_record_whatever_its_batch(colours):
    server, rows = Server(colours), [{"id": n, "text": text} for n, text in enumerate(TEXTS)]
    alone = [decoded(colours, [row])[0] for row in rows[:3]]
    assert_close(server.predict(*rows[:3]), alone)
    expected = [server.predict(text)[0] for text in TEXTS]
    assert_close(
        [each["probabilities"] for each in expected[:3]], [a["probabilities"] for a in alone]
    )
    with ThreadPoolExecutor(16) as pool:
        assert_close([*pool.map(lambda text: server.predict(text)[0], TEXTS * 20)], expected * 20)

    outputs = [each["outputs"] for each in expected]
    encoded = [{"b64": base64.b64encode(text.encode()).decode()} for text in TEXTS]
    for inputs in (TEXTS, {"text": TEXTS}, {"inputs": TEXTS}, encoded):
        body = {"inputs": inputs, "signature_name": "serving_default"}
        assert server.call(PREDICT, body)[1]["outputs"]["outputs"] == outputs
    assert server.call("/v1/models/default/versions/10:predict", {"instances": ["a"]})[0] == 200
    (version,) = server.call("/v1/models/default")[1]["model_version_status"]
    assert (version["version"], version["state"]) == ("10", "AVAILABLE")
    signatures = server.call("/v1/models/default/metadata")[1]["metadata"]["signature_def"]
    assert signatures["signature_def"]["serving_default"]["inputs"]["text"]["dtype"] == "DT_STRING"
    assert server.call("/health")[0] == 200
    metrics = server.call("/metrics")[1]
    assert 't2x_requests_total{route="predict",status="200"} 111.0' in metrics
    assert "t2x_waiting 0.0" in metrics and "t2x_batch_size_count" in metrics


@pytest.mark.slow
def test_bad_requests_and_other_sites_are_refused(colours):
    server = Server(colours, max_body_mb=0.2, max_instances=3)
    for body, status, cause in [
        (b"{", 400, "not JSON"),
        (b"\xff\xfe\xfd", 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        (["red"], 400, "JSON object"),
        ({"instances": "red"}, 400, "must be a list"),
        ({"instances": []}, 400, "at least one"),
        ({"instances": ["a"], "inputs": ["a"]}, 400, "either"),
        ({"instances": ["a"], "signature_name": "other"}, 400, "signature_name"),
        ({"inputs": {"text": ["a"], "id": [1, 2]}}, 400, "one length"),
        ({"instances": ["a", 5]}, 400, "Instance 1"),
        ({"instances": [{"b64": 5}]}, 400, "does not fit"),
        ({"instances": [{"x": "a", "y": "b"}]}, 400, "text"),
        ({"instances": ["a" * 100_001]}, 413, "100,000 characters"),
        ({"instances": ["a"] * 4}, 413, "the limit is 3"),
        ({"instances": ["a" * 200_001]}, 413, "200,000 bytes"),
        (iter([b" " * 150_000] * 2), 413, "200,000 bytes"),
    ]:
        found, answer = server.call(PREDICT, body)
        assert found == status and cause in answer["error"], (body, answer)
    assert server.ask("\ud83d")[0] in (200, 400)
    for path in ("/v1/models/other", "/v1/models/default/versions/1", "/nothing"):
        assert server.call(path)[0] == 404
    assert server.call("/v1/embeddings", {"input": "a"})[0] == 404
    for headers in (
        {"Origin": "http://example.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Host": "example.test", "Origin": "http://example.test"},
    ):
        assert server.ask("red", **headers)[0] == 403
        assert "Access-Control-Allow-Origin" not in server.headers
    assert server.ask("red", Origin=server.url)[0] == 200 and "Traceback" not in server.output


def test_it_does_not_start_unsafely_or_on_a_port_in_use(colours, said, monkeypatch):
    monkeypatch.delenv("T2X_SERVE_TOKEN", raising=False)
    for host in ("0.0.0.0", "::", ""):
        assert serve.main([f"--output_dir={colours}", f"--host={host}"]) == 2
        assert "T2X_SERVE_TOKEN" in said()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert serve.main([f"--output_dir={colours}", f"--port={taken.getsockname()[1]}"]) == 2
    assert "Cannot listen" in said()


@pytest.mark.slow
def test_a_person_with_the_token_tries_an_input_in_a_browser(colours, browser_page):
    server, page = Server(colours, {"T2X_SERVE_TOKEN": "sesame"}), browser_page
    assert [server.ask("red", Authorization=f"Bearer {x}")[0] for x in ("é", "sesame")] == [
        401,
        200,
    ]
    assert [server.call(path)[0] for path in ("/metrics", "/v1/models", "/health")] == [
        401,
        401,
        200,
    ]
    page.goto(server.url)
    page.get_by_label("Token").fill("sesame")
    page.keyboard.press("Enter")
    page.get_by_label("text").fill(TEXTS[2])
    page.get_by_role("button").click()
    page.locator("meter").first.wait_for()
    (expected,) = server.ask(TEXTS[2], Authorization="Bearer sesame")[1]["predictions"]
    assert page.inner_text("#answer") == expected["outputs"] and page.locator("i, b").count() == 0
    assert f"{expected['scores']:.3f}" in page.inner_text("#classes")
    assert "sesame" not in server.output

    open_server = Server(colours)
    page.goto(f"http://localhost:{server.port}/health")
    call = "url => fetch(url, {method: 'POST', mode: 'no-cors', body: '{\"instances\": [\"a\"]}'})"
    page.evaluate(f"async url => {{ await ({call})(url) }}", open_server.url + PREDICT)
    metrics = open_server.call("/metrics")[1]
    assert (
        'route="predict",status="403"' in metrics and 'route="predict",status="200"' not in metrics
    )


@pytest.mark.slow
def test_a_bad_instance_fails_alone_a_full_queue_refuses_and_sigterm_finishes_the_rest(fussy):
    server = Server(fussy, max_queue=5)
    for name in ("secret.txt", "secret.tf", "absent.txt"):
        Path("secret.txt").write_text("7"), Path("secret.tf").write_text("7")
        path = str(Path(name).absolute())
        for status, answer in map(
            server.ask, [path, {"b64": base64.b64encode(path.encode()).decode()}]
        ):
            assert status == 400 and "reads no paths" in answer["error"]

    def waiting(count):
        wait_until(lambda: f"t2x_waiting {count}.0" in server.call("/metrics")[1])

    with ThreadPoolExecutor(5) as pool:
        answers = [pool.submit(server.ask, "3")]
        waiting(1)
        answers += [pool.submit(server.ask, text) for text in ("1", "77", "2", "4")]
        waiting(5)
        assert server.ask("5")[0] == 503 and server.headers["Retry-After"]
        server.popen.send_signal(signal.SIGTERM)
        wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", server.port)))
        Path("go").touch()
    statuses, bodies = zip(*(each.result() for each in answers), strict=True)
    assert statuses == (200, 200, 400, 200, 200) and "own.py" not in bodies[2]["error"]
    assert [bodies[n]["predictions"][0]["outputs"] for n in (0, 1, 3, 4)] == [3, 1, 2, 4]
    server.ends_with(0)


@pytest.mark.slow
def test_a_model_that_mixes_its_batch_gets_one_input_at_a_time(fussy):
    server = Server(fussy, {"MIXES": "1"})
    for instances in (["1", "1"], ["1", "2"], ["4", "8"]):
        assert [each["outputs"] for each in server.predict(*instances)] == [0, 0]
    assert "depend on their batch" in server.output


@pytest.mark.slow
def test_it_follows_the_best_checkpoint_without_a_wrong_or_lost_answer(colours):
    run = shutil.copytree(colours, Path("run"))
    server, seen = Server(run, follow=True, follow_secs=0.05), {}

    def keep_asking():
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        while "20" not in seen:
            connection.request("POST", PREDICT, json.dumps({"instances": ["red"]}))
            response = connection.getresponse()
            (record,) = json.load(response)["predictions"]
            seen.setdefault(response.headers["Model-Version"], set()).add(
                round(record["scores"], 4)
            )

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        wait_until(lambda: seen)
        try:
            train(run, model="bag", train_steps=20)
            wait_until(asking.done, 30)
        finally:
            seen.setdefault("20", set())
    asking.result()
    for step, path in [("10", colours), ("20", run)]:
        (record,) = t2x.Predictor(path).predict_records(["red"])
        assert seen[step] == {round(record["scores"], 4)}
    assert seen["10"] != seen["20"]


@pytest.mark.slow
def test_images_come_as_bytes_or_pixels_and_never_as_paths():
    train(model="convnet", hparams_set="convnet_small", hparams="filters=[2]", schedule="test")
    pixels = np.random.default_rng(0).integers(0, 255, (30, 20, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    Path("image.png").write_bytes(file.getvalue())
    server, sent = Server(), {"b64": base64.b64encode(file.getvalue()).decode()}
    (expected,) = t2x.Predictor("run").predict_records([pixels])
    for record in server.predict(sent, {"image_bytes": sent}, pixels.tolist()):
        assert_close(record["probabilities"], dict(expected["probabilities"]))
    path = str(Path("image.png").absolute())
    for instance in (
        path,
        {"image": path},
        [path],
        {"idx": path, "row": 0},
        f"{server.url}/health",
    ):
        status, answer = server.ask(instance)
        assert status == 400 and "reads no paths" in answer["error"]
    assert server.call(PREDICT, {"inputs": {"image_bytes": sent}})[0] == 200
    Image.new("1", (5000, 5000)).save(large := io.BytesIO(), "png")
    assert server.ask(*[{"b64": base64.b64encode(large.getvalue()).decode()}] * 3)[0] == 413
    assert "Cannot read the image" in server.ask({"b64": "AAAA"})[1]["error"]


@pytest.mark.slow
def test_rows_of_a_table_get_the_decoders_records():
    rows = [f"{n % 7},{'abc'[n % 3]},{'yes' if n % 3 else 'no'}" for n in range(120)]
    Path("table.csv").write_text("\n".join(["size,kind,label", *rows]))
    given = {"problem": "classify_table", "train_data": "table.csv", "eval_data": "table.csv"}
    train(model="wide_deep", hparams_set="wide_deep_base", train_steps=3, **given)
    server = Server()
    rows = [{"kind": "a", "size": 2, "id": "x"}, {"kind": "new", "size": None, "id": "y"}]
    assert_close(server.predict(*rows), decoded("run", rows))
    assert "kind" in server.ask({"size": 1})[1]["error"]


@pytest.mark.slow
def test_a_generator_is_served_within_its_limit(text_run):
    server = Server(text_run, max_input_tokens=20)
    expected = decoded(text_run, [{"inputs": "abc"}, {"inputs": "edcbaab"}])
    assert_close(server.predict("abc", "edcbaab"), expected)
    status, answer = server.ask("a" * 20)
    assert status == 413 and "21 tokens" in answer["error"]


def test_batches_are_divided_where_padding_costs_more_than_another_batch():
    assert divide([5, 6, 7, 8], 32) == [slice(0, 4)]
    assert divide([5, 6, 7, 8, 90], 32) == [slice(0, 4), slice(4, 5)]
    assert [part.stop - part.start for part in divide([0] * 5, 2)] == [1, 2, 2]

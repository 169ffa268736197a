"""TensorFlow Serving's REST API. A model's version is the step of its checkpoint."""

import base64
from typing import Any

import tensorflow as tf
from starlette.requests import Request
from starlette.responses import Response

from t2x.data.input_reader import Input
from t2x.data.types import Decoded
from t2x.inference.composite import by_name
from t2x.inference.records import Record, as_plain, record_of
from t2x.run_dir.qualitative import is_picture, side_by_side
from t2x.serving.instances import Refusal, takes_images
from t2x.serving.service import Service, json_response

_SIGNATURE = "serving_default"


async def predict(service: Service, request: Request) -> Response:
    """Answers `instances` with a record for each, and `inputs` with a list for each of their fields."""
    _check_model(service, request)
    body = await service.body(request)
    if body.pop("signature_name", "") not in ("", _SIGNATURE):
        raise Refusal(400, f"The only signature_name is {_SIGNATURE}.")
    if body.keys() not in ({"instances"}, {"inputs"}):
        raise Refusal(
            400, f'Give either "instances" or "inputs", and nothing else, not {[*body][:9]}.'
        )
    job = await service.read(request, _instances(*next(iter(body.items()))))
    step, top_k = await service.run(job), service.engine.decoder.decode_hparams.top_k
    records = [_record(each.given, each.record, top_k) for each in job.instances]
    names = dict.fromkeys(name for record in records for name in record)
    if "inputs" in body:
        answer: Record = {"outputs": {name: [each.get(name) for each in records] for name in names}}
    else:
        answer = {"predictions": records}
    return json_response(answer, headers={"Model-Version": str(step)})


async def status(service: Service, request: Request) -> Response:
    """Says that the one version is available."""
    state = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    return json_response(
        {"model_version_status": [{"version": _check_model(service, request), **state}]}
    )


async def metadata(service: Service, request: Request) -> Response:
    """Describes the fields of an instance, and the model's outputs."""
    version, engine = _check_model(service, request), service.engine
    problem, inference = engine.problem, engine.decoder.inference
    reader, features = problem.input_reader(), inference.features
    texts = [role.key for role in reader.roles if role is not reader.label]
    if takes_images(problem):
        inputs = {"image_bytes": _tensor_info(tf.TensorSpec([None], tf.string))}
    elif texts:
        chosen = reader.training.chosen if reader.training else {}
        names = [name for key in texts for name in chosen.get(key, [key])]
        inputs = dict.fromkeys(names, _tensor_info(tf.TensorSpec([None], tf.string)))
    else:
        named = features if isinstance(features, dict) else {"inputs": features}
        inputs = {name: _tensor_info(each) for name, each in named.items()}
    # The problem turns the model's outputs into a record, whose types only a prediction would show.
    unknown = {"dtype": "DT_INVALID", "tensor_shape": {"dim": [], "unknown_rank": True}}
    names = list({"outputs": None, **by_name(inference.spec.predictions)})
    signature = {
        "inputs": {name: {**info, "name": name} for name, info in inputs.items()},
        "outputs": {name: {**unknown, "name": name} for name in names if name != "targets"},
        "method_name": "tensorflow/serving/predict",
    }
    return json_response(
        {
            "model_spec": {
                "name": service.options.model_name,
                "signature_name": "",
                "version": version,
            },
            "metadata": {"signature_def": {"signature_def": {_SIGNATURE: signature}}},
        }
    )


def _check_model(service: Service, request: Request) -> str:
    """Returns the version, or refuses a path that names another model or version."""
    name, version = service.options.model_name, str(service.engine.step)
    if service.engine.step is None:
        raise Refusal(503, "The checkpoint could not be loaded. See the server's log.")
    if {"version": version, **request.path_params} != {"version": version, "name": name}:
        raise Refusal(404, f"This server has only version {version} of the model {name!r}.")
    return version


def _instances(key: str, value: Any) -> list[Any]:
    """Returns the rows of a request. Under `inputs`, an object has a list for each column."""
    if key == "inputs" and isinstance(value, dict):
        if all(isinstance(each, str | dict) for each in value.values()):  # It has no batch axis.
            return [value]
        sizes = {len(each) if isinstance(each, list) else -1 for each in value.values()}
        if len(sizes) != 1 or -1 in sizes:
            raise Refusal(
                400, 'Each field of "inputs" must be a list, and all must have one length.'
            )
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    if not isinstance(value, list):
        raise Refusal(400, f'"{key}" must be a list, even of one input.')
    return value


def _record(given: Input, decoded: Decoded, top_k: int) -> Record:
    if is_picture(decoded["outputs"]):
        decoded = {
            "outputs": {"b64": base64.b64encode(side_by_side([decoded["outputs"]])).decode()}
        }
    return as_plain(record_of(given, decoded, top_k))


def _tensor_info(spec: Any) -> dict[str, Any]:
    shape = getattr(spec, "shape", tf.TensorShape(None))
    sizes = [{"size": str(size or -1), "name": ""} for size in (shape if shape.rank else ())]
    kind = (
        getattr(spec, "dtype", tf.variant)
        .name.replace("float32", "float")
        .replace("float64", "double")
    )
    return {
        "dtype": f"DT_{kind.upper()}",
        "tensor_shape": {"dim": sizes, "unknown_rank": shape.rank is None},
    }

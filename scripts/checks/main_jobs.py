"""Runs t2x's main jobs on tiny inputs, in the current folder, and checks what they give.

Usage: python scripts/checks/main_jobs.py EXTRAS

check_install.py runs this in a new environment. It imports only what installing t2x brings, so that
a missing dependency shows. Most commands run in this process, so that TensorFlow loads only once.
"""

import contextlib
import csv
import gzip
import importlib.metadata
import io
import json
import subprocess
import sys
import traceback
import urllib.request
from pathlib import Path

import numpy as np

COMMANDS = {entry.name: entry for entry in importlib.metadata.distribution("t2x").entry_points}
NARROW = "hidden_size=32,filter_size=32,num_hidden_layers=1,learning_rate_warmup_steps=20"
SOUNDS = {"cat": "purrs", "dog": "barks"}
WORDS = {"one": "eins", "two": "zwei", "red": "rot", "blue": "blau", "old": "alt", "new": "neu"}
TEXTS = [(f"the {a} {b} pet {SOUNDS[pet]}", pet) for a in WORDS for b in WORDS for pet in SOUNDS]
NEW_TEXTS, NEW_LABELS = ["the pet barks", "the old pet purrs"], ["dog", "cat"]


def t2x(command: str, run: str, **flags: object) -> list[str]:
    """Runs an installed command on a run, and returns the lines that it printed."""
    arguments = [f"--{name}={value}" for name, value in {"output_dir": run, **flags}.items()]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        expect(COMMANDS[f"t2x-{command}"].load()(arguments), 0)
    return output.getvalue().splitlines()


def process(command: str, *arguments: str, given: str = "") -> list[str]:
    """Runs an installed command as a shell would, and returns the lines that it printed."""
    program = [Path(sys.executable).with_name(f"t2x-{command}"), *arguments]
    return subprocess.check_output(program, input=given, text=True).splitlines()


def expect(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"Expected {expected!r}, but got {actual!r}.")


def write(name: str, rows: list) -> str:
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows(rows)
    return name


def decode(run: str, texts: list[str]) -> list[str]:
    return t2x("decoder", run, decode_from_file=write("new.txt", [[text] for text in texts]))


def serve(run: str, **inputs: list) -> list[str]:
    """Exports a run as a SavedModel, and returns what that predicts."""
    import tensorflow as tf

    t2x("exporter", run, export_dir=f"{run}-saved")
    (folder,) = Path(f"{run}-saved").glob("[0-9]*")
    model = tf.saved_model.load(str(folder))
    found = model.signatures["serving_default"](**{k: tf.constant(v) for k, v in inputs.items()})
    return [output.decode() for output in found["outputs"].numpy()]


def classify_text() -> None:
    with gzip.open("texts.json.gz", "wt") as file:
        json.dump([{"text": text, "label": label} for text, label in TEXTS], file)
    given = {"train_data": "texts.json.gz", "problem_options": "vocab_type=word", "hparams": NARROW}
    t2x("trainer", "text", gin_file="classify_text", train_steps=60, **given)
    expect(process("decoder", "--output_dir=text", given="\n".join(NEW_TEXTS)), NEW_LABELS)
    expect(serve("text", inputs=NEW_TEXTS), NEW_LABELS)


def classify_table() -> None:
    import openpyxl
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [
        {"kg": n / 4, "colour": ["red", "blue"][n % 2], "label": "heavy" if n > 100 else "light"}
        for n in range(200)
    ]
    pq.write_table(pa.Table.from_pylist(rows), "parcels.parquet")
    t2x("trainer", "table", gin_file="classify_table", train_data="parcels.parquet", train_steps=60)
    book = openpyxl.Workbook()
    for row in [("kg", "colour"), (48.5, "red"), (1.5, "red")]:
        book.active.append(row)
    book.save("new.xlsx")
    expect(t2x("decoder", "table", decode_from_file="new.xlsx"), ["heavy", "light"])
    expect(serve("table", kg=[48.5, 1.5], colour=["red", "red"]), ["heavy", "light"])


def translate() -> None:
    import ctranslate2
    import sentencepiece

    pairs = [(f"{a} {b}", f"{WORDS[a]} {WORDS[b]}") for a in WORDS for b in WORDS]
    given = {"model": "transformer", "hparams_set": "transformer_tiny", "problem": "translate_text"}
    given["train_data"] = write("pairs.csv", [("source", "target"), *pairs[:-2]])
    given["eval_data"] = write("other_pairs.csv", [("source", "target"), *pairs[-2:]])
    given |= {"random_seed": 1, "train_steps": 300, "local_eval_frequency": 300}
    t2x("trainer", "ende", hparams=f"{NARROW},batch_size=256", **given)
    sources, targets = ["one red", "old blue"], ["eins rot", "alt blau"]
    expect(decode("ende", sources), targets)

    t2x("exporter", "ende", format="ctranslate2", export_dir="ende-ct2")
    pieces = sentencepiece.SentencePieceProcessor("ende-ct2/assets/vocab.model")
    found = ctranslate2.Translator("ende-ct2").translate_batch(pieces.encode(sources, out_type=str))
    expect([pieces.decode(result.hypotheses[0]) for result in found], targets)


def export_subwords() -> None:
    data = write("texts.csv", [("text", "label"), *TEXTS])
    given = {"train_data": data, "problem_options": "vocab_type=subword", "hparams": NARROW}
    t2x("trainer", "subwords", gin_file="classify_text", train_steps=60, **given)
    expect(serve("subwords", inputs=NEW_TEXTS), NEW_LABELS)


def word_piece_tokenizer(tokens: list[str]) -> dict:
    """Returns a tokenizer.json. Like a published one, it is not from the installed library."""
    ids = {token: number for number, token in enumerate(tokens)}
    model = {"type": "WordPiece", "vocab": ids, "unk_token": "[UNK]"}
    model |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    ends = {"cls": ["[CLS]", ids["[CLS]"]], "sep": ["[SEP]", ids["[SEP]"]]}
    return {
        "version": "1.0",
        "added_tokens": [],
        "model": model,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", **ends},
    }


def save_bert(folder: Path) -> None:
    """Saves a random BERT of one layer, as transformers would."""
    import safetensors.numpy

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "pet", *WORDS, *SOUNDS.values()]
    width, block = 16, "encoder.layer.0"
    config = {"model_type": "bert", "vocab_size": len(tokens), "pad_token_id": 0}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "type_vocab_size": 2}
    config |= dict.fromkeys(["hidden_size", "intermediate_size", "max_position_embeddings"], width)

    rows = {"word": len(tokens), "position": width, "token_type": 2}
    rows = {f"embeddings.{kind}_embeddings": count for kind, count in rows.items()}
    dense = [f"{block}.attention.self.{name}" for name in ("query", "key", "value")]
    dense += [f"{block}.{name}.dense" for name in ("attention.output", "intermediate", "output")]
    dense += ["pooler.dense"]
    norms = [
        f"{n}.LayerNorm" for n in ("embeddings", f"{block}.attention.output", f"{block}.output")
    ]
    random, tensors = np.random.default_rng(0), {}
    for name in [*rows, *dense]:
        tensors[f"{name}.weight"] = random.normal(0, 0.1, (rows.get(name, width), width))
    tensors |= {f"{name}.weight": np.ones(width) for name in norms}
    tensors |= {f"{name}.bias": np.zeros(width) for name in dense + norms}

    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(word_piece_tokenizer(tokens)))
    tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


def fine_tune() -> None:
    save_bert(Path("bert"))
    data = write("texts.csv", [("text", "label"), *TEXTS])
    given = {"problem": "classify_text", "train_data": data, "random_seed": 1}
    settings = "learning_rate=0.01,batch_size=8,fine_tuning_epochs=8"
    t2x("trainer", "tuned", pretrained="bert", hparams=settings, **given)
    expect(decode("tuned", NEW_TEXTS), NEW_LABELS)

    # A run that starts from the export and does not learn must already know the classes.
    t2x("exporter", "tuned", format="huggingface", export_dir="tuned-hf")
    given |= {"hparams": "learning_rate=1e-9", "schedule": "train", "train_steps": 1}
    t2x("trainer", "again", pretrained="tuned-hf", **given)
    expect(decode("again", NEW_TEXTS), NEW_LABELS)


def export_onnx() -> None:
    import onnxruntime

    t2x("exporter", "table", format="onnx", export_dir="table-onnx", int8=True)
    session = onnxruntime.InferenceSession("table-onnx/model.onnx")
    (ids,) = session.run(["outputs"], {"kg": [48.5, 1.5], "colour": np.array(["red", "red"])})
    names = json.loads(Path("table-onnx/labels.json").read_text())
    expect([names[n] for n in ids], ["heavy", "light"])


def answer_over_http() -> None:
    command = [Path(sys.executable).with_name("t2x-serve"), "--output_dir=text", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if line.startswith("Serving")).split()[-1]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            body = json.dumps({"inputs": NEW_TEXTS}).encode()
            answer = json.load(opener.open(f"{url}/v1/models/default:predict", body))
            expect(answer["outputs"]["outputs"], NEW_LABELS)
            expect(b"<form" in opener.open(url).read(), True)
        finally:
            server.terminate()


def summarize() -> None:
    data = write("articles.csv", [("article", "summary"), *TEXTS])
    given = {"model": "transformer", "hparams_set": "transformer_tiny", "train_steps": 1}
    t2x("trainer", "summaries", problem="summarize_text", train_data=data, **given)
    expect("rougeL" in Path("summaries/metrics/chief.jsonl").read_text(), True)


def prepare_published() -> None:
    """Uses a chat template and an image processor, for which transformers has other paths without PyTorch."""
    from t2x.data.vocab import pretrained

    Path("bert/chat_template.jinja").write_text("the {{ messages[0].content }}")
    tokenizer, messages = pretrained.load_tokenizer(Path("bert")), [{"content": "pet"}]
    expect(tokenizer.apply_chat_template(messages, tokenize=False), "the pet")
    settings = {"image_processor_type": "ViTImageProcessor", "size": 8}
    Path("bert/preprocessor_config.json").write_text(json.dumps(settings))
    batch = pretrained.load_image_processor(Path("bert"))(np.zeros([9, 20, 3], np.uint8))
    expect(batch["pixel_values"][0].shape, (3, 8, 8))


def sweep_and_report() -> None:
    given = {"model": "wide_deep", "hparams_set": "wide_deep_base", "train_steps": 5}
    t2x("sweep", "sweep", hparams_range="wide_deep_range", trials=2, parallel=2, **given)
    table = "\n".join(process("report", "sweep", "--html=report.html"))
    expect((table.count("finished"), "95% interval" in table), (2, True))
    expect("<img" in Path("report.html").read_text(), True)


def track_with_mlflow() -> None:
    import mlflow

    given = {"model": "wide_deep", "hparams_set": "wide_deep_base", "train_steps": 5}
    uri = "sqlite:///mlflow.db"  # This needs no server. Optuna brings the database libraries.
    client = mlflow.MlflowClient(uri)
    t2x("trainer", "tracked", mlflow_uri=uri, **given)
    (run,) = client.search_runs([client.get_experiment_by_name("t2x").experiment_id])
    expect([point.step for point in client.get_metric_history(run.info.run_id, "eval/loss")], [5])


def load_object_stores() -> None:
    import fsspec

    for scheme in ("s3", "gs"):
        expect(scheme in fsspec.get_filesystem_class(scheme).protocol, True)


# Each job, and the extra without which it is left out.
JOBS = {
    classify_text: None,
    classify_table: None,
    translate: "ctranslate2",
    export_subwords: "export",
    fine_tune: "pretrained",
    prepare_published: "pretrained",
    export_onnx: "onnx",
    answer_over_http: "serve",
    summarize: None,
    sweep_and_report: "sweep",
    track_with_mlflow: "mlflow",
    load_object_stores: "gcs",
}


def main(extras: str) -> None:
    failed = []
    for job, extra in JOBS.items():
        if extra and not {extra, "all"} & set(extras.split(",")):
            continue
        print(f"\n== {job.__name__}", flush=True)
        try:
            job()
        except Exception:
            traceback.print_exc()
            failed.append(job.__name__)
    if failed:
        sys.exit(f"These jobs FAILED: {', '.join(failed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Compares published models under t2x with the same models in Hugging Face's transformers.

    python scripts/checks/pretrained_parity.py WORK [NAME ...]

For each model it compares the token ids, the logits and the greedy outputs of the untrained run.
It then compares the logits after one step with those of the exported folder. It exits with status
1 if anything differs. The tests call `compare` on tiny random models.
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

import t2x
from t2x.cli import exporter, trainer
from t2x.inference.saved import saved_model_fn
from t2x.pretrained.published import model_name
from t2x.run_dir.directory import RunDir

MODELS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "google-t5/t5-small",
    "google/flan-t5-small",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)
TEXTS = [
    "translate English to German: The house is wonderful.",
    "Héllo,  wörld! 你好 🙂 it's 3.14",
    "The capital of France is",
    "a",
]
TOLERANCE, NEW_TOKENS = 1e-4, 12
_CLASSES = {
    "bert": transformers.AutoModelForSequenceClassification,
    "t5": transformers.AutoModelForSeq2SeqLM,
}


def compare(name, folder, hparams="lora_rank=0"):
    """Trains one step in `folder`. Returns whether ids and outputs agree, and the logits' errors."""
    family, run = model_name(name), folder / "run"
    if family == "bert":  # Pairs use the segment embeddings too.
        problem, columns = "classify_pairs", ["text1", "text2", "label"]
    else:
        problem, columns = "translate_text", ["source", "target"]
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    with (folder / "data.csv").open("w", encoding="utf-8", newline="") as file:
        rows = ([*pair, n % 2][: len(columns)] for n, pair in enumerate(pairs * 2))
        csv.writer(file).writerows([columns, *rows])
    flags = [f"--pretrained={name}", f"--problem={problem}", f"--train_data={folder}/data.csv"]
    flags += [f"--output_dir={run}", f"--data_dir={folder}/data", "--random_seed=1"]
    flags += [f"--hparams=learning_rate=0.001,{hparams}", "--schedule=train", "--train_steps=1"]
    if trainer.main(flags) or exporter.main([f"--output_dir={run}", "--format=huggingface"]):
        sys.exit(f"{name} failed.")

    model_fn, exported = saved_model_fn(RunDir(run)), run / "export/huggingface"
    tokenizer, problem = transformers.AutoTokenizer.from_pretrained(name), model_fn.problem
    before, after = _t2x_outputs(model_fn, run, family, pairs)
    kind = _CLASSES.get(family, transformers.AutoModelForCausalLM)
    original = (transformers.AutoModel if family == "bert" else kind).from_pretrained(
        name, dtype=torch.float32
    )
    figures = {
        "same ids": _ids(problem, family, pairs) == _their_ids(tokenizer, family, pairs),
        "error": _error(before, _their_outputs(original, tokenizer, family, pairs)),
    }
    if family != "bert":
        settings = f"beam_size=1,extra_length=99,max_length={NEW_TOKENS}"
        with t2x.Predictor(run, settings, checkpoint=0) as predictor:
            expected = [generate(original, tokenizer, text) for text in TEXTS]
            figures["same outputs"] = predictor.predict(TEXTS) == expected
    del original
    tokenizer = transformers.AutoTokenizer.from_pretrained(exported)
    theirs = _their_outputs(kind.from_pretrained(exported), tokenizer, family, pairs)
    return {**figures, "error of the export": _error(after, theirs)}


def generate(model, tokenizer, text, **settings):
    """Returns the greedy output of transformers. t2x never decodes padding."""
    ids, is_t5 = torch.tensor([tokenizer(text).input_ids]), model.config.is_encoder_decoder
    settings.update(max_new_tokens=NEW_TOKENS, suppress_tokens=[0] if is_t5 else None)
    output = model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, **settings)
    return tokenizer.decode(
        output[0, 1 if is_t5 else ids.shape[1] :],
        skip_special_tokens=True,
        clean_up_tokenization_spaces=False,
    )


def agrees(figures):
    """Returns whether every figure of `compare` shows agreement."""
    return all(v <= TOLERANCE if "error" in name else v for name, v in figures.items())


def _ids(problem, family, pairs):
    rows = problem.encode(pairs if family == "bert" else TEXTS)["inputs"]
    unpadded = [row[row != problem.describe().pad_id].tolist() for row in rows]
    return unpadded if family in _CLASSES else [row[:-1] for row in unpadded]  # It has no end id.


def _their_ids(tokenizer, family, pairs):
    return [tokenizer(*pair[: 1 + (family == "bert")]).input_ids for pair in pairs]


def _t2x_outputs(model_fn, run, family, pairs):
    """Returns the outputs for one padded batch at steps 0 and 1. BERT has no head at step 0."""
    import tensorflow as tf

    encode = model_fn.problem.encode
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        model = model_fn.instantiate("infer")
        sources, targets = ([pair[n] for pair in pairs] for n in (0, 1))
        if family == "bert":
            features = tf.nest.map_structure(tf.constant, encode(pairs))
            outputs = [model.encode(features), model.logits(features)[:, None]]
        elif family == "t5":
            ids = (tf.constant(encode(texts)["inputs"]) for texts in (sources, targets))
            outputs = [model.softmax.logits(model.decode(*ids))] * 2
        else:
            hidden = model.hidden_states(tf.constant(encode(sources)["inputs"]))
            outputs = [model.softmax.logits(hidden)] * 2
        saver, results = tf.compat.v1.train.Saver(), []
        for step, tensor in enumerate(outputs):
            saver.restore(session, f"{run}/model.ckpt-{step}")
            results.append(session.run(tensor))
    return results


@torch.no_grad()
def _their_outputs(model, tokenizer, family, pairs):
    outputs = []
    for source, target in pairs:
        inputs = dict(tokenizer(source, target if family == "bert" else None, return_tensors="pt"))
        if getattr(model.config, "type_vocab_size", 0) < 2:
            inputs.pop("token_type_ids", None)
        if family == "t5":
            inputs["labels"] = tokenizer(target, return_tensors="pt").input_ids
        result = model(**inputs)
        values = result.logits if "logits" in result else result.last_hidden_state
        outputs.append(np.atleast_2d(values[0].numpy()))
    return outputs


def _error(ours, theirs):
    """Returns the largest difference, relative to the largest value."""
    differences = [np.abs(a[: len(b)] - b).max() for a, b in zip(ours, theirs, strict=True)]
    return float(np.max(differences) / max(np.abs(each).max() for each in theirs))


def main():
    work, all_agree = Path(sys.argv[1]), True
    work.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or MODELS:
        folder = Path(tempfile.mkdtemp(dir=work))
        figures = compare(name, folder)
        shutil.rmtree(folder)
        all_agree &= agrees(figures)
        shown = (f"{k} {v:.1e}" if "error" in k else f"{k} {v}" for k, v in figures.items())
        print(f"{name}: {', '.join(shown)}", flush=True)
    sys.exit(not all_agree)


if __name__ == "__main__":
    main()

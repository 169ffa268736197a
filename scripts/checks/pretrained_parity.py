"""Sends raw inputs through t2x, and through transformers on t2x's export, and compares the results.

    python scripts/checks/pretrained_parity.py WORK [NAME:PROBLEM[:HPARAMS] ...]

Each model is fine-tuned for two steps. The inputs are seeded, awkward texts, or images of odd sizes.
Ids, tags and greedy outputs must be the same, and probabilities, vectors and the mean
log-probability of a token must agree to 1e-4. With LoRA, PEFT must give the same from the adapter.
It exits with status 1 if anything differs. The tests call `compare` on tiny random models.
"""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from PIL import Image

import t2x
from t2x.cli import decoder, trainer
from t2x.inference.saved import saved_model_fn
from t2x.run_dir.directory import RunDir

CASES = (
    "sentence-transformers/all-MiniLM-L6-v2:embed_text",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2:classify_pairs",
    "sentence-transformers/all-mpnet-base-v2:embed_text:lora_rank=4",
    "google-bert/bert-base-cased:classify_pairs",
    "distilbert/distilbert-base-uncased:classify_text:lora_rank=4",
    "FacebookAI/roberta-base:tag_text",
    "google-t5/t5-small:summarize_text",
    "google/flan-t5-small:translate_text",
    "openai-community/gpt2:languagemodel_text",
    "HuggingFaceTB/SmolLM2-135M-Instruct:chat:lora_rank=4",
    "google/vit-base-patch16-224:classify_images",
    "facebook/dinov2-small:classify_images",
)
TOLERANCE, NEW_TOKENS = 1e-4, 12
_PIECES = (
    *(
        "the",
        "cat",
        "The house is wonderful.",
        "it's",
        "3.14",
        "Héllo,",
        "wörld!",
        "你好",
        "🙂",
        "{x}",
    ),
    *("e\u0301", "\u200b", "\u00a0", "ＡＢ", "İ", "مرحبا", "\t", "\n", "  ", "a" * 30),
    *("[PAD]", "[SEP]", "<pad>", "<s>", "</s>", "<mask>"),
)
_PLAIN = ["the cat sat on a mat", "yes no", "red green blue", "the dog is wonderful"]
_CLASSES = {
    "classify_images": hf.AutoModelForImageClassification,
    "classify": hf.AutoModelForSequenceClassification,
    "tag": hf.AutoModelForTokenClassification,
    "embed": hf.AutoModel,
}


def awkward_texts(count, seed=0):
    """Returns texts with odd spaces, many scripts and spelled-out special tokens."""
    rng = random.Random(seed)

    def text():
        pieces = [*rng.choices(_PIECES, k=rng.randint(1, 6)), "mat"]
        rng.shuffle(pieces)
        return "".join(piece + rng.choice(["", " "]) for piece in pieces)

    return [text() for _ in range(count)]


def compare(name, problem, folder, hparams=""):
    """Trains in `folder`. Returns whether ids and outputs are the same, and the largest errors."""
    run, name = folder / "run", str(name)
    flags = [f"--pretrained={name}", f"--problem={problem}", f"--output_dir={run}"]
    flags += [f"--train_data={(data := _data(problem, folder))}", f"--eval_data={data}"]
    flags += [f"--data_dir={folder}/data", "--random_seed=1", "--schedule=train", "--train_steps=2"]
    rate = "learning_rate=0.001,learning_rate_schedule=constant,learning_rate_decay_steps=1"
    if trainer.main([*flags, f"--hparams={rate},{hparams}".rstrip(",")]):
        sys.exit(f"{name} failed.")
    exported = t2x.export_run(run, "huggingface")
    config = hf.AutoConfig.from_pretrained(exported)
    kind = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    kind = next((v for k, v in _CLASSES.items() if problem.startswith(k)), kind)
    model, inputs = kind.from_pretrained(exported), _inputs(problem)
    settings = f"beam_size=1,extra_length=99,max_length={NEW_TOKENS}"
    with t2x.Predictor(run, settings) as predictor:
        records = predictor.predict_records(inputs)
    check = _CHECKS.get(problem, _generated)
    with torch.no_grad():
        figures = check(model, exported, problem, inputs, records, run)
        if "lora_rank" in hparams:
            import peft

            base = kind.from_pretrained(
                name, config=config, dtype=torch.float32, ignore_mismatched_sizes=True
            )
            merged = peft.PeftModel.from_pretrained(
                base, t2x.export_run(run, "peft")
            ).merge_and_unload()
            ours, theirs = model.state_dict(), merged.state_dict()
            names = [key for key in ours if problem != "embed_text" or "pooler" not in key]
            figures["adapter error"] = max(_error(ours[key], theirs[key]) for key in names)
    return figures


def agrees(figures):
    """Returns whether every figure of `compare` shows agreement."""
    return all(v <= TOLERANCE if "error" in name else v for name, v in figures.items())


def generate(model, tokenizer, ids, **settings):
    """Returns the ids that transformers generates greedily after some ids or a text."""
    ids = torch.tensor([tokenizer(ids).input_ids if isinstance(ids, str) else ids])
    settings.update(max_new_tokens=NEW_TOKENS, do_sample=False, attention_mask=torch.ones_like(ids))
    output = model.generate(ids, **settings)[0].tolist()
    return output[1 if model.config.is_encoder_decoder else ids.shape[1] :]


def _data(problem, folder):
    if problem == "classify_images":
        for n, image in enumerate(_inputs(problem)):
            (folder / f"images/{n % 2}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"images/{n % 2}/{n}.png")
        return folder / "images"
    if problem == "languagemodel_text":
        (folder / "data.txt").write_text("\n".join(_PLAIN * 4))
        return folder / "data.txt"
    rows = []
    for n, (first, second) in enumerate(zip(_PLAIN, _PLAIN[::-1], strict=True)):
        rows.append(
            {
                "classify_text": {"text": first, "label": n % 3},
                "classify_pairs": {"text1": first, "text2": second, "label": n % 3},
                "tag_text": {
                    "words": first.split(),
                    "tags": ["XYZ"[len(w) % 3] for w in first.split()],
                },
                "embed_text": {"anchor": first, "positive": f"a {second}"},
                "chat": {"messages": _conversation([first, second])},
            }.get(problem, {"source": first, "target": second})
        )
    (folder / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "data.jsonl"


def _conversation(texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def _inputs(problem):
    texts, long = awkward_texts(12), "the cat sat " * 300
    if problem == "classify_images":
        rng, shapes = np.random.default_rng(0), [(28, 28), (37, 90, 3), (301, 240, 3), (3, 500, 3)]
        return [rng.integers(0, 256, shape, np.uint8) for shape in shapes]
    if problem == "classify_pairs":
        cut = [(long, "a"), ("a", long), (long, long), (f"{long} a", long), (long, f"{long} a")]
        return [*zip(texts, texts[::-1], strict=True), *cut]
    if problem == "tag_text":
        return [[word for word in text.split() if word != "\u200b"] for text in texts]
    if problem == "chat":
        return [*texts[:3], *(_conversation(texts[n : n + 3]) for n in (3, 6, 9))]
    return [*texts, long] if problem in ("classify_text", "embed_text") else texts[:6]


def _same_ids(run, inputs, expected):
    model_fn = saved_model_fn(RunDir(run))
    problem, described = model_fn.problem, model_fn.problem.describe()
    rows = np.array(problem.cut_inputs(problem.encode(inputs), model_fn.hparams)["inputs"])
    spare, has_end = described.vocab_size - 1, described.pad_id < described.vocab_size - 1
    ours = [row[row != described.pad_id][: None if has_end else -1] for row in rows]
    return [np.where(row == spare, described.pad_id, row).tolist() for row in ours] == expected


def _classified(model, exported, problem, inputs, records, run):
    figures = {}
    if problem == "classify_images":
        processor = hf.AutoImageProcessor.from_pretrained(exported)
        batches = [
            processor(Image.fromarray(x).convert("RGB"), return_tensors="pt") for x in inputs
        ]
    else:
        tokenizer, texts = hf.AutoTokenizer.from_pretrained(exported), inputs
        texts = texts if problem == "classify_pairs" else [[text] for text in texts]
        batches = [tokenizer(*each, truncation=True, return_tensors="pt") for each in texts]
        figures["same ids"] = _same_ids(run, inputs, [b.input_ids[0].tolist() for b in batches])
    theirs = [model(**batch).logits[0].softmax(0) for batch in batches]
    ours = [_by_id(record["probabilities"], model) for record in records]
    return {**figures, "error": max(map(_error, ours, theirs))}


def _tagged(model, exported, problem, inputs, records, run):
    tokenizer, errors, same, ids = hf.AutoTokenizer.from_pretrained(exported), [], True, []
    for words, record in zip(inputs, records, strict=True):
        batch = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        starts = [batch.word_ids().index(n) for n in range(len(words))]
        theirs = model(**batch).logits[0, starts].softmax(1)
        errors.append(_error([_by_id(each, model) for each in record["probabilities"]], theirs))
        same &= record["outputs"].split() == [
            model.config.id2label[int(n)] for n in theirs.argmax(1)
        ]
        ids.append(batch.input_ids[0].tolist())
    return {"same ids": _same_ids(run, inputs, ids), "same tags": same, "error": max(errors)}


def _embedded(model, exported, problem, inputs, records, run):
    from sentence_transformers import SentenceTransformer

    theirs = SentenceTransformer(exported, device="cpu").encode(inputs)
    return {"error": _error([record["outputs"] for record in records], theirs)}


def _generated(model, exported, problem, inputs, records, run):
    tokenizer = hf.AutoTokenizer.from_pretrained(exported)
    if problem == "chat":
        turns = [_conversation([each]) if isinstance(each, str) else each for each in inputs]
        ids = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
    else:
        ids = tokenizer(inputs).input_ids
        if not model.config.is_encoder_decoder:  # t2x does not double a start that the text has.
            bos = [tokenizer.bos_token_id] * 2
            ids = [row[row[:2] == bos :] for row in ids]
    shown = ids if problem == "languagemodel_text" else [[]] * len(ids)
    outputs = [[*a, *generate(model, tokenizer, b)] for a, b in zip(shown, ids, strict=True)]
    theirs = [tokenizer.decode(each, skip_special_tokens=True).strip() for each in outputs]
    figures = {
        "same ids": _same_ids(run, inputs, ids),
        "same outputs": [record["outputs"].strip() for record in records] == theirs,
    }
    return figures if problem == "chat" else figures | {"error": _scored(model, tokenizer, run)}


def _scored(model, tokenizer, run):
    """Returns the error of --score_file for each token."""
    pairs, errors = [(_PLAIN[0], " yes no"), (f"{_PLAIN[3]}:", "blue")], []
    (run.parent / "pairs.tsv").write_text("\n".join(map("\t".join, pairs)))
    files = [f"--score_file={run.parent}/pairs.tsv", f"--decode_to_file={run.parent}/scores"]
    decoder.main([f"--output_dir={run}", *files])
    for (source, target), ours in zip(pairs, np.loadtxt(run.parent / "scores"), strict=True):
        ids, labels = tokenizer(source).input_ids, tokenizer(target).input_ids
        if not model.config.is_encoder_decoder:
            count, ids = len(ids), [*tokenizer(source + target).input_ids, tokenizer.eos_token_id]
            labels = [-100] * count + ids[count:]
        loss = model(torch.tensor([ids]), labels=torch.tensor([labels])).loss
        errors.append(_error(-ours / sum(label >= 0 for label in labels), loss))
    return max(errors)


def _by_id(probabilities, model):
    return [probabilities[name] for _, name in sorted(model.config.id2label.items())]


def _error(ours, theirs):
    return float(np.abs(np.asarray(ours) - np.asarray(theirs)).max())


_CHECKS = {
    **dict.fromkeys(["classify_text", "classify_pairs", "classify_images"], _classified),
    "tag_text": _tagged,
    "embed_text": _embedded,
}


def main():
    work, all_agree = Path(sys.argv[1]), True
    work.mkdir(parents=True, exist_ok=True)
    for case in sys.argv[2:] or CASES:
        name, problem, *hparams = case.split(":")
        folder = Path(tempfile.mkdtemp(dir=work))
        figures = compare(name, problem, folder, *hparams)
        shutil.rmtree(folder)
        all_agree &= agrees(figures)
        shown = (f"{k} {v:.1e}" if "error" in k else f"{k} {v}" for k, v in figures.items())
        print(f"{case}: {', '.join(shown)}", flush=True)
    sys.exit(not all_agree)


if __name__ == "__main__":
    main()

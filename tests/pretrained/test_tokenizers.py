"""A published model's text is read and written as transformers would, or refused with the cause."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import transformers as hf
from support import FIXTURES, fine_tune

import t2x
from t2x.data.vocab import published as vocabularies
from t2x.pretrained import hub
from t2x.tasks.lookup import make_problem

pytestmark = pytest.mark.slow


def edit(file, **changes):
    path = Path("model", file)
    path.write_text(
        json.dumps({**json.loads(path.read_text() if path.exists() else "{}"), **changes})
    )


def prepared(name, rows, folder="model"):
    Path("a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    problem = make_problem(name, t2x.DataOptions(train_data="a.jsonl", eval_data="a.jsonl"))
    problem.pretrained_files = Path(folder).absolute()
    problem.prepare()
    return problem


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenizer_class": "BertTokenizer", "do_lower_case": False},
        {"tokenizer_class": "BertTokenizer", "do_lower_case": True},
        {"tokenizer_class": "BertJapaneseTokenizer", "subword_tokenizer_type": "character"},
    ],
)
def test_a_list_of_words_gives_the_ids_of_its_own_kind_of_tokenizer(published, settings):
    Path("model").mkdir()
    shutil.copy(published("bert") / "config.json", "model")
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] the The cat ##s c a t 猫 ね こ"
    Path("model/vocab.txt").write_text("\n".join(words.split()))
    edit("added_tokens.json", zorblat=15)
    edit("tokenizer_config.json", **settings)
    edit("config.json", pad_token_id=None)
    problem = prepared("classify_text", [{"text": "a", "label": n} for n in "xy"])
    for text in ["The cats zorblat", "ねこ猫 the cat"]:
        expected = hf.AutoTokenizer.from_pretrained("model")(text).input_ids
        assert problem.encode([text])["inputs"].tolist() == [expected]


def save_sentencepiece_llama(published):
    """Its tokenizer puts a space in front of a text, and removes one when it decodes."""
    shutil.copytree(published("llama"), "model")
    tokens = ["<unk>", "<s>", "</s>", "<|bot|>", "▁", "a", "b", ":", "▁a", "▁b", ":a", "<0x0A>"]
    merges = [("▁", "a"), ("▁", "b"), (":", "a")]
    tokenizer = hf.LlamaTokenizer({t: n for n, t in enumerate(tokens)}, merges, add_bos_token=True)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|bot|>"]})
    tokenizer.save_pretrained("model")


@pytest.mark.parametrize(
    ("prompt", "completion", "tokens", "output"),
    [
        ("a:", "b", "<s> ▁a : b </s>", "b"),
        ("a:", " b", "<s> ▁a : ▁b </s>", " b"),
        ("<s>a", "b<|bot|>", "<s> a b <|bot|> </s>", "b<|bot|>"),
        ("a:", "a", "<s> ▁a : a </s>", "a"),  # Decoding could not start inside the token ":a".
        ("a", "b</s>\n", "<s> ▁a b </s> <0x0A> </s>", "b"),
    ],
)
def test_a_completion_continues_its_prompt(published, prompt, completion, tokens, output):
    save_sentencepiece_llama(published)
    problem = prepared("translate_text", [{"prompt": prompt, "completion": completion}])
    (record,) = problem.encode_samples([{"inputs": prompt, "targets": completion}], "eval")
    ids = record["inputs"][:-1] + record["targets"][1:]
    assert [problem.vocabulary.tokens[each] for each in ids] == tokens.split()
    decoded = problem.decode_outputs({"outputs": record["targets"][1:]})
    assert decoded["outputs"] == record["targets_text"] == output


def test_targets_that_the_tokenizer_cannot_write_are_refused(published, said):
    save_sentencepiece_llama(published)
    rows = [{"prompt": "a", "completion": "b"}] * 200
    with pytest.raises(t2x.UsageError, match=r"cannot write '{', '}', which 3 of 203 targets"):
        prepared("translate_text", [*rows, *[{"prompt": "a", "completion": "{a}"}] * 3])
    prepared("translate_text", [*rows, {"prompt": "a", "completion": "a</s>b"}])
    assert "cannot write '</s>', which 1 of 201" in said()


def test_running_text_has_the_ids_of_each_whole_file(published):
    save_sentencepiece_llama(published)
    texts = ["a b\n\n  a:\n" * 700, "b\n"]
    for n, text in enumerate(texts):
        Path(f"{n}.txt").write_text(text)
    problem = make_problem(
        "languagemodel_text", t2x.DataOptions(train_data="?.txt", eval_data="1.txt")
    )
    problem.pretrained_files = Path("model").absolute()
    problem.prepare()
    ids = [int(n) for _, row in problem.examples("train", t2x.HParams()) for n in row]
    tokenizer = hf.AutoTokenizer.from_pretrained("model")
    assert ids == [n for text in texts for n in [*tokenizer(text).input_ids, 2]]


@pytest.mark.parametrize("beam_size", [1, 3])
def test_generation_stops_at_each_end_id(published, beam_size):
    shutil.copytree(published("gpt2"), "model")
    model, tokenizer = (
        hf.AutoModelForCausalLM.from_pretrained("model"),
        hf.AutoTokenizer.from_pretrained("model"),
    )
    prompt = tokenizer("the cat", return_tensors="pt")
    first = model.generate(**prompt, max_new_tokens=1)[0, -1].item()
    edit("generation_config.json", eos_token_id=[0, first])
    with t2x.Predictor(
        pretrained="model", problem="translate_text", decode_hparams={"beam_size": beam_size}
    ) as p:
        assert p.predict("the cat") == ""


@pytest.mark.parametrize(
    ("family", "file", "changes", "field"),
    [
        (
            "llama",
            "config.json",
            {"rope_scaling": {"rope_type": "linear", "factor": 2.0}},
            "rope_scaling",
        ),
        ("llama", "config.json", {"hidden_act": "mish"}, "hidden_act"),
        ("llama", "config.json", {"auto_map": {"AutoModel": "code.Model"}}, "auto_map"),
        ("llama", "config.json", {"quantization_config": {}}, "quantization_config"),
        ("llama", "generation_config.json", {"suppress_tokens": [5]}, "suppress_tokens"),
        ("llama", "generation_config.json", {"eos_token_id": [999]}, "eos_token_id"),
        ("t5", "config.json", {"dense_act_fn": "mish"}, "dense_act_fn"),
        (
            "qwen2",
            "config.json",
            {
                "use_sliding_window": True,
                "sliding_window": 4,
                "max_window_layers": 0,
                "layer_types": None,
            },
            "use_sliding_window",
        ),
        ("dinov2", "config.json", {"drop_path_rate": 0.1}, "drop_path_rate"),
        (
            "bert",
            "tokenizer_config.json",
            {"tokenizer_class": "Mine", "auto_map": {"AutoTokenizer": ["code.Mine", None]}},
            "auto_map",
        ),
    ],
)
def test_a_setting_that_t2x_lacks_is_named_before_the_weights_are_read(
    published, monkeypatch, family, file, changes, field
):
    def model_folder(name, with_weights=False):
        assert not with_weights
        return Path(name)

    shutil.copytree(published(family), "model")
    Path("model/code.py").write_text("open('ran', 'w')")
    edit(file, **changes)
    monkeypatch.setattr(hub, "model_folder", model_folder)
    with pytest.raises(t2x.UsageError, match=field):
        t2x.pretrained_hparams("model")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("family", "field", "hparam"),
    [
        ("bert", "classifier_dropout", "tagger_dropout"),
        ("distilbert", "seq_classif_dropout", "classifier_dropout"),
        ("gpt2", "embd_pdrop", "embedding_dropout"),
    ],
)
def test_each_rate_of_dropout_is_taken_over(published, family, field, hparam):
    shutil.copytree(published(family), "model")
    edit("config.json", **{field: 0.35})
    assert t2x.pretrained_hparams("model")[hparam] == 0.35


def test_a_run_does_not_ask_transformers_again(published):
    shutil.copytree(published("bert"), "model")
    problem = prepared("classify_text", [{"text": "a", "label": n} for n in "xy"])
    expected = problem.encode(["the cat"])["inputs"][0, 1:-1].tolist()
    shutil.rmtree(problem.assets / "pretrained")
    assert vocabularies.PublishedVocabulary(problem.assets).encode(["the cat"]) == [expected]


@pytest.mark.parametrize("name", ["classify_pairs", "translate_text"])
def test_a_released_run_reads_text_as_it_did_and_trains_on(name):
    shutil.copytree(FIXTURES / "format_1_published", "old")
    expected = json.loads(Path("old/expected.json").read_text())[name]
    with t2x.Predictor(f"old/{name}", "beam_size=1,max_length=6") as predictor:
        found = predictor.predict_records(expected["inputs"])
    assert [record["outputs"] for record in found] == expected["outputs"]
    np.testing.assert_allclose([record["score"] for record in found], expected["scores"], 1e-4)
    data = {"data": f"old/{name}.jsonl", "eval_data": f"old/{name}.jsonl", "data_dir": "data"}
    fine_tune(expected["model"], name, run=f"old/{name}", train_steps=3, schedule="train", **data)
    assert t2x.Predictor(f"old/{name}").step == 3

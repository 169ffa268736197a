"""Conversations go through the model's template, and only the assistant's turns have a loss."""

import csv
import io
import json
import shutil
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
from published_toys import TEMPLATE
from support import fine_tune, records

import t2x
from t2x.cli import decoder
from t2x.config.hparams import decode_hparams, over_defaults
from t2x.tasks.lookup import make_problem

pytestmark = pytest.mark.slow

# It moves the system prompt into the last question, and drops the reasoning of earlier replies.
REWRITING = (
    "{% for m in messages %}{% if m.role == 'user' %}[Q]"
    "{% if messages[0].role == 'system' and loop.revindex <= 2 %}{{ messages[0].content }} {% endif %}"
    "{{ m.content }}[A]{% elif m.role == 'assistant' %}"
    "{{ m.content if loop.last else m.content.split('|')[-1] }}</s>{% endif %}{% endfor %}"
)
PLAIN = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def turns(*texts, system=None):
    roles = [("user", "assistant")[n % 2] for n in range(len(texts))]
    pairs = [*[("system", system)] * bool(system), *zip(roles, texts, strict=True)]
    return [{"role": role, "content": text} for role, text in pairs]


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def prepared(folder, data):
    problem = make_problem("chat", t2x.DataOptions(train_data=data, eval_data=data))
    problem.pretrained_files = Path(folder).absolute()
    problem.prepare()
    return problem


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (TEMPLATE, "why|no<|turn|>red<|turn|>"),
        (REWRITING, "no</s>red</s>"),
        (PLAIN, " why|no red\n</s>"),
    ],
)
def test_the_labels_are_the_assistants_turns_in_the_templates_ids(published, template, expected):
    shutil.copytree(published("llama"), "model")
    Path("model/chat_template.jinja").write_text(template)
    messages = turns("no", "why|no", "yes red", "blue", "no", "red", "thanks", system="no")
    messages[4]["weight"] = 0
    problem = prepared("model", write("a.jsonl", [{"messages": messages}]))
    (record,) = problem.encode_samples([{"messages": messages}], "train")
    vocabulary = problem.text_vocabulary()
    ids, tokenizer = record["inputs"][:-1] + record["targets"][1:], vocabulary.tokenizer
    whole = tokenizer.apply_chat_template(messages[:-1])["input_ids"]
    assert ids[:-1] == whole[: len(ids) - 1]
    labels = [each for each in record["input_labels"] if each != vocabulary.pad_id]
    assert tokenizer.decode(labels + record["targets"][1:]) == expected


def test_tool_calls_are_learned_wherever_a_template_puts_them(published):
    shutil.copytree(published("llama"), "model")
    call = "{% elif m.tool_calls %}{{ m.tool_calls[0].function.arguments | tojson }}</s>"
    template = REWRITING.replace(
        "{% elif", call + "{% elif m.role == 'tool' %}{{ m.content }}{% elif"
    )
    Path("model/chat_template.jinja").write_text(template)

    def calling(arguments):
        return {"role": "assistant", "tool_calls": [{"function": {"arguments": arguments}}]}

    ignored = [*turns("c"), {"role": "assistant", "content": "bad", "weight": 0}]
    talk = [
        *turns("a"),
        calling({"x": 1}),
        {"role": "tool", "content": "2"},
        *turns("b"),
        calling({"y": 3}),
    ]
    pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist([{"system": "no", "messages": talk + ignored}]), "a.parquet"
    )
    talk[-1] = calling('{"y": 3}')
    for name in ["a.parquet", write("a.jsonl", [{"system": "no", "messages": talk}])]:
        problem = prepared("model", name)
        (record,) = problem.encode_samples([*problem.generate_samples("", "", "train")], "eval")
        decode = problem.text_vocabulary().tokenizer.decode
        assert decode(record["inputs"][:-1]).endswith("[Q]no b[A]")
        assert decode([each for each in record["input_labels"] if each < 304]) == '{"x": 1}</s>'
        assert (
            problem.input_reader().references(Path(name))
            == [record["targets_text"]]
            == ['{"y": 3}']
        )


def test_a_model_reasons_only_if_the_training_replies_do(published):
    shutil.copytree(published("llama"), "model")
    switch = "{% if enable_thinking is false %}<think></think>{% endif %}"
    Path("model/chat_template.jinja").write_text(TEMPLATE + switch)
    for reply, is_off in [("b", True), ("<think>a</think>b", False)]:
        problem = prepared(
            "model", write(f"{is_off}.jsonl", [{"prompt": "a", "completion": reply}])
        )
        assert (
            problem.text_vocabulary()
            .decode(problem.encode(["a"])["inputs"][0])
            .endswith("</think>")
            == is_off
        )


def test_conversations_read_alike_in_every_form(published):
    talks = [turns("yes", "no"), turns("red", "green", "a cat", "a dog", system="be brief")]
    rows, names = [{"messages": each} for each in talks], {"user": "human", "assistant": "gpt"}
    shared = [
        [{"from": names.get(m["role"], "system"), "value": m["content"]} for m in t] for t in talks
    ]
    parts = [[{**m, "content": [{"type": "text", "text": m["content"]}]} for m in t] for t in talks]
    Path("a.json").write_text(json.dumps(rows, indent=2))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "a.parquet")
    with open("a.csv", "w", newline="") as file:
        csv.writer(file).writerows([["id", "messages"], *enumerate(map(json.dumps, talks))])
    write("b.jsonl", [{"id": n, "conversations": each} for n, each in enumerate(shared)])
    write("c.jsonl", [{"messages": each} for each in parts])
    files = [write("a.jsonl", rows), "a.json", "a.parquet", "a.csv", "b.jsonl", "c.jsonl"]
    problems = [prepared(published("llama"), name) for name in files]
    assert len({problem.fingerprint("eval") for problem in problems}) == 1
    expected = problems[0].encode([each[:-1] for each in talks])["inputs"].tolist()
    for name in files:
        assert (
            problems[0].encode([*problems[0].read_inputs(Path(name))])["inputs"].tolist()
            == expected
        )


@pytest.mark.parametrize(
    ("family", "messages", "words"),
    [
        ("llama", turns("yes"), "line 2: the assistant answers nothing"),
        ("llama", "hello", "line 2: 'hello' is not a conversation"),
        ("llama", [{"role": "robot", "content": "a"}], "line 2: .* is not a message"),
        ("llama", turns("a", 3), "line 2: .* is not a message"),
        ("llama", turns("x" * 500, "no"), "line 2: the conversation has 5.. tokens"),
        ("gpt2", turns("a", "b"), "has no chat_template"),
    ],
)
def test_a_conversation_that_cannot_be_learned_is_refused(published, family, messages, words):
    data = write("a.jsonl", [{"messages": turns("a", "b")}, {"messages": messages}])
    with pytest.raises(t2x.UsageError, match=words):
        prepared(published(family), data)


def test_another_problem_points_to_chat(published, said):
    data = write("a.jsonl", [{"messages": turns("a", "b")}] * 3)
    fine_tune(published("llama"), "translate_text", data, status=2)
    assert "--problem=chat" in said()


def test_a_run_learns_every_turn_and_holds_a_conversation(published, monkeypatch, capfd):
    import torch
    import transformers as hf

    talks = [turns(color, "yes\nno", "a", color, system="the cat") for color in ("red", "blue")]
    data = write("a.jsonl", [{"messages": each} for each in talks] * 4)
    settings = "learning_rate=0.02,learning_rate_decay_steps=120"
    given = {"eval_data": data, "train_steps": 120, "local_eval_frequency": 0}
    fine_tune(published("qwen3"), "chat", data, hparams=settings, **given)
    assert records("run")[-1]["exact_match"] == 1

    folder = t2x.export_run("run", "huggingface")
    model, tokenizer = (
        hf.AutoModelForCausalLM.from_pretrained(folder),
        hf.AutoTokenizer.from_pretrained(folder),
    )
    losses = []
    for talk in talks:
        for n in (2, 4):
            start = len(
                tokenizer.apply_chat_template(talk[:n], add_generation_prompt=True).input_ids
            )
            ids = torch.tensor(tokenizer.apply_chat_template(talk[: n + 1]).input_ids[:-1])
            logits = model(ids[None]).logits[0, start - 1 : -1]
            losses += torch.nn.functional.cross_entropy(
                logits, ids[start:], reduction="none"
            ).tolist()
    assert records("run")[-1]["loss"] == pytest.approx(sum(losses) / len(losses), abs=1e-5)

    monkeypatch.setattr(sys, "stdin", io.StringIO("blue\n\na\n"))
    capfd.readouterr()
    assert not decoder.main(["--output_dir=run", "--decode_interactive"])
    assert capfd.readouterr().out == "yes\nno\n\nblue\n"
    with t2x.Predictor("run") as predictor:
        assert predictor.predict(["red", talks[0][:-1], talks[1]]) == ["yes\nno", "red", "blue"]
        assert (
            predictor.predict([{"question": "red"}])
            == predictor.predict(talks[0][:2])
            == ["yes\nno"]
        )


def test_replies_follow_the_models_generation_settings_unless_a_search_is_asked_for(published):
    shutil.copytree(published("llama"), "model")
    settings = {"do_sample": True, "temperature": 0.7, "top_p": 0.8, "repetition_penalty": 1.1}
    Path("model/generation_config.json").write_text(json.dumps({**settings, "eos_token_id": 2}))
    defaults = prepared(
        "model", write("a.jsonl", [{"messages": turns("a", "b")}])
    ).decode_defaults()
    names = ("beam_size", "sampling_temp", "top_p", "repetition_penalty", "extra_length")
    for given, expected in [
        ("", [1, 0.7, 0.8, 1.1, 512]),
        ("sampling_temp=1", [1, 1, 0.8, 1.1, 512]),
        ("sampling_temp=0", [1, 0, 1, 1.1, 512]),
        ("beam_size=2", [2, 0, 1, 1.1, 512]),
    ]:
        assert [decode_hparams(over_defaults(defaults, given))[name] for name in names] == expected

"""The real openai client against t2x-serve."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import pytest
from support import Server, fine_tune

import t2x
from t2x.serving.generation import Reply

QUESTIONS = ["the cat", "yes no red green blue it's 3.14", "The dog"]


def client_of(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)


@pytest.mark.slow
def test_chat_completions(published):
    turns = [{"role": "user", "content": "the cat"}, {"role": "assistant", "content": "sat"}]
    Path("chat.jsonl").write_text(json.dumps({"messages": turns}))
    given = {"eval_data": "chat.jsonl", "train_steps": 1, "schedule": "train"}
    fine_tune(published("qwen3"), "chat", "chat.jsonl", **given)
    server = Server(decode_hparams="extra_length=12")
    client = client_of(server)

    def ask(question, **settings):
        messages = [{"role": "user", "content": question}]
        return client.chat.completions.create(model="default", messages=messages, **settings)

    def text(question, **settings):
        return ask(question, **settings).choices[0].message.content

    with t2x.Predictor("run", "extra_length=12") as predictor:
        greedy = predictor.predict(QUESTIONS)
    with t2x.Predictor("run", "extra_length=12,sampling_temp=0.9,top_p=0.8,seed=5") as predictor:
        sampled = predictor.predict(QUESTIONS[0])
    assert all(greedy) and sampled != greedy[0]
    assert [each["outputs"] for each in server.predict(*QUESTIONS)] == greedy
    with ThreadPoolExecutor(8) as pool:  # Requests with different settings share their batches.
        others = [
            pool.submit(text, QUESTIONS[0], temperature=0.9, top_p=0.8, seed=5) for _ in range(3)
        ]
        assert list(pool.map(text, QUESTIONS * 3)) == greedy * 3
    assert [each.result() for each in others] == [sampled] * 3
    assert len({text("a", temperature=1.5) for _ in range(3)}) > 1

    *chunks, last = ask(QUESTIONS[0], stream=True, stream_options={"include_usage": True})
    pieces = [chunk.choices[0].delta.content or "" for chunk in chunks]
    assert "".join(pieces) == greedy[0] and len(list(filter(None, pieces))) > 2
    assert chunks[-1].choices[0].finish_reason == "length" and last.usage.completion_tokens == 12
    short = ask(QUESTIONS[0], max_tokens=3, n=1, frequency_penalty=0, user="someone")
    assert short.usage.completion_tokens == 3 and short.choices[0].finish_reason == "length"
    stopped = ask(QUESTIONS[0], stop=[greedy[0][-4:]]).choices[0]
    assert stopped.message.content == greedy[0].partition(greedy[0][-4:])[0]
    assert stopped.finish_reason == "stop" and [each.id for each in client.models.list()] == [
        "default"
    ]

    tools = [{"type": "function", "function": {"name": "f"}}]
    refused = {"n": 2, "logprobs": True, "presence_penalty": 0.5, "tools": tools, "max_tokens": 13}
    for name, value in {
        **refused,
        "temperature": -1,
        "response_format": {"type": "json_object"},
    }.items():
        with pytest.raises(openai.BadRequestError, match=name) as caught:
            ask("a", **{name: value})
        assert caught.value.param == name
    with pytest.raises(openai.BadRequestError, match="not a message"):
        ask([{"type": "image_url", "image_url": {"url": f"{server.url}/health"}}])
    with pytest.raises(openai.NotFoundError, match="only the model 'default'"):
        client.chat.completions.create(model="other", messages=turns[:1])


@pytest.mark.slow
def test_embeddings(published):
    Path("pairs.csv").write_text("anchor,positive\nthe cat,a mat\nyes,no\nred,green\n")
    given = {"eval_data": "pairs.csv", "train_steps": 1, "schedule": "train"}
    fine_tune(published("bert"), "embed_text", "pairs.csv", **given)
    client, expected = client_of(Server()), t2x.Predictor("run").predict(QUESTIONS)
    for settings in ({}, {"encoding_format": "float", "dimensions": 16}):
        answer = client.embeddings.create(model="default", input=QUESTIONS, **settings)
        np.testing.assert_allclose([each.embedding for each in answer.data], expected, atol=1e-5)
    assert client.embeddings.create(model="default", input="the cat").usage.prompt_tokens == 4
    for name, settings in [
        ("dimensions", {"input": "a", "dimensions": 8}),
        ("input", {"input": [1, 2]}),
    ]:
        with pytest.raises(openai.BadRequestError, match=name):
            client.embeddings.create(model="default", **settings)


def test_a_stream_holds_back_what_may_become_a_stop_or_a_character():
    pieces = []
    reply = Reply(0, 0, 1, 0, 9, stops=["END"], listener=pieces.append)
    for text in ("a\ufffd", "aé E", "aé EN", "aé ENx E", "aé ENx END b"):
        reply.show(text)
    assert pieces == ["a", "é ", "ENx ", None] and reply.finish_reason == "stop"

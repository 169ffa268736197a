"""Coreference on plain text, on long documents, and from a published encoder."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import fine_tune, flags, records, train

import t2x
from t2x.cli import decoder
from t2x.models import coref

SMALL = "ffnn_size=32,stretch=16,max_span_width=3,spans_per_word=0.4,dropout=0"
STORY = "The king  ran home. the dog ate late.\the slept well."


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, hparams = tmp_path_factory.mktemp("coref"), f"{SMALL},hidden_size=16,learning_rate=0.01"
    given = {
        "hparams": hparams,
        "train_steps": 500,
        "schedule": "train",
        "data_dir": folder / "data",
    }
    return train(folder / "run", model="coref", hparams_set="coref_small", **given)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Mr. O'Hara didn't see Ann's dog. It's 3.5 km.",
            "Mr. O'Hara did n't see Ann 's dog .|It 's 3.5 km .",
        ),
        (
            "“Go!” she said--twice.\n\nA well-known title\n\nEnd",
            "“ Go ! ”|she said -- twice .|A well-known title|End",
        ),
        ("वह घर गया। 他回家了。", "वह घर गया ।|他 回 家 了 。"),
    ],
)
def test_plain_text_is_split_as_treebanks_are(text, expected):
    document = t2x.data.CorefReader.tokenize(text)
    assert "|".join(map(" ".join, document["sentences"])) == expected
    assert [text[a:b] for a, b in document["offsets"]] == expected.replace("|", " ").split()


def test_a_pairs_layout_tells_of_overlap_sentence_ends_and_quotation_marks():
    words = ["“", "I", "saw", "his", "dog", "”", ".", '"', "I", "”", ".", "It", ".", "—"]
    document = {
        "characters": np.array([w.encode() for w in words], "S12").view(np.uint8).reshape(-1, 12),
        "sentences": np.repeat(range(4), [7, 4, 2, 1]).astype(np.int32),
    }
    starts, ends = tf.constant([1, 3, 3, 8, 13]), tf.constant([1, 3, 4, 8, 13])
    apart, quotes = np.divmod(coref._layouts(document, starts, ends), 6)
    assert apart[2, :2].tolist() == [1, 0]  # "his dog" shares a sentence with "I", and holds "his".
    assert apart[3:, 0].tolist() == [2, 4] and quotes[1:, 0].tolist() == [0, 0, 2, 3]


@pytest.mark.slow
def test_lines_tables_and_whole_files_give_character_offsets(run):
    Path("story.txt").write_text(STORY.replace("\t", "\n"))
    Path("lines.txt").write_text(f"{STORY}\n")
    Path("table.csv").write_text(f'id,text\n7,"{STORY}"\n')
    for file, options in [("story.txt", "one_document=true"), ("lines.txt", ""), ("table.csv", "")]:
        given = flags(
            decode_from_file=file, decode_to_file=f"{file}.jsonl", problem_options=options
        )
        assert decoder.main([f"--output_dir={run}", *given]) == 0
        found = json.loads(Path(f"{file}.jsonl").read_text())["outputs"]
        assert found["mentions"][0] == ["The king", "he"]
        assert found["offsets"][0] == [[0, 8], [38, 40]]


@pytest.mark.slow
def test_a_chain_runs_through_the_windows_of_a_long_document(run, monkeypatch):
    sentences = [["the", "king", "ran", "home", "."], ["he", "slept", "well", "."]] * 30
    monkeypatch.setattr(coref, "_WINDOW", 50)
    monkeypatch.setattr(coref, "_OVERLAP", 20)
    with t2x.Predictor(run) as predictor:
        found, _ = predictor.predict([{"sentences": sentences}, {"sentences": sentences[:1]}])
    assert found["mentions"] == [["the king", "he"] * 30]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_published_encoder_reads_a_document_that_is_far_longer_than_its_limit(family, published):
    hparams = f"{SMALL},lstm_size=16,segment_length=24,attention_dropout=0"
    fine_tune(
        published(family),
        "coref_toy",
        None,
        hparams=hparams,
        train_steps=150,
        local_eval_frequency=0,
    )
    assert records("run")[-1]["mention_recall"] > 0.9
    with t2x.Predictor("run") as predictor:
        found = predictor.predict("the king ran home . " * 300)
    assert max(end for chain in found["offsets"] for _, end in chain) > 5000

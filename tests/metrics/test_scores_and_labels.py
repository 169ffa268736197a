"""BLEU in every script, label spellings, large alphabets and coreference corpora."""

import json
import random
import statistics
import unicodedata
from pathlib import Path

import pytest
import sacrebleu

import t2x
from t2x.data.files.coref_files import read_corpus
from t2x.data.vocab.classes import Classes
from t2x.metrics import translation_scores
from t2x.tasks.lookup import make_problem

CHINESE = ["狗在公园里跑步。", "今天下了很多雨。", "我们读了一本好书。"]


def prepared(problem, options="", assets=None, source=None, **files):
    files = {f"{split}_data": name for split, name in {"train": "train.csv", **files}.items()}
    made = make_problem(problem, t2x.DataOptions(problem_options=options, **files))
    made.warm_start_assets = source
    made.prepare(assets)
    return made


def write_table(header, rows, name="train.csv"):
    Path(name).write_text("\n".join([header, *(",".join(row) for row in rows)]), encoding="utf-8")


def write_labels(labels, name="train.csv"):
    rows = [(f"a text {name} {n}", label) for n, label in enumerate(labels * 8)]
    write_table("text,label", rows, name)


@pytest.mark.parametrize(
    ("texts", "signature"),
    [
        (CHINESE, "eff:no|tok:zh"),
        (["请用 pip install the new package 安装", "Open the file"], "tok:zh"),
        (["犬が公園を走っています。"], "tok:char"),
        (["개가 공원에서 달린다"], "tok:char"),
        (["สุนัขวิ่งในสวน"], "tok:char"),
        (["ឆ្កែរត់នៅក្នុងសួន"], "tok:char"),
        (["Собака бежит по парку."], "eff:no|tok:13a"),
        (["We flew to 北京 today.", *["It rains a lot today."] * 5], "eff:no|tok:13a"),
        (["Hund", "zwei Katzen"], "eff:yes|tok:13a"),
        (["狗", "绿茶"], "eff:yes|tok:zh"),
    ],
)
def test_exact_outputs_score_100(texts, signature):
    scores = translation_scores(texts, texts)
    assert scores["bleu"] == pytest.approx(100) and signature in scores["bleu_signature"]


@pytest.mark.parametrize(
    ("output", "target", "tokenizer"),
    [
        ("A dog runs in a park.", "A dog runs in the park.", "13a"),
        ("狗在公园里走。", CHINESE[0], "zh"),
    ],
)
def test_bleu_equals_sacrebleus(output, target, tokenizer):
    expected = sacrebleu.corpus_bleu([output], [[target]], tokenize=tokenizer).score
    assert 0 < translation_scores([output], [target])["bleu"] == expected < 100


def test_the_training_targets_choose_the_tokenizer_unless_the_user_does():
    write_table("source,target", [("a dog", text) for text in CHINESE])
    english = [{"outputs": "a b c d", "targets": "a b c d"}]
    usual, chosen = prepared("translate_text"), prepared("translate_text", "bleu_tokenizer=intl")
    assert "tok:zh" in usual.score(english)["bleu_signature"]
    assert "tok:intl" in chosen.score(english)["bleu_signature"] and chosen.assets == usual.assets
    with pytest.raises(t2x.UsageError, match="Did you mean 'char'"):
        prepared("translate_text", "bleu_tokenizer=chars")
    write_table("source,target", [(text, "a dog") for text in CHINESE])
    assert "tok:13a" in prepared("translate_text").score(english)["bleu_signature"]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["0", "0.0", "1.00", "1"], ["0", "1"]),
        (["café", unicodedata.normalize("NFD", "café"), "a b", "a\u00a0b"], ["a b", "café"]),
        (["0.0", "1.0", "10.0"], ["0.0", "1.0", "10.0"]),
        (["A", "A-", "A+", "-1", "1", "C#", "C"], ["-1", "A", "A+", "A-", "C", "C#", "1"]),
    ],
)
def test_only_spellings_that_cannot_differ_in_meaning_are_merged(labels, names):
    write_labels(labels)
    assert Classes(prepared("classify_text").assets).names == names


@pytest.mark.parametrize(
    "spellings", [["neg", "Neg", "NEG", "neg."], ["1", "01", "True", "+1", "１"], ["a b", "a_b"]]
)
def test_other_spellings_are_shown_and_the_user_decides(spellings):
    write_labels([*spellings, "other"])
    with pytest.raises(t2x.UsageError, match="label_spellings=merge") as error:
        prepared("classify_text")
    assert all(repr(each) in str(error.value) for each in spellings)
    merged = prepared("classify_text", "label_spellings=merge")
    assert merged.describe().num_classes == 2
    records = [{"targets": each, "outputs": spellings[0]} for each in spellings]
    assert merged.score(records)["accuracy"] == 1
    kept = prepared("classify_text", "label_spellings=keep")
    assert kept.describe().num_classes == len(spellings) + 1
    # A run that has begun keeps its classes.
    assert prepared("classify_text", assets=kept.assets).describe() == kept.describe()


def test_evaluation_data_in_another_spelling():
    write_labels(["0", "1"])
    write_labels(["0.0", "1.0"], "floats.csv")
    write_labels(["False", "True"], "words.csv")
    assert prepared("classify_text", eval="floats.csv").sizes()["eval"] == 16
    with pytest.raises(t2x.UsageError, match="'False', which the training data spells '0'"):
        prepared("classify_text", eval="words.csv")
    assert (
        prepared("classify_text", "label_spellings=merge", eval="words.csv").sizes()["eval"] == 16
    )


def test_an_index_keeps_its_name_when_the_declared_order_changes(tmp_path):
    Classes.save(tmp_path, [], ["cat", "dog"])
    assert Classes(tmp_path).id_of({"label": 0}, ["dog", "cat"]) == 1


@pytest.mark.parametrize(
    ("problem", "header", "count"),
    [("classify_text", "text,label", 3000), ("translate_text", "source,target", 9000)],
)
def test_thousands_of_distinct_characters(problem, header, count):
    characters = [chr(0x4E00 + n) for n in range(count)]
    random.Random(0).shuffle(characters)
    texts = ["".join(characters[n : n + 10]) for n in range(0, count, 10)]
    write_table(header, [(text, "ab"[n % 2]) for n, text in enumerate(texts)])
    vocabulary = prepared(problem).vocabulary
    encoded = vocabulary.encode(texts)
    assert list(map(vocabulary.decode, encoded)) == texts
    assert statistics.median(map(len, encoded)) < 13  # The held-out texts are spelled in bytes.
    with pytest.raises(t2x.UsageError, match=r"at least vocab_size=\d+"):
        prepared(problem, "vocab_size=1000")


def write_conll(name, key, mark):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    rows = [f"#begin document ({key}); part 000", f"{key} 0 0 {key} - {mark}", "#end document"]
    Path(name).write_text("\n".join(rows))


def test_each_document_of_a_corpus_is_read_once():
    write_conll("d/bc/a.v4_auto_conll", "a", "-")
    write_conll("d/bc/a.v4_gold_conll", "a", "(0)")
    write_conll("d/bc/b.v9_auto_conll", "b", "(0)")
    Path("d/skeleton2conll.py").write_text("import sys")
    for name in "ac":
        document = {"doc_key": f"{name}_0", "sentences": [[name]], "clusters": [[[0, 0]]]}
        Path(f"d/{name}{name}.jsonl").write_text(json.dumps(document))
    found = list(read_corpus([Path("d")]))
    assert sorted(each["sentences"][0][0] for each in found) == ["a", "b", "c"]
    assert all(each["clusters"] for each in found)
    Path("empty").mkdir()
    with pytest.raises(t2x.UsageError, match="no CoNLL or JSON Lines file"):
        list(read_corpus([Path("empty")]))


def test_coreference_takes_the_vocabulary_of_its_warm_start():
    source = make_problem("coref_toy", t2x.DataOptions())
    source.prepare()
    write_conll("a.conll", "a", "(0)")
    write_conll("b.conll", "b", "(0)")
    tuned = prepared("coref_text", source=source.assets, train="a.conll", eval="b.conll")
    assert tuned.describe().vocab_size == source.describe().vocab_size > 10


def test_conll_words_with_spaces_and_text_after_the_marks():
    Path("a").write_text("#begin document (d)\nd\t0\t0\tNew York\t-\t(0)\n#end document")
    assert next(read_corpus([Path("a")]))["sentences"] == [["New York"]]
    write_conll("a", "a", "(0) checked")
    with pytest.raises(t2x.UsageError, match="line 2: text follows the marks"):
        list(read_corpus([Path("a")]))


def test_a_blank_line_in_a_vocabulary_file_is_pointed_out(said):
    write_labels(["a", "b"])
    Path("words").write_text("<pad>\n<EOS>\n<unk>\n\ntext\n")
    assert prepared("classify_text", "vocab_file=words").vocabulary.encode(["text"]) == [[4]]
    assert "line 4 is blank" in said()

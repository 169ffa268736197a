"""Users' files, as they really come."""

import gzip
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import t2x
from t2x.data.files import MAX_LINE_CHARACTERS, images, read_aligned, read_lines
from t2x.tasks.lookup import make_problem

PAIRS = [("Hello, world", "Hallo; Welt"), ('She said "no"', "Größe"), ("a", "b")]
CSV = 'source,target\n"Hello, world",Hallo; Welt\n"She said ""no""",Größe\na,b\n'
TSV = "".join(f"{a}\t{b}\n" for a, b in PAIRS)


def samples(problem, files, options=""):
    made = make_problem(problem, t2x.DataOptions(train_data=files, problem_options=options))
    return list(made.generate_samples("", "", "train"))


def pairs(name, data, options=""):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return [(s["inputs"], s["targets"]) for s in samples("translate_text", name, options)]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", CSV),
        ("a.csv", CSV.encode("utf-8-sig")),
        ("a.csv", CSV.replace("\n", "\r\n").encode("utf-16")),
        ("a.csv", CSV.replace("\n", "\r")),
        ("a.csv", CSV.rstrip()),
        ("a.CSV.gz", gzip.compress(CSV.encode())),
        ("a.csv", CSV.replace("source,target", " Source , TARGET ")),
        ("a.csv", "My corpus\n\n" + CSV.replace("a,b", ",\n\na,b,")),
        (
            "a.csv",
            'id;Target;source\n1;"Hallo; Welt";Hello, world\n2;Größe;"She said ""no"""\n3;b;a',
        ),
        ("a.csv", TSV),
        ("a.tsv", TSV),
        ("a.txt", "src\ttgt\n" + TSV),
        ("a.tsv", TSV.replace('She said "no"', '"She said ""no"""')),
        ("a.jsonl", "\n\n".join(json.dumps({"Source": a, "target": b, "n": 1}) for a, b in PAIRS)),
    ],
    ids=lambda value: "",
)
def test_every_form_gives_the_same_pairs(name, data):
    assert pairs(name, data) == PAIRS


def test_quotes_and_line_breaks_keep_their_meaning():
    assert pairs("a.csv", '"one\r\ntwo",x\n') == [("one\ntwo", "x")]
    assert pairs("a.tsv", 'a\tb\n"one\ntwo"\tx\n') == [("a", "b"), ("one\ntwo", "x")]
    assert pairs("a.tsv", '"Go\tx\nnow"\t"y"\n') == [('"Go', "x"), ('now"', '"y"')]


def test_an_option_settles_whether_the_first_row_is_a_header():
    with pytest.raises(t2x.UsageError, match="may be a header or an example"):
        pairs("a.tsv", "en\tde\na\tb")
    assert pairs("a.tsv", "en\tde\na\tb", "header=false") == [("en", "de"), ("a", "b")]
    assert pairs("a.tsv", "en\tde\na\tb", "header=true") == [("a", "b")]
    assert pairs("a.tsv", "en\tde\na\tb", "columns='de,en'") == [("b", "a")]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.tsv", "a\tb\nx\ty\nc\td\te\n", "line 3: it has 3 cells"),
        ("a.tsv", "a\tb\n\nc\n", "line 3: it has 1 cells"),
        ("a.csv", 'a,b\n"c,d\ne,f\n', "line 2: its quotes"),
        ("a.csv", "a,b\nsource,target\nc,d", "line 2: it looks like a header"),
        ("a.csv", "source,target,Source\na,b,c", "the header has the name 'source' twice"),
        ("a.csv", "a,b\nGröße,c".encode("cp1252"), "line 2: it is not UTF-8"),
        ("a.jsonl", '{"source": "a", "target": "b"}\n{"source"', "line 2: bad JSON"),
        ("a.jsonl", '{"source": "a", "target": "b"}\n{"source": "a"}', "line 2: its keys"),
        ("a.jsonl", '{"source": "a", "target": null}', "line 1: its target is missing"),
        ("a.jsonl", '{"source": "\\ud800", "target": ""}', "line 1: bad JSON"),
        ("a.jsonl", "[" * 100_000, "line 1: its JSON nests"),
        ("a.tsv", "x" * (MAX_LINE_CHARACTERS + 9), "line 1: it is over"),
        ("a.tsv.gz", gzip.compress(TSV.encode())[:-9], "damaged gzip"),
    ],
    ids=lambda value: "",
)
def test_a_broken_file_is_named_with_its_line(name, data, message):
    with pytest.raises(t2x.UsageError, match=f"{name}.*{message}"):
        pairs(name, data)


@given(st.lists(st.text(st.characters(exclude_characters="\0\n\r\ufeff", codec="utf-8"))))
def test_only_a_line_feed_ends_a_line(lines):
    Path("a").write_bytes("".join(f"{line}\n" for line in lines).encode())
    assert list(read_lines(Path("a"))) == lines


def test_line_files_must_align():
    Path("en").write_text("a\tb\nc\n\n")
    Path("de").write_text("x\ny")
    assert list(read_aligned(Path("en"), Path("de"))) == [("a\tb", "x"), ("c", "y")]
    Path("de").write_text("x")
    with pytest.raises(t2x.UsageError, match="en, line 2: de ends before it"):
        list(read_aligned(Path("en"), Path("de")))


def test_labels_are_never_empty_or_new_in_evaluation():
    Path("a.csv").write_text("text,label\nhi, \n")
    with pytest.raises(t2x.UsageError, match="line 2: its label is empty"):
        samples("classify_text", "a.csv")
    Path("a.csv").write_text("hi,greeting\nbye,parting")
    Path("b.csv").write_text("hi,greeting\nho,Greeting")
    with pytest.raises(t2x.UsageError, match=r"b\.csv, line 2: Unknown class 'Greeting'"):
        make_problem(
            "classify_text", t2x.DataOptions(train_data="a.csv", eval_data="b.csv")
        ).prepare()


GREY = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P", "16"])
def test_every_image_mode_gives_the_same_pixels(mode):
    wide = Image.fromarray(GREY.astype(np.uint16) * 257)
    (wide if mode == "16" else Image.fromarray(GREY).convert(mode)).save("a.png")
    np.testing.assert_array_equal(images.read_pixels("a.png"), np.stack([GREY] * 3, 2))


def test_annotations_agree_whatever_their_mode():
    Image.fromarray(GREY).save("a.png")
    Image.fromarray(GREY.astype(np.uint16)).save("b.png")
    Image.fromarray(GREY).convert("P").save("c.png")
    first, *others = (images.read_annotation(f"{name}.png") for name in "abc")
    assert len(np.unique(first)) == 48 and all((first == other).all() for other in others)


def save_images(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(GREY).save(name, "PNG")


def test_class_folders_with_stray_files(said):
    save_images("d/cat/1.PNG", "d/dog/deep/2.png", "d/dog/._2.png", "d/.cache/3.png")
    Path("d/cat/Thumbs.db").write_text("")
    assert [sample["label"] for sample in samples("classify_images", "d")] == ["cat", "dog"]
    assert "Thumbs.db" in said()
    Path("d/cat/1.PNG").write_text("not an image")
    with pytest.raises(t2x.UsageError, match=r"Cannot read the image .*1\.PNG"):
        images.read_pixels("d/cat/1.PNG")


def test_a_huge_image_is_refused_before_it_is_unpacked():
    Image.new("1", (9000, 9000)).save("a.png")
    with pytest.raises(t2x.UsageError, match="over 64,000,000 pixels"):
        images.read_pixels("a.png")


def test_idx_files():
    Path("x.gz").write_bytes(gzip.compress(struct.pack(">4I", 0x803, 2, 3, 8) + GREY.tobytes()))
    Path("y").write_bytes(struct.pack(">2I", 0x801, 2) + bytes([7, 1]))
    found = samples("classify_images", "x.gz,y")
    assert [sample["label"] for sample in found] == [7, 1]
    np.testing.assert_array_equal(images.read_pixels(found[1]["image"])[..., 0], GREY[3:])
    with pytest.raises(t2x.UsageError, match="Give grey images"):
        samples("classify_images", "y,x.gz")


def test_image_pairs_match_by_name():
    save_images("d/Images/a.tif", "d/masks/a.png")
    assert len(samples("segment_images", "d")) == 1
    save_images("d/Images/b.png")
    with pytest.raises(t2x.UsageError, match=r"b\.png has no annotation"):
        samples("segment_images", "d")


def conll(*marks):
    rows = [f"d\t0\t{n}\tw{n}\t_\t{mark}" for n, mark in enumerate(marks)]
    return "\n".join(["#begin document (d); part 0", *rows, "", "#end document"])


def test_conll_and_json_lines_give_the_same_document():
    Path("a").write_text(conll("(1|(0)", "", "1)", "-", "(0)"))
    (document,) = samples("coref_text", "a")
    assert document["clusters"] == [[[0, 2]], [[0, 0], [4, 4]]]
    Path("b").write_text(json.dumps(document))
    assert samples("coref_text", "b") == [document]
    for marks, message in [
        (["(1", "-"], "line 2: the mention"),
        (["-", "1)"], r"line 3: 1\) closes"),
    ]:
        Path("a").write_text(conll(*marks))
        with pytest.raises(t2x.UsageError, match=message):
            samples("coref_text", "a")


def test_a_pair_with_an_empty_side_is_pointed_out(said):
    Path("a.tsv").write_text("dog\tHund\nMy report\t\n")
    problem = make_problem("translate_text", t2x.DataOptions(train_data="a.tsv"))
    assert len(list(problem.generate_samples("", "", "train"))) == 2
    assert "1 of 2 rows have an empty text" in said()

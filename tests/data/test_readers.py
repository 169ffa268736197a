"""Formats, paths and ambiguous tables, read through the built-in text problems."""

import bz2
import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xopen
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

import t2x
from t2x.data.files import MAX_LINE_CHARACTERS
from t2x.tasks.lookup import make_problem

PAIRS = [
    ("Good morning, Anna.", "Guten Morgen, Anna."),
    ("The dog runs.", "Der Hund läuft."),
    ("Yes, please.", "Ja, bitte."),
    ("It rains today.", "Heute regnet es."),
    ("We read a book.", "Wir lesen ein Buch."),
]
REVIEWS = [(f"left me {'cold' if n < 5 else 'glad'} {n}", ["neg", "pos"][n > 4]) for n in range(10)]
OBJECTS = [{"source": source, "target": target} for source, target in PAIRS]
NESTED = [{"id": 1, "translation": {"en": source, "de": target}} for source, target in PAIRS]


def lines(template, rows):
    return "".join(template.format(*row, n=n) + "\n" for n, row in enumerate(rows))


TSV = lines("{}\t{}", PAIRS)


def parquet(objects):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(objects), file)
    return file.getvalue()


def xlsx(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def xlsx_with_shared_texts(rows):
    """Excel itself keeps the texts in a table apart from the sheet, which openpyxl does not."""
    cell = '<c t="s"><v>{}</v></c>'
    sheet = "".join(
        f"<row>{cell.format(2 * n)}{cell.format(2 * n + 1)}</row>" for n in range(len(rows))
    )
    texts = "".join(f"<si><t>{text}</t></si>" for row in rows for text in row)
    with zipfile.ZipFile(io.BytesIO(xlsx())) as empty:
        parts = {name: empty.read(name).decode() for name in empty.namelist()}
    parts["xl/worksheets/sheet1.xml"] = (
        f'<worksheet xmlns="{SHEET_MAIN_NS}"><sheetData>{sheet}</sheetData></worksheet>'
    )
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{SHEET_MAIN_NS}">{texts}</sst>'
    entry = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", entry)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


def json_lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def write(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return name


def problem(files, options="", name="translate_text", **data):
    return make_problem(name, t2x.DataOptions(train_data=files, problem_options=options, **data))


def pairs(files, options="", split="train", **data):
    samples = problem(files, options, **data).generate_samples("", "", split)
    return [(sample["inputs"], sample["targets"]) for sample in samples]


def reviews(files, options=""):
    samples = problem(files, options, "classify_text").generate_samples("", "", "train")
    return [(sample["inputs"], sample["label"]) for sample in samples]


def cases(*rows):
    return pytest.mark.parametrize("case", rows, ids=[str(n) for n in range(len(rows))])


@cases(
    ("a.tsv.bz2", bz2.compress(TSV.encode())),
    ("a", lzma.compress(TSV.encode())),
    ("a.tsv.gz", TSV),
    ("a.tsv", TSV.encode("utf-16")),
    ("a.tsv", TSV.encode("cp1252"), "encoding=cp1252"),
    ("a.tsv", TSV.encode("utf-8-sig"), "encoding=cp1252"),
    ("a.parquet", parquet(OBJECTS)),
    ("a", gzip.compress(parquet(NESTED)), "columns='translation.en,translation.de'"),
    ("a.xlsx", xlsx(data=[["My corpus"], [], ["Source", "Target"], *PAIRS])),
    ("a.xlsx", xlsx(notes=[["x"]], data=PAIRS), "sheet=data"),
    ("a.xlsx", xlsx_with_shared_texts(PAIRS)),
    ("a.json", json.dumps(OBJECTS)),
    ("a", json.dumps(OBJECTS, indent=2).encode("utf-16")),
    ("a.json", json.dumps({"version": [1], "data": OBJECTS})),
    ("a.json", "".join(json.dumps(each, indent=1) for each in OBJECTS)),
    ("a.jsonl", json_lines(NESTED)),
    ("a.jsonl", json_lines(NESTED), "columns='translation.en,translation.de'"),
    ("a.jsonl", json_lines({"turns": pair} for pair in PAIRS), "columns='turns.0,turns.1'"),
    ("a.tsv", "en\tde\n" + TSV),
    ("a.tsv", "Our corpus\nEnglish\tGerman\n" + TSV),
    ("a.tsv", "id\tFrage\tAntwort\n" + lines("{n}\t{}\t{}", PAIRS)),
    ("a.tsv", "german\tsource\n" + lines("{1}\t{0}", PAIRS)),
    ("a.tsv", lines("{n}\t{}\t{}", PAIRS)),
    ("a.tsv", lines("{1}\tx\t{0}", PAIRS), "columns='3,1'"),
    ("a.csv", "en;de\n" + lines("{};{}", PAIRS)),
    ("a.tsv", lines("{}\t{}", [[f'"{c}"' if "," in c else c for c in pair] for pair in PAIRS])),
)
def test_every_form_gives_the_same_pairs(case):
    assert pairs(write(*case[:2]), *case[2:]) == PAIRS


def test_zstd_is_read_and_a_cut_off_archive_is_refused():
    for name in ("a.zst", "a.bz2", "a.xz"):
        with xopen.xopen(name, "w", threads=0) as file:
            file.write(TSV)
        assert pairs(name) == PAIRS
        with pytest.raises(t2x.UsageError, match="is a damaged"):
            pairs(write(name, Path(name).read_bytes()[:-9]))


def test_a_workbook_s_numbers_read_as_they_are_shown():
    numbers = xlsx(data=[["text", "label"], ["a\r\nb", 1.0], [7, 0]])
    assert reviews(write("a.xlsx", numbers)) == [("a\nb", "1"), ("7", "0")]


@cases(
    "tweet,label\n" + lines("{},{}", REVIEWS),
    "label,tweet\n" + lines("{1},{0}", REVIEWS),
    "Beitrag;Stimmung\n" + lines("{};{}", REVIEWS),
    "Export of Monday\n\nBeitrag,Stimmung\n" + lines("{},{}", REVIEWS),
    ",Beitrag,Stimmung\n" + lines("{n},{},{}", REVIEWS),
    "id,polarity,text\n" + lines("{n},{1},{0}", REVIEWS),
    xlsx(about=[["Notes"]], data=[[], *([None, *row] for row in [("Post", "Mood"), *REVIEWS])]),
    "0,1\n" + lines("{},{}", REVIEWS),
    lines("{1}\t{0}", REVIEWS),
    lines("row-{n},{1},{0}", REVIEWS),
    lines("{}, {}", REVIEWS),
    json_lines({"stars": label, "body": text} for text, label in REVIEWS),
)
def test_the_text_and_the_label_are_found(case):
    assert reviews(write("a.csv", case)) == REVIEWS


@cases(
    (pairs, "a.tsv", "Links\tRechts\n" + TSV, "header=true"),
    (pairs, "a.tsv", "Made on:\t2 May.\nen\tde\n" + TSV, "line 2.*looks like a header"),
    (pairs, "a.tsv", "My corpus\t\n" + TSV, "may be a title"),
    (pairs, "a.tsv", "en\tde\tfr\n" + lines("{0}\t{1}\t{0}", PAIRS), "columns="),
    (pairs, "a.tsv", lines("{n}\t{}", PAIRS), "columns="),
    (pairs, "a.tsv", TSV + '"Oh, no."\tOh nein.\n', "quoted=true"),
    (pairs, "a.txt", "Good morning, Anna.\nYes, please.\nNo, thank you.\n", "target is missing"),
    (pairs, "a.csv", lines("{0}", PAIRS), "target is missing"),
    (pairs, "a.jsonl", json_lines({"de": b, "en": a} for a, b in PAIRS), "columns="),
    (pairs, "a.tsv", TSV.encode("cp1252"), "line 2.*encoding=cp1252"),
    (pairs, "a.xlsx", xlsx(one=PAIRS, two=PAIRS), "sheet='one'"),
    (pairs, "a.xlsx", xlsx(one=PAIRS)[:-40], "damaged"),
    (pairs, "a.parquet", parquet(OBJECTS)[:-9], "damaged"),
    (pairs, "a.parquet", parquet([*OBJECTS, {"source": "a"}]), "row 6: its target is missing"),
    (pairs, "a.json", json.dumps({"train": OBJECTS, "test": OBJECTS}), "several arrays"),
    (pairs, "a.json", json.dumps(OBJECTS)[:-9], "bad JSON"),
    (pairs, "a.json", json.dumps([*OBJECTS, 3]), "item 6: it is not a JSON object"),
    (pairs, "a.json", '[{"source": "a", "target": "b", "source": "c"}]', "twice"),
    (pairs, "a.json", '[{"source": ' + "[" * 100_000, "nests over 64"),
    (reviews, "a.csv", "What did they say?,Mood\n" + lines("{},{}", REVIEWS), "header=true"),
    (pairs, "a.tsv", TSV.encode("utf-32"), "a zero byte. Save the file as UTF-8"),
    (reviews, "a.csv", "text,label\n,neg\n,pos", "2 of 2 texts are empty"),
    (reviews, "a.csv", "id,label\n" + lines("{n},{1}", REVIEWS), "columns="),
    (reviews, "a.csv", "text,mood,topic\n" + lines("{0},{1},{1}", REVIEWS), "columns="),
)
def test_an_ambiguous_or_broken_file_is_refused_with_the_fix(case):
    read, name, data, message = case
    with pytest.raises(t2x.UsageError, match=f"{name}.*{message}"):
        read(write(name, data))


@pytest.mark.parametrize(
    "encode", [parquet, json.dumps, lambda rows: xlsx_with_shared_texts([rows[0].values()])]
)
def test_the_limit_on_a_text_holds_in_every_format(encode):
    data = encode([{"source": "x" * (MAX_LINE_CHARACTERS + 1), "target": "y"}])
    with pytest.raises(t2x.UsageError, match="1: it is over 2,000,000"):
        pairs(write("a", data))


def test_a_label_that_differs_in_every_row_is_refused_until_it_is_confirmed():
    write("a.csv", "text,label\n" + lines("{1},{0}", REVIEWS))
    with pytest.raises(t2x.UsageError, match="one class for each row"):
        problem("a.csv", name="classify_text").prepare()
    problem("a.csv", "columns='label,text'", "classify_text").prepare()


def test_the_encoding_option_names_a_codec():
    write("a.tsv", TSV)
    with pytest.raises(t2x.UsageError, match="Unknown encoding 'klingon'"):
        pairs("a.tsv", "encoding=klingon")
    text = problem(write("b", "Größe".encode("cp1252")), "encoding=cp1252", "languagemodel_text")
    assert list(text.generate_samples("", "", "train")) == [{"targets": "Größe"}]


def test_patterns_and_folders_of_shards():
    for name, rows in [("part-2", PAIRS[:2]), ("part-10", PAIRS[2:])]:
        write(f"d/{name}.tsv", "source\ttarget\n" + lines("{}\t{}", rows))
        write(f"e/{name}.en", lines("{0}", rows))
        write(f"e/{name}.de", lines("{1}", rows))
    write("d/README.md", "About")
    write("d/_SUCCESS", "")
    for given in ["d", "d/*.tsv", "d/part-2.tsv,d/part-10.tsv", "e/*.en,e/*.de"]:
        assert pairs(given) == PAIRS
    write("f/train.tsv", TSV)
    write("f/test.tsv", TSV)
    with pytest.raises(t2x.UsageError, match="several splits"):
        pairs("f")


def test_the_evaluation_data_takes_the_training_data_s_columns():
    write("a.tsv", "en\tde\n" + TSV)
    write("b.tsv", "de\ten\n" + lines("{1}\t{0}", PAIRS))
    assert pairs("a.tsv", split="eval", eval_data="b.tsv") == PAIRS
    made = problem("a.tsv", "vocab_type=word")
    made.prepare()
    assert made.overview()["Columns"] == "source from 'en', target from 'de'"


def test_a_pipe_is_known_by_its_contents():
    os.mkfifo("pipe")

    def prepared(text):
        threading.Thread(target=write, args=["pipe", text], daemon=True).start()
        made = problem("pipe", "vocab_type=word")
        made.prepare()
        return made

    first, second, again = prepared(TSV), prepared(TSV * 2), prepared(TSV)
    assert [sum(each.sizes().values()) for each in (first, second)] == [5, 10]
    assert first.assets == again.assets != second.assets
    assert first.source_digests() == again.source_digests() != second.source_digests()
    with pytest.raises(t2x.UsageError, match="/dev/fd/999 is empty or gone"):
        problem("/dev/fd/999").prepare(first.assets)


def test_the_readers_do_not_import_tensorflow():
    code = "import sys, t2x.data.files.columns; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

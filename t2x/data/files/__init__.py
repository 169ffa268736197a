"""Reads users' files. Only the reader of TFRecords imports TensorFlow.

**Paths.** The matches of a pattern are read in order of their names, with `part-2` before
`part-10`. In a folder of shards, READMEs, licences and names that start with `.` or `_` are
skipped, and a mix of splits such as `train.csv` and `test.csv` is refused. A pipe is copied to
`$TMPDIR` while the command runs. To resume, pass it again: the generated data is reused if its
contents are the same. `t2x-launch` and `t2x-sweep` take no pipes.

**Tables** need no cleaning of the following. A typed value in xlsx, Parquet, JSON or a DataFrame
stays typed, and a JSON array may be inside an object, as in `{"data": [...]}`.

- A byte-order mark with UTF-8 or UTF-16, CRLF line endings or a missing final newline
- Semicolons, tabs or `|` as the delimiter, and newlines inside quoted cells
- Header names in another letter case or with spaces
- Empty rows, a title above the header, a repeated header, a row of totals or merged cells
- Numbers with separators of thousands, a decimal comma, a percent sign or a currency

**Columns** with the usual names are found in any position. In
`{"translation": {"en": ..., "de": ...}}`, the first field is the source and the second the target.
Without such names, the values decide:

- The first row is a header if it differs in kind from the others, as with a label that never occurs
  again, a word above numbers, or language codes above sentences.
- Empty columns and columns of ids are ignored. A class is the column with the fewest different
  values, a score is the one column of numbers, and the texts are the others in their order. A table
  in which nearly every row would be a class of its own is refused.
- In a TSV file, quotes enclose cells if they are placed as a spreadsheet writes them, and are part
  of the text if they are placed as in running text.

**CoNLL** files have a word on each line with its tag in the last column, tabs or spaces between the
columns, and a blank line after each sentence. `-DOCSTART-` lines and CoNLL-U's comments are
skipped, and CoNLL-U's tag is the universal part of speech. For coreference, a folder is searched
for `*conll*`, `*.jsonl`, `*.jsonlines` and `*.ndjson`. A document that occurs in several files is
read once, and CoNLL-2012's `gold` file is preferred to its `auto` file.

**Images** may be grey, RGB, RGBA or palette images, and transparent pixels become white. Files that
are not images are skipped and counted. A model gets 8-bit images as uint8, 16-bit ones as uint16,
and a one-channel TIFF of floats or 32-bit integers as float32. If 8 and 16 bits are mixed, the
values are scaled so that white stays white. A float TIFF with several channels and a 16-bit TIFF
with separate colour planes are refused.

**Masks** have one colour or index for each class. JPEG compression, anti-aliasing and smooth
resizing add colours that belong to no class. Such masks are read as two classes if they are black
and white. Otherwise the problem option `colours` must list the classes, as in
`colours=[0,128,#ff0000]`, and each pixel gets the nearest. Smoothing between small indices, such as
a 1 between regions of 0 and 2, cannot be detected.

**Limits.** A line, a cell or an item of a JSON array has at most 2,000,000 characters, JSON 64
levels, an image 64,000,000 pixels, an IDX file 4 GiB, and a set of masks 256 classes. Only the
first 400,000 pretrained word vectors are read. Files are streamed, except for the table of distinct
texts in a workbook that Excel saved, which openpyxl loads whole.

**Downloads** come from fixed addresses, have their checksums verified, and are tried three times.
Nothing is downloaded if the files are already in `--tmp_dir`.
"""

from t2x.data.files.json_files import parse_json
from t2x.data.files.lines import MAX_LINE_CHARACTERS, line_error, read_aligned, read_lines
from t2x.data.files.opening import open_bytes

__all__ = [
    "MAX_LINE_CHARACTERS",
    "line_error",
    "open_bytes",
    "parse_json",
    "read_aligned",
    "read_lines",
]

"""Replaces `tensor2tensor.data_generators.text_problems`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from t2x.data.files import line_error, read_aligned, read_lines
from t2x.errors import unknown
from t2x.tasks.language_modeling import Text2SelfProblem
from t2x.tasks.text_classification import Text2ClassProblem
from t2x.tasks.translation import Text2TextProblem

__all__ = [
    "Text2ClassProblem",
    "Text2SelfProblem",
    "Text2TextProblem",
    "VocabType",
    "text2class_txt_iterator",
    "text2self_txt_iterator",
    "text2text_txt_iterator",
    "text2text_txt_tab_iterator",
    "txt_line_iterator",
]


class VocabType:
    """Values for a problem's `vocab_type`."""

    CHARACTER, SUBWORD, TOKEN = "character", "subwords", "tokens"


def txt_line_iterator(txt_path: str) -> Iterator[str]:
    """Yields a file's lines without surrounding white space."""
    return map(str.strip, read_lines(Path(txt_path)))


def text2self_txt_iterator(txt_path: str) -> Iterator[dict[str, str]]:
    """Yields `{"targets": line}` for each line."""
    return ({"targets": line} for line in txt_line_iterator(txt_path))


def text2text_txt_iterator(source_txt_path: str, target_txt_path: str) -> Iterator[dict[str, str]]:
    """Yields `inputs` and `targets` for each pair of lines in two files."""
    pairs = read_aligned(Path(source_txt_path), Path(target_txt_path))
    return ({"inputs": source.strip(), "targets": target.strip()} for source, target in pairs)


def text2text_txt_tab_iterator(txt_path: str) -> Iterator[dict[str, str]]:
    """Yields `inputs` and `targets` for each line, split at its first tab."""
    for number, line in enumerate(txt_line_iterator(txt_path), 1):
        source, tab, target = line.partition("\t")
        if tab:
            yield {"inputs": source.strip(), "targets": target.strip()}
        elif line:
            raise line_error(Path(txt_path), number, "it has no tab between two texts. Add one.")


def text2class_txt_iterator(
    source_txt_path: str, label_txt_path: str, class_strs: Sequence[str] | None = None
) -> Iterator[dict[str, str | int]]:
    """Yields `inputs` and `label` for each pair of lines. A label is a number or in `class_strs`."""
    for pair in text2text_txt_iterator(source_txt_path, label_txt_path):
        label = pair["targets"]
        if label not in class_strs if class_strs else not label.isdigit():
            raise unknown(f"class in {label_txt_path}", label, class_strs or ["whole numbers"])
        number = class_strs.index(label) if class_strs else int(label)
        yield {"inputs": pair["inputs"], "label": number}

"""ROUGE from the rouge-score library, for text in any script."""

import statistics
import types
from collections.abc import Sequence

import regex

_KINDS = ("rouge1", "rouge2", "rougeL")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# On ASCII these are the library's own tokens. It would drop every other letter.
_TOKEN = regex.compile(rf"(?V1)[{_UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+")


def rouge_scores(outputs: Sequence[str], targets: Sequence[str]) -> dict[str, float]:
    """Returns the mean F1 of ROUGE-1, ROUGE-2 and ROUGE-L, from 0 to 100, without stemming.

    In a script without spaces between its words, each character is a token.
    """
    from rouge_score.rouge_scorer import RougeScorer  # It imports NLTK, which is slow.

    tokenizer = types.SimpleNamespace(tokenize=lambda text: _TOKEN.findall(text.lower()))
    scores = list(map(RougeScorer(_KINDS, tokenizer=tokenizer).score, targets, outputs))
    return {kind: 100 * statistics.fmean(each[kind].fmeasure for each in scores) for kind in _KINDS}

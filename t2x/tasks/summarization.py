"""A summary for each document."""

from collections.abc import Sequence

from t2x import registry
from t2x.data.batchers import TokenBatcher
from t2x.data.files.columns import Role
from t2x.data.record_problem import ComposedProblem
from t2x.data.types import Decoded, Scores
from t2x.metrics.rouge import rouge_scores
from t2x.tasks.translation import Text2TextEncoder, TextPairSource

_DOCUMENT = Role(
    "inputs",
    "document",
    (
        *("document", "article", "text", "dialogue", "report", "body", "content", "maintext"),
        *("description", "review_body", "source", "src", "inputs", "input"),
    ),
)
_SUMMARY = Role(
    "targets",
    "summary",
    (
        *("summary", "highlights", "abstract", "tldr", "target", "tgt", "targets", "output"),
        *("headline", "title", "review_title"),
    ),
)


class SummarySource(TextPairSource):
    """Yields `{"inputs": document, "targets": summary}`."""

    roles = (_DOCUMENT, _SUMMARY)


class SummaryEncoder(Text2TextEncoder):
    """A `Text2TextEncoder` that always cuts a long input."""

    input_roles = (_DOCUMENT,)
    cuts_inputs, keeps_layout = True, False


def rouge(records: Sequence[Decoded]) -> Scores:
    """`rouge1`, `rouge2` and `rougeL`."""
    return {**rouge_scores(*([each[key] for each in records] for key in ("outputs", "targets")))}


@registry.register_problem
class SummarizeText(ComposedProblem):
    """Your own documents and summaries: CSV, TSV, JSON, Parquet or xlsx tables, or two line files."""

    source = SummarySource()
    encoder = SummaryEncoder()
    batcher = TokenBatcher()
    metrics = (rouge,)

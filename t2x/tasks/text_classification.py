"""Text classification problems: the user's own table, and a small synthetic data set."""

from collections.abc import Iterator

import t2x
from t2x import registry


@registry.register_problem
class ClassifyText(t2x.Text2ClassProblem):
    """Your own texts and labels, in CSV, TSV, JSON, Parquet or xlsx files."""

    takes_files = True
    approx_vocab_size = 2000

    def create_source(self) -> t2x.data.Source:
        return t2x.data.LabelledTextSource()


@registry.register_problem
class ClassifyTopics(t2x.Text2ClassProblem):
    """The topic of a synthetic sentence. Generated locally."""

    vocab_type = "word"

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[t2x.data.Sample]:
        for text, topic in t2x.data.synthetic_sentences(dataset_split):
            yield {"inputs": text, "label": topic}

"""The parts that problems are made of: sources, encoders, batchers, vocabularies and file readers.

Names load on first use, so that the file readers can be used without importing TensorFlow.
"""

from typing import TYPE_CHECKING

from t2x.system import lazy

if TYPE_CHECKING:
    from t2x.config.options import absolute as local_path
    from t2x.data.batchers import ExampleBatcher, RunningTextBatcher, TokenBatcher
    from t2x.data.coref_reader import CorefReader
    from t2x.data.description import Description, named_outputs
    from t2x.data.encoders.classes import ClassEncoder, ClassMetrics
    from t2x.data.encoders.image import ImageEncoder
    from t2x.data.encoders.numbers import RegressionMetrics
    from t2x.data.encoders.text import TextEncoder
    from t2x.data.encoders.text_pairs import TextPairEncoder
    from t2x.data.files.coref_files import read_corpus as read_coref_corpus
    from t2x.data.files.coref_files import read_documents as read_coref_documents
    from t2x.data.files.download import fetch as download
    from t2x.data.files.images import (
        for_display,
        image_files,
        read_annotation,
        read_idx,
        read_pixels,
    )
    from t2x.data.files.images import resized as resize_image
    from t2x.data.files.lines import read_aligned, read_lines
    from t2x.data.files.masks import MaskClasses, classes_in_mask
    from t2x.data.files.word_vectors import WordVectors, save_vectors
    from t2x.data.input_context import InputContext
    from t2x.data.input_fns.problem import InputFnProblem
    from t2x.data.problem import Problem
    from t2x.data.problem_parts import Batcher, Encoder, IdentityEncoder, Metric, Part, Source
    from t2x.data.record_problem import ComposedProblem, RecordProblem
    from t2x.data.sources import FileSource, FunctionSource
    from t2x.data.synthetic.drawing import shapes as synthetic_shapes
    from t2x.data.synthetic.sentences import sentences as synthetic_sentences
    from t2x.data.types import (
        Arrays,
        Decoded,
        Options,
        RawInput,
        Record,
        Sample,
        Scores,
        Specs,
        Tensors,
    )
    from t2x.data.vocab.classes import Classes
    from t2x.data.vocab.published import save as save_published_vocabulary
    from t2x.data.vocab.vocabulary import GraphVocabulary, Vocabulary
    from t2x.data.vocab.vocabulary_files import build_vocabulary, copy_vocabulary, load_vocabulary
    from t2x.errors import require
    from t2x.system.storage import read_json, write_json
    from t2x.tasks.language_modeling import LineSource, Text2SelfEncoder, Text2SelfProblem
    from t2x.tasks.mixture import MixtureProblem
    from t2x.tasks.multi_label import (
        MultiLabelMetrics,
        MultiLabelTextSource,
        Text2MultiLabelEncoder,
    )
    from t2x.tasks.tables.column import Column
    from t2x.tasks.tables.encoders import TableClassEncoder, TableRegressionEncoder
    from t2x.tasks.tables.metrics import TableClassMetrics
    from t2x.tasks.tables.source import RowSource
    from t2x.tasks.tagging import TaggedTextSource, TaggingEncoder, TaggingMetrics
    from t2x.tasks.text_classification import (
        LabelledPairSource,
        LabelledTextSource,
        Text2ClassEncoder,
        Text2ClassProblem,
        TextPair2ClassEncoder,
    )
    from t2x.tasks.text_regression import (
        CorrelationMetrics,
        ScoredTextSource,
        Text2NumberEncoder,
        TextPair2NumberEncoder,
    )
    from t2x.tasks.translation import (
        Text2TextEncoder,
        Text2TextProblem,
        TextPairSource,
        TranslationMetrics,
        pair_samples,
    )

__all__ = [
    "Arrays",
    "Batcher",
    "ClassEncoder",
    "ClassMetrics",
    "Classes",
    "Column",
    "ComposedProblem",
    "CorefReader",
    "CorrelationMetrics",
    "Decoded",
    "Description",
    "Encoder",
    "ExampleBatcher",
    "FileSource",
    "FunctionSource",
    "GraphVocabulary",
    "IdentityEncoder",
    "ImageEncoder",
    "InputContext",
    "InputFnProblem",
    "LabelledPairSource",
    "LabelledTextSource",
    "LineSource",
    "MaskClasses",
    "Metric",
    "MixtureProblem",
    "MultiLabelMetrics",
    "MultiLabelTextSource",
    "Options",
    "Part",
    "Problem",
    "RawInput",
    "Record",
    "RecordProblem",
    "RegressionMetrics",
    "RowSource",
    "RunningTextBatcher",
    "Sample",
    "ScoredTextSource",
    "Scores",
    "Source",
    "Specs",
    "TableClassEncoder",
    "TableClassMetrics",
    "TableRegressionEncoder",
    "TaggedTextSource",
    "TaggingEncoder",
    "TaggingMetrics",
    "Tensors",
    "Text2ClassEncoder",
    "Text2ClassProblem",
    "Text2MultiLabelEncoder",
    "Text2NumberEncoder",
    "Text2SelfEncoder",
    "Text2SelfProblem",
    "Text2TextEncoder",
    "Text2TextProblem",
    "TextEncoder",
    "TextPair2ClassEncoder",
    "TextPair2NumberEncoder",
    "TextPairEncoder",
    "TextPairSource",
    "TokenBatcher",
    "TranslationMetrics",
    "Vocabulary",
    "WordVectors",
    "build_vocabulary",
    "classes_in_mask",
    "copy_vocabulary",
    "download",
    "for_display",
    "image_files",
    "load_vocabulary",
    "local_path",
    "named_outputs",
    "pair_samples",
    "read_aligned",
    "read_annotation",
    "read_coref_corpus",
    "read_coref_documents",
    "read_idx",
    "read_json",
    "read_lines",
    "read_pixels",
    "require",
    "resize_image",
    "save_published_vocabulary",
    "save_vectors",
    "synthetic_sentences",
    "synthetic_shapes",
    "write_json",
]

# A type checker that saw this would accept any misspelled name.
if not TYPE_CHECKING:
    __getattr__ = lazy.LazyNames(__name__, ("t2x.data.files", "t2x.data.synthetic"))


def __dir__() -> list[str]:
    return __all__

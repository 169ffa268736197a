"""Problems for the real Tensor2Tensor, loaded by its --t2t_usr_dir.

Each reads SPLIT.source and SPLIT.target in --tmp_dir.
"""

import os

from tensor2tensor.data_generators import text_problems
from tensor2tensor.utils import registry


@registry.register_problem
class PairsSubwords(text_problems.Text2TextProblem):
    """Raw text, for which Tensor2Tensor learns its own subwords."""

    is_generate_per_split = True
    approx_vocab_size = int(os.environ.get("VOCAB_SIZE", "8192"))
    dataset_splits = [{"split": "train", "shards": 2}, {"split": "eval", "shards": 1}]  # noqa: RUF012

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        stem = os.path.join(tmp_dir, dataset_split)
        return text_problems.text2text_txt_iterator(f"{stem}.source", f"{stem}.target")


@registry.register_problem
class PairsTokens(PairsSubwords):
    """Text that is already in pieces, listed in vocab.pairs_tokens.tokens in --data_dir."""

    vocab_type = text_problems.VocabType.TOKEN
    oov_token = "<unk>"


@registry.register_problem
class PairsBytes(PairsSubwords):
    """Raw text as bytes."""

    vocab_type = text_problems.VocabType.CHARACTER

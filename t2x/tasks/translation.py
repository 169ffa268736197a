"""Translation problems: the user's own files, and Multi30k."""

from collections.abc import Iterator

import t2x
from t2x import registry


@registry.register_problem
class TranslateText(t2x.Text2TextProblem):
    """Your own pairs: source,target line files, or CSV, TSV, JSON, Parquet or xlsx tables."""

    takes_files = True

    def create_source(self) -> t2x.data.Source:
        return t2x.data.TextPairSource()


@registry.register_problem
class TranslateEndeMulti30k(t2x.Text2TextProblem):
    """Multi30k English to German, 29,000 captions (Elliott et al. 2016; non-commercial research)."""

    address = (
        "https://raw.githubusercontent.com/multi30k/dataset/"
        "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
    )

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[t2x.data.Sample]:
        stem = {"train": "train", "eval": "val", "test": "test_2016_flickr"}[dataset_split]
        source, target = (
            t2x.data.download(f"{self.address}/{name}.gz", tmp_dir, _MULTI30K_SHA256[name])
            for name in (f"{stem}.en", f"{stem}.de")
        )
        return t2x.data.pair_samples(t2x.data.read_aligned(source, target))


_MULTI30K_SHA256 = {
    "test_2016_flickr.de": "4be6b5b3236b79c25475c6bb829800a7ce559e9ba7a1f6c2394fe4d40be46d16",
    "test_2016_flickr.en": "399a4382932c1aadd3ceb9bef1008d388a64c76d4ae4e9d4728c6f4301cac182",
    "train.de": "2c2b73fd2b548fbcde3a875e0a78d6ee94d498bfdee6bd3eae3945779e9ddf72",
    "train.en": "460a15fbd157e34a7a9957ee388c1ca247fe47af3ef25fb50442af6c274e0fc6",
    "val.de": "660e09eb7e1da2f856ea13ee5ad3cf6d36b3d5b0b733c857e94c5747a3dfc660",
    "val.en": "1f2a23d992769b5b3d209b0a10dd0b77c08cceb1f20dfb97ed0aafa49d107227",
}

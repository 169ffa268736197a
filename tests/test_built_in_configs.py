"""Each file in configs/, on a few made-up examples."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ROOT, Process, flags, records

from t2x.cli import trainer

pytestmark = pytest.mark.slow
NARROW = "hidden_size=16,filter_size=16,num_hidden_layers=1"
TEXT = {"train_data": "pairs.tsv", "problem_options": "vocab_type=word", "hparams": NARROW}
GIVEN = {
    "cartpole": {"problem_options": "episodes=2", "hparams": "rollout_length=2"},
    "pong": {"problem_options": "episodes=1,max_episode_steps=20", "hparams": "rollout_length=2"},
    "classify_images": {"train_data": "pictures"},
    "classify_table": {"train_data": "table.csv"},
    "classify_text": TEXT,
    "coref": {"train_data": "documents.jsonl"},
    "dates": {"hparams": NARROW},
    "multi30k": {**TEXT, "problem": "translate_text"},
    "multi30k_best": {**TEXT, "problem": "translate_text"},
    "multi30k_fast": {**TEXT, "problem": "translate_text"},
    "ptb": {**TEXT, "problem": "languagemodel_text", "hparams": "hidden_size=16"},
    "regress_table": {"train_data": "table.csv"},
    "transformer_lm": TEXT,
    "translate": TEXT,
    "unet": {"train_data": "pictures"},
    # Each of these takes a tiny model of the family in place of the published one.
    "banking77": {"pretrained": "bert", "train_data": "pairs.tsv"},
    "multi30k_t5": {"pretrained": "t5", "train_data": "pairs.tsv", "problem": "translate_text"},
    "stsb": {"pretrained": "bert", "train_data": "scored.tsv"},
    "wnut17": {"pretrained": "distilbert", "train_data": "tagged.txt"},
}


@pytest.mark.parametrize("name", sorted(file.stem for file in ROOT.glob("configs/*.gin")))
def test_a_built_in_gin_file_takes_a_step_and_scores(name, request):
    given = dict(GIVEN[name])
    if "pretrained" in given:
        # Only these need PyTorch, which scripts/checks/check_install.py does not install.
        given["pretrained"] = request.getfixturevalue("published")(given["pretrained"])
    Path("scored.tsv").write_text("".join(f"a {n}\tb {n}\t{n / 2}\n" for n in range(30)))
    Path("tagged.txt").write_text("Ada B-X\nran O\n\n" * 30)
    Path("pairs.tsv").write_text("".join(f"word {n}\tkind {n % 2}\n" for n in range(30)))
    Path("table.csv").write_text("x,label\n" + "".join(f"{n / 4},{n % 2}\n" for n in range(30)))
    document = {"sentences": [["a", "dog", "and", "it"]], "clusters": [[[0, 1], [3, 3]]]}
    Path("documents.jsonl").write_text(f"{json.dumps(document)}\n" * 3)
    for folder in (Path("pictures/images"), Path("pictures/masks")):
        folder.mkdir(parents=True)
        for n in range(3):
            Image.fromarray(np.eye(8, dtype=np.uint8)).save(folder / f"{n}.png")
    assert trainer.main(flags(gin_file=name, schedule="test", output_dir="run", **given)) == 0
    assert np.isfinite(records("run")[0]["loss"])


def test_the_trainer_is_quiet():
    given = flags(gin_file="dates", schedule="test", hparams=NARROW)
    output = Process("trainer", given, fresh=True).ends_with(0)
    assert output.startswith("Generating data")
    # After one step the model never ends an output, which is all that there is to warn of.
    warnings = [line for line in output.splitlines() if "warning" in line.lower()]
    assert all("reached the length limit" in line for line in warnings)

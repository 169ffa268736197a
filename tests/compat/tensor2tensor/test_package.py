"""An unedited Tensor2Tensor project, and the package's own models and problems, under t2x."""

import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import (
    ROOT,
    Process,
    assert_same,
    flags,
    records,
    snapshot,
    steps,
    warm_python,
    weights,
)

import t2x
from t2x import registry
from t2x.cli import datagen, decoder, exporter, trainer
from t2x.compat import t2t_names
from t2x.config.options import DataOptions, RunOptions
from t2x.config.plugins import qualified
from t2x.config.user_code import import_usr_dir
from t2x.errors import UsageError

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).parent / "old_project"
FIXTURE = ROOT / "tests/fixtures/t2t"
BAG = {"model": "word_bag", "hparams_set": "word_bag_base", "problem": "has_cat"}
TOY = {"model": "transformer", "hparams_set": "transformer_toy"}


def train(run="run", status=0, **values):
    values = {"t2t_usr_dir": PROJECT, "data_dir": "data", "random_seed": 1, **values}
    assert trainer.main(flags(output_dir=run, **values)) == status


def decode(lines, run="run", **values):
    Path("in.txt").write_text("".join(f"{line}\n" for line in lines))
    files = {"decode_from_file": "in.txt", "decode_to_file": "out.txt"}
    assert decoder.main(flags(output_dir=run, **files, **values)) == 0
    return Path("out.txt").read_text().splitlines()


def test_a_users_model_problem_encoder_and_modality_train_and_resume_exactly(said):
    accuracy = "metrics-has_cat/targets/accuracy"
    train(**BAG, train_steps=60, eval_early_stopping_metric=accuracy)
    assert "Model     t2t.word_bag (t2t.word_bag_base)" in said()
    assert records("run")[-1][accuracy] == 1
    assert any("doubled" in name for name in weights("run", "best"))
    train("halves", **BAG, train_steps=25, schedule="train")
    train("halves", **BAG, train_steps=60, schedule="train")
    assert_same("run", "halves")

    Path("data/animals.txt").write_text("cat ant bee dog eel fox gnu hen")
    train(**BAG, train_steps=70, status=2)
    assert "animals.txt is not the file that this run was trained with" in said()
    shutil.rmtree("data")
    with t2x.Predictor("run") as predictor:
        assert predictor.predict(["ant cat", "dog hen eel"]) == ["yes", "no"]


def test_a_reversed_problem_trains_decodes_and_exports(said):
    several = {"problem": "shou*", "exclude_problems": "packed"}
    assert datagen.main(flags(t2t_usr_dir=PROJECT, data_dir="data", **several)) == 0
    generated = snapshot("data")
    assert not list(Path("data").glob("shout_packed*"))
    train(**TOY, problem="shout_rev", train_steps=250, schedule="train")
    assert snapshot("data") == generated
    Path("answers.txt").write_text("cat\n\nhen\n")
    beams = {"decode_hparams": "beam_size=2,return_beams=True,log_results=False,extra_length=4"}
    lines = decode(["CAT", "", "HEN"], **TOY, **beams, decode_reference="answers.txt")
    assert [line.split("\t")[0] for line in lines] == ["cat", "", "hen"]
    assert lines[0].count("\t") == 1 and "exact_match 1" in said()

    assert exporter.main(flags(output_dir="run", decode_hparams="beam_size=1")) == 0
    encoder = registry.problem("t2t.shout")(DataOptions("data")).t2t_hparams()
    encoder = encoder.problem_hparams.vocabulary["inputs"]
    example = tf.train.Example()
    example.features.feature["inputs"].int64_list.value.extend([*encoder.encode("FOX"), 1])
    serve = tf.saved_model.load("run/export/250").signatures["serving_default"]
    ids = serve(input=tf.constant([example.SerializeToString()]))["outputs"].numpy().ravel()
    assert encoder.decode(ids, strip_extraneous=True) == "fox"


def test_a_directory_that_t2t_trainer_wrote_decodes_and_goes_on_training(monkeypatch):
    import_usr_dir(str(PROJECT))
    problems = sys.modules["tensor2tensor.utils.registry"].Registries.problems
    monkeypatch.setattr(problems, "_registry", dict(problems._registry))
    shutil.copytree(FIXTURE, "old")
    Path("pairs.py").write_text(
        "from tensor2tensor.data_generators import text_problems\n"
        "from tensor2tensor.utils import registry\n"
        "@registry.register_problem\n"
        "class PairsSubwords(text_problems.Text2TextProblem):\n"
        "    approx_vocab_size = 64\n"
    )
    before, old = snapshot("old"), {"t2t_usr_dir": "pairs.py", "data_dir": "old/data"}
    expected = json.loads((FIXTURE / "expected.json").read_text())
    outputs = decode(expected["texts"][:8], "old/run", **old, decode_hparams="beam_size=1")
    assert outputs == expected["outputs"][:8]
    train("old/run", **old, train_steps=503, schedule="train")
    assert before.items() <= snapshot("old").items()
    start, end = weights("old/run", 500), weights("old/run")
    assert start.keys() == end.keys() and end["global_step"] == 503
    assert end["training/beta2_power"] == pytest.approx(start["training/beta2_power"] * 0.997**3)


@pytest.mark.parametrize(
    ("values", "metric"),
    [
        ({**TOY, "problem": "shout_packed"}, "metrics-shout_packed/targets/accuracy"),
        ({**BAG, "problem": "classify_topics"}, "macro_f1"),
    ],
    ids=["packed", "t2x's problem"],
)
def test_other_combinations_train_and_evaluate(values, metric):
    train(**values, train_steps=2)
    assert steps("run") == [2] and np.isfinite(records("run")[0][metric])


def test_a_mixture_of_problems_resumes_its_schedule(said):
    mixture = {"model": "attention_lm", "hparams_set": "lm_toy", "problem": "chant_and_shout"}
    train(**mixture, train_steps=2, schedule="train")
    train(**mixture, train_steps=4, eval_steps=1, schedule="train_and_evaluate")
    assert "not an exact resume.\n" in said()
    assert 0 < weights("run", 2)["problem_step"] < weights("run", 4)["problem_step"]
    assert np.isfinite(records("run")[0]["loss"])
    assert len(decode(["ant"], decode_hparams="multiproblem_task_id=259,extra_length=2")) == 1


def test_a_script_can_import_the_packages_commands_without_gym():
    Path("script_usr_dir.py").write_text("from tensor2tensor.bin import t2t_datagen")
    # It needs a process of its own, because t2t_datagen and t2t_trainer define the same flags.
    program = (
        "import sys; from t2x.config.user_code import import_usr_dir;"
        "import_usr_dir('script_usr_dir.py');"
        "assert callable(sys.modules['script_usr_dir'].t2t_datagen.main);"
        "assert 'gym' not in sys.modules"
    )
    subprocess.run([warm_python(), "-c", program], check=True)


def test_a_t2x_model_trains_on_a_tensor2tensor_problem():
    mine = {**BAG, "model": "transformer_encoder", "hparams_set": "transformer_encoder_tiny"}
    train(**mine, train_steps=60, hparams="hidden_size=16,filter_size=16,batch_size=128")
    assert decode(["ant cat", "dog"]) == ["yes", "no"]


def test_a_cluster_trains_a_tensor2tensor_model():
    values = flags(t2t_usr_dir=PROJECT, **BAG, train_steps=200, output_dir="run", random_seed=1)
    assert Process("launch", ["--workers=2", "--", *values]).ends_with(0)
    assert records("run")[-1]["metrics-has_cat/targets/accuracy"] == 1


@pytest.mark.parametrize(
    ("given", "taken"),
    [
        (
            "transformer transformer_base translate_dates",
            "transformer transformer_base translate_dates",
        ),
        (
            "transformer transformer_base pairs_subwords",
            "transformer transformer_base pairs_subwords",
        ),
        (
            "transformer transformer_base translate_ende_wmt32k",
            "t2t.transformer t2t.transformer_base t2t.translate_ende_wmt32k",
        ),
        (
            "transformer transformer_relative translate_dates",
            "t2t.transformer t2t.transformer_relative translate_dates",
        ),
        (
            "transformer transformer_base translate_dates poss=emb",
            "transformer transformer_base translate_dates",
        ),
        (
            "t2t.transformer transformer_base translate_dates",
            "t2t.transformer t2t.transformer_base translate_dates",
        ),
        (
            "lstm_seq2seq lstm_seq2seq translate_ende_wmt8k_rev",
            "t2t.lstm_seq2seq t2t.lstm_seq2seq t2t.translate_ende_wmt8k_rev",
        ),
    ],
)
def test_a_shared_name_is_t2xs_unless_the_run_needs_tensor2tensor(given, taken):
    model, hparams_set, problem, *hparams = given.split()
    names = RunOptions(model, hparams_set, "".join(hparams), problem=problem)
    names = qualified(names, DataOptions(FIXTURE / "data"), None)
    assert f"{names.model} {names.hparams_set} {names.problem}" == taken


def test_an_override_never_chooses_the_model():
    names = RunOptions("transformer", "transformer_base", "pos=emb", problem="translate_dates")
    with pytest.raises(t2x.UsageError, match=r"--model=t2t\.transformer"):
        qualified(names, DataOptions(FIXTURE / "data"), None)


@pytest.mark.parametrize(
    ("command", "files"),
    [
        (trainer, ["bin/t2t_trainer", "utils/flags"]),
        (decoder, ["bin/t2t_trainer", "utils/flags", "bin/t2t_decoder"]),
        (exporter, ["bin/t2t_trainer", "utils/flags", "serving/export"]),
        (datagen, ["bin/t2t_datagen"]),
    ],
)
def test_each_command_knows_every_flag_of_tensor2tensors(command, files):
    package = importlib.metadata.distribution("tensor2tensor").locate_file("tensor2tensor")
    source = "".join((package / f"{file}.py").read_text() for file in files)
    defined = re.findall(r'DEFINE_(\w+)\(\s*"([\w-]+)"', source)
    assert len(defined) > 10
    for kind, name in defined:
        try:
            command.COMMAND.parse([f"--{name}" if kind.startswith("bool") else f"--{name}=1"])
        except UsageError as error:
            assert "cannot be honoured" in str(error)


def test_hp_flags_override_hparams():
    values, _ = trainer.COMMAND.parse(["--hp_dropout", "0.5", "--hparams=dropout=0", "--hp_a=b"])
    assert values == {"hparams": ["dropout=0", "dropout=0.5", "a=b"]}


def test_the_list_of_shared_models_is_complete():
    built_in = {n for n, m in registry.MODELS.entries().items() if m.__module__.startswith("t2x.")}
    assert built_in & set(t2t_names.names(registry.MODELS.kind)) == set(t2t_names.SHARED_MODELS)


def test_a_range_keeps_its_scale_and_choices():
    import_usr_dir(str(PROJECT))
    ranges = t2x.RangedHParams()
    registry.HPARAMS_RANGES["word_bag_range"](ranges)
    assert ranges._ranges["hidden_size"] == {"choices": [4, 8]}
    assert ranges._ranges["learning_rate_constant"]["scale"] == "log"


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"hparams": "ema_decay=0.9"}, "ema_decay is t2x's own"),
        ({"hparams": "max_length=1"}, "gives no training batch"),
        ({"decode_hparams": "shards=2"}, "cannot honour the decode hparam shards"),
        ({"hparams_set": "transformer_lm_tiny"}, "needs one of Tensor2Tensor's hparams sets"),
        ({"model": "word_bags"}, "Did you mean 'word_bag'?"),
    ],
)
def test_what_cannot_be_honoured_is_refused(values, words, said):
    train(**{**BAG, **values}, status=2)
    assert words in said()


def test_a_partial_copy_of_the_data_is_refused_and_left_alone(said):
    Path("data").mkdir()
    Path("data/has_cat-train-00001-of-00002").write_bytes(b"mine")
    train(**BAG, status=2)
    assert "only some of the files" in said()
    assert list(snapshot("data").values()) == [b"mine"]


@pytest.mark.parametrize(
    "arguments",
    [
        flags(t2t_usr_dir=PROJECT, **BAG),
        flags(model="lstm_seq2seq", hparams_set="lstm_seq2seq", problem="translate_dates"),
        flags(output_dir=FIXTURE / "run"),
    ],
)
def test_without_the_package_the_error_gives_the_two_commands(arguments):
    program = "import sys; sys.modules['tensor2tensor'] = None; import t2x.cli.trainer as t"
    program += "; sys.exit(t.main())"
    done = subprocess.run(
        [warm_python(), "-c", program, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "pip install '.[t2t]'\n  pip install --no-deps tensor2tensor==1.15.7" in done.stderr

"""No command stores or prints the secret of a URL, and each still works."""

import base64
import json
import shlex
from pathlib import Path

import pytest
import toys
from support import LIGHT_TEXT, TOY, assert_same, flags, train

import t2x
from t2x import registry
from t2x.cli import average, decoder, launch, report, sweep
from t2x.system import url_secrets

PAIRS = ("source\ttarget\n" + "".join(f"a {n}\t{n} b\n" for n in range(60))).encode()
TRANSLATE = {**LIGHT_TEXT, "problem": "translate_text", "schedule": "train"}


@pytest.fixture
def host(web):
    """Serves a table to a request with the signature or the password `web.secret`."""

    def answer(request):
        login = base64.b64encode(f"me:{web.secret}".encode()).decode()
        is_signed = request.path.endswith(f"?Expires=1%2F2&Signature={web.secret}")
        is_allowed = is_signed or request.headers["Authorization"] == f"Basic {login}"
        return (200, PAIRS) if is_allowed else (403, b"")

    web.secret, web.answer = "SECRET1", answer
    return web.host


def signed(host, number, name="pairs.tsv"):
    return f"http://{host}/{name}?Expires=1%2F2&Signature=SECRET{number}"


def leaks(folder="."):
    """Lists the files with a secret in their name or contents. TMPDIR is in the folder too."""
    paths = Path(folder).rglob("*")
    return [p for p in paths if "SECRET" in str(p) or (p.is_file() and b"SECRET" in p.read_bytes())]


@pytest.mark.slow
def test_a_run_resumes_with_a_new_signature_or_a_copy_and_otherwise_asks(
    web, host, new_machine, monkeypatch, said
):
    def given(number):
        other = f"name=news,data=http://me:SECRET{number}@{host}/news.tsv,examples=2"
        return {**TRANSLATE, "train_data": signed(host, number), "eval_set": other}

    monkeypatch.setattr("sys.argv", flags(**given(1)))
    train(**given(1), train_steps=1)
    output, web.secret = said(), "SECRET2"
    train(**given(1), train_steps=2, status=2)
    assert "refused access (403" in (refusal := said()) and "Trying again" not in refusal
    train(**given(2), train_steps=2)
    url_secrets._WHOLE.clear()
    train(model=None, hparams_set=None, train_steps=3)
    assert "Generating" not in (resumed := said()) and "changed" not in resumed
    new_machine()
    train(model=None, hparams_set=None, train_steps=4, status=2)
    assert f"cannot open http://{host}/pairs.tsv?***. Give the whole URL again" in said()
    Path("in.txt").write_text("a 7\n")
    assert not decoder.main(
        flags(output_dir="run", decode_from_file="in.txt", decode_to_file="out")
    )
    assert "SECRET" not in output + refusal + resumed + said() and not leaks()


@pytest.mark.slow
def test_a_mixture_keeps_no_secret(host, tmp_path_factory, said):
    task = {"problem": "translate_text", "train_data": signed(host, 1)}
    (file := tmp_path_factory.mktemp("given") / "tasks.json").write_text(
        json.dumps({"tasks": [task]})
    )
    train(**LIGHT_TEXT | {"problem": "mixture"}, train_data=file, train_steps=1)
    assert "SECRET" not in said() and not leaks()


def test_the_users_code_gets_the_whole_url_or_is_not_run(new_machine, said):
    seen = []

    @registry.register_hparams
    def with_source():
        return t2x.HParams(**toys.toy().values(), source="")

    @registry.register_model
    class Fetching(toys.Net):
        def build(self):
            seen.append(self.hparams.source)
            super().build()

    given = {"model": "fetching", "hparams_set": "with_source", "schedule": "train"}
    train(**given, hparams="source=https://me:SECRET1@host/a", train_steps=1)
    new_machine()
    train(**given, train_steps=2, status=2)
    assert "Give the whole URL again" in (output := said())
    train(**given, hparams="source=https://me:SECRET2@host/a", train_steps=2)
    assert "Resuming from step 1." in (resumed := said())
    assert set(seen) == {"https://me:SECRET1@host/a", "https://me:SECRET2@host/a"}
    assert "SECRET" not in output + resumed and not leaks()


@pytest.mark.slow
def test_a_secret_that_a_release_stored_is_used_but_not_copied_on(host, new_machine, capfd):
    train(**TRANSLATE, train_data=signed(host, 1), train_steps=1)
    for file in map(Path, ("run/run.json", "run/config.gin")):
        file.write_text(url_secrets.revealed(file.read_text()))
    assert len(leaks()) == 2
    new_machine()
    assert not average.main(["--output_dir=run", "--last=1"])
    assert not report.main(["run", "--html=page.html"])
    assert_same("run", "run-average")
    train(model=None, hparams_set=None, train_steps=2)
    assert "SECRET" not in "".join(capfd.readouterr()) and not leaks()


@pytest.mark.parametrize(
    "flag",
    ["output_dir", "data_dir", "warm_start_from", "tmp_dir", "decode_from_file", "gin_param"],
)
def test_an_error_has_no_secret(flag, host, said):
    url = f"http://me:SECRET9@{host}/place"
    given = {**TOY, **LIGHT_TEXT, "output_dir": "run", flag: url, "decode_to_file": "out"}
    given["schedule"] = "train_eval_and_decode"
    train(given.pop("output_dir"), **given, status=2)
    assert f"@{host}/place" in (output := said()) and "SECRET" not in output and not leaks()


def test_mlflow_failures_have_no_secret(host, monkeypatch, said):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    train(mlflow_uri=f"http://me:SECRET9@{host}/?token=SECRET_TOKEN", train_steps=1)
    assert f"MLflow at http://{host}/ failed" in (output := said())
    assert "SECRET" not in output and not leaks()


def test_printed_jobs_take_their_secrets_from_the_environment(new_machine, capfd):
    given = ["--", "--gin_file=translate", f"--train_data={signed('host', 1)}"]
    assert launch.main(["--tfjob_image=mine", *given]) == 2
    assert not launch.main(["--tfjob_image=mine", "--tfjob_secret=urls", *given])
    assert not launch.main(["--hosts=a,b", *given])
    out, err = capfd.readouterr()
    assert shlex.split(out.splitlines()[-1])[-1] == "--train_data=http://host/pairs.tsv?***"
    assert "SECRET" not in out + err and err.count("T2X_WHOLE_URLS") == 3


@pytest.mark.slow
@pytest.mark.usefixtures("warm_children")
def test_a_sweep_passes_a_secret_to_its_trials_and_asks_for_it_again(web, host, new_machine, capfd):
    @registry.register_ranged_hparams
    def two_sizes(rhp):
        rhp.set_discrete("batch_size", [64, 128])

    given = TOY | TRANSLATE | {"schedule": None, "train_data": signed(host, 1), "train_steps": 1}
    assert not sweep.main(flags(**given, hparams_range="two_sizes", trials=1, output_dir="sweep"))
    new_machine()
    assert sweep.main(["--output_dir=sweep", "--trials=2"]) == 2
    assert not sweep.main(["--output_dir=sweep", f"--train_data={signed(host, 2)}"])
    output = "".join(capfd.readouterr())
    assert "Give the whole URL again" in output and "SECRET" not in output and not leaks()

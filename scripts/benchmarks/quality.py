"""Times the Multi30k recipes from launch to exit, and scores them."""

import sacrebleu

import t2x
from benchmarks.workspace import SIDES, Workspace, write_lines

SEEDS = (1, 2, 3)


def measure(work: Workspace) -> None:
    assert work.problem
    for side in SIDES:
        write_lines(work.folder / f"text/few.{side}", work.lines(f"text/train.{side}")[:2000])
    baseline = _train(work, "multi30k", 1)
    runs = [("multi30k_fast", seed, "") for seed in SEEDS]
    for run in [*runs, ("translate", 1, "train"), ("translate", 1, "few")]:
        print(f"    {_train(work, *run) / baseline:.3f} of the time of multi30k")


def measure_best(work: Workspace) -> None:
    assert work.problem
    _train(work, "multi30k_best", 1)


def _train(work: Workspace, recipe: str, seed: int, files: str = "") -> float:
    """Returns the seconds that a recipe takes, which include generating its data."""
    run = work.fresh(f"{recipe}{files}-{seed}")
    flags = [f"--gin_file={recipe}", f"--random_seed={seed}", f"--output_dir={run}"]
    flags += [f"--tmp_dir={work.downloads}", f"--data_dir={work.fresh('recipe-data')}"]
    flags += [f"--train_data=text/{files}.source,text/{files}.target"] * bool(files)
    finished = work.run(work.t2x("trainer", *flags))
    print(f"  {run.name}: {finished.seconds:.0f} s, {finished.megabytes:,.0f} MB")
    with t2x.Predictor(run) as predictor:
        for split in ("eval", "test"):
            outputs = predictor.predict(work.lines(f"text/{split}.source"))
            bleu = sacrebleu.corpus_bleu(outputs, [work.lines(f"text/{split}.target")]).score
            print(f"    BLEU {bleu:.2f} on {split}", flush=True)
    return finished.seconds

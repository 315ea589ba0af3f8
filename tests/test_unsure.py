"""`predict` is right or unsure, and `evaluate` scores whatever the model can take."""

import gc
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, TINY
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import allpairs
from allpairs.evaluation.calibration import CALIBRATION, _nearest_counts, is_calibrated
from allpairs.evaluation.pixel_evidence import PATTERNS, learn_patterns, pixel_evidence, with_mirror_images
from allpairs.evaluation.trained import TrainedModel
from allpairs.runs.folder import PRETRAINED, WEIGHTS, RunFolder

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/unsure.py"))
ALTERATIONS = {name: alter for kind in BENCHMARK["ALTERATIONS"].values() for name, alter in kind.items()}
HARDEST = "brightness 0.5", "brightness 0.8", "threshold 128", "resize 0.97 nearest", "border 1 of 30", "JPEG 50"
SPARSE, STRICT = ROOT / "records/4-4-cpu/seed-0", ROOT / "records/7-7-strict/seed-0"
BATCH = allpairs.task("4-4").batch(20, split="test")
ANSWERS = [("false", "true")[label] for label in BATCH.labels]
MY_TASK = "dots.py:ManyDots"
DOTS = """
import numpy as np
import allpairs

class ManyDots(allpairs.Task):
    size = 32

    def scene(self, rng):
        count = rng.choice([1, 2, 5, 6])
        image = np.zeros((32, 32), np.uint8)
        image[2::4, 2::4] = 255 * (rng.permutation(64) < count).reshape(8, 8)
        return image, count > 3
"""


def saved(images, alter=lambda picture: picture):
    Path("scenes").mkdir(exist_ok=True)
    for n, image in enumerate(images):
        alter(Image.fromarray(image)).save(f"scenes/{n}.png")
    return "scenes"


def answers(output):
    return [line.split("\t")[1] for line in output.out.splitlines()]


@pytest.mark.parametrize(
    ("run", "task", "names"), [(SPARSE, "4-4", ALTERATIONS), ("pretrained", "4-4", HARDEST), (STRICT, "7-7", HARDEST)]
)
def test_altered_scenes_get_the_right_answer_or_none(run, task, names):
    trained = TrainedModel(run, device="cpu")
    found = {name: BENCHMARK["shares"](trained, task, 40, "test", ALTERATIONS[name]) for name in names}
    for name in (name for name, (_, sure_and_wrong, _) in found.items() if sure_and_wrong > 0.03):
        assert BENCHMARK["shares"](trained, task, 200, "test", ALTERATIONS[name])[1] <= 0.05, name  # 40 are too few
    assert found["brightness 0.8"][0] > 0.3  # so there was something to catch
    assert BENCHMARK["shares"](trained, task, 300, "test")[2] <= 0.01


@pytest.mark.parametrize(("run", "task"), [(STRICT, "4-4"), (STRICT, "8-7"), (SPARSE, "4-5"), (SPARSE, "2-18")])
def test_other_tasks_get_the_right_answer_or_none(run, task):
    wrong, sure_and_wrong, _ = BENCHMARK["shares"](TrainedModel(run, device="cpu"), task, 100, "test")
    assert sure_and_wrong <= 0.05 and (wrong > 0.1 or task == "8-7")


def test_an_unsure_line_has_the_probability_of_a_guess_and_a_reason(cli):
    output = cli("predict", SPARSE, saved(BATCH.images, ALTERATIONS["brightness 0.5"]))
    assert output.out.splitlines()[0] == f"{Path('scenes/0.png')}\tunsure\t0.5000"
    assert output.err.startswith("unsure of scenes") and "validation scenes" in output.err


def test_an_exact_enlargement_gets_the_clean_answers(cli):
    assert answers(cli("predict", SPARSE, saved(BATCH.images.repeat(8, 1).repeat(8, 2)))) == ANSWERS


def test_symbols_that_are_cut_get_the_right_answer_or_none():
    trained = TrainedModel(SPARSE, device="cpu")
    wrong, sure_and_wrong, _ = BENCHMARK["shares"](trained, "4-4", 200, "test", ALTERATIONS["wrap around 30"])
    assert sure_and_wrong <= 0.05 and wrong > 0.2


@pytest.mark.parametrize("stored", [None, ROOT / "records/4-4-cpu/seed-1" / CALIBRATION], ids=["none", "stale"])
def test_a_folder_without_its_calibration_gets_the_same_one_and_is_left_alone(stored):
    shutil.copytree(SPARSE, "old", ignore=shutil.ignore_patterns(CALIBRATION))
    if stored:
        shutil.copy(stored, "old")
    before = {path: path.read_bytes() for path in Path("old").iterdir()}
    fresh, kept = (TrainedModel(run, device="cpu")._calibration for run in ("old", SPARSE))
    assert fresh.thresholds == pytest.approx(kept.thresholds, rel=0.02)
    assert {path: path.read_bytes() for path in Path("old").iterdir()} == before


def test_shipped_and_kept_weights_come_with_their_calibration():
    folders = [PRETRAINED, *(path.parent for path in ROOT.glob(f"records/[0-9]*/*/{WEIGHTS}"))]
    assert [path for path in folders if not is_calibrated(RunFolder(path))] == [], "run records/calibrate.py"


def test_a_damaged_calibration_is_named(cli):
    shutil.copytree(SPARSE, "run")
    Path("run", CALIBRATION).write_bytes((SPARSE / CALIBRATION).read_bytes()[:999])
    cli("predict", "run", saved(BATCH.images[:1]), fails=f"{CALIBRATION} is damaged")


def test_a_barely_trained_model_is_never_sure(cli, tiny_run):
    output = cli("predict", tiny_run, saved(BATCH.images))
    assert set(answers(output)) == {"unsure"} and "too often wrong" in output.err


@pytest.mark.parametrize("model", ["compact", "convnet"])
def test_other_models_are_unsure_of_other_sizes_and_noted_tasks(cli, model):
    run = allpairs.train("2-2", model=model, samples=8, batch_size=4, eval_samples=4, size=40).folder
    for name, task, size in (("own", "2-2", 40), ("larger", "2-2", 48), ("fewer", "1-2", 40)):
        cli("generate", task, "--size", size, "--num", 2, "--dest", name)
    dim = saved(allpairs.task("2-2", 40).batch(1).images // 2)
    output = cli("predict", run, "own", "larger", "fewer", dim)
    assert [answer == "unsure" for answer in answers(output)] == [False] * 2 + [True] * 5
    assert all(reason in output.err for reason in ("48×48", "not trained on 1-2", "dim"))


def test_unseen_types_are_scored_and_said_to_lie_outside(cli):
    for dest in ("pngs", "a.npz"):
        cli("generate", "4-7", "--num", 30, "--split", "test", "--dest", dest)
    batch = allpairs.task("4-7").batch(30, split="test")
    np.savez("typed.npz", images=batch.images, labels=batch.labels, types=batch.types)
    sources = [["--task", "4-7", "--eval-samples", 30], *(["--data", name] for name in ("pngs", "a.npz", "typed.npz"))]
    scores = [json.loads(cli("evaluate", SPARSE, *source, "--json").out) for source in sources]
    assert len({each["errors"] for each in scores}) == 1 and scores[0]["errors"] > 5
    assert {(each["outside_training"], each["unsure"], each["sure_errors"]) for each in scores} == {(True, 1, 0)}
    text = cli("evaluate", SPARSE, *sources[0]).out
    assert "outside its training: 4-7 has 7 types" in text and "unsure of 30 scenes (100.0%)" in text


@pytest.mark.parametrize(
    ("run", "task", "size", "outside"),
    [
        (SPARSE, None, None, False),
        (SPARSE, None, 100, True),
        (SPARSE, "3-4", None, False),
        (SPARSE, "pentomino", None, True),
        (STRICT, "4-4", None, True),
        ("pretrained", "5-11", None, False),
    ],
)
def test_whether_a_task_lies_outside_the_training(run, task, size, outside):
    assert allpairs.evaluate(run, task, size=size, samples=4)["outside_training"] is outside


@pytest.mark.parametrize("name", ["brightness 0.5", "noise 25", "background 60", "resize 1.26 bilinear"])
def test_altered_files_are_scored(cli, name):
    Path("truth.csv").write_text("seen,paired\n" + "".join(f"1,{label}\n" for label in BATCH.labels))
    source = "--data", saved(BATCH.images, ALTERATIONS[name]), "--csv", "truth.csv", "--label-column", 2
    scored = json.loads(cli("evaluate", SPARSE, *source, "--json").out)
    assert (scored["count"], scored["unsure"], scored["classes"][1]["scenes"]) == (20, 1, BATCH.labels.sum())
    assert scored["outside_training"] is (True if "resize" in name else None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        *((f"--data a.npz {flag}", flag.split()[0]) for flag in ("--start 0", "--split test", "--data-dir .")),
        ("--data a.npz --task 4-4", "--task"),
        ("--data a.npz --label-column 1", "its own labels"),
        ("--label-column 1", "needs --data"),
        ("--task 4-4 --csv a.csv", "folder of images"),
        ("--data-dir .", "--data-dir is for"),
        ("--split tests", "must be one of"),
        ("--task symbols", "other classes"),
    ],
)
def test_options_are_used_or_refused(cli, tiny_run, arguments, cause):
    np.savez("a.npz", images=BATCH.images, labels=BATCH.labels)
    cli("evaluate", tiny_run, *arguments.split(), fails=cause)


def test_a_run_of_a_users_task(cli):
    Path("dots.py").write_text(DOTS)
    result = allpairs.train(MY_TASK, samples=8000, batch_size=50, eval_samples=200, device="cpu")
    batch = allpairs.task(MY_TASK).batch(40, split="test")
    assert answers(cli("predict", result.folder, saved(batch.images))).count("unsure") <= 1
    assert set(answers(cli("predict", result.folder, saved(batch.images // 2)))) == {"unsure"}
    for command in ("evaluate", "verify"):
        cli(command, result.folder, fails="name it with --task")
    scored = allpairs.evaluate(result.folder, allpairs.task(MY_TASK))
    assert (scored["errors"], scored["outside_training"]) == (result.test_errors, False)
    assert cli("verify", result.folder, "--task", MY_TASK).out.startswith("verified:")
    assert allpairs.evaluate(result.folder, "2-2", samples=4)["outside_training"]
    cli("report", result.folder, "--export", "files")
    assert "ManyDots, user's task" in Path("files/results.csv").read_text("utf-8")


def test_a_run_of_a_users_data(cli):
    batch = allpairs.task("4-4").batch(200)
    np.savez("a.npz", images=batch.images[:, :70], labels=batch.labels)
    result = allpairs.train("a.npz", samples=16, batch_size=8, model="convnet", device=TINY["device"])
    assert allpairs.evaluate(result.folder)["errors"] == result.test_errors
    assert allpairs.evaluate(result.folder, data="a.npz")["unsure"] == 0
    cli("evaluate", result.folder, "--start", 20, fails="only 20 scenes")
    assert cli("verify", result.folder).out.startswith("verified:")
    Path("a.npz").rename("b.npz")
    gc.collect()  # data that is still in memory would serve, by its digest
    cli("verify", result.folder, fails="no longer at")
    assert cli("verify", result.folder, "--task", "b.npz").out.startswith("verified:")
    cli("report", result.folder, "--export", "files")
    assert "user's data" in Path("files/results.csv").read_text("utf-8")


@given(st.lists(st.floats(-3, 9), min_size=2, max_size=6), st.integers(0, 1))
def test_the_nearest_counts_give_the_answer(counts, answer):
    wholes = _nearest_counts(np.array([counts]), np.array([answer]))[0]
    assert wholes.min() >= 0 and (wholes % 2).sum() == 2 * (1 - answer)


@given(st.integers(0, 99), st.integers(1, 9), st.integers(1, 9))
def test_pixel_evidence_ignores_padding_and_turns(seed, height, width):
    images, known = np.random.default_rng(seed).integers(0, 256, (1, height, width), np.uint8), np.zeros(PATTERNS, bool)
    statistics, unknown = pixel_evidence(images, known)
    assert statistics[0, 0] == pytest.approx(images.sum() / 255) and (unknown[0] > 0 or images.max() < 43)
    learn_patterns(images, known)
    again, unknown = pixel_evidence(
        np.pad(np.rot90(images, axes=(1, 2)), ((0, 0), (3, 1), (0, 5))), with_mirror_images(known)
    )
    assert again == pytest.approx(statistics) and unknown[0] == 0

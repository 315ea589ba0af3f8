"""TypeNet's head on cached histograms, our recipe for it, and the paper's."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT, StopAfter
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import allpairs
from allpairs.evaluation.calibration import is_calibrated
from allpairs.evaluation.trained import TrainedModel
from allpairs.models import MODELS
from allpairs.runs.folder import PRETRAINED, RESULT, WEIGHTS, RunFolder
from allpairs.runs.resolve import configure, make_request
from allpairs.training.signals import Interrupted

SHORT = {"size": 40, "model": "typenet-small", "samples": 3000, "eval_samples": 20, "device": "cpu"}


def small():
    return MODELS["typenet-small"](1, 40, 2).eval()


def config_for(name, **options):
    task = allpairs.task(name)
    return configure(make_request(task, **options), task, "cpu")


def test_the_standardisation_could_be_folded_into_the_first_layer():
    fitted, folded, histograms = small().head, small().head, 0.5 + 0.1 * torch.rand(50, 96)
    folded.load_state_dict(fitted.state_dict())
    fitted.fit_inputs(histograms)
    folded[0].weight.data /= histograms.std(0)
    folded[0].bias.data -= folded[0].weight @ histograms.mean(0)
    assert torch.allclose(fitted(histograms), folded(histograms), atol=1e-3)


@pytest.mark.parametrize("live_bins", [0, 48])
def test_dead_bins_stay_finite(live_bins):
    head, histograms = small().head, torch.zeros(10, 96)
    histograms[:, :live_bins] = torch.rand(10, live_bins)
    head.fit_inputs(histograms)
    assert head(torch.rand(4, 96)).isfinite().all()


def test_loaded_weights_bring_or_remove_the_standardisation():
    plain, fitted, target, images = small(), small(), small(), torch.rand(3, 1, 20, 20)
    fitted.head.fit_inputs(torch.rand(10, 96))
    assert fitted.state_dict().keys() - plain.state_dict().keys() == {"head.input_mean", "head.input_deviation"}
    for source in (fitted, plain):
        target.load_state_dict(source.state_dict())
        assert torch.equal(target(images), source(images))


def test_the_head_ignores_autocast():
    head, histograms = small().head, torch.rand(4, 96)
    with torch.autocast("cpu", torch.bfloat16):
        logits = head(histograms)
    assert torch.equal(logits, head(histograms))


@pytest.mark.parametrize(
    ("options", "recipe", "model_options"),
    [
        ({"model": "typenet-small"}, "typenet", {}),
        ({"model": "typenet-small", "train_set": 1000}, "strict without agreement", {}),
        ({"model": "typenet"}, "plain", {}),
        ({"recipe": "typenet-short"}, "typenet-short", {}),
        ({"recipe": "paper"}, "paper", {"fused": False}),
        ({"recipe": "paper", "model": "typenet-natural"}, "paper", {"fused": False}),
    ],
)
def test_which_recipe_a_typenet_gets(options, recipe, model_options):
    config = config_for("4-4", **options)
    assert (config.recipe_name, config.model_options) == (recipe, model_options)


@given(st.integers(1, 64), st.integers(2, 18), st.sampled_from(["typenet", "typenet-short"]))
def test_the_recipe_ends_on_the_task_itself(pairs, alphabet, recipe):
    config = config_for(f"{pairs}-{alphabet}", recipe=recipe)
    (last,) = config.stage_tasks()[-1]
    assert last == config.task()


def test_a_run_that_is_stopped_in_every_phase_ends_with_the_same_weights():
    options = SHORT | {"recipe_options": {"2.batch_size": 200, "3.batch_size": 16}}
    whole = allpairs.train("2-4", **options, out="whole")
    phases = set()
    while not Path("parts", RESULT).exists():
        try:
            allpairs.train("2-4", **options, out="parts", callbacks=[StopAfter(2)])
        except Interrupted:
            phases.add(torch.load("parts/state.pt")["phase"])
    assert phases == {0, 1, 2, 3}
    assert (whole.folder / WEIGHTS).read_bytes() == Path("parts", WEIGHTS).read_bytes()
    assert allpairs.load("whole").head.input_mean is not None


def test_the_first_phase_learns():
    phases = {"phases": [{"samples": 8000, "stages": []}]}
    options = SHORT | {"size": 30, "samples": None, "eval_samples": 500}
    assert allpairs.train("1-4", **options, recipe_options=phases).test_accuracy > 0.7


def test_the_shipped_weights_are_those_of_the_record():
    record, shipped = RunFolder(ROOT / "records/typenet-small-4-4/seed-0"), TrainedModel("pretrained-typenet")
    assert shipped.config == record.config() and is_calibrated(shipped.folder)
    mistakes = record.diagnosis()["mistakes"]
    batch = shipped.task.take([each["index"] for each in mistakes], split="test")
    margins = np.ptp(shipped.logits(batch.images), axis=1)
    assert margins == pytest.approx([each["margin"] for each in mistakes], abs=0.01)
    assert allpairs.evaluate("pretrained-typenet", samples=500)["errors"] == sum(
        each["index"] < 500 for each in mistakes
    )


def test_the_shipped_weights_predict_files_and_are_no_run_to_report(cli):
    cli("generate", "4-4", "--num=6", "--dest=scenes")
    answers = [line.split("\t")[1] for line in cli("predict", "pretrained-typenet", "scenes").out.splitlines()]
    assert answers == ["true" if label else "false" for label in allpairs.task("4-4").batch(6).labels]
    shutil.copytree(PRETRAINED, "venv/allpairs/pretrained", ignore=shutil.ignore_patterns(WEIGHTS))
    cli("report", "venv", fails="there is no run")


@pytest.mark.parametrize(("task", "size", "brightness"), [("4-4", 76, 0.8), ("2-4", 76, 1), ("4-4", 96, 1)])
def test_the_shipped_weights_are_unsure_of_other_scenes(cli, task, size, brightness):
    for n, image in enumerate(allpairs.task(task, size).batch(8).images):
        Image.fromarray((brightness * image).astype(np.uint8)).save(f"{n}.png")
    assert cli("predict", "pretrained-typenet", ".").out.count("\tunsure\t") == 8

"""The model that compares objects, and its recipe."""

import json
from pathlib import Path

import pytest
import torch
from conftest import ROOT, StopAfter, write_natural_sets, write_symbols
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional

import allpairs
from allpairs.data.tensors import model_input
from allpairs.errors import AllPairsError
from allpairs.evaluation.calibration import is_calibrated
from allpairs.evaluation.trained import TrainedModel
from allpairs.evaluation.verify import verify
from allpairs.models import architecture
from allpairs.models.comparing import PartnerHead
from allpairs.models.glimpses import MOST_PEAKS, Objects
from allpairs.nn import ComparingNet
from allpairs.runs.folder import WEIGHTS, RunFolder
from allpairs.runs.resolve import make_request
from allpairs.training.signals import Interrupted


def novel(task, count, size=None):
    batch = allpairs.task(task, size, symbols="novel").batch(count, split="test")
    return model_input(torch.tensor(batch.images)), batch


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=1, max_size=12))
def test_the_head_marks_the_objects_whose_type_has_an_odd_count(peaks):
    types, present = (torch.tensor([each]) for each in zip(*peaks, strict=True))
    objects, head = Objects(None, present.float(), functional.one_hot(types, 4).float()), PartnerHead()
    head.log_sharpness.data.fill_(5)
    odd = [real * (peaks.count((kind, True)) % 2) for kind, real in peaks]
    assert head.odd(objects)[0].tolist() == pytest.approx(odd, abs=1e-4)
    assert head(objects).argmax() == (sum(odd) == 0)
    head.even = True
    assert head(objects).argmax() == (sum(odd) < 2)


@pytest.mark.parametrize("upright", [False, True])
def test_only_an_upright_reader_tells_a_turned_object(upright):
    torch.manual_seed(0)
    reader, images = ComparingNet(upright=upright).glimpses.reader, novel("1-4", 8, 36)[0]
    centres, real = torch.full((16, 1, 2), 18.0), torch.ones(16, 1, dtype=torch.bool)
    plain, turned = reader(torch.cat([images, images.rot90(1, (2, 3))]), centres, real).chunk(2)
    assert torch.allclose(plain, turned, atol=1e-4) != upright


def test_a_scenes_answer_depends_on_neither_its_batch_nor_its_canvas():
    model, images = allpairs.load("pretrained-novel"), novel("4-4", 6)[0]
    images[0] = 0
    with torch.no_grad():
        alone = torch.cat([model(each) for each in images.split(1)])
        assert torch.allclose(model(images), alone, atol=1e-2)
        assert torch.equal(model(functional.pad(images, (8, 13, 4, 30))).argmax(1), alone.argmax(1))


def test_a_flat_image_has_a_bounded_number_of_peaks():
    assert ComparingNet().glimpses(torch.full((1, 1, 400, 400), 0.5)).present.shape == (1, MOST_PEAKS)


def test_it_trains_in_bfloat16():
    model = ComparingNet(even=True)
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(novel("1-4", 2, 36)[0])
    logits.sum().backward()
    assert logits.dtype == torch.float32 and all(each.grad.isfinite().all() for each in model.parameters())


def test_a_blank_batch_can_be_trained_on():
    model = ComparingNet(upright=True)
    model(torch.zeros(2, 1, 20, 20)).sum().backward()
    assert all(each.grad.isfinite().all() for each in model.parameters())
    assert all(each.isfinite().all() for each in model.buffers())


@pytest.mark.parametrize(
    ("symbols", "options", "recipe", "model"),
    [
        ("paper", {}, "fast", "fast"),
        ("novel", {}, "compare", "comparer"),
        ("digits", {}, "compare", "comparer"),
        ("novel", {"model": "fast"}, "fast", "fast"),
        ("novel", {"train_set": 1000}, "compare-strict", "comparer"),
        ("novel", {"labels": 1000}, "compare-strict", "comparer"),
        ("digits", {"labels": 1000}, "count", "counter"),
    ],
)
def test_the_default_model_suits_the_symbols(symbols, options, recipe, model):
    write_natural_sets(Path("data"))
    task = allpairs.task("4-4", symbols=symbols, data_dir="data" if symbols == "digits" else None)
    request = make_request(task, **options)
    assert (request.recipe, request.model) == (recipe, model)


@pytest.mark.parametrize("few", [{"train_set": 200}, {"labels": 200}])
def test_with_a_fixed_set_or_few_labels_there_is_no_curriculum(few):
    result = allpairs.train("2-4", symbols="novel", size=48, samples=300, eval_samples=20, device="cpu", **few)
    assert (result.model, result.track) == ("comparer", "strict")


def test_it_has_only_one_rule():
    with pytest.raises(AllPairsError, match="cannot learn 18 classes"):
        architecture("comparer").build(allpairs.task("symbols"), {})


def test_it_learns_a_folders_symbols_and_counts_them(cli):
    options = {"symbols": write_symbols("letters", 3), "samples": 14_000, "eval_samples": 300, "device": "cpu"}
    result = allpairs.train("2-3", size=56, **options, out="run")
    assert result.test_accuracy > 0.9
    assert result.concepts["channels"] == 3 and result.concepts["exact_histograms"] > 0.8
    assert verify("run", device="cpu").contradictions == []
    task = allpairs.task("2-3", 56, symbols="letters")
    Image.fromarray((scene := task.batch(1)).images[0]).save("scene.png")
    true = {name: n for name, n in zip(task.type_names, task.type_counts(scene.types)[0], strict=True) if n}
    assert json.loads(cli("explain", "run", "scene.png", "--json").out)["counts"] == true


def test_a_run_resumes_bit_for_bit_after_its_types_are_fitted():
    phases = [{"samples": 200, "stages": []}, {"samples": 1200, "trains": "head", "unmix": 100}]
    options = {
        "symbols": write_symbols("letters"),
        "size": 40,
        "eval_samples": 20,
        "recipe_options": {"phases": phases},
    }
    whole = allpairs.train("1-4", **options, device="cpu", out="whole").folder
    with pytest.raises(Interrupted):
        allpairs.train("1-4", **options, device="cpu", out="parts", callbacks=[StopAfter(5)])
    parts = allpairs.train("1-4", **options, device="cpu", out="parts").folder
    assert (whole / WEIGHTS).read_bytes() == (parts / WEIGHTS).read_bytes()


def test_the_shipped_weights_are_those_of_the_record():
    record, shipped = RunFolder(ROOT / "records/symbols-novel/seed-0"), TrainedModel("pretrained-novel")
    assert shipped.config == record.config() and is_calibrated(shipped.folder)
    batch = shipped.task.take([each["index"] for each in record.diagnosis()["mistakes"]], split="test")
    assert (shipped.logits(batch.images).argmax(1) != batch.labels).all()
    for task in ("4-4", "7-7"):
        assert allpairs.evaluate("pretrained-novel", task, samples=300)["accuracy"] >= 0.99


def test_explain_groups_figures_that_the_model_never_saw(cli):
    batch = novel("7-7", 1)[1]
    Image.fromarray(batch.images[0]).save("scene.png")
    counts = json.loads(cli("explain", "pretrained-novel", "scene.png", "--json").out)["counts"]
    assert sorted(counts.values()) == sorted(n for n in torch.tensor(batch.types[0]).bincount().tolist() if n)


def test_the_shipped_weights_are_unsure_of_the_papers_symbols(cli):
    for n, image in enumerate(allpairs.task("7-7").batch(20).images):
        Image.fromarray(image).save(f"{n}.png")
    assert cli("predict", "pretrained-novel", ".").out.count("\tunsure\t") == 20

import json
import math
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import MY_MODEL, TINY, TINY_FLAGS, python
from hypothesis import given
from hypothesis import strategies as st

import allpairs
from allpairs import AllPairsError
from allpairs.data.labels import TrainingSet
from allpairs.data.sampler import STEPS_AHEAD, CurriculumSampler, Replay, Stage
from allpairs.data.scenes import SceneSource
from allpairs.runs.folder import RunFolder
from allpairs.runs.metrics import exact_interval, held_out, score
from allpairs.runs.recorder import first_lasting
from allpairs.runs.resolve import configure, make_request

OWN = {"samples": 64, "batch_size": 16, "eval_samples": 40, "device": "cpu"}


def test_the_fast_model_learns():
    result = allpairs.train("1-2", size=32, samples=30_000, batch_size=50, eval_samples=500, device="cpu")
    assert result.test_accuracy > 0.95 and result.track == "strict"


def test_a_run_folder_and_its_result(tiny_run, cli):
    result = RunFolder(tiny_run).result()
    assert {"config.json", "metrics.jsonl", "model.safetensors", "state.pt"} <= {
        path.name for path in tiny_run.iterdir()
    }
    assert (result["track"], result["samples"], result["official"], result["samples_to_solved"]) == (
        "curriculum",
        400,
        False,
        None,
    )
    assert json.loads(cli("evaluate", tiny_run, "--json").out)["errors"] == result["test_errors"]
    assert "line and angle" in cli("evaluate", tiny_run).out
    assert "verified" in cli("verify", tiny_run).out
    assert not allpairs.load(tiny_run).training
    assert torch.load(tiny_run / "state.pt", weights_only=True)["counters"][0] == 400


def test_a_results_command_repeats_it(tiny_run, cli):
    cli(*shlex.split(RunFolder(tiny_run).result()["command"])[1:], "--device", "cpu", "--out", "again")
    assert Path("again/model.safetensors").read_bytes() == (tiny_run / "model.safetensors").read_bytes()


def test_the_same_run_prints_its_result_and_another_is_refused(cli):
    first = cli("train", "4-4", "--samples=100", *TINY_FLAGS)
    assert "curriculum track" in first.out and "about" in first.err
    (folder,) = Path("runs").iterdir()
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert cli("train", "4x4", "--samples=1e2", *TINY_FLAGS).out == first.out
    cli("train", "4-4", "--samples=100", *TINY_FLAGS, "--seed=1", "--out", folder, fails="its seed is 0, not 1")
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


def test_a_tampered_result_does_not_verify(tiny_run, cli):
    folder = shutil.copytree(tiny_run, Path("copy"))
    (folder / "result.json").write_text(json.dumps(RunFolder(folder).result() | {"test_errors": 0, "track": "strict"}))
    assert "track is stated as 'strict'" in cli("verify", folder, fails="test_errors is stated as 0").err


@pytest.mark.parametrize(
    ("options", "track"),
    [
        ({"recipe": "strict"}, "strict"),
        ({"train_set": 50}, "strict"),
        ({"recipe": "strict", "recipe_options": {"stages": [{"tasks": ["4-4"], "size": 64}]}}, "curriculum"),
        ({"recipe_options": {"stages": [{"tasks": ["4-4"], "candidates": 3}]}}, "strict"),
        ({"recipe_options": {"stages": [{"tasks": ["4-4"], "candidates": 3, "easiest_by": "types"}]}}, "assisted"),
    ],
)
def test_the_track_follows_from_what_was_fed(options, track):
    result = allpairs.train("4-4", **TINY | {"samples": 100} | options)
    assert (result.track, result.samples) == (track, 100)


def test_hints_and_true_types_are_assisted():
    assert allpairs.train("pentomino", "two-stage", **OWN, recipe_options={"hints": True}).track == "assisted"
    with pytest.raises(AllPairsError, match="cannot go with hints"):
        allpairs.train("pentomino", "two-stage", **OWN, recipe_options={"hints": True, "replay_share": 0.5})
    assert allpairs.train("histogram-4-4", **OWN).track == allpairs.train("symbols", **OWN).track == "assisted"


@given(st.integers(1, 40), st.integers(2, 18), st.sampled_from(["cpu", "gpu"]))
def test_every_task_has_recipes_on_the_right_track(pairs, alphabet, preset):
    task = allpairs.task(f"{pairs}-{alphabet}")
    assert configure(make_request(task, recipe="strict"), task, preset).track() == "strict"
    fed = [each for stage in configure(make_request(task), task, preset).stage_tasks() for each in stage]
    assert task.name in [each.name for each in fed]
    assert all(each.pairs <= pairs and each.alphabet <= alphabet and each.size <= task.size for each in fed)


def test_a_budget_in_minutes():
    result = allpairs.train("4-4", **TINY | {"samples": None}, minutes=0.01)
    assert result.train_seconds >= 0.6 and result.samples > 0


@given(st.integers(2, 64), st.integers(8, 5000), st.integers(1, 4))
def test_the_sampler_spends_its_budget_exactly_and_replays_only_what_it_drew(batch_size, budget, candidates):
    stages = Stage(("1-4",), until=0.3, candidates=candidates), Stage(("2-4",))
    sampler, done, fresh = CurriculumSampler(stages, Replay(0.0, 0.5, 0.2), batch_size, budget, seed=0), [], []
    while sampler.plan_ahead(0) or sampler.pending:
        done.append(plan := sampler.pending.popleft())
        assert len(plan.positions) >= 2 and set(plan.positions[plan.fresh :]) <= set(fresh)
        fresh += list(plan.positions[: plan.fresh])
        sampler.update([plan], [np.arange(len(plan.positions))], [np.zeros(len(plan.positions))])
    assert done[-1].samples == budget and len(set(fresh)) == len(fresh)


def test_a_gate_takes_effect_a_fixed_number_of_steps_later():
    sampler, stages = CurriculumSampler((Stage(("1-4",), gate=0.9), Stage(("2-4",))), None, 4, 1000, seed=0), []
    for step in range(40):
        sampler.plan_ahead(0)
        plan = sampler.pending.popleft()
        stages.append(plan.stage)
        sampler.update([plan], [np.zeros(4)], [np.full(4, step >= 5)])
    assert stages.index(1) == 5 + STEPS_AHEAD


@pytest.mark.parametrize("name", ["4-4", "pentomino", "symbols"])
def test_replays_keep_their_ink_and_label(name):
    task, stages = allpairs.task(name), (Stage((name,)),)
    plan = CurriculumSampler(stages, None, 6, None, 0).plan_ahead(0)[0]._replace(fresh=2)
    original = task.batch(6)
    changed = 0
    for step in range(30):
        images, labels, hints = SceneSource(stages, [[task]], TrainingSet(0, None), False).render(
            plan._replace(step=step)
        )
        assert (images[:2] == original.images[:2]).all() and (labels == original.labels).all()
        assert (images.sum((1, 2)) == original.images.sum((1, 2))).all() and hints.size == 0
        changed += (images != original.images).any()
    assert changed == 0 if name == "symbols" else changed >= 27


def test_replay_mirrors_and_shifts_a_scene_in_a_hundred_ways():
    task, seen = allpairs.task("4-4"), set()
    (original,) = task.batch(1).images
    for choice in range(100):
        task.augment(varied := original[None].copy(), choice)
        seen.add(varied.tobytes())
    mirrors = original, original[::-1], original[:, ::-1], original[::-1, ::-1]
    shifts = [(down, across) for down in range(-2, 3) for across in range(-2, 3)]
    assert seen == {np.roll(mirror, shift, (0, 1)).tobytes() for mirror in mirrors for shift in shifts}


@given(st.integers(0, 2**64 - 1))
def test_a_replayed_pentomino_scene_has_the_same_sprites_in_other_blocks(choice):
    def blocks(image):
        return sorted(map(bytes, image.reshape(8, 8, 8, 8).swapaxes(1, 2).reshape(64, 64)))

    task = allpairs.task("pentomino")
    original, varied = task.batch(1).images, task.batch(1).images
    task.augment(varied, choice)
    assert blocks(varied) == blocks(original) and (varied == original).all() == (choice % 64 == 0)


def test_errors_are_counted_by_pair_of_odd_types():
    task = allpairs.task("4-4")
    batch = task.batch(500, split="test")
    counts = task.type_counts(batch.types)
    line_as_angle = (counts[:, [0, 2]] % 2 == 0).all(1)
    scored = score(lambda images: np.eye(2)[line_as_angle.astype(int)], held_out(task, "test", 500), task)
    (merged,) = [pair for pair in scored.pairs if pair["errors"]]
    assert merged == {"types": ["line", "angle"], "scenes": scored.errors, "errors": scored.errors}
    assert all(batch.labels[mistake["index"]] == 0 for mistake in scored.mistakes)


def test_a_level_counts_only_from_where_it_lasts():
    points = [{"samples": n, "errors": errors, "count": 20_000} for n, errors in enumerate([900, 5, 201, 200, 11, 10])]
    assert [first_lasting(points, level)["samples"] for level in ("99", "solved")] == [3, 5]
    assert first_lasting(points[:5], "solved") is None


def test_exact_intervals():
    assert exact_interval(0, 20_000) == pytest.approx((0.025 ** (1 / 20_000), 1))
    assert exact_interval(5, 10) == pytest.approx((0.187086, 0.812914), abs=1e-6)


@pytest.mark.parametrize("recipe", [None, "fast", "strict", "paper"])
@pytest.mark.parametrize("factory", ["convolutional", "dense", "transformer"])
def test_own_models_work_with_every_recipe(factory, recipe):
    result = allpairs.train("4-4", f"{MY_MODEL}:{factory}", recipe=recipe, **OWN)
    config = RunFolder(result.folder).config()
    assert result.track == ("curriculum" if recipe == "fast" else "strict")
    assert ({stage.size for stage in config.stages} == {76}) == (recipe != "fast" or factory != "convolutional")
    assert config.recipe.phases[0].optimizer == {None: "adamw", "paper": "adam"}.get(recipe, "muon")
    assert allpairs.evaluate(result.folder, model=f"{MY_MODEL}:{factory}")["errors"] == result.test_errors


def test_a_timm_model_opens_by_its_name():
    result = allpairs.train("2-2", "timm:test_resnet", recipe="fast", **OWN)
    assert allpairs.evaluate(result.folder)["errors"] == result.test_errors


def linear(channels, size, classes):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(channels * size**2, classes))


def test_own_optimizer_and_extra_loss():
    def push_bias_up(model, images, labels, logits):
        return -100 * model[1].bias.sum()

    state = torch.random.get_rng_state()
    result = allpairs.train(
        "4-4", linear, **OWN, optimizer=lambda each: torch.optim.SGD(each, 1.0), extra_loss=push_bias_up
    )
    assert allpairs.load(result.folder, linear)[1].bias.mean().item() == pytest.approx(
        1 + 2 + 3 + 4, abs=0.1
    )  # four steps of warm-up
    assert torch.equal(state, torch.random.get_rng_state())
    with pytest.raises(AllPairsError, match="cannot take 96"):
        allpairs.evaluate(result.folder, size=96, model=linear)


def test_factories_that_differ_only_in_what_they_bind_are_different_runs():
    def make(width):
        return lambda channels, size, classes: torch.nn.Sequential(
            linear(channels, size, width), torch.nn.Linear(width, classes)
        )

    assert len({allpairs.train("4-4", make(width), **OWN).folder for width in (3, 4, 3)}) == 2


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_module", "failed to import: ModuleNotFoundError"),
        ("def make(:", "SyntaxError"),
        ("other = 1", "no function or class called 'make'"),
        ("import torch\nmake = lambda *_: torch.nn.Conv2d(1, 2, 3)", "must return logits of shape (2, 2)"),
        ("import torch\nmake = lambda *_: torch.nn.Linear(5, 2)", "fails on 4-4: RuntimeError"),
        ("make = lambda *_: None", "not a torch.nn.Module"),
    ],
)
def test_a_broken_model_is_reported_before_training(cli, source, cause):
    Path("mine.py").write_text(source)
    cli("train", "4-4", "--model", "mine.py:make", fails=cause)
    assert not Path("runs").exists()


def test_opening_a_folder_runs_no_code_that_was_not_named(cli):
    Path("mine.py").write_text(f"open('ran', 'w').close()\n{MY_MODEL.read_text()}")
    arguments = ["train", "4-4", "--model=mine.py:dense", "--samples=32", "--eval-samples=20", "--out=run"]
    cli(*arguments)
    Path("ran").unlink()
    cli("evaluate", "run", fails="name it with --model")
    cli("report", "run")
    config = json.loads(Path("run/config.json").read_text())
    Path("forged").mkdir()
    shutil.copy("run/model.safetensors", "forged")
    Path("forged/config.json").write_text(json.dumps(config | {"request": config["request"] | {"code": {}}}))
    cli("evaluate", "forged", fails="unknown model")
    assert not Path("ran").exists()


def test_batch_norm_statistics_fit_the_final_weights_and_training_scenes():
    def normed(channels, size, classes):
        return torch.nn.Sequential(linear(channels, size, classes), torch.nn.BatchNorm1d(classes, momentum=1e-6))

    model = allpairs.load(allpairs.train("4-4", normed, **OWN, lr=0.1).folder, normed)
    images = next(allpairs.stream("4-4", 64))[0]
    assert torch.allclose(model[1].running_mean, model[0](images).mean(0), atol=1e-4)
    assert torch.allclose(model(images)[5:6], model(images[5:6]), atol=1e-4)


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(AllPairsError, match="not finite"):
        allpairs.train(
            "4-4", **TINY, out="run", extra_loss=lambda model, images, labels, logits: logits.sum() * math.inf
        )
    assert not Path("run/result.json").exists() and not Path("run/state.pt").exists()


def test_the_default_command_needs_no_compiler_and_can_log_to_tensorboard():
    python(
        "-m",
        "allpairs",
        "train",
        "4-4",
        "--samples=300",
        "--eval-samples=20",
        "--out=run",
        "--tensorboard",
        env=os.environ | {"PATH": ""},
    )
    assert list(Path("run/tensorboard").glob("events.*"))


def test_weights_of_a_compiled_run_carry_no_wrapper_names(tiny_run, monkeypatch):
    compile_ = torch.compile
    monkeypatch.setattr(torch, "compile", lambda function, **options: compile_(function, backend="eager"))
    result = allpairs.train("4-4", **TINY | {"samples": 32}, recipe_options={"compile": True, "stages": []})
    assert allpairs.load(result.folder).state_dict().keys() == allpairs.load(tiny_run).state_dict().keys()


@pytest.mark.parametrize("example", ["torch", "lightning", "numpy"])
def test_examples_of_own_loops(cli, example):
    script = MY_MODEL.with_name(f"own_loop_{example}.py")
    imports = python("-X", "importtime", script, "11k" if example == "numpy" else "300", "100", stderr_too=True)
    assert (" torch\n" in imports) == (example != "numpy")
    (folder,) = Path("runs").iterdir()
    result = RunFolder(folder).result()
    assert result["self_reported"] and result["track"] == "strict" and result["samples"] in (300, 11_000)
    assert len(RunFolder(folder).metrics()) == 1 + (example == "numpy")
    cli("report", folder)
    assert "self-reported" in Path("report.html").read_text()

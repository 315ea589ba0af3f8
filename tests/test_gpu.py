"""The GPU's path. Tests marked `gpu` need CUDA; the others run what they can of that path without it."""

import gc
import weakref
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from conftest import StopAfter

import allpairs
from allpairs.data.loader import StepStats, TrainBatch
from allpairs.models import MODELS
from allpairs.models.torch_state import seeded
from allpairs.runs.folder import RunFolder
from allpairs.runs.resolve import configure, make_request
from allpairs.training import run, trainer
from allpairs.training.cuda_graphs import CudaGraphs
from allpairs.training.distributed import Distributed
from allpairs.training.own_code import OwnCode
from allpairs.training.signals import Interrupted

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
OWN_TESTS = "two-stage", "comparer"
CASES = {
    **{name: {"task": "2-2", "model": name, "recipe": "paper"} for name in MODELS if name not in OWN_TESTS},
    "curriculum": {"task": "4-4", "recipe": "fast"},
    "agreement": {"task": "4-4", "recipe": "strict"},
    "sparse trunk": {"task": "4-4", "recipe": "strict", "model_options": {"sparse": True}},
    **{
        loss: {"task": "4-4", "recipe": "count", "labels": 100, "recipe_options": {"phases": [{"loss": loss}]}}
        for loss in ("distant-agreement", "periodicity")
    },
    "hints": {"task": "pentomino", "model": "two-stage", "recipe_options": {"hints": True, "optimizer": "adadelta"}},
    "variants": {
        "task": "2-2",
        "model": "typenet",
        "model_options": {"regions": [1, 4], "attention": True, "anneal": 2.0, "residual": True},
    },
}
NO_MONITOR = {"time_spent": 0.0, "progress": 0.0, "timing": lambda kind: nullcontext()}


def stepped(device, steps, task, recipe_options=None, **options):
    """A trainer after some steps of the GPU's preset, with no monitor to wait for the device."""
    task, code = allpairs.task(task), OwnCode.given(None, None, None)
    request = make_request(task, recipe_options={"batch_size": 16} | (recipe_options or {}), **options)
    with seeded(0, device), torch.device("meta") if device.type == "meta" else nullcontext():
        built = run.Run(configure(request, task, "gpu"), task, code, Distributed(device))
    phase = built.trainer(0)
    phase.fit(SimpleNamespace(before_step=iter([True] * steps + [False]).__next__, **NO_MONITOR))
    return phase


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_step_never_waits_for_its_device(case):
    """Meta tensors have no values, so reading one fails, as does mixing in a tensor from the CPU."""
    phase = stepped(torch.device("meta"), 1, **case)
    assert phase.loader.samples == 16 and all(each.is_meta for each in phase.optimizers.parameters)
    # Without labels the rule has no gradient, and the first phase skips the context layer.
    unused = {"distant-agreement": 3, "periodicity": 2, "cross-entropy": 0}[
        phase.optimizers.phase.loss
    ]  # rule, context
    assert sum(len(each.state) for each in phase.optimizers.each) == len(phase.optimizers.parameters) - unused


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_model_trains_from_a_graph(case):
    phase = stepped(torch.device("cuda"), 5, **case)
    phase.loader.read_stats()
    assert 0 < abs(phase.loader.loss) < 100 and all(each.isfinite().all() for each in phase.optimizers.parameters)


@pytest.mark.gpu
def test_the_comparing_model_trains_without_a_graph():
    phase = stepped(torch.device("cuda"), 5, "4-4", model="comparer")
    phase.loader.read_stats()
    assert 0 < phase.loader.loss < 100 and all(each.isfinite().all() for each in phase.optimizers.parameters)


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", ["fast", "strict"])
def test_a_captured_graph_takes_the_steps_that_eager_code_takes(monkeypatch, recipe):
    def weights(steps):
        phase = stepped(torch.device("cuda"), steps, "4-4", {"batch_size": 64, "warmup_steps": 10}, recipe=recipe)
        return torch.cat([each.detach().flatten() for each in phase.optimizers.parameters])

    replayed = weights(12)
    monkeypatch.setattr(CudaGraphs, "__call__", lambda self, *arguments: self._optimize(*arguments))
    eager, before_capture = weights(12), weights(2)
    assert (replayed - eager).norm() < 0.25 * (eager - before_capture).norm()


@pytest.mark.parametrize("device", DEVICES)
def test_training_in_bfloat16_learns_resumes_and_is_scored_in_float32(monkeypatch, device):
    dtypes, forward = set(), torch.nn.Linear.forward

    def spy(layer, inputs):
        dtypes.add((layer.training, (outputs := forward(layer, inputs)).dtype))
        return outputs

    monkeypatch.setattr(torch.nn.Linear, "forward", spy)
    monkeypatch.setattr(run, "gains_from_bfloat16", lambda device: True)
    options = {"size": 32, "samples": 12_000, "batch_size": 50, "eval_samples": 500, "device": device, "out": "run"}
    options |= {"preset": "cpu", "model_options": {"sparse": False, "widths": [8, 16, 32]}}
    options |= {"recipe_options": {"bfloat16": True, "lr": 0.015, "vector_lr": 0.005}}
    with pytest.raises(Interrupted):
        allpairs.train("1-2", **options, callbacks=[StopAfter(120)])
    result = allpairs.train("1-2", **options)
    assert result.test_accuracy > 0.85 and RunFolder(Path("run")).metrics()[-1]["samples"] == 12_000
    assert dtypes == {(True, torch.bfloat16), (False, torch.float32)}
    assert abs(allpairs.evaluate("run", device="cpu")["errors"] - result.test_errors) <= 1


@pytest.mark.gpu
@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_resumes_on_another_device(first, second):
    options = {"samples": 801, "batch_size": 32, "eval_samples": 50, "recipe": "strict", "preset": "gpu", "out": "run"}
    with pytest.raises(Interrupted):
        allpairs.train("2-2", **options, device=first, callbacks=[StopAfter(6)])
    assert allpairs.train("2-2", **options, device=second).samples == 801


@pytest.mark.gpu
def test_memory_does_not_grow_with_the_shapes_of_a_run():
    def peak(samples, stages):
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        stages = [{"tasks": ["2-2"], "size": 76 - 2 * n, "until": (n + 1) / stages} for n in range(stages)]
        options = {"batch_size": 400, "eval_samples": 8, "recipe_options": {"stages": stages}}
        allpairs.train("2-2", recipe="paper", samples=samples, device="cuda", **options)
        return torch.cuda.max_memory_reserved()

    assert peak(4 * 2000 - 10, stages=4) < 1.3 * peak(2000, stages=1)


def test_a_graph_is_freed_before_a_step_of_another_shape(monkeypatch):
    graphs, alive = weakref.WeakSet(), []

    class Graph:
        def __init__(self):
            graphs.add(self)

        def replay(self):
            alive.append("replay")

    def optimize(batch, losses):
        gc.collect(0)
        alive.append(len(graphs))
        return StepStats(*torch.zeros(3, batch.rows))

    cuda = mock.MagicMock(CUDAGraph=Graph, graph=lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, stream: None)
    step = trainer.CudaGraphs(optimize, torch.device("cpu"))
    for rows in (4, 4, 4, 4, 3):
        assert len(step(TrainBatch(*torch.zeros(3, rows), rows), ()).losses) == rows
    assert alive == [0, 0, 1, "replay", "replay", 0]

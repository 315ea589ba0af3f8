"""Training samples a second, beside the bare step on scenes that are ready: python benchmarks/training.py [CASE...]."""

import sys
import tempfile
import time
from unittest import mock

import torch

import allpairs
from allpairs.data.tensors import pick_device
from allpairs.hardware import device_name
from allpairs.models.optional import threads_lent_to
from allpairs.models.output import with_features
from allpairs.reporting.tables import Table
from allpairs.training.trainer import Trainer

STEADY = {"stages": [], "agreement_until": 0}  # the task's own canvas throughout
UNMASKED = {"sparse": False, "widths": [32, 32, 64]}  # the sparse model's layers, over the whole canvas
GPU = pick_device().type != "cpu"
EXACT = {} if GPU else {"batch_size": 200, "model_options": {"sampled": False}}  # so that every step costs the same
CASES = {
    "fast": {"task": "4-4", "samples": 1_500_000 if GPU else 60_000, "recipe_options": STEADY} | EXACT,
    "fast, 11-6": {"task": "11-6", "samples": 300_000 if GPU else 12_000, "recipe_options": STEADY},
    "typenet": {"task": "4-4", "recipe": "paper", "samples": 90_000 if GPU else 160, "batch_size": 600 if GPU else 16},
    "resnet18": {
        "task": "5-5",
        "model": "resnet18",
        "samples": 102_400 if GPU else 1280,
        "batch_size": 256 if GPU else 64,
    },
    "dense": {"task": "pentomino", "model": "dense", "samples": 512_000},
    "compact": {"task": "symbols", "model": "compact", "samples": 512_000 if GPU else 2560},
    "relational": {"task": "3-9", "model": "relational", "samples": 64_000 if GPU else 640, "batch_size": 64},
}
if GPU:
    CASES["fast, batch 1000"] = CASES["fast"] | {"batch_size": 1000}
    CASES["typenet, compiled"] = CASES["typenet"] | {"recipe_options": {"compile": True}}
else:
    CASES["fast, not sparse"] = CASES["fast"] | {"samples": 10_000, "model_options": UNMASKED}


def wait():
    if GPU:
        torch.accelerator.synchronize()


def rates(options):
    """The loop's rate by its own clock, then that of its last step repeated without the loader or the monitor."""
    optimize, last = Trainer.optimize, []

    def remembered(*arguments):
        last[:] = arguments
        return optimize(*arguments)

    with tempfile.TemporaryDirectory() as out, mock.patch.object(Trainer, "optimize", remembered):
        result = allpairs.train(**options, out=out, eval_samples=100)
    trainer, batch, losses = last
    steps = max(result.samples // batch.rows // 4, 3)
    with threads_lent_to(trainer.model, pick_device()), with_features(trainer.model) as trainer._run_model:
        for _ in range(3 * GPU):  # so that a graph is captured again
            trainer._optimize(batch, losses)
        wait()
        began = time.perf_counter()
        for _ in range(steps):
            trainer._optimize(batch, losses)
        wait()
        bare = batch.rows * steps / (time.perf_counter() - began)
    timed_samples = result.samples - 3 * batch.rows * GPU  # a GPU's first three steps count as start-up
    return timed_samples / result.train_seconds, bare, result.startup_seconds


if __name__ == "__main__":
    rows = []
    for name in sys.argv[1:] or CASES:
        loop, bare, startup = rates(CASES[name])
        rows.append(
            [name, CASES[name]["task"], f"{loop:,.0f}", f"{bare:,.0f}", f"{loop / bare:.0%}", f"{startup:.1f} s"]
        )
    print(
        Table(["case", "task", "train", "bare step", "ratio", "start-up"], rows, device_name(pick_device())).markdown()
    )

"""TypeNet's samples a second on a CPU, beside torch's own operations: python benchmarks/typenet.py [MODEL...]."""

import sys
from functools import partial

import torch
from timing import best_rate
from torch.nn import functional

import allpairs
from allpairs.data.tensors import model_input
from allpairs.hardware import device_name
from allpairs.models import MODELS
from allpairs.reporting.tables import Table

TASK, BATCH = allpairs.task("4-4"), 50
WAYS = (False, False), (True, False), (True, True)  # whether it is fused, and whether in bfloat16


def train(model, images, labels, bfloat16):
    model.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, bfloat16):
        loss = functional.cross_entropy(model.train()(images), labels)
    loss.backward()


def predict(model, images, labels, bfloat16):
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, bfloat16):
        model.eval()(images)


def rate(name, work, fused, bfloat16):
    torch.manual_seed(0)
    model = MODELS[name](TASK.channels, TASK.size, TASK.classes, fused=fused).to(memory_format=torch.channels_last)
    batch = TASK.batch(BATCH)
    images, labels = model_input(torch.from_numpy(batch.images)), torch.from_numpy(batch.labels)
    return best_rate(partial(work, model, images, labels, bfloat16), BATCH, seconds=2)


if __name__ == "__main__":
    rows = []
    for name in sys.argv[1:] or ("typenet-small", "typenet"):
        for work in (train, predict):
            plain, *ours = (rate(name, work, *way) for way in WAYS)
            rows.append(
                [name, work.__name__, f"{plain:,.0f}", *(f"{each:,.0f} ({each / plain:.1f}×)" for each in ours)]
            )
    header = ["model", "pass", "torch's operations", "fused", "fused, bfloat16"]
    print(Table(header, rows, device_name(torch.device("cpu"))).markdown())

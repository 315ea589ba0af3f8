"""Samples a second on a CPU with Winograd's convolutions, beside torch's: python benchmarks/winograd.py [MODEL...]."""

import sys
from functools import partial

import torch
from timing import best_rate
from typenet import predict, train

import allpairs
from allpairs.data.tensors import model_input
from allpairs.hardware import device_name
from allpairs.models import MODELS
from allpairs.models.winograd import MOST_THREADS, WinogradConv2d
from allpairs.reporting.tables import Table

TASK, BATCH = allpairs.task("2-4", 40), 128


def rates(name, work, scenes=BATCH):
    model = MODELS[name](TASK.channels, TASK.size, TASK.classes).to(memory_format=torch.channels_last)
    batch = TASK.batch(scenes)
    images, labels = model_input(torch.from_numpy(batch.images)), torch.from_numpy(batch.labels)
    for fused in (False, True):
        for layer in model.modules():
            if isinstance(layer, WinogradConv2d):
                layer.fused = fused
        yield best_rate(partial(work, model, images, labels, False), scenes, seconds=2)


if __name__ == "__main__":
    torch.set_num_threads(min(torch.get_num_threads(), MOST_THREADS))
    rows = [
        [name, work.__name__, f"{torchs:,.0f}", f"{ours:,.0f} ({ours / torchs:.1f}×)"]
        for name in sys.argv[1:] or ("typenet", "convnet", "resnet18")
        for work in (train, predict)
        for torchs, ours in [rates(name, work)]
    ]
    print(Table(["model", "pass", "torch's", "Winograd's"], rows, device_name(torch.device("cpu"))).markdown())

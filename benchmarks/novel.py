"""Is `novel` a fair task? python benchmarks/novel.py [STEPS]

Simple statistics of a scene must not give its label away, and a matcher that is told the boxes and trained with the
types must tell held-out figures apart.
"""

import math
import sys
import time

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import allpairs
from allpairs.hardware import processor_name
from allpairs.reporting.scores import with_interval
from allpairs.reporting.tables import Table

STEPS, TEST_SCENES = 2500, 20_000
RADII, ANGLES = 8, 32


def batches(task, split, count):
    return (task.batch(min(1000, count - start), start, split=split) for start in range(0, count, 1000))


def statistics(images):
    ink, across, down = images.sum((1, 2), np.int64), images.sum(1, np.int64), images.sum(2, np.int64)
    places = np.linspace(-1, 1, images.shape[1])[:, None] ** np.arange(1, 3)
    found = {
        "total ink": ink[:, None],
        "lit pixels": np.count_nonzero(images, (1, 2))[:, None],
        "histogram of 16 greys": np.array([np.bincount(image.ravel() >> 4, minlength=16) for image in images]),
        "centre and spread of the ink": np.hstack([across @ places, down @ places]) / ink[:, None],
    }
    return found | {"all of these": np.hstack(list(found.values()))}


def labelled_statistics(task, split, count):
    parts, labels = zip(
        *((statistics(batch.images), batch.labels) for batch in batches(task, split, count)), strict=True
    )
    values = {name: torch.tensor(np.vstack([part[name] for part in parts])).float() for name in parts[0]}
    return values, torch.tensor(np.concatenate(labels))


def errors_from_statistics(task, steps, count):
    """Of a small network that is trained on each kind of statistic."""
    (train, labels), (test, truth) = (labelled_statistics(task, split, count) for split in ("train", "test"))
    for name, values in train.items():
        mean, spread = values.mean(0), values.std(0) + 1e-6
        model = nn.Sequential(nn.Linear(values.shape[1], 64), nn.ReLU(), nn.Linear(64, 2))
        optimizer = torch.optim.Adam(model.parameters(), 0.003)
        for rows in torch.randint(count, (steps, 256)):
            step(optimizer, functional.cross_entropy(model((values[rows] - mean) / spread), labels[rows]))
        yield name, int((model((test[name] - mean) / spread).argmax(1) != truth).sum())


def step(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


class Matcher(nn.Module):
    """Embeds each box, read in polar coordinates, where a turn is a shift that convolution and pooling ignore."""

    def __init__(self):
        super().__init__()
        layers = [
            (nn.Conv1d(before, after, 5, stride, 2, padding_mode="circular"), nn.BatchNorm1d(after), nn.ReLU())
            for before, after, stride in ((RADII, 32, 1), (32, 48, 2), (48, 96, 1))
        ]
        self.trunk, self.out = nn.Sequential(*sum(layers, ())), nn.Linear(96, 48)
        turns = torch.arange(ANGLES) * 2 * math.pi / ANGLES
        self.circles = torch.linspace(0.06, 0.44, RADII)[:, None, None] * torch.stack([turns.cos(), turns.sin()], 1)

    def forward(self, batch):
        """The cosine similarity of every two symbols of a scene: (scenes, symbols, symbols)."""
        images, boxes = torch.tensor(batch.images)[:, None] / 255, torch.tensor(batch.boxes)[:, :, None, None]
        centres, sides = (boxes[..., :2] + boxes[..., 2:]).flip(-1) / 2, boxes[..., 2:3] - boxes[..., :1]
        grid = (centres + sides * self.circles).flatten(1, 2) * 2 / images.shape[-1] - 1
        polar = functional.grid_sample(images, grid, align_corners=False).view(-1, RADII, ANGLES)
        embeddings = functional.normalize(self.out(self.trunk(polar).mean(2))).view(len(batch), -1, 48)
        return embeddings @ embeddings.mT


def same_type(batch):
    return torch.tensor(batch.types[:, :, None] == batch.types[:, None])


def trained_matcher(steps):
    """Each symbol must pick out its partners, among many types so that some look alike."""
    task, matcher = allpairs.task("16-500", 224, symbols="novel"), Matcher()
    optimizer = torch.optim.AdamW(matcher.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    others = ~torch.eye(task.objects, dtype=torch.bool)
    for n in range(steps):
        batch = task.batch(6, 6 * n)
        odds = (12 * matcher(batch)).masked_fill(~others, -1e4).log_softmax(2)
        step(optimizer, -odds[same_type(batch) & others].mean())
        schedule.step()
    return matcher.eval()


@torch.no_grad()
def matcher_errors(matcher, task, count):
    """On pairs of symbols, and on scenes, by the threshold that is best on validation."""
    validation, thresholds = task.batch(min(count, 1000), split="validation"), torch.linspace(0, 1, 101)
    similar, same = matcher(validation), same_type(validation)
    threshold = min(thresholds, key=lambda each: ((similar > each) != same).sum())
    pairs = scenes = 0
    for batch in batches(task, "test", count):
        matches = matcher(batch) > threshold
        pairs += int((matches != same_type(batch)).triu(1).sum())
        scenes += int(((matches.sum(2) % 2 == 0).all(1) != torch.tensor(batch.labels)).sum())
    return with_interval(pairs, count * math.comb(task.objects, 2)).split()[0], with_interval(scenes, count)


if __name__ == "__main__":
    steps = int(sys.argv[1]) if sys.argv[1:] else STEPS
    count = TEST_SCENES * steps // STEPS
    torch.manual_seed(0)
    tasks = [allpairs.task(name, symbols="novel") for name in ("4-4", "7-7")]
    errors = [dict(errors_from_statistics(task, steps // 2, count)) for task in tasks]
    rows = [[name, *(with_interval(each[name], count) for each in errors)] for name in errors[0]]
    began = time.process_time()
    matcher = trained_matcher(steps)
    seconds, parameters = time.process_time() - began, sum(each.numel() for each in matcher.parameters())
    pairs, scenes = zip(*(matcher_errors(matcher, task, count) for task in tasks), strict=True)
    rows += [["the matcher: are two symbols of one type?", *pairs], ["the matcher: the label", *scenes]]
    note = (
        f"{processor_name()}. The matcher has {parameters:,} parameters, and trained for {seconds:.0f} s of CPU time."
    )
    print(Table(["test accuracy from", *(task.name for task in tasks)], rows, note).markdown())

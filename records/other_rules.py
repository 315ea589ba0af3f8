"""Writes two files with other rules, as a user might bring them: python records/other_rules.py [SCENES].

threes.npz        three triples of the first four symbols. In a false scene, one symbol has another type.
more-circles.npz  scenes of 4-4, which are true if they have more circles than lines.
"""

import sys

import numpy as np
from scipy.ndimage import maximum_filter

import allpairs

TYPES, SIDE, GAP = 4, 76, 2


def threes(count):
    rng, symbols = np.random.default_rng(0), allpairs.task("symbols").batch(100_000)
    patches = [symbols.images[symbols.labels == kind] for kind in range(TYPES)]
    near = [maximum_filter(np.pad(each > 0, [(0, 0), (GAP, GAP), (GAP, GAP)]), (1, 5, 5)) for each in patches]
    images, labels, side = np.zeros((count, SIDE, SIDE), np.uint8), rng.integers(2, size=count), patches[0].shape[1]
    for image, label in zip(images, labels, strict=True):
        types = rng.integers(TYPES, size=3).repeat(3)
        types[0] = (types[0] + (0 if label else rng.integers(1, TYPES))) % TYPES
        for kind in rng.permutation(types):
            while True:
                form, top, left = rng.integers((len(patches[kind]), *[SIDE - side - 2 * GAP + 1] * 2))
                around = image[top : top + side + 2 * GAP, left : left + side + 2 * GAP]
                if not around[near[kind][form]].any():
                    break
            around[GAP:-GAP, GAP:-GAP] += patches[kind][form]
    return {"images": images, "labels": labels}


def more_circles(count):
    task = allpairs.task("4-4")
    batch = task.batch(count)
    circles, lines = task.type_counts(batch.types).T[:2]
    return {"images": batch.images, "labels": (circles > lines).astype(int)}


if __name__ == "__main__":
    for make in (threes, more_circles):
        np.savez(f"{make.__name__.replace('_', '-')}.npz", **make(int(sys.argv[1]) if sys.argv[1:] else 50_000))

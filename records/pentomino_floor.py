"""How many errors a dense network must make on Pentomino, if its first layer treats all 64 blocks alike.

Such a layer sees only the three sprites laid over each other, and some true and false scenes give the same pile.
"""

from collections import Counter
from itertools import product

import numpy as np

import allpairs
from allpairs.tasks.pentomino import BLOCK, SPRITE_NAMES

TEST_SCENES = 54_000


def sprites_by_type() -> list[np.ndarray]:
    batch = allpairs.task("pentomino").batch(2000)
    found: list[set[bytes]] = [set() for _ in SPRITE_NAMES]
    for image, types, boxes in zip(batch.images // 255, batch.types, batch.boxes // BLOCK * BLOCK, strict=True):
        for kind, (top, left, _, _) in zip(types, boxes, strict=True):
            found[kind].add(image[top : top + BLOCK, left : left + BLOCK].tobytes())
    return [np.array([np.frombuffer(sprite, np.uint8) for sprite in sprites]) for sprites in found]


def main() -> None:
    sprites = sprites_by_type()
    piles: dict[bool, Counter[bytes]] = {True: Counter(), False: Counter()}
    for common, odd in product(range(len(sprites)), repeat=2):
        piles[common == odd].update(
            bytes(a + b + c) for a, b, c in product(*(sprites[n] for n in (common, common, odd)))
        )
    totals = {label: each.total() for label, each in piles.items()}
    share = sum(min(piles[label][pile] / totals[label] for label in piles) / 2 for pile in piles[True])
    print(f"{share * TEST_SCENES:.1f} errors are expected in {TEST_SCENES:,} scenes: at most {1 - share:.3%} are right")


if __name__ == "__main__":
    main()

"""A task of your own: `allpairs train examples/my_task.py:MoreDots --samples 100k`."""

import numpy as np

import allpairs


class MoreDots(allpairs.Task):
    """Does the left half hold more dots than the right?"""

    size = 32

    def scene(self, rng):
        image, counts = np.zeros((32, 32), np.uint8), rng.choice(6, size=2, replace=False)
        for half, count in enumerate(counts):
            for cell in rng.choice(32, size=count, replace=False):
                top, left = 4 * (cell // 4), 16 * half + 4 * (cell % 4)
                image[top : top + 2, left : left + 2] = 255
        return image, counts[0] > counts[1]

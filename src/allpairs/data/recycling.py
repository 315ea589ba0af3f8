"""A pool of buffers for large batches, since the page faults of a new array can cost as much as filling it."""

import math
import weakref
from collections import deque

import numpy as np


class Recycler:
    """Hands out float32 arrays of one shape. An array's memory comes back only once no view or tensor is left on it."""

    def __init__(self, shape: tuple[int, ...], most_kept: int = 4) -> None:
        self.shape = shape
        self._free: deque[np.ndarray] = deque(maxlen=most_kept)

    def empty(self) -> np.ndarray:
        try:
            memory = self._free.pop()
        except IndexError:
            memory = np.empty(math.prod(self.shape), np.float32)
        lent = np.asarray(memory.data)  # views of a plain view would keep `memory` alive, and not `lent`
        weakref.finalize(lent, self._free.append, memory)
        return lent.reshape(self.shape)

"""A fresh order for each pass over a fixed training set, computed rather than stored."""

import numpy as np

from allpairs.kernels.jit import kernel
from allpairs.kernels.rng import scramble, stream_key

_ROUNDS = 8


@kernel
def _permute(key: np.uint64, positions: np.ndarray, length: np.uint64, half_bits: np.uint64) -> np.ndarray:
    """A Feistel network permutes a power of four, and is applied again until the index is below `length`."""
    indices = np.empty_like(positions)
    low = (np.uint64(1) << half_bits) - np.uint64(1)
    for n, position in enumerate(positions):
        pass_key, index = scramble(key ^ scramble(position // length)), position % length
        while True:
            left, right = index >> half_bits, index & low
            for turn in range(_ROUNDS):
                left, right = right, left ^ (scramble(scramble(pass_key + np.uint64(turn)) ^ right) & low)
            index = (left << half_bits) | right
            if index < length:
                break
        indices[n] = index
    return indices


def shuffled(positions: np.ndarray, length: int | None, seed: int) -> np.ndarray:
    """The indices at these positions of endless passes over `length` samples. An endless set needs no shuffling."""
    positions = np.ascontiguousarray(positions, np.uint64)
    if length is None:
        return positions
    half_bits = (length.bit_length() + 1) // 2
    return _permute(stream_key("shuffle", seed), positions, np.uint64(length), np.uint64(half_bits))

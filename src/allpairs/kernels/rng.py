"""Counter-based random integers: the n-th draw of a scene is a hash of (key, index, n).

The hash is the finaliser of SplitMix64 (Steele, Lea & Flood, 2014). `source` is any record with a uint64 `counter`.
"""

from functools import lru_cache
from hashlib import blake2b

import numpy as np

from allpairs.kernels.jit import Record, inlined

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


@lru_cache(maxsize=1024)
def stream_key(*parts: str | int) -> np.uint64:
    """Unrelated keys for any two different lists of parts, however alike."""
    digest = blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


@inlined
def scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def start_scene(source: Record, key: np.uint64, index: np.uint64) -> None:
    source.counter = scramble(scramble(index + _STRIDE) ^ key)


@inlined
def random_bits(source: Record) -> np.uint64:
    source.counter += _STRIDE
    return scramble(source.counter)


@inlined
def uniform(source: Record, low: int, high: int) -> int:
    """An integer from low to high, both included. The span is at most 2**32."""
    bits = random_bits(source) >> np.uint64(32)
    return low + int(np.int64((bits * np.uint64(high - low + 1)) >> np.uint64(32)))


@inlined
def coin(source: Record) -> int:
    return uniform(source, 0, 1)


@inlined
def other_than(source: Record, taken: int, choices: int) -> int:
    """One of range(choices) that is not `taken`."""
    choice = uniform(source, 0, choices - 2)
    return choice + (choice >= taken)

"""Layers on tables of (cells, channels), forwards and backwards. Weights are (taps, inputs, outputs)."""

import numpy as np

from allpairs.kernels.jit import kernel
from allpairs.models.sparse.cells import Links
from allpairs.models.sparse.product import add_product

_LINE = 16  # floats in a cache line


@kernel
def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A vector that straddles two cache lines takes twice as long to load."""
    spare = np.zeros(rows * columns + _LINE, np.float32)
    first = -np.int64(spare.ctypes.data // spare.itemsize) % _LINE
    return spare[first : first + rows * columns].reshape(rows, columns)


@kernel
def _add_convolution(sums: np.ndarray, inputs: np.ndarray, weights: np.ndarray, links: Links) -> None:
    sources, targets, counts = links
    channels = np.arange(inputs.shape[1], dtype=np.int32)
    for tap, count in enumerate(counts):
        add_product(sums, targets[tap, :count], inputs, sources[tap, :count], channels, weights[tap], channels)


@kernel
def forward(inputs: np.ndarray, weights: np.ndarray, links: Links, cells: int) -> np.ndarray:
    """A convolution and its ReLU."""
    outputs = aligned_zeros(cells, weights.shape[2])
    _add_convolution(outputs, inputs, weights, links)
    flat = outputs.ravel()
    for n in range(len(flat)):
        flat[n] = np.float32(0) if flat[n] < 0 else flat[n]
    return outputs


@kernel
def backward(
    inputs: np.ndarray,
    outputs: np.ndarray,
    output_gradient: np.ndarray,
    transposed_weights: np.ndarray,
    links: Links,
    weight_gradient: np.ndarray,
    input_gradient: np.ndarray,
) -> None:
    """Adds to the last two arguments. The very last may be empty, and may be `output_gradient` itself."""
    sources, targets, counts = links
    gradient = aligned_zeros(len(outputs), outputs.shape[1])
    before_relu, after_relu, passed = gradient.ravel(), output_gradient.ravel(), outputs.ravel()
    for n in range(len(passed)):
        before_relu[n] = after_relu[n] * np.float32(passed[n] > 0)
    channels = np.arange(inputs.shape[1], dtype=np.int32)
    for tap, count in enumerate(counts):
        add_product(
            weight_gradient[tap], channels, inputs.T, channels, sources[tap, :count], gradient, targets[tap, :count]
        )
    if len(input_gradient):
        _add_convolution(input_gradient, gradient, transposed_weights, (targets, sources, counts))


@kernel
def add_to_rows(sums: np.ndarray, features: np.ndarray, rows: np.ndarray) -> None:
    for cell in range(1, len(rows)):
        total, each = sums[rows[cell]], features[cell]
        for channel in range(len(each)):
            total[channel] += each[channel]

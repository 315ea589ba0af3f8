"""What the Numba kernels share: compilation, SIMD values and random numbers."""

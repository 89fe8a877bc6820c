"""The CPU engine: Numba kernels that run many training steps in one call."""

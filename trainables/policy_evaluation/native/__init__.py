"""The CPU's kernels: written for numba, and run as cached machine code."""

"""The sizes that the kernels and their caller agree on."""

LANES = 8
"""The float64 numbers in a SIMD value, and in a cache line."""

CHUNK = 32
"""The samples that steps.py gathers at once."""

BLOCK = 4
"""The steps that the kernels in blocks take at once. Their loops are written out for this many."""

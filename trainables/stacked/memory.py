"""Keeps a step's freed tensors in the process, for the next step to use."""

import ctypes
import platform

# The options of mallopt(3).
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MAX_IDLE_BYTES = 512 * 2**20
_MAX_REUSED_BLOCK_BYTES = 32 * 2**20


def keep_freed_memory() -> None:
    """By default glibc hands large blocks back, and every step then pays for their page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        # Setting either option stops glibc from adapting the other, so both are set or neither.
        if mallopt(_M_MMAP_THRESHOLD, _MAX_REUSED_BLOCK_BYTES):
            mallopt(_M_TRIM_THRESHOLD, _MAX_IDLE_BYTES)

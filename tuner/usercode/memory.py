"""Frees what a finished run holds in reference cycles, and in torch's cache of GPU memory."""

import gc
import sys
import time

_CHECK_SECONDS = 0.02
_GROWTH_BYTES = 32 << 20


class MemoryReleaser:
    """A full collection takes a tenth of a second beside torch, so it waits until memory grows."""

    def __init__(self) -> None:
        self._checked = time.monotonic()
        self._resident = self._on_gpu = 0

    def release(self) -> None:
        torch = sys.modules.get("torch")
        cuda = torch.cuda if torch and hasattr(torch, "cuda") else None
        if cuda and cuda.is_initialized():
            if cuda.memory_allocated() > self._on_gpu:
                gc.collect()
            self._on_gpu = cuda.memory_allocated()
            cuda.empty_cache()
        if time.monotonic() - self._checked < _CHECK_SECONDS:
            return
        resident = _resident_bytes()
        if resident > self._resident + _GROWTH_BYTES:
            gc.collect()
            self._resident = _resident_bytes()
        else:
            self._resident = min(self._resident, resident)
        self._checked = time.monotonic()


def _resident_bytes() -> int:
    import psutil

    return psutil.Process().memory_info().rss

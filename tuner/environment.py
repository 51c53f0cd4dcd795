"""Changes this process's environment for a while."""

import contextlib
import os
from collections.abc import Iterator, Mapping


@contextlib.contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def threads_capped(cpus: float) -> Iterator[None]:
    """Numeric libraries, loaded or yet to be, use as many threads as the trial has CPUs."""
    from threadpoolctl import threadpool_limits

    count = max(1, int(cpus))
    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    with environment(dict.fromkeys(names, str(count))), threadpool_limits(count):
        yield

import pytest

from tuner.execution.cluster import start_ray


@pytest.fixture(scope="session")
def cluster():
    """One Ray for all tests. `tuner.sweep` joins it."""
    with start_ray(num_cpus=2, include_dashboard=False) as started:
        yield started

import itertools
import os
import sys

import pytest

from benchmarks.inline import sweep_inline
from tuner.cli import main
from tuner.execution.cluster import start_ray

# Several test processes share the cores, and torch's threads spin while they wait for each other.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests must neither fill the user's cache nor pass because of what is in it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUNER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def cluster(private_cache):
    """One Ray for all tests. `tuner.sweep` joins it."""
    with start_ray(num_cpus=2, include_dashboard=False) as started:
        yield started


@pytest.fixture
def inline(tmp_path):
    """Runs a sweep with the real dispatcher and runner, but no Ray."""
    counter = itertools.count()

    def run(source, out=None, **keys):
        return sweep_inline(source, out or tmp_path / f"sweep-{next(counter)}", **keys)

    return run


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `tuner ...` in this process and in an empty folder. Gives (exit code, out, err)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tuner", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code or 0, *capsys.readouterr()

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `-n 2 --dist loadgroup`, one process runs all that need Ray, and so shares one."""
    for item in items:
        if item.get_closest_marker("ray") and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("ray"))


@pytest.fixture(params=["local", pytest.param("ray", marks=pytest.mark.ray)])
def engine(request):
    """The name of each engine in turn."""
    if request.param == "ray":
        request.getfixturevalue("cluster")
    return request.param

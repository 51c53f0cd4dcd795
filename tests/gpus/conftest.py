import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def nvml(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = tmp_path_factory.mktemp("nvml")
    source = Path(__file__).with_name("nvml.c")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True
    )
    return folder


@pytest.fixture
def cards(nvml, tmp_path, monkeypatch):
    """Gives the processes that start from now on this many make-believe cards."""

    def install(count):
        for index in range(count):
            (tmp_path / "cards" / str(index)).mkdir(parents=True)
        monkeypatch.setenv("CARDS", str(tmp_path / "cards"))
        monkeypatch.setenv("LD_LIBRARY_PATH", str(nvml))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))

    return install

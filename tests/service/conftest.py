import pytest

from tests.service.served import TOKEN, finished_sweep, serving


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It holds one finished sweep, `walks`."""
    monkeypatch.setenv("TUNER_TOKEN", TOKEN)
    finished_sweep(tmp_path / "served/walks")
    with serving(tmp_path / "served") as client:
        yield client

"""Scripts that go on from their own files, after a stop that they did not come through cleanly."""

import pytest

from tests.usercode.running import write
from tuner.config import Objective
from tuner.metrics.alignment import Alignment, align

BY_EPOCH = Objective(name="loss", step="epoch")
SCRIPT = """
    import pathlib, time
    saved = pathlib.Path("saved")
    done = int(saved.read_text()) if saved.exists() else 0
    for trained in range(done, 10):
        print(f"epoch={EPOCH} loss={1 / (1 + trained)}")
        if trained == 4:
            time.sleep(600)
"""
FAST_SCRIPT = """
    import pathlib, sys
    saved = pathlib.Path("saved")
    if not saved.exists():
        saved.touch()
        a = float(sys.argv[1].partition("=")[2])
        print(*(f"epoch={epoch} loss={a + 1 / epoch}" for epoch in range(1, 13)), sep=chr(10))
"""


def curve(losses, epochs=None):
    pairs = zip(epochs or range(len(losses)), losses, strict=True)
    return [{"pass": at + 1, "epoch": e, "loss": loss} for at, (e, loss) in enumerate(pairs)]


@pytest.fixture
def resumed(inline, tmp_path):
    """Kills a sweep after five passes, and resumes it from a model with `saved` epochs."""

    def run(epoch, saved, **metric):
        write(tmp_path, "train.py", SCRIPT.replace("EPOCH", epoch))
        file = write(tmp_path, "sweep.yaml", "{program: train.py, parameters: {a: {values: [1]}}}")
        keys = {"metric": {"name": "loss", **metric}, "workdir": "trial", "resumable": True}
        keys |= {"out": tmp_path / "out", "method": "grid"}
        inline(file, until=lambda state: any(t.passes == 5 for t in state.trials), **keys)
        (tmp_path / "out/runs/0").mkdir(parents=True, exist_ok=True)
        (tmp_path / "out/runs/0/saved").write_text(str(saved))
        return inline(file, **keys)

    return run


@pytest.mark.parametrize("step", ["epoch", None])
def test_a_script_that_goes_on_where_it_stopped_gets_no_warning(resumed, step):
    result = resumed("trained", 5, step=step, summary="best")
    assert (list(result.history["epoch"]), result.warnings) == (list(range(10)), [])


@pytest.mark.parametrize("step", ["epoch", None])
def test_a_script_that_keeps_its_model_but_not_its_count_is_named(resumed, step):
    (warning,) = resumed("trained - done", 5, step=step).warnings
    assert warning.startswith("Run 0 seems to have gone on from a saved model, but counts")


@pytest.mark.parametrize(("step", "place"), [("epoch", "epoch 4"), (None, "pass 5")])
def test_values_that_were_lost_are_owned_up_to(resumed, step, place):
    result = resumed("trained", 7, step=step, summary="best")
    assert list(result.history["pass"]) == [1, 2, 3, 4, 5, 8, 9, 10]
    (warning,) = result.warnings
    assert f"has a gap after {place}." in warning


@pytest.mark.parametrize(
    ("losses", "again"), [([2.0, 1.0, 0.6, 0.5], 1.9), ([1.0, 1.1, 0.8, 1.1], 0.9)]
)
def test_an_unseeded_script_that_starts_over_is_trusted(losses, again):
    new = {"epoch": 0, "loss": again}
    assert align(curve(losses), new, BY_EPOCH, resumable=True) == Alignment(0)


def test_uneven_steps_are_no_gap():
    earlier = curve([4, 3, 2, 1], epochs=[10, 20, 90, 100])
    assert align(earlier, {"epoch": 180, "loss": 0}, BY_EPOCH, resumable=True) == Alignment(4)


def test_a_program_that_ends_before_it_can_be_paused_gets_no_warning(inline, tmp_path):
    write(tmp_path, "train.py", FAST_SCRIPT)
    file = write(tmp_path, "sweep.yaml", "{program: train.py, parameters: {a: {min: 0.0, max: 1}}}")
    result = inline(file, metric="loss", workdir="trial", resumable=True, budget={"passes": 96})
    assert result.counts["complete"] > 2
    assert result.warnings == []
    assert result.best.value == min(t.value for t in result.records if t.passes == 12)

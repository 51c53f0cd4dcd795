"""Scripts that resume from files of their own, whether or not they say so."""

import pytest

SCRIPT = """
import json, os, pathlib, sys
floor = float(sys.argv[1].partition("=")[2])
saved = pathlib.Path({folder}, f"ckpt_{{floor}}")
for epoch in range(int(saved.read_text()) + 1 if saved.exists() else 0, 9):
    print(json.dumps({{{counter} "loss": floor + 1 / (epoch + 1)}}), flush=True)
    saved.write_text(str(epoch))
    if epoch == 5 and not pathlib.Path("interrupted").exists():
        pathlib.Path("interrupted").touch()
        os.read(os.pipe()[0], 1)
"""
BESIDE, OWN = '"."', 'os.environ["TUNER_TRIAL_DIR"]'
EPOCH = '"epoch": epoch,'


def stopped_and_resumed(inline, folder, *, script, **keys):
    (folder / "train.py").write_text(SCRIPT.format(**script))
    sweep = {"folder": str(folder), "program": "train.py", "metric": "loss", "method": "grid"}
    sweep |= {"parameters": {"floor": {"values": [0.3, 0.2, 0.1]}}, **keys}
    sweep |= {"early_terminate": {"type": "hyperband", "min_iter": 2, "eta": 3}}

    def is_waiting(state):
        while state.trials and state.trials[0].passes == 6:
            if (folder / "interrupted").exists():
                return True
        return False

    inline(sweep, folder / "s", until=is_waiting)
    return inline(sweep, folder / "s")


@pytest.mark.parametrize(
    ("folder", "counter", "keys"),
    [
        (BESIDE, EPOCH, {}),
        (BESIDE, EPOCH, {"metric": {"name": "loss", "step": "epoch"}}),
        (OWN, "", {}),
        (OWN, "", {"resumable": True}),
        (OWN, EPOCH, {"resumable": True}),
    ],
)
def test_the_curves_are_whole_and_the_winner_is_right(inline, tmp_path, folder, counter, keys):
    script = {"folder": folder, "counter": counter}
    result = stopped_and_resumed(inline, tmp_path, script=script, **keys)
    assert result.best.params == {"floor": 0.1}
    for trial in result.records:
        curve = [(row["pass"], row["loss"]) for row in trial.history]
        assert curve == [(n, trial.params["floor"] + 1 / n) for n in range(1, 10)]


def test_a_run_that_cannot_be_placed_sets_no_rung_and_a_warning_says_so(inline, tmp_path):
    script, metric = {"folder": BESIDE, "counter": ""}, {"name": "loss", "summary": "best"}
    result = stopped_and_resumed(inline, tmp_path, script=script, metric=metric)
    assert result.best.params == {"floor": 0.1}
    assert any("may have resumed from files of its own" in text for text in result.warnings)


def test_a_script_that_finds_its_work_done_keeps_its_curve_with_a_warning(inline, tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT.format(folder=BESIDE, counter=EPOCH))
    sweep = {"folder": str(tmp_path), "program": "train.py", "metric": "loss"}
    sweep["parameters"] = {"floor": 0.3}
    inline(sweep, tmp_path / "s", until=lambda s: s.trials and s.trials[0].passes)
    (tmp_path / "ckpt_0.3").write_text("8")  # It went on to its end, unseen.
    result = inline(sweep, tmp_path / "s")
    assert (result.best.value, "scored up to pass 1" in result.warnings[0]) == (1.3, True)

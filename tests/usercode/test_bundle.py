from tests.usercode.running import write
from tuner import config
from tuner.inputs.bundle import Bundle


def test_data_with_a_file_named_as_a_sweeps_travels_and_a_sweep_does_not(tmp_path):
    own = ["train.py", "data/a/meta.json", "data/a/rows.csv", "data/b/log.jsonl"]
    for name in (*own, "old/meta.json", "old/log.jsonl"):
        write(tmp_path, name, "")
    keys = {"program": "train.py", "data": "data", "parameters": {"x": {"values": [1, 2]}}}
    bundle = Bundle.of(config.load({"folder": tmp_path, "metric": "loss", **keys}), 10**6)
    assert bundle.files == sorted(tmp_path / name for name in own)

"""A deep learner with its default and its tuned settings, beside its family's baselines.

    python -m benchmarks.deep_learners NAME [--tuned best.yaml] [--seeds 1 2 3]

`best.yaml` is in the folder of a finished sweep, and its data and passes apply to both rows. The
seeds differ from the shipped sweeps' 0, so the tuned row is not flattered by the search. Scores
are on test data if the learner has a test, else they are the last pass's.

A family's baselines come from `trainables.FAMILY.baselines.baselines(data, scores)`, which
returns the scores of each by name.
"""

import argparse
import importlib
import importlib.util
import json
import sys
import time
from collections import defaultdict
from pathlib import Path

import pandas as pd
import torch
from ruamel.yaml import YAML

import trainables


def train(spec, params, data, seed, passes, device):
    cohort = spec.build([params], data, seed, device)
    began = time.process_time()
    cohort.start()
    for _ in range(passes or spec.default_passes(params)):
        (metrics,) = cohort.step()
        if metrics.get("done"):
            break
    seconds = time.process_time() - began
    declared = {metric.name: metrics[metric.name] for metric in spec.metrics}
    scores = cohort.test(0) if spec.tested else declared
    cohort.close()
    scores = {name: value for name, value in scores.items() if "/" not in name}  # no diagnostics
    return {**scores, "cpu_seconds": seconds}


def baselines(spec, data, scores):
    module = spec.learner.rpartition(".")[0] + ".baselines"
    if importlib.util.find_spec(module) is None:
        return {}
    return importlib.import_module(module).baselines(data, scores)


def summary(runs):
    """Mean ± sample standard deviation over the seeds."""
    return {
        name: f"{values.mean():.4g}" + (f" ± {values.std():.2g}" if values.nunique() > 1 else "")
        for name, values in pd.DataFrame(runs).items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=trainables.names())
    parser.add_argument("--tuned", type=Path, help="a sweep's best.yaml")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--only", choices=["default", "tuned"], help="leave the other row out")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    if args.only == "tuned" and not args.tuned:
        parser.error("--only tuned needs --tuned")

    torch.set_num_threads(1)
    spec = trainables.spec(args.name)
    best = YAML(typ="safe").load(args.tuned) if args.tuned else {}
    data = spec.data.load(best.get("data")) if spec.data else None
    settings = {"default": {}} | ({"tuned": best["parameters"]} if best else {})
    rows = defaultdict(list)
    for label in [args.only] if args.only else settings:
        for seed in args.seeds:
            scores = train(spec, settings[label], data, seed, best.get("passes"), args.device)
            found = {label: scores}
            found |= {f"{label}: {k}": v for k, v in baselines(spec, data, scores).items()}
            print(json.dumps({"seed": seed, **found}, default=float), file=sys.stderr, flush=True)
            for row, values in found.items():
                rows[row].append(values)
    table = pd.DataFrame([summary(runs) for runs in rows.values()], index=list(rows))
    print(table.to_string(na_rep=""))


if __name__ == "__main__":
    main()

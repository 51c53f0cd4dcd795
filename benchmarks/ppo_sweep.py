"""Whole `ppo` sweeps on CartPole, against two peers. Needs an otherwise idle machine.

    python -m benchmarks.ppo_sweep {alone,sb3} [--trials 16] [--passes 10] [--fresh 1 2 3]

`alone` is the same sweep with cohorts of one, and both have one worker. `sb3` is Stable-Baselines3
with Optuna, and both have every core. Each side's winner is then trained again by its own library,
on the fresh seeds. All sides draw Sobol points from ppo.yaml's ranges, and stop no trial early.
"""

import argparse
import dataclasses
import json
import resource
import statistics
import tempfile
from pathlib import Path

import trainables
import tuner
from benchmarks.timing import command_seconds

ALONE = dataclasses.replace(trainables.spec("ppo"), cohort_size=lambda task, device: 1)
SPACE = {
    "lr": {"min": 3e-4, "max": 5e-3, "log": True},
    "clip": {"min": 0.1, "max": 0.3},
    "epochs": {"min": 3, "max": 8},
    "gamma": {"values": [0.95, 0.98, 0.99]},
    "entropy_weight": {"min": 1e-4, "max": 1e-2, "log": True},
}


def timed(*arguments):
    """A command's seconds on the clock, the CPU seconds of all its processes, and its output."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, output = command_seconds("-m", *arguments)
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, output


def sweep(trainable, args, *flags):
    """As `timed`, but with the winner's parameters in place of the output."""
    metric = {"name": "return", "goal": "maximize", "summary": "mean"}
    settings = {"trainable": trainable, "metric": metric, "method": "qmc", "parameters": SPACE}
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "sweep.yaml"), Path(folder, "out")
        file.write_text(json.dumps(settings | {"trials": args.trials, "passes": args.passes}))
        *times, _ = timed("tuner", "sweep", file, "--out", out, "--engine", "local", *flags)
        return *times, tuner.load(out).best.params


def versus(what, ours, theirs, target):
    print(
        f"{what}: {theirs[0]:.1f} s / {ours[0]:.1f} s = {theirs[0] / ours[0]:.1f}× faster "
        f"(target {target}×); in CPU seconds, {theirs[1]:.1f} / {ours[1]:.1f} = "
        f"{theirs[1] / ours[1]:.1f}×",
        flush=True,
    )


def train(params, seed, passes):
    """The mean validation return over the passes, and the test return after the last."""
    spec = trainables.spec("ppo")
    run = spec.build([params], spec.data.load(None), seed)
    returns = [run.step()[0]["return"] for _ in range(passes)]
    return statistics.mean(returns), run.test(0)["return"]


def alone(args):
    ours, theirs = (sweep(t, args, "--workers", 1) for t in ("ppo", f"{__spec__.name}:ALONE"))
    versus(f"{args.trials} trials in one cohort against one at a time", ours, theirs, 3)


def sb3(args):
    import torch

    from benchmarks import sb3_peer

    ours = sweep("ppo", args)
    theirs = timed("benchmarks.sb3_peer", args.trials, args.passes)
    versus(f"{args.trials} trials against Stable-Baselines3 with Optuna", ours, theirs, 5)
    torch.set_num_threads(1)
    winners = {"tuner": (train, ours[2]), "SB3": (sb3_peer.train_and_test, json.loads(theirs[2]))}
    for name, (function, params) in winners.items() if args.fresh else ():
        means, tests = zip(*(function(params, s, args.passes) for s in args.fresh), strict=True)
        print(f"{name}'s winner is {params}. On seeds {args.fresh}:")
        print(f"  mean return over the passes: {', '.join(f'{mean:.0f}' for mean in means)}")
        print(f"  test return: {', '.join(f'{test:.0f}' for test in tests)}", flush=True)


def main():
    peers = {peer.__name__: peer for peer in (alone, sb3)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", choices=peers)
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--passes", type=int, default=10, help="of 10,240 timesteps each")
    parser.add_argument("--fresh", type=int, nargs="*", default=[1, 2, 3], help="may be empty")
    args = parser.parse_args()
    peers[args.peer](args)


if __name__ == "__main__":
    main()

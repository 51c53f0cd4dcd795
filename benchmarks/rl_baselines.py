"""What ppo, rl_de and prompt_editing are compared with, on their test data.

    python -m benchmarks.rl_baselines NAME [--tuned best.yaml] [--seeds 1 2 3]

Only the `data` of `best.yaml` is used. The learners' own rows come from deep_learners.py.
"""

import argparse
from collections import defaultdict
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from gymnasium.spaces import Discrete
from ruamel.yaml import YAML

import trainables
from benchmarks.deep_learners import summary
from trainables.differential_evolution.operators import CROSSOVERS, MUTATIONS
from trainables.differential_evolution.rollouts import roll_out
from trainables.ppo.learner import episode_returns
from trainables.prompt_editing.environment import scores
from trainables.prompt_editing.learner import classification


def ppo(learner, rng):
    space = learner.data.action_space

    def random(seen, playing):
        if isinstance(space, Discrete):
            return rng.integers(space.n, size=seen.shape[:2])
        return rng.uniform(-1, 1, (*seen.shape[:2], *space.shape))

    seeds = rng.integers(2**31, size=learner.members[0]["test_episodes"])
    returns = episode_returns(learner.data, random, [0], seeds)
    yield "random actions", {"return": returns.mean(), "worst_return": returns.min()}
    yield "untrained", learner.test(0)


def rl_de(learner, rng):
    def fixed(mutation, f):
        action = [list(MUTATIONS).index(mutation), CROSSOVERS.index("binomial"), f, 0, 0, 0.9, 0]
        return lambda seen, playing: np.tile(action, (*seen.shape[:3], 1))

    def random(seen, playing):
        return rng.uniform(0, [len(MUTATIONS), len(CROSSOVERS), *[1] * 5], (*seen.shape[:3], 7))

    yield "untrained", learner.test(0)
    for name, act in [
        ("random actions", random),
        ("rand/1/bin, F=0.5, CR=0.9", fixed("rand_1", 0.5)),
        ("best/1/bin, F=0.7, CR=0.9", fixed("best_1", 0.7)),
    ]:
        yield name, roll_out(act, learner.data, "test", learner.members[0], [rng])[0].scores


def prompt_editing(learner, rng):
    task, rules = learner.data, learner.rules

    def judge(split, exemplars, words):
        queries = np.array(task.rows[split])
        shown, labels = np.tile(exemplars, (len(queries), 1)), task.labels[queries]
        probabilities = learner.prompts.read(queries, shown, 0 * shown)[1][:, words]
        counts = classification(probabilities.argmax(1), labels, task.positive)
        return {"score": scores(probabilities, labels).mean(), **counts}

    prompts = [
        (exemplars, words)
        for exemplars in permutations(range(rules.pool), rules.slots)
        for words in range(rules.word_sets)
    ]
    yield "starting prompt", judge("test", *prompts[0])
    best = max(prompts, key=lambda prompt: judge("train", *prompt)["score"])
    yield "best fixed prompt", judge("test", *best)


def main():
    families = {family.__name__: family for family in (ppo, rl_de, prompt_editing)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=families)
    parser.add_argument("--tuned", type=Path, help="a sweep's best.yaml")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args = parser.parse_args()

    torch.set_num_threads(1)
    spec = trainables.spec(args.name)
    data = spec.data.load(YAML(typ="safe").load(args.tuned).get("data") if args.tuned else None)
    rows = defaultdict(list)
    for seed in args.seeds:
        learner = spec.build([{}], data, seed)
        for name, found in families[args.name](learner, np.random.default_rng(seed)):
            rows[name].append({key: value for key, value in found.items() if "/" not in key})
            print(f"seed {seed}, {name}: {found[spec.metrics[0].name]:.4g}")
        learner.close()
    print(pd.DataFrame(map(summary, rows.values()), index=list(rows)).to_string())


if __name__ == "__main__":
    main()

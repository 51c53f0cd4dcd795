"""The decoder, the objective and the exact optimum against plain Python and proved optima."""

import itertools
import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import trainables
from trainables import seeding
from trainables.scheduling import baselines
from trainables.scheduling.graphs import as_graphs, makespan
from trainables.scheduling.instances import Instances, generate, read_instances
from trainables.scheduling.layers import BatchNormReLU
from trainables.scheduling.optimum import optimum
from trainables.scheduling.policy import Policy
from trainables.stacked import Generators, Stack

PROVED = sorted((Path(__file__).parent / "instances").glob("*.json"))
ENCODERS = ["machine_aware", "reference"]


def graphs_of(instances, encoder="machine_aware"):
    return as_graphs(instances, 1.0, encoder, np.random.default_rng(0), "cpu")


def policy_of(encoder, seed=0):
    params = {"encoder": encoder, "width": 6, "heads": 4, "layers": 2}
    with seeding.seeded(seed):
        return Policy(trainables.spec("reinforce").resolve(params)).requires_grad_(False).eval()


def naive_makespan(instances, which, sequences):
    p, s = instances.processing[which], instances.setup[which]
    return max(
        sum(p[jobs]) + sum(s[pair] for pair in itertools.pairwise(jobs)) for jobs in sequences
    )


@pytest.mark.parametrize("path", PROVED, ids=lambda path: path.stem)
def test_the_objective_and_the_solver_reproduce_the_proved_optimum(path):
    record, instances = json.loads(path.read_text()), read_instances(path)
    schedule = [
        (node, machine)
        for machine, jobs in enumerate(record["optimal_sequences"], len(record["processing"]))
        for node in (machine, *jobs)
    ]
    proved = pytest.approx(record["optimum"] / record["scale"])
    for encoder in ENCODERS:
        assert makespan(graphs_of(instances, encoder), torch.tensor([schedule])).item() == proved
    assert optimum(instances)[0] == proved


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    jobs=st.integers(1, 8),
    machines=st.integers(1, 4),
    seed=st.integers(0, 1000),
    encoder=st.sampled_from(ENCODERS),
    sampled=st.booleans(),
    scale=st.sampled_from([1, 1, 100, math.nan]),
)
def test_every_decoded_schedule_is_feasible(jobs, machines, seed, encoder, sampled, scale):
    rng = np.random.default_rng(seed)
    # Sparser than the generator's, with machines that can run nothing and one-way setups.
    draws = rng.random((8, jobs, machines))
    eligible = (draws > 0.7) | (draws == draws.max(2, keepdims=True))
    instances = Instances(rng.random((8, jobs)), rng.random((8, jobs, jobs)), eligible)
    graphs, policy = graphs_of(instances, encoder), policy_of(encoder, seed)
    for weight in policy.parameters():
        weight *= scale
    generator = Generators.seeded(seed, "test", 1) if sampled else None
    schedules = policy.decode(graphs, policy(graphs), generator).schedules
    for which, schedule in enumerate(schedules.tolist()):
        assert sorted(node for node, _ in schedule) == list(range(jobs + machines))
        sequences, open_machine = {}, None
        for node, machine in schedule:
            if node >= jobs:
                sequences[node], open_machine = [], node
            else:
                assert eligible[which, node, open_machine - jobs]
                sequences[open_machine].append(node)
            assert machine == open_machine
        expected = naive_makespan(instances, which, sequences.values())
        assert makespan(graphs, schedules)[which].item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_schedules_are_sampled_with_the_probabilities_that_the_loss_uses(encoder):
    eligible = np.array([[[1, 1], [1, 0], [1, 1]]], dtype=bool)
    one = generate(1, 3, 2, np.random.default_rng(0))
    graphs = graphs_of(Instances(one.processing, one.setup, eligible), encoder)[[0] * 8000]
    policy = policy_of(encoder)
    policy.context_query.weight *= 5
    encoding = policy(graphs)
    rollout = policy.decode(graphs, encoding, Generators.seeded(0, "test", 1))
    orders = list(map(tuple, rollout.schedules[..., 0].tolist()))
    chances = dict(
        zip(orders, policy.log_probability(encoding, rollout).exp().tolist(), strict=True)
    )
    # Machine 0 takes all three jobs, two or one: 6 + 2 × 2 + 2 ways, in either order of machines.
    assert len(chances) == 24
    assert sum(chances.values()) == pytest.approx(1, abs=1e-4)
    for order, count in Counter(orders).items():
        assert abs(count - 8000 * chances[order]) < 4 * math.sqrt(8000 * chances[order]) + 1


def test_each_member_is_normalised_as_by_torchs_batch_norm():
    layer = BatchNormReLU(3)
    layer.takes_members = True
    with seeding.seeded(0):
        torch.nn.init.normal_(layer.weight), torch.nn.init.normal_(layer.bias)
        batches = 3 * torch.randn(3, 2, 3, 4, 5) + 1
    stack, plain = Stack(layer, 2), torch.nn.BatchNorm2d(3)
    plain.load_state_dict(layer.state_dict())
    for training, batch in zip((True, True, False), batches, strict=True):
        stack.train(training)
        torch.testing.assert_close(stack(batch)[1:], plain.train(training)(batch[1:]).relu())
        torch.testing.assert_close(stack.state(1), plain.state_dict())


def test_the_encoder_follows_its_formulas():
    graphs = graphs_of(generate(3, 4, 2, np.random.default_rng(0)))
    policy, linear = policy_of("machine_aware").train(), torch.nn.Linear.forward

    def activated(norm, x):
        return torch.nn.BatchNorm1d.forward(norm, x.flatten(0, -2)).view_as(x).relu()

    h, e = linear(policy.node_input, graphs.nodes), linear(policy.edge_input, graphs.edges)
    shares = graphs.adjacent / graphs.adjacent.sum(2, keepdim=True)
    for layer in policy.layers:
        b, c, u, w = linear(layer.bcuw, h).chunk(4, -1)
        e = e + activated(layer.edge_norm, linear(layer.a, e) + b[:, None] + c[:, :, None])
        h = h + activated(
            layer.node_norm, u + torch.einsum("bij,bijf,bjf->bif", shares, e.sigmoid(), w)
        )
    values = linear(policy.glimpse, h).chunk(2, -1)[1]
    torch.testing.assert_close(policy(graphs).values.flatten(1, 2), values.permute(1, 2, 0))


def test_only_the_machine_aware_encoder_tells_machines_apart():
    instances = Instances(np.ones((1, 2)), np.zeros((1, 2, 2)), np.array([[[1, 1], [1, 0]]], bool))
    for encoder, alike in (("reference", True), ("machine_aware", False)):
        embeddings = policy_of(encoder)(graphs_of(instances, encoder)).lasts[..., 0]
        assert torch.allclose(embeddings[2], embeddings[3], atol=1e-6) == alike


def test_the_solver_equals_brute_force_with_one_way_setups():
    rng = np.random.default_rng(0)
    drawn = generate(6, 4, 3, rng)
    instances = Instances(drawn.processing, rng.random((6, 4, 4)), drawn.eligible)
    for which, found in enumerate(optimum(instances)):
        assignments = itertools.product(*map(np.flatnonzero, instances.eligible[which]))
        best = min(
            naive_makespan(instances, which, [[j for j in order if on[j] == k] for k in range(3)])
            for on in assignments
            for order in itertools.permutations(range(4))
        )
        assert found == pytest.approx(best)


def test_the_dispatching_rules_on_an_instance_worked_by_hand():
    eligible = np.array([[[1, 1], [1, 1], [1, 0]]], dtype=bool)
    instances = Instances(np.array([[5.0, 2, 4]]), np.ones((1, 3, 3)), eligible)
    assert baselines.longest_first(instances) == 5 + 1 + 4
    assert baselines.fewest_machines_first(instances) == 4 + 1 + 2

import numpy as np
import pytest
import torch

import trainables
from tests.trainables.differential_evolution.tiny import TINY
from trainables import seeding
from trainables.differential_evolution.policy import AttentionBlock, Controller
from trainables.stacked import Stack

SPEC = trainables.spec("rl_de")


def learner(data=None, **params):
    return SPEC.build([{**TINY["rl_de"].params, **params}], SPEC.data.load(data), 0)


def test_features_follow_the_individuals_and_know_the_order_of_dimensions():
    with seeding.seeded(0):
        extractor, seen = Controller(8).extractor, torch.rand(2, 6, 4 + 3)
    order = [3, 0, 5, 1, 2, 4]
    torch.testing.assert_close(extractor(seen[:, order]), extractor(seen)[:, order])
    torch.testing.assert_close(extractor(seen[:1]), extractor(seen)[:1])
    assert not torch.allclose(
        extractor(seen[..., [1, 0, *range(2, 7)]]), extractor(seen), atol=1e-4
    )


@pytest.mark.parametrize("length", [5, 40])
def test_an_attention_block_and_its_gradient_are_those_of_torchs_encoder_layer(length):
    with seeding.seeded(0):
        block, tokens = AttentionBlock(8), torch.randn(1, 2, 3, length, 8)
        layer = torch.nn.TransformerEncoderLayer(8, 1, 16, dropout=0.0, batch_first=True)
        direction = torch.randn(6, length, 8)
    layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = (
        block.query_key_value.parameters()
    )
    layer.self_attn.out_proj, (layer.linear1, _, layer.linear2) = block.output, block.feed_forward
    layer.norm1, layer.norm2, block.takes_members = block.first_norm, block.second_norm, True
    stack = Stack(block, 1)
    found, expected = stack(tokens).flatten(0, 2), layer(tokens.flatten(0, 2))
    torch.testing.assert_close(found, expected)
    ((found + expected) * direction).sum().backward()
    gradient = torch.cat([weight.grad.flatten() for weight in block.parameters()])
    torch.testing.assert_close(stack.weights.grad[0], gradient, atol=1e-4, rtol=1e-4)


def test_a_pass_reports_its_diagnostics():
    reported = learner({"mix_dim": True}, lr=0.01, lr_critic=0.5).step()[0]
    for kind, operators in [("mutation/", 14), ("crossover/", 3)]:
        counts = [count for name, count in reported.items() if name.startswith(kind)]
        assert len(counts) == operators
        assert sum(counts) == 2 * 8 * 3 * 6  # dimensions × functions × generations × individuals
    for network, rate in [("extractor", 0.01), ("actor", 0.01), ("critic", 0.5)]:
        assert reported[f"learnrate/{network}"] == pytest.approx(rate)
        assert 0 < reported[f"grad_clipped/{network}"] <= min(1, reported[f"grad/{network}"])
    assert reported["grad_layer/extractor.embed"] > 0
    costs = {name: cost for name, cost in reported.items() if name.startswith("rollout_cost_mean/")}
    assert {"rollout_cost_mean/f1_d2", "rollout_cost_mean/f21_d20"} < set(costs)
    assert reported["log_cost"] == pytest.approx(np.log10(list(costs.values())).mean())
    assert reported["rollout_time/T0"] > 0
    assert 0 < reported["rollout_time/T1"] < reported["rollout_time/T2"]


def test_the_scores_the_weights_and_the_test_are_those_of_the_best_pass():
    trained = learner(lr=0.05)
    passes = [trained.step()[0] for _ in range(6)]
    latest = [reported["latest_log_cost"] for reported in passes]
    assert [reported["log_cost"] for reported in passes] == np.minimum.accumulate(latest).tolist()
    assert min(latest) < latest[-1]
    fresh = learner()
    fresh.agent.policy.load([trained.weights(0)["policy"]])
    assert fresh.start()[0]["log_cost"] == min(latest)
    assert fresh.test(0) == trained.test(0)
    assert trained.start()[0]["log_cost"] == latest[-1]


def test_a_budget_without_room_for_a_generation_is_explained():
    with pytest.raises(trainables.Failed, match="twice the population, 40"):
        learner(population=20, budget=39)

"""The building block against PyTorch's own modules and optimizers, one model at a time."""

import copy
import runpy
from pathlib import Path

import pytest
import torch
from torch import nn

import tuner
from trainables import Failed, seeding, states
from trainables.stacked import Adam, Generators, Hyperparameters, Stack, StackedCohort, layers

EXAMPLE = Path(__file__).parents[3] / "examples/stacked"
RATES, CLIPS, DECAYS = [0.1, 0.01, 0.03], [0.05, 0.0, 100.0], [0.0, 0.1, 1.0]
EPSILONS = [1e-3, 1e-4, 1e-2]


class Idle(StackedCohort):
    def step(self):
        return self.report()


def convolutional():
    """It has buffers, a frozen layer, tied weights, and a layer that takes axis 0 for the batch."""
    tied = nn.Linear(4, 4)
    start = [nn.Unflatten(1, (1, 6)), nn.Conv1d(1, 2, 3, bias=False), nn.BatchNorm1d(2)]
    frozen = nn.Linear(8, 4).requires_grad_(False)
    return nn.Sequential(*start, nn.Flatten(), frozen, tied, nn.Tanh(), tied)


def dense(kind):
    first = [kind.Linear(6, 9, bias=False), kind.Linear(9, 5), kind.LayerNorm(5)]
    last = [kind.Linear(5, 7), nn.Tanh(), kind.Linear(7, 5), nn.Tanh(), kind.Linear(5, 1)]
    model = nn.Sequential(*first, (layers.TanhNetwork if kind is layers else nn.Sequential)(*last))
    model.takes_members = kind is layers
    return model


def made(build, *arguments):
    with seeding.seeded(0):
        return build(*arguments)


def batches(count):
    return torch.randn(count, 3, 7, 6, generator=seeding.generator(0, "batches"))


def descend(stack, optimizer, rows, positions=None):
    losses = (stack(rows, positions=positions) - 1).square().mean((1, 2))
    lr, clip, decay, epsilon = map(torch.tensor, (RATES, CLIPS, DECAYS, EPSILONS))
    optimizer.descend(
        losses, lr, max_norm=clip, weight_decay=decay, epsilon=epsilon, positions=positions
    )


@pytest.mark.parametrize("kind", ["convolutional", "dense"])
def test_members_train_as_they_would_alone_whichever_of_them_take_a_step(kind):
    plain = made(convolutional) if kind == "convolutional" else made(dense, nn)
    stack = Stack(plain if kind == "convolutional" else made(dense, layers), 3)
    optimizer, turns = Adam(stack), [[0, 1, 2], [0, 2], [1, 2], [1], [0, 1, 2]]
    for positions, rows in zip(turns, batches(5), strict=True):
        descend(stack, optimizer, rows[positions], positions)

    for at in range(3):
        model = copy.deepcopy(plain)
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        alone = torch.optim.AdamW(trained, RATES[at], eps=EPSILONS[at], weight_decay=DECAYS[at])
        for rows in [rows for turn, rows in zip(turns, batches(5), strict=True) if at in turn]:
            alone.zero_grad()
            (model(rows[at]) - 1).square().mean().backward()
            nn.utils.clip_grad_norm_(trained, CLIPS[at] or torch.inf)
            alone.step()
        torch.testing.assert_close(stack.state(at), model.state_dict())
        torch.testing.assert_close(optimizer.state(at)["state"], alone.state_dict()["state"])
        stack.eval()
        torch.testing.assert_close(stack(rows)[at], model.eval()(rows[at]))


@pytest.mark.parametrize("model", [made(convolutional), made(dense, layers)])
def test_a_member_of_nan_changes_no_bit_of_another(model):
    found = []
    for poison in (1.0, torch.nan):
        stack = Stack(model, 3)
        optimizer = Adam(stack)
        for rows in batches(3):
            rows[1] *= poison
            descend(stack, optimizer, rows)
        found.append(stack.weights)
    assert found[1][1].isnan().all()
    assert torch.equal(found[0][::2], found[1][::2])


def test_each_member_draws_its_own_stream():
    generators, alone = Generators.seeded(5, "test", 2), seeding.generator(5, "test")
    first, second = torch.rand(3, generator=alone), torch.rand(3, generator=alone)
    assert generators.only([True, False]).draw(torch.rand, 3)[0].equal(first)
    assert generators.draw(torch.rand, 3).equal(torch.stack([second, first]))


def test_a_value_that_members_do_not_share_is_never_taken_from_the_first():
    params = Hyperparameters([{"width": 8, "depth": 2}, {"width": 16, "depth": 2}])
    assert params.shared("depth") == 2
    with pytest.raises(Failed, match=r"differ in width.*shared=True"):
        params.shared("width")


def test_a_counter_that_no_checkpoint_would_hold_is_refused():
    class Counting(StackedCohort):
        epoch = 0

        def step(self):
            self.epoch += 1

    with pytest.raises(Failed, match=r"self\.epoch .*PerMember"):
        Counting([{}], None, 0, "cpu").step()


def test_a_number_that_is_set_once_may_be_nan():
    Idle([{}], None, 0, "cpu").missing = float("nan")


@pytest.mark.parametrize("container", [list, tuple, lambda parts: dict(enumerate(parts))])
def test_parts_that_no_checkpoint_would_find_are_refused(container):
    cohort = Idle([{}], None, 0, "cpu")
    first, second = (cohort.stack(lambda: nn.Linear(1, 1)) for _ in range(2))
    cohort.first = first
    with pytest.raises(Failed, match=r"self\.critics is a .* of parts"):
        cohort.critics = container([first, second])
    cohort.second = second
    cohort.critics = container([first, second])


def test_a_hyperparameter_that_a_step_changes_in_place_is_unchanged_in_the_next():
    params = Hyperparameters([{"lr": 1.0}, {"lr": 2.0}])
    lr = params["lr"]
    lr *= 0.5
    assert params["lr"].tolist() == [1, 2]


def test_values_that_are_not_one_for_each_member_are_refused():
    class Keeping(StackedCohort):
        def step(self):
            return self.report({"best": self.best})

    cohort = Keeping([{}, {}], None, 0, "cpu")
    cohort.best = [0.1, 0.9]
    assert cohort.step() == [{"best": 0.1}, {"best": 0.9}]
    cohort.keep([1])
    with pytest.raises(Failed, match=r"best needs a value for each of the 1 members.*PerMember"):
        cohort.step()

    stack = Stack(made(dense, nn), 3)
    losses = stack(batches(1)[0]).square().mean((1, 2))
    with pytest.raises(Failed, match="the loss needs"):
        Adam(stack).descend(losses.mean(), 0.1)
    with pytest.raises(Failed, match="a hyperparameter needs"):
        Adam(stack).descend(losses[1:], torch.ones(4), positions=[1, 2])


def test_a_member_of_the_example_goes_on_alone_from_its_checkpoint():
    digits = runpy.run_path(str(EXAMPLE / "digits.py"))["Digits"]
    members = [{"lr": lr, "weight_decay": 0.01} for lr in (1e30, 1e-3, 1e-2)]
    cohort, alone = digits(members, None, 0, "cpu"), digits(members[2:], None, 0, "cpu")
    assert cohort.step()[0] == {"diverged": "the logits became NaN or infinite"}
    cohort.keep([1, 2])
    alone.load([states.from_bytes(states.to_bytes(cohort.state(1)))])
    assert alone.step()[0] == pytest.approx(cohort.step()[1], abs=0.002)
    torch.testing.assert_close(alone.state(0), cohort.state(1), atol=1e-4, rtol=0)


def test_the_example_is_swept_with_pauses_and_its_winner_repeats_alone(inline):
    halving = {"type": "hyperband", "min_iter": 1, "eta": 2, "pause": True}
    result = inline(EXAMPLE / "sweep.yaml", trials=8, passes=3, early_terminate=halving)
    assert set(result.trials["state"]) == {"complete", "pruned"}
    assert result.best.value > 0.85
    again = tuner.run(EXAMPLE / "sweep.yaml", overrides={"passes": 3}, **result.best.params)
    assert again.value == pytest.approx(result.best.value, abs=0.004)


def test_the_manual_shows_the_example_as_it_is():
    source = (EXAMPLE / "digits.py").read_text()
    assert source[source.index("class ") :] in (EXAMPLE.parents[1] / "docs/cohorts.md").read_text()

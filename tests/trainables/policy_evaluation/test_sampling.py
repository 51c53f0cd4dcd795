import collections

import numpy as np
import pytest

from trainables.policy_evaluation import sampling


def test_a_sample_depends_on_the_seed_and_its_number_only():
    whole = sampling.uniform(3, 1_000, range(500))
    np.testing.assert_array_equal(sampling.uniform(3, 1_000, range(123, 321)), whole[123:321])
    assert (sampling.uniform(4, 1_000, range(500)) != whole).mean() > 0.9


def test_samples_are_uniform():
    counts = np.bincount(sampling.uniform(0, 7, range(70_000)))
    np.testing.assert_allclose(counts, [10_000] * 7, rtol=0.04)


def test_every_batch_without_repeats_is_as_likely_across_parts(monkeypatch):
    monkeypatch.setattr(sampling, "SEGMENT", 2)
    counts = collections.Counter(
        frozenset(np.concatenate(list(sampling.batch(0, 5, epoch, 2)))) for epoch in range(3_000)
    )
    assert {len(batch) for batch in counts} == {2}
    np.testing.assert_allclose(list(counts.values()), [300] * 10, rtol=0.2)


def test_the_mean_epoch_length_is_one_over_p():
    lengths = [sampling.geometric(0, epoch, 1 / 11) for epoch in range(2_000)]
    assert min(lengths) == 1
    assert np.mean(lengths) == pytest.approx(11, rel=0.07)

from tests.toys import source


def advice(inline, low, high, starts=(), **parameters):
    space = {"x": {"min": low, "max": high, "log": True}, **parameters}
    start_from = [{"x": x} for x in starts]
    return inline(source("Bowl", space, trials=len(starts) or 40, start_from=start_from)).advice


def test_a_winner_well_inside_its_range_needs_no_advice(inline):
    assert advice(inline, 1e-4, 1) == []


def test_a_winner_at_an_edge_gets_a_range_centred_there(inline):
    (line,) = advice(inline, 1e-7, 1e-3, starts=[1e-3, 1e-5])
    assert "upper edge" in line
    assert "x: {min: 1e-05, max: 0.1, log: true}" in line


def test_a_range_that_ends_a_little_below_one_stays_below_one(inline):
    space = {"x": 0.01, "dropout": {"min": 0.0, "max": 0.9}}
    (line,) = inline(source("Bowl", space, trials=1, start_from={"dropout": 0.9})).advice
    assert "dropout: {min: 0.45, max: 0.95}" in line


def test_a_winner_beside_a_diverged_trial_gets_a_safer_range(inline):
    (line,) = advice(inline, 1e-4, 1, starts=[0.01, 0.018, 0.001], cliff=0.011)
    assert "factor of 1.8 of trial 1" in line
    assert "x: {min: 0.001, max: 0.005, log: true}" in line
    assert advice(inline, 1e-4, 1, starts=[0.01, 0.021, 0.001], cliff=0.011) == []


def test_when_most_diverge_the_range_ends_at_the_largest_survivor(inline):
    (line,) = advice(inline, 1e-6, 1, starts=[0.001, 0.5, 0.9], cliff=0.002)
    assert line.startswith("2 of 3 trials diverged")
    assert "x: {min: 1e-06, max: 0.001, log: true}" in line


def test_no_range_is_suggested_past_a_built_ins_legal_bound(inline):
    sweep = {"trainable": "td", "data": {"transitions": 200, "features": 4}, "passes": 1}
    for edge in (0.0, 1.0):
        space = {"et_lambda": {"min": 0, "max": 1}}
        result = inline(sweep, parameters=space, trials=1, start_from={"et_lambda": edge})
        assert result.advice == []

"""Checks that the town rewards those who read their situation, and that credit selects them."""

import pytest

from benchmarks import policies
from benchmarks.bench import Bench


@pytest.mark.parametrize("ticks", [365, 1460])
def test_a_steady_good_policy_is_selected_far_more_often_than_quarrelling(tmp_path, ticks):
    shares = policies.selected_shares(Bench(tmp_path), 1, ticks, agents=300)
    assert shares["good"] > 3 * shares["quarrelsome"] and shares["good"] > 0.3


def test_resting_when_exhausted_beats_resting_as_often_at_random(tmp_path):
    work, rest = (f"{policies.ACTIVITY}.options.{name}" for name in ("work", "rest"))
    blind = {(work, "1"): 3.0, (rest, "1"): 1.2}
    reading = {(work, "1"): 3.0, (rest, "exhausted"): 9.0, (rest, "weekend"): 3.0}
    (blind_lives, blind_days), (reading_lives, reading_days) = (
        policies.year(Bench(tmp_path), 1, policy, agents=400) for policy in (blind, reading)
    )
    assert abs(blind_days["rest"] - reading_days["rest"]) < 0.1
    assert reading_lives["life"].mean() > blind_lives["life"].mean() + 0.1

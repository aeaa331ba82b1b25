"""Checks the world `kuhn` and its counterfactuals against enumeration."""

import polars as pl
import populace
import pytest
from conftest import MODEL

from benchmarks import kuhn


def test_the_enumeration_has_the_known_values():
    assert kuhn.first_players_return((kuhn.uniform, kuhn.uniform)) == 1 / 8
    third = 1 / 3
    equilibrium = {"": (0, 0, 0), "p": (third, 0, 1), "b": (0, third, 1), "pb": (0, third, 1)}

    def best(card, history):
        return equilibrium[history][kuhn.CARDS.index(card)]

    assert kuhn.first_players_return((best, best)) == pytest.approx(-1 / 18)
    exploiter = kuhn.against_uniform(lambda card, history: card != "jack" or "b" not in history)
    assert exploiter == pytest.approx(11 / 24)


def test_uniform_play_gives_the_first_player_an_eighth_and_every_hand_its_payoff(tmp_path):
    run = populace.run("kuhn", mind="rules", agents=2001, out=tmp_path / "r", progress=False)
    returns = run.metrics.drop_nulls().collect()["value"]
    assert len(returns) == 50 and abs(returns.mean() - 1 / 8) < 3 * returns.std() / 50**0.5 < 0.025

    last = kuhn.turns(run.path).group_by("episode").last()
    paid = last.join(
        run.rewards.collect().pivot("role", index="episode", values="value"), "episode"
    )
    assert len(paid) == 50_000 and (paid["first"] == -paid["second"]).all()
    for deal, history, choice, first in paid["deal", "history", "choice", "first"].unique().rows():
        assert first == kuhn.value(deal, history + "pb"[choice in ("bet", "call")], None)


@pytest.mark.parametrize("mind", ["rules", "model"])
def test_counterfactual_returns_are_the_exact_ones_within_their_errors(tmp_path, mind):
    run = populace.run("kuhn", mind=mind, model=MODEL, ticks=5, out=tmp_path / "r", progress=False)
    flags = {"source": mind, "limit": 300, "rollouts": 100, "test_share": 0, "progress": False}
    populace.export(run, tmp_path / "d", format="grpo", **flags)
    policy = kuhn.uniform if mind == "rules" else kuhn.policy_of(run.path)
    rows = kuhn.with_exact_payoffs(run.path, tmp_path / "d", policy)
    rows = rows.with_columns(miss=pl.col("payoffs") - pl.col("exact"))
    assert rows.filter(payoff_errors=0)["miss"].abs().max() == 0
    rough = rows.filter(pl.col("payoff_errors") > 0)
    misses = rough["miss"] / rough["payoff_errors"]
    assert len(misses) > 200 and abs(misses.mean()) < 0.25 and 0.8 < misses.std() < 1.25

    # Twelve prompts for twelve situations: none can hold the other player's card.
    seen = rows.group_by("card", "history").agg(pl.col("prompt").n_unique())
    assert seen["prompt"].to_list() == [1] * 12

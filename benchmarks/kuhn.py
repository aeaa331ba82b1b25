"""Solves Kuhn poker by enumeration, independently of the world file that it checks."""

import itertools
from collections.abc import Callable
from pathlib import Path

import polars as pl

CARDS = ["jack", "queen", "king"]
# A history has a letter for each move: `p` to check or fold, and `b` to bet or call.
Policy = Callable[[str, str], float]
Deal = tuple[str, ...]


def uniform(card: str, history: str) -> float:
    return 0.5


def value(deal: Deal, history: str, players: tuple[Policy, Policy]) -> float:
    """Returns the first player's expected return. A policy gives the chance of `b`."""
    showdown = 1 if CARDS.index(deal[0]) > CARDS.index(deal[1]) else -1
    ends = {"pp": showdown, "bp": 1, "pbp": -1, "bb": 2 * showdown, "pbb": 2 * showdown}
    if history in ends:
        return ends[history]
    seat = len(history) % 2
    chance = players[seat](deal[seat], history)
    passed, bet = (value(deal, history + move, players) for move in "pb")
    return (1 - chance) * passed + chance * bet


def first_players_return(players: tuple[Policy, Policy]) -> float:
    return sum(value(deal, "", players) for deal in itertools.permutations(CARDS, 2)) / 6


def against_uniform(policy: Policy) -> float:
    """Returns a policy's mean return against a uniform player, over both seats."""
    return (first_players_return((policy, uniform)) - first_players_return((uniform, policy))) / 2


def turns(run: Path) -> pl.DataFrame:
    """Returns a run's decisions, each with its `card`, its `history` and the episode's `deal`."""
    move = pl.when(pl.col("choice").is_in(["bet", "call"])).then(pl.lit("b")).otherwise(pl.lit("p"))
    decisions = pl.read_parquet(run / "decisions").with_columns(card=pl.col("cues").list.last())
    earlier = move.str.join().str.slice(0, pl.int_range(pl.len()))
    return decisions.with_columns(
        history=earlier.over("episode"), deal=pl.col("card").head(2).implode().over("episode")
    )


def policy_of(run: Path) -> Policy:
    """Returns the model's policy, from its raw scores. The run must have all twelve situations."""
    scores = turns(run).join(pl.read_parquet(run / "calls").select("call", "logprobs"), "call")
    odds = (pl.col("logprobs").list.last() - pl.col("logprobs").list.first()).exp()
    chances = scores.group_by("card", "history").agg((odds / (1 + odds)).mean()).rows()
    table = {(card, history): float(chance) for card, history, chance in chances}
    return lambda card, history: table[card, history]


def with_exact_payoffs(run: Path, export: Path, policy: Policy) -> pl.DataFrame:
    """Returns a row for each option of a `grpo` export, with its `payoffs` and `exact` value."""
    rows = pl.read_parquet(export / "train.parquet").join(turns(run), "decision")
    exact = [
        [(-1) ** len(history) * value(deal, history + move, (policy, policy)) for move in "pb"]
        for deal, history in rows.select("deal", "history").rows()
    ]
    rows = rows.with_columns(exact=pl.Series(exact, dtype=pl.List(pl.Float64)))
    return rows.explode("options", "payoffs", "payoff_errors", "exact")

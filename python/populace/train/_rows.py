"""Picks the rows that a model trains on, and shuffles their labels for the control."""

import numpy as np
import polars as pl

from populace._run import Run

# A row counts this much if it shows nothing that the model gets wrong.
EASY_WEIGHT = 0.05


def share_in_games(run: Run) -> float:
    return float(run.decisions.select(pl.col("episode").is_not_null().mean()).collect().item() or 0)


def decisions_to_export(rows: int, has_games: bool) -> int:
    """Returns how many decisions to pick `rows` rows from. Those of games need costly rollouts."""
    return rows * (2 if has_games else 40)


def weighted_sample(rows: pl.DataFrame, weight: pl.Expr, count: int, seed: int) -> pl.DataFrame:
    """Draws up to `count` rows in random order, each with a chance in proportion to its weight."""
    weights = rows.select(weight).to_series().to_numpy()
    count = min(count, int(np.count_nonzero(weights)))
    if count == 0:
        return rows.clear()
    random = np.random.default_rng(seed)
    return rows[random.choice(len(rows), count, replace=False, p=weights / weights.sum())]


def payoff_of(column: str, among: str) -> pl.Expr:
    """Returns the payoff of the option that `column` names, by its place in the list `among`."""
    place = pl.struct(among, column).map_elements(
        lambda row: row[among].index(row[column]), pl.Int64
    )
    return pl.col("payoffs").list.get(place)


def by_regret(rows: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    """Draws rows with payoffs, mostly by how much better a choice there was than the one made.

    Most decisions are trifles or were already right, and would teach little.
    """
    payoffs = pl.col("payoffs").list
    best, worst = payoffs.max(), payoffs.min()
    if "chosen" in rows:
        rows = rows.with_columns(
            chosen_payoff=payoff_of("chosen", "texts"),
            rejected_payoff=payoff_of("rejected", "texts"),
        )
        best, worst = pl.col("chosen_payoff"), pl.col("rejected_payoff")
    regret = best - payoff_of("choice", "options").clip(worst, best)
    return weighted_sample(rows, regret + EASY_WEIGHT * (best - worst), count, seed)


def with_second_draws(rows: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    """Draws each decision again from its odds, as `rejected`, and returns up to `count` rows.

    A row whose two draws are the same would teach nothing, and is left out.
    """
    random = np.random.default_rng([seed, 2])
    draws = [
        texts[random.choice(len(texts), p=np.divide(probs, sum(probs)))]
        for texts, probs in rows.select("texts", "probs").iter_rows()
    ]
    rows = rows.with_columns(rejected=pl.Series(draws))
    return weighted_sample(rows, (pl.col("rejected") != pl.col("completion")) * 1.0, count, seed)


def with_shuffled_labels(rows: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Swaps half the pairs' texts at random or, without pairs, shuffles each row's payoffs."""
    random = np.random.default_rng([seed, 1])
    if "chosen" not in rows:
        shuffled = [random.permutation(payoffs).tolist() for payoffs in rows["payoffs"].to_list()]
        return rows.with_columns(payoffs=pl.Series(shuffled))
    is_swapped = pl.Series(random.random(len(rows)) < 0.5)
    return rows.with_columns(
        chosen=pl.when(is_swapped).then("rejected").otherwise("chosen"),
        rejected=pl.when(is_swapped).then("chosen").otherwise("rejected"),
    )

"""Picks the rows that a round trains on, and shuffles their labels for the control."""

import numpy as np
import polars as pl

# A round exports this many decisions for each row that it trains on, to pick from.
DECISIONS_A_ROW = 40


def by_stakes(rows: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    """Draws `count` rows with payoffs, each with a chance in proportion to what its choice decides.

    A trainer treats every pair alike, so most of its time would otherwise go to trifles.
    """
    payoffs = pl.col("payoffs").list
    stakes = rows.select("gap" if "gap" in rows else payoffs.max() - payoffs.min()).to_series()
    weights = stakes.to_numpy()
    count = min(count, np.count_nonzero(weights))
    if count == 0:
        return rows.clear()
    random = np.random.default_rng(seed)
    return rows[random.choice(len(rows), count, replace=False, p=weights / weights.sum())]


def with_shuffled_labels(rows: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Swaps half the pairs at random or, in rows without pairs, shuffles each one's payoffs."""
    random = np.random.default_rng([seed, 1])
    if "chosen" not in rows:
        shuffled = [random.permutation(payoffs).tolist() for payoffs in rows["payoffs"].to_list()]
        return rows.with_columns(payoffs=pl.Series(shuffled))
    is_swapped = pl.Series(random.random(len(rows)) < 0.5)
    return rows.with_columns(
        chosen=pl.when(is_swapped).then("rejected").otherwise("chosen"),
        rejected=pl.when(is_swapped).then("chosen").otherwise("rejected"),
    )

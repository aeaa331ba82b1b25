"""Confidence intervals for means in Polars frames."""

import polars as pl


def critical(count: pl.Expr) -> pl.Expr:
    """What a standard error is multiplied by, for Student's 95% interval of so many values."""
    from scipy import stats

    # Past these it is 1.96 to two places.
    counts = list(range(2, 500))
    quantiles = stats.t.ppf(0.975, [size - 1 for size in counts]).tolist()
    return count.replace_strict(counts, quantiles, default=1.96, return_dtype=pl.Float64)

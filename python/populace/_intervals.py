"""Computes confidence intervals for means in Polars frames."""

import polars as pl


def t_critical(count: pl.Expr) -> pl.Expr:
    """Returns the critical value of Student's t for the 95% interval of `count` values' mean."""
    from scipy import stats

    # For larger counts the value is 1.96, to two decimal places.
    counts = list(range(2, 500))
    quantiles = stats.t.ppf(0.975, [size - 1 for size in counts]).tolist()
    return count.replace_strict(counts, quantiles, default=1.96, return_dtype=pl.Float64)

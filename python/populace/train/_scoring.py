"""Measures how well a model's agents did, and compares the models."""

import math
import statistics

import polars as pl
from scipy import stats

from populace._run import Run

TRIALS = ["arm", "round", "seed", "figure", "value"]
# The life reward's increments already have the total of these.
YEARLY = {f"reward.{name}" for name in ("social", "subjective", "economy", "life")}


def figures(run: Run, scored: int) -> dict[str, float]:
    """Returns the mean of each reward and each stat, over the first `scored` agents.

    The stats leave out tick 0. A mean says nothing of those who are gone, so a world that has
    deaths or departures also gets their share, and each reward's total for an agent.
    """
    own = pl.col("agent") < scored
    given = run.rewards.filter(own).drop_nulls("value")
    rewards = given.group_by("name", maintain_order=True).agg("value")
    states = run.states.filter(own, pl.col("tick") > 0)
    changing = states.drop(run.agents.collect_schema().names(), strict=False)
    values = {f"reward.{name}": amounts for name, amounts in rewards.collect().iter_rows()}
    values |= changing.select(pl.col(pl.Float64, pl.Int64)).collect().to_dict(as_series=False)
    # Polars' own mean differs in its last digits from one call to the next.
    means = {name: statistics.fmean(numbers) for name, numbers in values.items() if numbers}
    if "parents" not in run.agents.collect_schema():
        return means
    is_exit = pl.col("kind").is_in(["death", "departure"]) & pl.col("amount").is_null()
    exits = run.events.filter(is_exit, pl.col("actor") < scored).select(pl.len()).collect().item()
    names = [name for name in values if name.startswith("reward.")]
    totals = {
        name.replace("reward", "total", 1): math.fsum(values[name]) / scored
        for name in names
        if "reward.life" not in names or name not in YEARLY
    }
    return {"exits": exits / scored, **totals, **means}


def compare(trials: pl.DataFrame) -> pl.DataFrame:
    """Returns each model's mean, and its gain over the base model and over the control.

    `trials` has the columns `TRIALS`. Gains are paired by seed, and the 95% intervals are over
    seeds.
    """
    keys = ["seed", "figure"]
    base = trials.filter(arm="base").select(*keys, base="value")
    control = trials.filter(arm="control").select(*keys, "round", control="value")
    paired = trials.join(base, keys, "left", maintain_order="left").join(
        control, [*keys, "round"], "left", maintain_order="left"
    )
    value = pl.col("value")
    measures = {
        "mean": value,
        "over_base": pl.when(pl.col("arm") != "base").then(value - pl.col("base")),
        "over_control": pl.when(pl.col("arm") == "trained").then(value - pl.col("control")),
    }
    names = ["figure", "arm", "round"]
    table = paired.group_by(names, maintain_order=True).agg(**measures)
    columns = []
    for name in measures:
        margins = [margin(values.drop_nulls().to_list()) for values in table[name]]
        columns += [table[name].list.mean(), pl.Series(f"{name}_margin", margins, pl.Float64)]
    return table.select(names).with_columns(columns)


def margin(values: list[float]) -> float | None:
    """Returns half the width of the mean's 95% interval."""
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if values[1:] else None

"""Recomputes the town's life reward from a run's tables, with NetworkX and Polars."""

from pathlib import Path

import networkx as nx
import polars as pl

YEAR = 365
WEEK = 7
NEEDS = ["mood", "comfort", "company", "esteem"]
VITALITY = "energy"
ENOUGH = 10_000
ATTENTION = 600
SETTLING = 3
WEIGHTS = {"social": 0.4, "subjective": 0.4, "economy": 0.2}
WEALTH = pl.col("money") - pl.col("debt")


def graph_of(agents: list[int], weights: pl.DataFrame) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_nodes_from(agents)
    graph.add_weighted_edges_from(weights.select("agent", "other", "weight").iter_rows())
    return graph


def by_ranks(agents: list[int], ties: pl.DataFrame) -> list[float]:
    """Returns each agent's social score under the `agentopia` preset."""
    rank = pl.col("feeling").rank()
    graph = graph_of(agents, ties.with_columns(weight=(rank / rank.sum()).over("agent")))
    ranks = nx.pagerank(graph, alpha=0.85, tol=1e-13, max_iter=1000)

    def vote(rater: int, agent: int) -> float:
        returned = graph.get_edge_data(agent, rater, {"weight": 0})["weight"]
        return float(graph[rater][agent]["weight"] * (1 + 2 * returned) * ranks[rater])

    return [
        len(agents) * sum(vote(rater, agent) for rater in graph.pred[agent]) for agent in agents
    ]


def by_feelings(agents: list[int], ties: pl.DataFrame) -> list[float]:
    """Returns each agent's social score under the default preset."""
    feeling = pl.col("feeling")
    fond = ties.filter(feeling > 0).with_columns(share=feeling / feeling.sum().over("agent"))
    shared = (
        fond.join(fond, on="other")
        .group_by("agent", other="agent_right")
        .agg(shared=pl.min_horizontal("share", "share_right").sum())
    )
    apart = pl.when(feeling > 0).then((1 - pl.col("shared").fill_null(0)) ** 2).otherwise(1)
    total = feeling.abs().sum().over("agent").clip(lower_bound=ATTENTION)
    weights = ties.join(shared, on=["agent", "other"], how="left")
    weights = weights.with_columns(weight=feeling / total * apart)
    fondness = graph_of(agents, weights.filter(feeling > 0))
    signed = graph_of(agents, weights)
    ranks = nx.katz_centrality(fondness, 0.85, 0.15, tol=1e-13, normalized=False, weight="weight")
    return [
        sum(edge["weight"] * ranks[rater] for rater, edge in signed.pred[agent].items())
        for agent in agents
    ]


def raw_year(run: Path, tick: int, is_agentopia: bool) -> pl.DataFrame:
    """Returns each part of the reward for the year that ends at `tick`, before standardising."""
    states = pl.scan_parquet(run / "states").filter(pl.col("tick").is_between(tick - YEAR, tick))
    year = states.collect()
    readings = year.filter(
        pl.col("tick") > tick - YEAR, pl.col("tick") % WEEK == 0, pl.col("age") >= 18
    )

    def is_low(need: str) -> pl.Expr:
        return pl.col(need) < (
            pl.col(need).quantile(0.25, "linear").over("tick") if is_agentopia else 25
        )

    penalty = 5 * pl.sum_horizontal(is_low(need) for need in [*NEEDS, VITALITY])
    means = (
        readings.with_columns(subjective=(pl.sum_horizontal(NEEDS) - penalty) / len(NEEDS))
        .group_by("agent")
        .agg(pl.col("subjective").mean(), economy=(WEALTH / ENOUGH).clip(-1, 1).mean())
    )
    rows = year.filter(tick=tick).join(means, on="agent").sort("agent")
    if is_agentopia:
        # Whoever came during the year started with what they were paid on that day.
        came = pl.read_parquet(run / "agents").select(payee="agent", tick="arrived")
        paid = pl.read_parquet(run / "transfers").join(came, on=["payee", "tick"])
        brought = paid.group_by(agent="payee").agg(brought=pl.col("amount").sum())
        start = year.filter(tick=tick - YEAR).select("agent", start=WEALTH)
        rows = rows.join(start, on="agent", how="left").join(brought, on="agent", how="left")
        rows = rows.with_columns(economy=WEALTH - pl.coalesce("start", "brought", 0)).sort("agent")
    agents = rows["agent"].to_list()
    ties = pl.scan_parquet(run / "ties").filter(tick=tick).collect()
    ties = ties.filter(pl.col("agent").is_in(agents), pl.col("other").is_in(agents))
    standing = by_ranks if is_agentopia else by_feelings
    liked, respected = (
        pl.Series(
            standing(agents, ties.with_columns(feeling=pl.col(feeling).cast(pl.Float64))),
            dtype=pl.Float64,
        )
        for feeling in ("affection", "respect")
    )
    return rows.with_columns(social=(liked + respected) / 2).select("tick", "agent", *WEIGHTS)


def expected(run: Path, years: int, is_agentopia: bool) -> pl.DataFrame:
    """Returns the rows that the `rewards` table should have."""
    raw = pl.concat(raw_year(run, YEAR * year, is_agentopia) for year in range(1, years + 1))

    def standard(part: str) -> pl.Expr:
        value = pl.col(part)
        yearly = ((value - value.mean()) / value.std(ddof=0)).over("tick")
        if is_agentopia:
            return yearly
        settled = value.filter(pl.col("tick") == SETTLING * YEAR)
        fixed = (value - settled.mean()) / settled.std(ddof=0)
        return pl.when(pl.col("tick") < SETTLING * YEAR).then(yearly).otherwise(fixed).clip(-3, 3)

    values = raw.with_columns(standard(part) for part in WEIGHTS)
    values = values.with_columns(life=pl.sum_horizontal(pl.col(p) * w for p, w in WEIGHTS.items()))
    long, raws = (
        table.unpivot(index=["tick", "agent"], variable_name="name", value_name=column)
        for table, column in ((values, "value"), (raw, "raw"))
    )
    return long.join(raws, on=["tick", "agent", "name"], how="left")


def largest_gap(run: Path, years: int, is_agentopia: bool) -> float:
    """Returns the largest gap between a run's rewards and those expected, in `value` or `raw`."""
    ours = pl.read_parquet(run / "rewards").filter(pl.col("tick") <= YEAR * years)
    ours = ours.filter(pl.col("name") != "life.increment")
    both = ours.join(expected(run, years, is_agentopia), on=["tick", "agent", "name"], how="full")
    assert len(both) == len(ours) > 0 and both["value_right"].null_count() == 0
    assert both["raw"].is_null().equals(both["raw_right"].is_null())
    gaps = [(pl.col(column) - pl.col(f"{column}_right")).abs().max() for column in ("value", "raw")]
    return float(both.select(pl.max_horizontal(gaps)).item())

"""Checks the life worlds' laws, and the life reward against an independent computation."""

import shutil

import polars as pl
import pytest

from benchmarks import laws, rewards
from benchmarks.bench import Bench

YEARS = 4


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("lives"))
    flags = f"town --mind rules --agents 250 --ticks {YEARS * 365} --set life_reward.preset="
    return {preset: bench.run(flags + preset) for preset in ("default", "agentopia")}


def test_the_laws_hold_through_every_turn_of_life(runs):
    run = runs["default"]
    kinds = (
        "birth death arrival departure marriage breakup hired laid_off promoted inheritance renege"
    )
    assert set(kinds.split()) <= set(run.result["events"])
    assert laws.broken(run.out) == []


@pytest.mark.parametrize(
    ("table", "change", "law"),
    [
        ("transfers", lambda rows: rows[1:], "an agent's money"),
        ("transfers", lambda rows: rows[1:], "an account's balance"),
        ("metrics", lambda rows: rows.with_columns(pl.col("value") + 1), "the ledger balances"),
        (
            "events",
            lambda rows: rows.with_columns(pl.col("kind").replace("hired", "death")),
            "those who are gone",
        ),
        ("states", lambda rows: rows.with_columns(household="agent"), "partners"),
    ],
)
def test_a_broken_law_is_noticed(runs, tmp_path, table, change, law):
    run = shutil.copytree(runs["default"].out, tmp_path / "run")
    for part in (run / table).iterdir():
        change(pl.read_parquet(part)).write_parquet(part)
    assert any(name.startswith(law) for name in laws.broken(run))


@pytest.mark.parametrize("preset", ["default", "agentopia"])
def test_the_life_reward_follows_from_the_tables(runs, preset):
    run = runs[preset].out
    is_agentopia = preset == "agentopia"
    assert rewards.largest_gap(run, YEARS, is_agentopia) < 1e-6
    assert rewards.largest_gap(run, YEARS, not is_agentopia) > 0.1


@pytest.mark.parametrize("preset", ["default", "agentopia"])
def test_the_increments_add_up_to_each_years_reward_and_none_holds_much_of_it(runs, preset):
    paid = pl.read_parquet(runs[preset].out / "rewards").with_columns(
        year=(pl.col("tick") - 1) // 365
    )
    increments = paid.filter(name="life.increment")
    sums = increments.group_by("agent", "year").agg(total=pl.col("value").sum())
    years = paid.filter(name="life").join(sums, ["agent", "year"], "left")
    assert years["total"].null_count() == 0 and (years["value"] - years["total"]).abs().max() < 1e-9
    spreads = increments.group_by("tick").agg(pl.col("value").std())["value"]
    assert len(spreads) == 52 * YEARS and spreads.max() < years["value"].std() / 3


def test_the_metrics_follow_from_the_tables(runs):
    db = laws.connect(runs["default"].out)
    tick = 728
    adults = f"(SELECT money FROM states WHERE tick = {tick} AND age >= 18)"
    expected = {
        "population": f"SELECT count(*) FROM states WHERE tick = {tick}",
        "gini": f"""SELECT avg(abs(a.money - b.money)) / avg(a.money) / 2
            FROM {adults} a, {adults} b""",
        "clustering": f"""WITH t AS (FROM ties WHERE tick = {tick}) SELECT avg(share) FROM (
            SELECT avg((c.agent IS NOT NULL)::int) AS share FROM t a JOIN t b
                ON a.agent = b.agent AND a.other != b.other
            LEFT JOIN t c ON c.agent = a.other AND c.other = b.other GROUP BY a.agent)""",
    }
    for name, query in expected.items():
        logged = db.sql(f"SELECT value FROM metrics WHERE tick = {tick} AND name = '{name}'")
        assert logged.fetchall()[0][0] == pytest.approx(db.sql(query).fetchall()[0][0]), name

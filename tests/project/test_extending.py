"""Tests the examples of a custom mechanism and a custom mind."""

import json
import subprocess

import polars as pl
import populace
import pytest
from conftest import POPULACE, ROOT, command, digest

MARKET = ROOT / "sim-cli/examples/market.toml"


def example(name, *words):
    line = [POPULACE.parent / "examples" / name, *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def market(out, *flags):
    return example("market", "run", MARKET, "--mind=rules", "--out", out, *flags)


def test_the_market_clears_at_one_price_and_is_a_run_like_any_other(tmp_path):
    assert market(tmp_path / "whole", "--threads=1").returncode == 0
    assert market(tmp_path / "parts", "--ticks=11", "--threads=3").returncode == 0
    assert example("market", "resume", tmp_path / "parts", "--ticks=30").returncode == 0
    assert digest(tmp_path / "parts") == digest(tmp_path / "whole")
    assert example("market", "replay", tmp_path / "parts").returncode == 0

    run = populace.open(tmp_path / "whole")
    sales = run.events.filter(kind="sold").collect()
    assert len(sales) > 100 and sales.n_unique(["tick", "amount"]) == sales["tick"].n_unique()
    paid = run.transfers.filter(kind="sold").select("tick", "payee", "payer", "amount").collect()
    assert paid.rows() == sales.select("tick", "actor", "target", "amount").rows()
    choices = {
        (t, who): choice
        for t, who, choice in run.decisions.collect()["tick", "agent", "choice"].rows()
    }
    pairs = sales["tick", "actor", "target"].rows()
    assert {(choices[tick, a], choices[tick, b]) for tick, a, b in pairs} == {("sell", "buy")}


def test_equals_are_served_by_lot_and_not_by_id(tmp_path):
    scarce = ["mechanisms.market.when=true", "mechanisms.market.inputs.price=1"]
    scarce += ["mechanisms.market.inputs.sells=chance(0.1)"]
    assert market(tmp_path, *(f"--set={setting}" for setting in scarce)).returncode == 0
    buyers = populace.open(tmp_path).events.filter(kind="sold").collect()["target"]
    assert 15 < buyers.mean() < 24


def test_the_plain_program_shows_such_a_run_and_says_why_it_cannot_run_one(tmp_path):
    market(tmp_path / "run")
    assert command("show", tmp_path / "run").returncode == 0
    assert "no mechanism `market`" in command("report", tmp_path / "run").stderr
    for words in (["check", MARKET], ["resume", tmp_path / "run"], ["replay", tmp_path / "run"]):
        done = command(*words)
        assert done.returncode == 2 and "this program has no mechanism `market`" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("inputs.price", "inputs.cost", "`market`: it needs the input `price`, at tick 1"),
        ("events.sold", "events.traded", "its `events` have no `sold`"),
        ("{ has_target = true, effects = [", "{} # ", "`sold` needs `has_target = true`"),
    ],
)
def test_a_world_that_does_not_fit_its_mechanism_is_told_so(tmp_path, old, new, message):
    (tmp_path / "w.toml").write_text(MARKET.read_text().replace(old, new))
    done = example("market", "check", tmp_path / "w.toml")
    assert done.returncode == 2 and message in done.stderr


def test_the_bandit_learns_and_any_populace_replays_it(tmp_path):
    flags = ["--mind=rules", "--agents=100", "--ticks=400", f"--set=mind.external={[*range(20)]}"]
    done = example("bandit", "run", "kuhn", *flags, "--out", tmp_path, "--json")
    assert json.loads(done.stdout)["status"] == "complete"
    assert example("bandit", "resume", tmp_path, "--ticks=402").returncode == 0
    run = populace.open(tmp_path)
    sources = run.decisions.select(pl.col("agent") < 20, "source").unique().collect()
    assert set(sources.rows()) == {(True, "external"), (False, "rules")}
    late = run.rewards.filter(pl.col("tick") > 100, pl.col("agent") < 20).collect()["value"]
    assert late.mean() > 0.25
    assert command("replay", tmp_path).returncode == 0


def test_a_world_is_not_fitted_as_if_its_external_agents_followed_the_rules(tmp_path):
    flags = ["--targets=dictator", "--mind=rules", "--set=mind.external=[0]"]
    done = example("bandit", "calibrate", "dictator", *flags, "--out", tmp_path / "w.toml")
    assert done.returncode == 2 and "an external mind cannot be fitted" in done.stderr

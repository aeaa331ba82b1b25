"""Tests what a run does at the limits of money and of memory."""

import json
import os
import resource
import subprocess
import sys

import polars as pl
import populace
import pytest
from conftest import POPULACE, command, limited

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs limits on address space")
GIGABYTE = 1 << 30
DOUBLING = '[life]\ngives_birth_when = "chance(0.5)"\n'
TURNOVER = """[life]
welcomes_when = "chance(0.2 * society.founders / society.population)"
dies_when = "chance(0.2)"
"""


def write_world(folder, size, ticks, rules=""):
    text = f'format = 1\nname = "w"\nticks = {ticks}\nsample_every = 100000\nmind.kind = "rules"\n'
    text += f"population.size = {size}\nstats.mood = {{ start = 50 }}\n"
    (folder / "w.toml").write_text(text + rules)


def peak_memory(line, folder):
    """Runs a command that must succeed, and returns the most bytes that it held."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # A child's figure starts from its parent's, so the program is the child of a small process.
    script = (
        "import os, resource, sys; failed = os.spawnv(os.P_WAIT, sys.argv[1], sys.argv[1:]);"
        "open('peak', 'w').write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss));"
        "sys.exit(failed)"
    )
    words = [sys.executable, "-S", "-c", script, os.fspath(POPULACE), *line.split()]
    subprocess.run(words, cwd=folder, check=True, timeout=120, **quiet)
    return int((folder / "peak").read_text()) * 1024


def test_money_stops_the_run_at_its_limit(tmp_path):
    wage = "[ledger]\naccounts = ['mint']\n[events.wage]\nwhen = true\n"
    write_world(tmp_path, 1000, 20, wage + "effects = [\"earn('mint', 1e12)\"]\n")
    done = command("run", "w.toml", "--out=run", cwd=tmp_path)
    assert done.returncode == 2 and "`mint`" in done.stderr and str(2**53) in done.stderr
    run = populace.open(tmp_path / "run")
    assert (run.status, run.tick) == ("failed", 9)
    assert run.transfers.collect()["amount"].to_list() == [10**12] * 9000


@pytest.mark.parametrize(
    ("draw", "problem"),
    [
        ("normal(0, -1)", "is negative"),
        ("uniform(5, 1)", "above its high end"),
        ("normal(0, 3 - tick)", "is negative, for agent 0"),
        ("uniform(tick, 3)", "above its high end, for agent 0"),
    ],
)
def test_a_draw_from_no_distribution_is_an_error(draw, problem, tmp_path):
    write_world(tmp_path, 1, 9, f'[events.e]\nwhen = "tick > 2"\neffects = ["mood = {draw}"]\n')
    done = command("run", "w.toml", "--out=run", cwd=tmp_path)
    assert done.returncode == 2 and problem in done.stderr
    assert (tmp_path / "run").exists() == ("tick" in draw)


def test_a_summary_says_when_a_metric_was_last_measured(tmp_path):
    metrics = "[metrics]\nrare = { value = 'tick', every = 4 }\nalways = { value = 'tick' }\n"
    write_world(tmp_path, 1, 6, metrics)
    for line, tick in [("run w.toml --out run", 6), ("resume run --ticks 7", 7), ("show run", 7)]:
        rows = [row.split() for row in command(*line.split(), cwd=tmp_path).stdout.splitlines()]
        assert ["rare", "0.00", "(at", "tick", "4)", "4.00"] in rows
        assert ["always", "0.00", f"{tick}.00"] in rows
    metrics = populace.open(tmp_path / "run").summary()["metrics"]
    assert {metric["name"]: metric["last_tick"] for metric in metrics} == {"rare": 4, "always": 7}


def test_the_starter_world_samples_its_ties_now_and_then(tmp_path):
    for line in ["new village", "run village.toml --mind rules --out run"]:
        assert command(*line.split(), cwd=tmp_path).returncode == 0
    assert pl.read_parquet(tmp_path / "run/ties")["tick"].unique().sort().to_list() == [
        0,
        10,
        20,
        30,
    ]


@on_linux
def test_a_households_memory_is_in_proportion_to_its_size(tmp_path):
    write_world(tmp_path, 1, 16, "[life]\ngives_birth_when = true\n")
    peak = peak_memory("run w.toml --out run", tmp_path)
    households = pl.read_parquet(tmp_path / "run/states").filter(tick=16)["household"]
    assert (len(households), households.n_unique()) == (2**16, 1)
    assert peak < 0.25 * GIGABYTE


@on_linux
def test_the_dead_cost_a_few_dozen_bytes_each(tmp_path):
    write_world(tmp_path, 1000, 1, TURNOVER)
    peaks = [peak_memory(f"run w.toml --ticks {n} --out {n}", tmp_path) for n in (1000, 4000)]
    counts = [len(pl.read_parquet(tmp_path / f"{n}/agents")) for n in (1000, 4000)]
    # While a snapshot is written, each is held twice.
    assert (peaks[1] - peaks[0]) / (counts[1] - counts[0]) < 180


def test_those_long_dead_are_remembered_alike_after_a_resume(tmp_path):
    rules = (
        TURNOVER
        + 'mourned_when = true\nnewcomer = ["tie.affection = 1", "other.tie.affection = 1"]\n'
        '[memory.kinds.lost]\ntext = "{other.name} has died."\nimportance = 1\n'
        '[events.grief]\nafter = "bereaved"\nbefalls = "actor"\neffects = ["remember(\'lost\')"]\n'
        '[choices.mind]\nask = "Well?"\nlead = "I"\nrecall = 3\n'
        'options.a.text = "weep"\noptions.b.text = "sing"\n'
    )
    write_world(tmp_path, 40, 30, rules)
    lines = ["run w.toml --out whole", "run w.toml --out part --ticks 13", "resume part --ticks 30"]
    digests = [json.loads(command(*line.split(), "--json", cwd=tmp_path).stdout) for line in lines]
    assert digests[0]["digest"] == digests[2]["digest"] and digests[0]["events"]["grief"] > 50


@on_linux
def test_a_run_that_cannot_fit_is_refused_before_it_starts(tmp_path):
    for verb in ["run --out run", "check"]:
        line = f"{verb} town --mind rules --agents 5000000"
        done = limited(resource.RLIMIT_AS, 2 * GIGABYTE, line, tmp_path)
        assert done.returncode == 1 and "5000000 agents need about" in done.stderr
        assert "`ulimit -v` leaves" in done.stderr and not any(tmp_path.iterdir())


@on_linux
def test_a_stored_run_that_cannot_fit_is_refused_too(tmp_path):
    write_world(tmp_path, 700_000, 1)
    assert command("run", "w.toml", "--out=run", cwd=tmp_path).returncode == 0
    for line in ["resume run --ticks 2", "replay run", "fork run --at 1 --ticks 2 --out fork"]:
        done = limited(resource.RLIMIT_DATA, GIGABYTE // 2, line, tmp_path)
        assert done.returncode == 1 and "700000 agents need about" in done.stderr, line


@on_linux
def test_a_run_that_outgrows_memory_stops_at_a_checkpoint(tmp_path):
    write_world(tmp_path, 100, 60, DOUBLING)
    done = limited(resource.RLIMIT_AS, GIGABYTE, "run w.toml --out run", tmp_path)
    assert done.returncode == 1 and "out of memory after tick" in done.stderr
    run = populace.open(tmp_path / "run")
    assert run.status == "failed" and run.manifest["snapshots"][-1]["tick"] == run.tick > 15
    assert command("resume", run.path, "--ticks", run.tick + 1).returncode == 0
    assert limited(resource.RLIMIT_AS, GIGABYTE, "check w.toml", tmp_path).returncode == 0


@on_linux
def test_plan_says_when_memory_or_disk_will_not_do(tmp_path):
    line = "plan town --mind rules --agents 10000000 --ticks 1000000 --json"
    done = limited(resource.RLIMIT_AS, 8 * GIGABYTE, line, tmp_path)
    memory, disk = json.loads(done.stdout)["warnings"]
    assert "will not fit in memory" in memory and "disk" in disk and disk in done.stderr


def test_a_crowd_whose_rows_are_built_early_has_the_rows_that_a_replay_builds(tmp_path):
    choice = """[choices.day]
when = "chance(0.1)"
ask = "Well?"
lead = "I will"
options = { work = { text = "work", effects = ["mood -= 1"] }, rest = { text = "rest" } }
"""
    write_world(tmp_path, 100_000, 2, choice)
    run = populace.run(tmp_path / "w.toml", out=tmp_path / "run", set={"sample_every": 1})
    assert run.states.select(pl.len()).collect().item() == 300_000
    assert run.decisions.collect()["decision"].equals(run.events.collect()["decision"])
    assert json.loads(command("replay", tmp_path / "run", "--json").stdout)["verified"]

"""Tests forks, and the interventions that forks and worlds can have."""

import json
import shutil
import subprocess
import time

import polars as pl
import populace
import pytest
from conftest import POND, POPULACE, command, digest
from fake_server import Server
from polars.testing import assert_frame_equal

QUIET = {"progress": False}


def files(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def assert_same_rows(a, b, until=10**9):
    for table in a.manifest["tables"]:
        column = "arrived" if table == "agents" else "tick"
        assert_frame_equal(*(run.table(table).filter(pl.col(column) <= until) for run in (a, b)))


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    out = tmp_path_factory.mktemp("town")
    return populace.run(
        "town", out=out, mind="rules", agents=200, ticks=40, checkpoint_every=15, **QUIET
    )


@pytest.mark.parametrize("at", [0, 7, 15, 22, 40])
def test_a_fork_with_no_change_has_its_parents_rows(town, at, tmp_path):
    before = files(town.path)
    fork = town.fork(at, tmp_path / "fork", **QUIET)
    assert_same_rows(town, fork)
    assert digest(fork.path) == digest(town.path) and files(town.path) == before
    assert fork.manifest["parent"]["tick"] == at and command("replay", fork.path).returncode == 0


@pytest.mark.parametrize("mind", ["hybrid", "model"])
def test_a_fork_with_a_model_has_its_parents_rows_and_outlives_its_parent(mind, tmp_path):
    with Server() as server:
        settings = {"mind": mind, "model": server.url, "agents": 10, "checkpoint_every": 3}
        parent = populace.run(POND, out=tmp_path / "parent", ticks=8, **settings, **QUIET)
        fork = parent.fork(4, tmp_path / "fork", **QUIET)
        assert_same_rows(parent, fork)
        assert fork.manifest["model_tokens"] == parent.manifest["model_tokens"] > 0
        shutil.rmtree(parent.path)
        assert fork.resume(10, **QUIET).tick == 10 and command("replay", fork.path).returncode == 0


def test_a_fork_keeps_its_parents_calibration_so_new_words_move_everyone(tmp_path):
    with Server() as server:
        parent = populace.run(
            POND, out=tmp_path / "parent", mind="model", model=server.url, ticks=2, **QUIET
        )
        fork = parent.fork(1, tmp_path / "fork", set={"setting": "All are rich."}, **QUIET)
    swim = pl.col("probs").list.first()
    odds = [
        run.decisions.filter(tick=2, question="activity").select((swim / (1 - swim)).log())
        for run in (parent, fork)
    ]
    gaps = odds[1].collect().to_series() - odds[0].collect().to_series()
    assert (gaps - 3).abs().max() < 0.01 and command("replay", fork.path).returncode == 0


def treated(town, tmp_path, ticks=12, also=None, **intervention):
    changes = {"interventions.x": intervention} | (also or {})
    fork = town.fork(10, tmp_path / "fork", ticks=ticks, set=changes, **QUIET)
    assert_same_rows(town, fork, until=10)
    assert command("replay", fork.path).returncode == 0
    return fork, fork.events.filter(kind="x").collect()


def test_a_share_of_a_filter_is_paid_again_and_again(town, tmp_path):
    pay = {"amount": 7, "effects": ["earn('state', amount)"], "repeat_every": 3, "times": 2}
    fork, rows = treated(town, tmp_path, 20, when="extraversion > 4", share=0.25, **pay)
    eligible = set(town.agents.filter(pl.col("extraversion") > 4, arrived=0).collect()["agent"])
    first, second = (set(rows.filter(tick=tick)["actor"]) for tick in (11, 14))
    assert first == second < eligible and abs(len(first) - len(eligible) / 4) <= 1
    assert len(rows) == 2 * len(first)
    assert fork.transfers.filter(kind="x").collect()["amount"].sum() == 7 * len(rows)
    _, more = treated(town, tmp_path / "more", at=12, when="extraversion > 4", share=0.5)
    assert first < set(more["actor"]) and set(more["tick"]) == {12}


def test_a_closed_employer_lays_off_its_staff_and_never_hires(town, tmp_path):
    vacancies = {f"work.employers.{name}.positions": 60 for name in ("bakery", "garage")}
    fork, rows = treated(town, tmp_path, 70, also=vacancies, close="bakery")
    staff = fork.states.filter(employer="bakery").collect()
    assert set(rows["actor"]) == set(staff.filter(tick=7)["agent"]) and staff["tick"].max() == 7
    assert set(fork.events.filter(kind="laid_off", tick=11).collect()["actor"]) == set(
        rows["actor"]
    )
    again = ["--at=69", "--set=interventions.x.close=garage", "--out", tmp_path / "again"]
    assert "`x` has begun already" in command("fork", fork.path, *again).stderr
    assert fork.events.filter(pl.col("tick") > 11, kind="hired").collect().height > 0


def test_ties_are_cut_and_added_both_ways(tmp_path):
    settings = {"encounters.visit.seek.when": "false", "network": {"degree": 4}}
    settings["interventions.cut"] = {
        "at": 2,
        "when": "trade == 'fisher'",
        "cut_ties": "other.trade == 'weaver'",
    }
    settings["interventions.add"] = {
        "at": 3,
        "share": 0.1,
        "add_ties": {"count": 2, "when": "other.trade != trade", "affection": 40},
    }
    run = populace.run(POND, out=tmp_path, mind="rules", ticks=3, set=settings, **QUIET)
    trade = dict(run.agents.select("agent", "trade").collect().iter_rows())
    one, two, three = (
        set(run.ties.filter(tick=tick).select("agent", "other").collect().iter_rows())
        for tick in (1, 2, 3)
    )
    assert two == {(a, b) for a, b in one if trade[a] == trade[b]} != one
    new = three - two
    assert 10 <= len(new) <= 12 and all(trade[a] != trade[b] and (b, a) in new for a, b in new)
    assert run.ties.filter(tick=3, affection=40).collect().height == len(new)


def test_a_condition_is_waited_for_and_a_claim_planted(tmp_path):
    plant = {"once": "metrics.believers > 0.1", "share": 0.02, "effects": ["correction = 1"]}
    settings = {
        "correctors": 0,
        "interventions.plant": plant,
        "metrics.told": {"value": "treated.plant", "statistic": "sum"},
    }
    settings |= {
        "interventions.never": {"once": "tick < 0"},
        "interventions.idle": {"when": "age < 0"},
    }
    run = populace.run("rumour", out=tmp_path, mind="rules", set=settings, **QUIET)
    crossed = run.metrics.filter(pl.col("value") > 0.1, name="believers").collect()["tick"].min()
    assert run.events.filter(kind="plant").collect()["tick"].to_list() == [crossed + 1] * 10
    assert run.metrics.filter(name="told").collect()["value"][-1] == 10
    assert run.events.filter(kind="correction").collect().height > 20
    assert run.warnings == [
        "the intervention `never` had not begun by tick 20",
        "the intervention `idle` applied to nobody",
    ]


def test_a_mind_is_swapped(tmp_path):
    parent = populace.run(POND, out=tmp_path / "parent", mind="rules", ticks=4, **QUIET)
    changes = "format = 1\nminds.smart.kind = 'model'\n"
    changes += "interventions.swap = { at = 3, share = 0.2, mind = 'smart' }"
    (tmp_path / "swap.toml").write_text(changes)
    with Server() as server:
        fork = parent.fork(
            1, tmp_path / "fork", changes=tmp_path / "swap.toml", model=server.url, **QUIET
        )
    swapped = fork.events.filter(kind="swap").collect()["actor"].to_list()
    is_swapped = pl.col("agent").is_in(swapped) & (pl.col("tick") >= 3)
    assert len(swapped) == 6
    assert (
        fork.decisions.select(((pl.col("source") == "model") == is_swapped).all()).collect().item()
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--at=41"], "there is no tick 41"),
        (["--at=20", "--ticks=19"], "give a later tick to stop at"),
        (
            ["--at=9", "--set=interventions.x.at=9"],
            "`x` is for tick 9, and this goes on after tick 9",
        ),
        (["--at=9", "--set=interventions.x.share=50"], "a number from 0 to 1"),
        (["--at=9", "--set=interventions.x.close=bakry"], "did you mean `bakery`?"),
        (["--at=9", "--set=interventions.x={close='bakery', share=0}"], "to all the staff"),
        (["--at=9", "--set=interventions.x.mind=clever"], "no group in [minds] named `clever`"),
        (["--at=9", "--set=interventions.x.once=money > 1"], "is about one agent"),
        (["--at=9", "--set=interventions.work.at=10"], "an event or an option has this name"),
        (["--at=9", "--set=stats.luck.start=1"], "changes its stats"),
        (["--at=9", "--changes=nothing.toml"], "cannot read the file of changes `nothing.toml`"),
    ],
)
def test_what_cannot_be_forked_is_named_and_leaves_nothing(town, flags, cause, tmp_path):
    done = command("fork", town.path, "--out", tmp_path, *flags)
    assert done.returncode == 2 and cause in done.stderr and not any(tmp_path.iterdir()), (
        done.stderr
    )


def test_a_damaged_parent_is_refused_and_so_is_a_place_inside_it(town, tmp_path):
    parent = shutil.copytree(town.path, tmp_path / "parent")
    assert "inside its parent" in command("fork", parent, "--at=20", "--out", parent / "a").stderr
    with (parent / "events/part-000001.parquet").open("r+b") as part:
        part.write(b"x")
    done = command("fork", parent, "--at=20", "--out", tmp_path / "fork")
    assert done.returncode == 2 and "part-000001.parquet is damaged" in done.stderr
    assert not any((tmp_path / "fork").iterdir())


@pytest.mark.alone
def test_a_fork_that_is_killed_while_it_catches_up_is_no_run_and_can_be_made_again(tmp_path):
    parent = populace.run(
        "town", out=tmp_path / "parent", mind="rules", ticks=200, checkpoint_every=1000, **QUIET
    )
    words = ["fork", parent.path, "--at=199", "--out", tmp_path / "fork", "--json"]
    with subprocess.Popen([POPULACE, *words]) as process:
        while process.poll() is None and not (tmp_path / "fork/inputs").exists():
            time.sleep(0.002)
        process.kill()
    assert "is not a run" in command("resume", tmp_path / "fork").stderr
    assert json.loads(command(*words).stdout)["digest"] == digest(parent.path)


def test_a_fork_names_a_damaged_part_only_if_it_needs_it(tmp_path):
    flags = {"mind": "rules", "ticks": 9, "checkpoint_every": 3, "progress": False}
    run = populace.run(POND, out=tmp_path / "run", **flags)
    (run.path / "events" / run.manifest["tables"]["events"]["parts"][-1]["file"]).write_text("no")
    early = command("fork", run.path, "--at=6", "--out", tmp_path / "early")
    assert early.returncode == 0 and "warning" not in early.stderr
    late = command("fork", run.path, "--at=8", "--out", tmp_path / "late")
    assert late.returncode == 2 and "cannot be read" in late.stderr and "lead to" not in late.stderr

"""Tests how the Python package starts, opens, reads and plots runs."""

import hashlib
import json
import re
import shutil
import signal
import subprocess
import sys
import time
import tomllib

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import populace
import pytest
from conftest import MODEL, POPULACE, ROOT
from matplotlib import pyplot

WELLBEING = pl.mean_horizontal("mood", "comfort", "company", "esteem").alias("wellbeing")


@pytest.fixture
def town(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield populace.open(runs / "rules")
    pyplot.close("all")


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_past(path, tick):
    return (path / "manifest.json").exists() and populace.open(path).tick > tick


def test_every_reader_has_the_manifests_rows_whatever_the_folder_is_called(town, tmp_path):
    moved = populace.open(shutil.copytree(town.path, tmp_path / "tick=1" / "a [b]*? 'é'"))
    shutil.copytree(town.path, tmp_path / "tick=1" / "a bcd 'é'")
    shutil.copy(moved.path / "events/part-000001.parquet", moved.path / "events/stray.parquet")
    db = moved.duckdb()
    for name, table in town.manifest["tables"].items():
        assert getattr(moved, name).select(pl.len()).collect().item() == table["rows"]
        assert db.table(name).count("*").fetchall()[0] == (table["rows"],)
    assert [(moved.pandas("metrics")["tick"].max(),)] == db.table("metrics").max("tick").fetchall()


@pytest.mark.parametrize("tick", [None, 0, 63])
def test_the_graph_is_that_of_the_graphml_export(town, tmp_path, tick):
    at = [] if tick is None else ["--at", str(tick)]
    export = [POPULACE, "export", town.path, "--format", "graphml", "--out", tmp_path, *at]
    subprocess.run(export, check=True, capture_output=True)
    theirs = nx.read_graphml(tmp_path / "ties.graphml", node_type=int)
    ours = town.graph(tick)
    for column in ("age", "money", "goal", "mood"):
        assert dict(ours.nodes(data=column)) == dict(theirs.nodes(data=column))
    assert set(ours.edges(data="kind")) == set(theirs.edges(data="kind"))


def test_errors_have_the_programs_own_message(town, tmp_path):
    (tmp_path / "bad.toml").write_text("format = 1\nextends = 'town'\ntiks = 3\n")
    printed = subprocess.run([POPULACE, "run", "bad.toml"], capture_output=True, text=True).stderr
    with pytest.raises(populace.BadInput) as caught:
        populace.run("bad.toml")
    assert f"error: {caught.value}\n" == printed and "did you mean `ticks`" in printed
    for message, mistake in {
        "invalid value '-3' for '--agents": lambda: populace.run("town", agents=-3),
        "the world `--help`": lambda: populace.run("--help"),
        "cannot hold the value None": lambda: populace.run("town", set={"ticks": None}),
        "never overwritten": lambda: populace.run("town", out=town.path),
        "is not a run": lambda: populace.open(tmp_path),
        "is an experiment": lambda: populace.open(ROOT / "tests/released/0.1.0/feast"),
        "nearest: 7 and 14": lambda: town.graph(8),
        "no table `event`": lambda: town.pandas("event"),
        "no agent `Nobody`": lambda: town.life("Nobody"),
        "no column `mod`; there are: agent": lambda: town.plot.by("mod", "age"),
        "`goal` is not a number": lambda: town.plot.by("goal", "age"),
        "no metric `gin`": lambda: town.plot.metrics("gin"),
        "no question with options `seek`": lambda: town.plot.choices("seek"),
        "no audits": town.plot.student,
    }.items():
        with pytest.raises(populace.BadInput, match=message):
            mistake()
    with pytest.raises(populace.PopulaceError, match="cannot write") as caught:
        populace.run("town", out="bad.toml/run")
    assert not isinstance(caught.value, populace.BadInput)


def test_a_damaged_or_newer_run_is_refused(town, tmp_path):
    copy = shutil.copytree(town.path, tmp_path / "copy")
    (copy / "ties/part-000001.parquet").write_bytes(b"PAR1")
    with pytest.raises(populace.BadInput, match="part-000001.parquet is missing or altered"):
        populace.open(copy).graph()
    text = (copy / "manifest.json").read_text()
    for message, spoiled in {
        "has format 3": text.replace('"format": 2', '"format": 3'),
        "is damaged: JSON": text[:200],
        "is damaged: TypeError": "[]",
        "does not list the parts": text.replace('"part-000001', '"../part-000001'),
    }.items():
        (copy / "manifest.json").write_text(spoiled)
        with pytest.raises(populace.BadInput, match=message):
            populace.open(copy)


def test_settings_and_frames_reach_the_world_as_they_are(town):
    setting = 'It is "1999".\n\\ 😀'
    changes = {"setting": setting, "mind.focal": np.arange(2), "network.degree": np.int64(2)}
    people = {"name": ["-Ann", "Bo", "Cy"], "age": [30, 41, 52]}
    for frame in (pl.DataFrame(people), pd.DataFrame(people)):
        run = populace.run("town", people=frame, set=changes, mind="rules", ticks=1)
        assert run.people(0).select("name", "age").to_dict(as_series=False) == people
        assert run.life("-Ann")["agent"] == 0
    world = tomllib.loads((run.path / "world.toml").read_text())
    assert (world["setting"], world["mind"]["focal"]) == (setting, [0, 1])
    for frame in (pl.DataFrame, pd.DataFrame):
        ties = frame({"source": ["Bo"], "target": ["Cy"]})
        run = populace.run("rumour", people=frame(people), ties=ties, mind="rules", ticks=0)
        assert set(run.graph(0).edges) == {(1, 2), (2, 1)}


def test_a_resume_changes_no_frame_that_was_made_before_it(town):
    run = populace.run("town", agents=20, ticks=10, mind="rules")
    states = run.states
    db = run.duckdb()
    for tick, last in [(18, [14, 18]), (21, [14, 21])]:
        assert run.resume(tick).sampled_ticks() == [0, 7, *last]
        assert set(states.collect()["tick"]) == {0, 7, 10}
        assert db.sql("SELECT max(tick) FROM ties").fetchall() == [(10,)]


def test_a_society_that_died_out_is_empty_and_a_killed_run_is_not_running(town):
    run = populace.run(
        "town", agents=20, ticks=30, mind="rules", set={"life.dies_when": "tick > 9"}
    )
    assert (len(run.people()), len(run.graph()), len(run.people(7))) == (0, 0, 20)
    with pytest.raises(populace.BadInput, match="nobody is living"):
        run.plot.network()
    manifest = run.path / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"complete"', '"running"'))
    assert populace.open(run.path).status == "killed"


@pytest.mark.alone
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_run_opens_while_it_goes_and_stops_cleanly_with_its_notebook(tmp_path, stop):
    out = tmp_path / "run"
    script = (
        "import populace; populace.run('town', mind='rules', agents=50, ticks=10**7, "
        f"checkpoint_every=200, out={str(out)!r})"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as kernel:
        try:
            wait_for(lambda: is_past(out, 0))
            run = populace.open(out)
            tick = run.tick
            wait_for(lambda: is_past(out, tick + 2000))
            assert run.decisions.select(pl.max("tick")).collect().item() == tick
            assert run.status == "running" and run.summary()["in_use"]
            assert run.report().is_file()
        finally:
            kernel.send_signal(stop)
        log = kernel.communicate()[1].decode()
    wait_for(lambda: populace.open(out).status == "interrupted")
    assert "of 10000000" in log and ("resume()" in log) == (stop == signal.SIGINT)
    run.refresh()
    assert run.tick > tick and not run.summary()["in_use"]


def test_the_plots_draw_what_duckdb_counts(town, runs):
    def rows(query):
        return np.array(town.duckdb().sql(query).fetchall(), dtype=float)

    (gini,) = town.plot.metrics("gini")
    assert np.allclose(
        gini.lines[0].get_xydata(), rows("SELECT tick, value FROM metrics WHERE name = 'gini'")
    )
    mood, *_ = town.plot.life(5, "mood")
    assert np.allclose(
        mood.lines[0].get_xydata(), rows("SELECT tick, mood FROM states WHERE agent = 5")
    )

    means = "SELECT avg(mood) FROM states WHERE tick = 130 GROUP BY status ORDER BY status"
    assert np.allclose(town.plot.by("mood", "status").lines[0].get_xdata(), rows(means)[:, 0])
    halves = """SELECT avg(mood), avg((mood + comfort + company + esteem) / 4)
        FROM (SELECT *, ntile(2) OVER (ORDER BY mood) half FROM states WHERE tick = 0)
        GROUP BY half ORDER BY half"""
    drawn = town.plot.by(WELLBEING, "mood", at=0, groups=2).lines[0].get_xydata()
    assert np.allclose(drawn, rows(halves))

    living = len(town.people())
    for name in ("money", "goal"):
        bars = town.plot.distribution(name).containers[0].datavalues
        assert bars.sum() == living
    assert len(town.plot.network("age").collections[-1].get_offsets()) == living
    dots = town.plot.network("status").collections[1:]
    assert len(dots) > 1 and sum(len(group.get_offsets()) for group in dots) == living
    first = town.plot.choices("activity", periods=2).collections[0]
    share = f"""SELECT avg((choice = '{first.get_label()}')::int) FROM decisions
        WHERE question = 'activity' AND tick <= 65"""
    assert np.isclose(first.get_paths()[0].vertices[0, 1], rows(share)[0, 0])

    hybrid = populace.open(runs / "hybrid")
    errors = [
        question["student_error"]
        for question in hybrid.summary()["questions"]
        if question["audits"]
    ]
    drawn = [bar.get_width() for bar in hybrid.plot.student().patches][: len(errors)]
    assert errors and np.allclose(sorted(drawn), sorted(errors))
    assert "400 of 1,000 people" in populace.open(runs / "unstarted").plot.network().get_title()


def test_an_interview_and_a_survey_on_a_real_model_leave_the_run_alone(town, tmp_path):
    def contents():
        files = (path for path in town.path.rglob("*") if path.is_file())
        return {path: hashlib.md5(path.read_bytes()).digest() for path in files}

    before = contents()
    adult = town.people(63).filter(pl.col("age") > 30).row(0, named=True)
    talk = town.interview(adult["agent"], "How is work?", "Why?", at=63, model=MODEL)
    memories = town.memories.filter(pl.col("tick") <= 63, agent=adult["agent"]).collect()["text"]
    assert talk["answer"].null_count() == 0 and talk["answer"][0] in talk["prompt"][1]
    assert set(talk["memories"][0]) <= set(memories)
    # Tables have full names. A prompt has a surname only where two people share a first name.
    pattern = talk["memories"][0][0]
    for name in town.agents.collect()["name"]:
        pattern = pattern.replace(name, "{}( {})?".format(*name.split(" ", 1)))
    assert re.search(pattern, talk["prompt"][0])

    item = {"ask": "How do you feel?", "lead": "I feel", "scale": ["bad", "fine", "good"]}
    keys = "\n".join(f"{key} = {json.dumps(value)}" for key, value in item.items())
    (tmp_path / "q.toml").write_text(f"format = 1\ncalibrate = false\n[items.feel]\n{keys}")
    table = town.survey("q.toml", sample=3, model=MODEL)
    assert len(table) == 3 and np.allclose(table["probs"].list.sum(), 1)
    assert contents() == before

"""Tests a run's tables as pandas, Polars and DuckDB read them."""

import json
import re
import shutil
import subprocess

import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from conftest import POPULACE, ROOT, RUNS

from benchmarks.laws import connect

TABLES = """agents decisions calls events transfers utterances
    states ties memories rewards metrics places place_states visits""".split()


def manifest(run):
    return json.loads((run / "manifest.json").read_text())


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.parametrize("table", TABLES)
def test_every_reader_sees_every_row(runs, name, table):
    run = runs / name
    frames = [
        pd.read_parquet(run / table),
        pl.read_parquet(run / table),
        connect(run).table(table).df(),
    ]
    assert [len(frame) for frame in frames] == [manifest(run)["tables"][table]["rows"]] * 3
    assert len({tuple(frame.columns) for frame in frames}) == 1
    # The town's places have no stats.
    assert len(frames[0]) > 0 or name != "hybrid" or table == "place_states"


# Each query finds the rows that break a law.
LAWS = {
    "every decision has its event": """
        FROM decisions d WHERE NOT EXISTS (FROM events e WHERE e.decision = d.decision
            AND e.tick = d.tick AND e.actor = d.agent AND e.target IS NOT DISTINCT FROM d.other
            AND e.kind = CASE d.question
                WHEN 'seek' THEN 'seek' WHEN 'fancy' THEN 'court' ELSE d.choice END)""",
    "an event's decision exists": """
        FROM events e ANTI JOIN decisions d USING (decision, tick) WHERE decision IS NOT NULL""",
    "only what nobody chose lacks a decision": """
        FROM events WHERE decision IS NULL AND kind IN (SELECT unnest(options) FROM decisions
            UNION SELECT unnest(['seek', 'court', 'missed']))""",
    "decisions are numbered once": "SELECT decision FROM decisions GROUP BY 1 HAVING count(*) > 1",
    "the propensity is the pick's": """
        FROM decisions WHERE propensity IS DISTINCT FROM probs[list_position(options, choice)]
            OR abs(list_sum(probs) - 1) > 1e-4 OR len(probs) != len(options)""",
    "every seeker is answered or misses": """
        FROM events s WHERE kind = 'seek' AND 1 != (SELECT count(*) FROM events e
            WHERE e.tick = s.tick AND (e.kind = 'missed' AND e.decision = s.decision
                OR e.kind IN ('accept', 'decline') AND e.target = s.actor))""",
    "an utterance is a move that was chosen, or an open option's action": """
        FROM utterances u WHERE NOT EXISTS (FROM decisions d WHERE d.decision = u.decision
            AND d.choice = CASE u.question WHEN 'deed' THEN 'improvise' ELSE u.move END
            AND d.agent = u.speaker AND d.other IS NOT DISTINCT FROM u.listener)""",
    "words come from the model, after an action's lead": """
        FROM utterances u LEFT JOIN calls c USING (call)
        WHERE u.text IS NOT NULL AND NOT coalesce(contains(
            CASE u.question WHEN 'deed' THEN 'Today I will' ELSE '' END || c.text,
            u.text), false)""",
    "the model's decisions, and only they, have calls": """
        FROM decisions d LEFT JOIN calls c USING (call)
        WHERE (source = 'model') != coalesce(c.decision = d.decision, false)""",
    "an audit's error is the distance": """
        FROM calls c JOIN decisions d USING (decision) WHERE abs(student_error -
            list_sum([abs(p[1] - p[2]) FOR p IN list_zip(student_probs, probs)]) / 2) > 1e-5""",
    "ties are bounded, and never to oneself": """
        SELECT tick FROM ties GROUP BY tick, agent HAVING count(*) > 20 OR bool_or(agent = other)
            OR max(abs(affection)) > 100""",
    "events account for every tie": """
        SELECT 1 WHERE (SELECT count(*) FROM ties WHERE tick = (SELECT max(tick) FROM ties))
            != (SELECT count(*) FROM ties WHERE tick = 0)
            + (SELECT countif(kind = 'tie_formed') - countif(kind = 'tie_ended') FROM events)""",
}


@pytest.mark.parametrize("name", ["rules", "hybrid"])
@pytest.mark.parametrize("law", LAWS)
def test_law(runs, name, law):
    assert connect(runs / name).sql(LAWS[law]).limit(3).fetchall() == []


def test_states_and_ties_have_the_first_and_last_tick(runs):
    for table in ("states", "ties"):
        assert sorted(set(pl.read_parquet(runs / "hybrid" / table)["tick"])) == [0, 3, 6, 7, 9, 10]


def test_the_calls_add_up_to_the_tokens_spent(runs):
    calls = pl.read_parquet(runs / "hybrid/calls")
    assert calls["tokens"].sum() == manifest(runs / "hybrid")["model_tokens"] <= 14000
    purposes = {"panel", "lesson", "reading", "encoding", "audit", "choice", "speech", "verdict"}
    assert set(calls["purpose"]) == purposes


def test_the_manual_names_every_column(runs):
    manual = (ROOT / "docs/tables.md").read_text()
    for table in TABLES:
        section = manual.split(f"### `{table}`")[1].split("\n#")[0]
        columns = pl.read_parquet(runs / "rules" / table).columns
        assert set(columns) <= set(re.findall(r"`(\w+)`", section)), table


def test_the_manuals_examples_run(runs):
    manual = (ROOT / "docs/tables.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert examples
    for example in examples:
        exec(example.replace("runs/town-1", str(runs / "hybrid")), {})


def replay(run):
    ended = subprocess.run([POPULACE, "replay", run, "--json"], capture_output=True, text=True)
    report = json.loads(ended.stdout)
    assert ended.returncode == (0 if report["verified"] else 1)
    return report


@pytest.mark.parametrize("name", RUNS)
def test_a_run_replays_without_its_model(runs, name, tmp_path, monkeypatch):
    for cache in ("HF_HOME", "HF_HUB_CACHE", "POPULACE_CACHE"):
        monkeypatch.setenv(cache, str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert replay(runs / name)["verified"]


def from_tick_6(change):
    return lambda rows: pl.concat(
        [rows.filter(pl.col("tick") < 6), change(rows.filter(pl.col("tick") >= 6))]
    )


ALTERATIONS = {
    "events": (lambda rows: rows.with_columns(pl.col("amount") + 1), "column `amount`"),
    "rewards": (lambda rows: rows[1:], "rows, and the replay"),
    "metrics": (lambda rows: pl.concat([rows[:1], rows]), "has 7 rows, and the replay 6"),
    # This change is so slight that the picks, and so the tick's later prompts, stay the same.
    "calls": (
        lambda rows: rows.with_columns(pl.col("logprobs").list.eval(pl.element() * 1.00005)),
        "differs",
    ),
}


@pytest.mark.parametrize("table", ALTERATIONS)
def test_replay_names_the_first_tick_of_a_rewritten_part(runs, table, tmp_path):
    run = shutil.copytree(runs / "hybrid", tmp_path / "run")
    change, problem = ALTERATIONS[table]
    # Which ticks have scores depends on the model's last digits.
    scored = pl.read_parquet(run / "calls").drop_nulls("logprobs").filter(pl.col("tick") >= 6)
    first = scored["tick"].min() if table == "calls" else 6
    for part in (run / table).iterdir():
        pq.write_table(from_tick_6(change)(pl.read_parquet(part)).to_arrow(), part)
    report = replay(run)
    assert report["difference"]["tick"] == first and problem in report["difference"]["problem"]
    assert report["damage"] and all(f"/{table}/" in line for line in report["damage"])

"""Tests the town's map, week, names and orphans, in years with many deaths."""

import polars as pl
import populace
import pytest
from conftest import ROOT, command

from benchmarks.laws import connect


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    settings = {"life.dies_when": "age >= 18 and chance(0.004)", "sample_every": 30}
    out = tmp_path_factory.mktemp("town") / "run"
    flags = {"mind": "rules", "agents": 500, "ticks": 720, "progress": False}
    return populace.run("town", out=out, set=settings, **flags)


# Each query finds the rows that break a law.
LAWS = {
    "a household has one home": """
        SELECT 1 FROM states GROUP BY tick, household HAVING count(DISTINCT place_home) != 1""",
    "a home has one household": """
        SELECT 1 FROM states GROUP BY tick, place_home HAVING count(DISTINCT household) != 1""",
    "the employed have their employer's workplace": """
        FROM states s LEFT JOIN places p ON place = place_work
        WHERE employer IS DISTINCT FROM p.name""",
    "children of school age have a school": """
        FROM states WHERE (age BETWEEN 6 AND 17 AND place_school IS NULL)
            OR age > 18 AND place_school IS NOT NULL""",
    "children live with an adult": """
        SELECT 1 FROM states WHERE tick > 0 GROUP BY tick, household HAVING max(age) < 18""",
    "the living have distinct names": """
        SELECT 1 FROM states s JOIN agents USING (agent) GROUP BY tick, name HAVING count(*) > 1""",
    "a memory has the full name of the person that it names": """
        FROM memories m JOIN agents a ON a.agent = about
        WHERE kind = 'laughed' AND NOT contains(text, name)""",
    "nobody gossips about those who are gone": """
        FROM memories m JOIN events gone ON gone.actor = about
        WHERE gone.kind IN ('death', 'departure') AND m.tick > gone.tick AND teller IS NOT NULL""",
}


@pytest.mark.parametrize("law", LAWS)
def test_law(town, law):
    assert connect(town.path).sql(LAWS[law]).limit(3).fetchall() == []


def test_the_laws_had_cases(town):
    counts = dict(town.events.group_by("kind").len().collect().rows())
    assert counts["adopted"] >= 3 and counts["moved_home"] > 30 and counts["death"] > 100
    beliefs = town.memories.filter(pl.col("teller").is_not_null()).collect()
    assert len(beliefs) > 1000 and len(town.memories.filter(kind="laughed").collect()) > 1000


def test_the_employed_work_on_weekdays(town):
    days = town.decisions.filter(pl.col("options").list.contains("work"), question="activity")
    shares = days.group_by(weekend=(pl.col("tick") - 1) % 7 >= 5).agg(
        (pl.col("choice") == "work").mean()
    )
    shares = dict(shares.collect().rows())
    assert 0.75 < shares[False] < 0.9 and shares[True] < 0.35


def test_a_town_of_adults_has_jobs_for_them_and_names_that_suit_them(tmp_path):
    rows = [f"{18 + row % 47},{['Female', 'M'][row % 2]}" for row in range(600)]
    (tmp_path / "adults.csv").write_text("\n".join(["age,sex", *rows]))
    flags = {"mind": "rules", "ticks": 90, "progress": False}
    town = populace.run("town", people=tmp_path / "adults.csv", out=tmp_path / "run", **flags)
    assert town.metrics.filter(name="unemployment").collect()["value"].max() < 0.12
    lines = (ROOT / "data/first_names.txt").read_text().splitlines()
    marks = dict(line.partition(" ")[::2] for line in lines)
    founders = town.agents.filter(arrived=0).select("name", "sex").collect().rows()
    found = {(sex, marks[name.split()[0]]) for name, sex in founders if marks[name.split()[0]]}
    assert found == {("Female", "female"), ("M", "male")}


def test_names_follow_coded_sexes_only_by_a_list(tmp_path):
    (tmp_path / "coded.csv").write_text("age,sex\n" + "30,1\n40,2\n" * 10)
    line = ["check", "town", "--people", tmp_path / "coded.csv"]
    assert "first names cannot follow `sex`" in command(*line).stdout
    lists = {"population.first_names_for": {"1": ["Bob"], "2": ["Ann"]}}
    flags = {"mind": "rules", "ticks": 0, "progress": False, "set": lists}
    town = populace.run("town", people=tmp_path / "coded.csv", out=tmp_path / "run", **flags)
    people = town.agents.select("name", "sex").collect().rows()
    assert {(name.split()[0], sex) for name, sex in people} == {("Bob", 1), ("Ann", 2)}


@pytest.mark.parametrize(("friend", "shown"), [("Ann Lee", "Ann Lee"), ("Bo Lee", "Bo")])
def test_a_prompt_tells_namesakes_apart(tmp_path, friend, shown):
    (tmp_path / "w.toml").write_text(f"""format = 1
        name = "w"
        ticks = 2
        population.cast = {{ "Ann Moss" = {{}}, "{friend}" = {{}} }}
        network.ties = [{{ between = ["Ann Moss", "{friend}"] }}]
        memory.kinds.met = {{ text = "You met {{other.first_name}}.", importance = 0.5 }}
        events.meeting = {{ every = 1, with = "tie", effects = ["remember('met')"] }}
        [choices.day]
        ask = "What now?"
        lead = "I will"
        recall = 1
        options = {{ work.text = "work", rest.text = "rest" }}""")
    done = command("check", tmp_path / "w.toml", "--prompt", "Ann Moss")
    assert f"You met {shown}." in done.stdout, done.stderr

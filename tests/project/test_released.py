"""What each release stored, and the names that it had, must work in this version.

Never edit tests/released/: docs/compatibility.md says what to do when one of these fails.
"""

import json
import shutil

import polars as pl
import populace
import pytest
import xxhash
from conftest import command
from freeze import EXPORT, MODEL, MORE, RELEASED, RUNS, call, checksum, exported, names, reserved

# Oldest first, each with the checksum of its folder.
RELEASES = {"0.1.0": "4815ce88763ebcf1"}
VERSIONS = list(RELEASES)
EXPECTED = {it: json.loads((RELEASED / it / "expected.json").read_text()) for it in VERSIONS}
each_version = pytest.mark.parametrize("version", VERSIONS)
each_run = pytest.mark.parametrize(
    ("version", "run"), [(version, run) for version in VERSIONS for run in EXPECTED[version]]
)


@pytest.fixture
def folder(version, tmp_path):
    return shutil.copytree(RELEASED / version, tmp_path, dirs_exist_ok=True)


def rewrite(run, change):
    manifest = json.loads((run / "manifest.json").read_text())
    change(manifest)
    (run / "manifest.json").write_text(json.dumps(manifest))


def test_what_was_released_is_as_it_was():
    assert {it.name: checksum(it) for it in RELEASED.glob("[0-9]*")} == RELEASES
    assert set(EXPECTED[VERSIONS[-1]]) == set(RUNS)


@each_run
def test_a_run_opens_reports_exports_and_replays(folder, version, run):
    opened, expected = populace.open(folder / "runs" / run), EXPECTED[version][run]
    for name, table in opened.manifest["tables"].items():
        assert opened.table(name).collect().height == table["rows"]
    assert opened.summary()["events"] == expected["events"]
    assert opened.life(0)["name"] == opened.agents.collect()["name"][0]
    assert "warning" not in call(f"report runs/{run}", folder, run)[1]
    graph = call(f"export runs/{run} --format graphml --out ties.graphml", folder)[0]
    assert graph["ties"] == opened.graph().number_of_edges()
    assert expected["export"] is None or exported(run, folder) == expected["export"]
    assert call(f"replay runs/{run}", folder, run)[0]["verified"]


@each_run
@pytest.mark.parametrize("start", ["snapshot", "seed"])
def test_a_run_resumes(folder, version, run, start):
    before = populace.open(folder / "runs" / run)
    if start == "seed":
        shutil.rmtree(before.path / "snapshots")
    longer, log = call(f"resume runs/{run} --ticks {before.tick + MORE}", folder, run)
    assert ("trying from tick" in log) == (start == "seed")
    assert (longer["status"], longer["tick"]) == ("complete", before.tick + MORE)
    assert EXPECTED[version][run]["extended"] in (None, longer["digest"])
    assert call(f"replay runs/{run}", folder, run)[0]["verified"]


@each_version
def test_its_worlds_students_and_experiment_are_still_of_use(folder):
    for run in ("hamlet", "feed", "town"):
        old = populace.open(folder / "runs" / run)
        again = populace.run(old.path / "world.toml", out=folder / run, ticks=old.tick)
        assert again.decisions.collect().equals(old.decisions.collect())
    new = populace.run(folder / "hamlet.toml", out=folder / "new")
    assert new.people().equals(populace.open(folder / "runs/hamlet").people())

    line = f"run pond.toml --model {MODEL} --budget 0 --students runs/hybrid --out reused"
    summary, log = call(line, folder)
    assert "warning" not in log
    assert [list(it["sources"]) for it in summary["questions"]] == [["student"]] * 3

    assert populace.Experiment(folder / "feast").status == "interrupted"
    found = populace.experiment(folder / "feast")
    assert found.status == "complete" and found.effects.filter(arm="feast")["effect"][0] > 0


def never_valid():
    """Yields the keys that 0.1.0's schema listed for every role, though loading refused them."""
    encounter_step = ("name linked", "base when amount ends")
    # Of the keys that depend on the role, these are those of its question and of its options.
    accepted = {
        "choices.*": ("when every on with linked scene", "base when amount direction"),
        "encounters.*.seek": ("name when every on linked known strangers salience pool", "amount"),
        **{f"encounters.*.{step}": encounter_step for step in ("accept", "keep", "together")},
        "conversations.*": ("linked turns scene", "base when amount audience ends direction"),
        "games.*.steps.*": (
            "name when linked among turns in_turn each elects then scene",
            "base when amount audience ends direction",
        ),
        "claims.*.tell": ("name when linked scene", "base when amount ends direction"),
        "claims.*.hear": ("name when linked scene", "base when amount direction"),
        "feed.read": ("name when linked scene", "base when does ends direction"),
        "feed.write": ("name when scene", "base when does direction"),
    }
    for level, suffix in enumerate(["", ".options.*"]):
        by_role = {role: set(keys[level].split()) for role, keys in accepted.items()}
        every_key = set().union(*by_role.values())
        for role, own in by_role.items():
            yield from (f"key .{role}{suffix}.{key}" for key in every_key - own)


@each_version
def test_no_name_has_gone(folder):
    released = set((folder / "names.txt").read_text().splitlines())
    sorts = {"flag", "key", "value", "word", "world", "json", "manifest", "column", "python"}
    assert {it.split()[0] for it in released} == sorts | {"variable"}
    assert sorted(released - set(never_valid()) - names(folder)) == []
    assert reserved() <= set((folder / "reserved.txt").read_text().split())


@pytest.mark.parametrize("version", VERSIONS[:1])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"populace": "999.0.0"}, "was written by populace 999.0.0, and this is"),
        ({"format": 99, "tables": "in another shape"}, "has format 99"),
    ],
)
def test_a_later_versions_work_is_refused_and_left_alone(folder, change, message):
    rewrite(folder / "runs/hamlet", lambda its: its.update(change))
    design = folder / "feast/design.json"
    design.write_text(json.dumps(json.loads(design.read_text()) | change))
    before = (folder / "runs/hamlet/manifest.json").read_bytes()
    for line in [
        *(f"{it} runs/hamlet" for it in ("show", "report", "replay", "resume")),
        "export runs/hamlet --out data",
        "fork runs/hamlet --at 1 --out fork",
        "interview runs/hamlet 0 --ask Why?",
        "experiment feast",
    ]:
        done = command(*line.split(), cwd=folder)
        assert done.returncode == 2 and message in done.stderr and "upgrade" in done.stderr, line
    assert (folder / "runs/hamlet/manifest.json").read_bytes() == before


@pytest.mark.parametrize("version", VERSIONS[:1])
def test_an_experiment_that_a_later_version_went_on_with_is_refused(folder):
    rewrite(folder / "feast/runs/control/seed-1", lambda its: its.update(populace="999.0.0"))
    before = checksum(folder / "feast")
    for line in ("show feast", "experiment feast", "experiment feast --only runs/control/seed-1"):
        done = command(*line.split(), cwd=folder)
        assert done.returncode == 2 and "written by populace 999.0.0" in done.stderr, line
    assert checksum(folder / "feast") == before


@pytest.mark.parametrize("version", VERSIONS[:1])
def test_after_a_corrected_rule_a_run_opens_and_goes_on_but_is_never_recomputed_wrongly(folder):
    # An earlier version ran it, and from tick 6 on this one pays otherwise.
    run = folder / "runs/hamlet"
    for path in (run / "inputs/world-0.toml", run / "world.toml"):
        text = path.read_text().replace("pay(2)", "pay(2 + (tick > 5))").encode()
        path.write_bytes(text)

    def change(its):
        its.update(populace="0.0.1", writers=[{"after": 0, "populace": "0.0.1"}])
        its["legs"][0]["world"].update(bytes=len(text), xxh3=xxhash.xxh3_128_hexdigest(text))

    rewrite(run, change)
    stored = populace.open(run).transfers.collect()
    first = stored.filter(pl.col("tick") > 5, kind="give")["tick"].min()
    assert first < 8
    excuse = "populace 0.0.1 ran that tick, and a rule may have been corrected"

    replayed = command("replay", run)
    assert replayed.returncode == 1 and f"first differs at tick {first}" in replayed.stdout
    assert excuse in replayed.stdout
    for line in [
        "fork runs/hamlet --at 7 --out late",
        "interview runs/hamlet 1 --at 7 --ask Why?",
        f"export runs/hamlet {EXPORT} --out data",
    ]:
        done = command(*line.split(), cwd=folder)
        assert done.returncode == 1 and f"at tick {first}" in done.stderr and excuse in done.stderr
    assert not [*folder.glob("late/*"), *folder.glob("data/*")]

    assert excuse in call("report runs/hamlet", folder)[1]
    assert call("fork runs/hamlet --at 5 --out early", folder)[0]["status"] == "complete"
    longer = populace.open(run).resume(12)
    assert longer.transfers.filter(pl.col("tick") <= 10).collect().equals(stored)
    writers = [tuple(it.values()) for it in longer.manifest["writers"]]
    assert writers == [(0, "0.0.1"), (10, longer.manifest["populace"])]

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
from freeze import MODEL, RELEASED, RUNS, call, checksum, names, reserved

# Oldest first, each with the checksum of its folder.
RELEASES = {"0.1.0": "4815ce88763ebcf1"}
VERSIONS = list(RELEASES)
EXPECTED = {name: json.loads((RELEASED / name / "expected.json").read_text()) for name in VERSIONS}
# The ticks that each run is extended by.
MORE = 2
EXPORT = (
    f"--format transitions --source model,student,rules,external --test-share 0 --model {MODEL}"
)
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
    assert {path.name: checksum(path) for path in RELEASED.glob("[0-9]*")} == RELEASES
    assert set(EXPECTED[VERSIONS[-1]]) == set(RUNS)


def rewrite_world(run, old, new):
    """Edits the world that a run used, as if this version's rules or minds were other ones."""
    text = (run / "inputs/world-0.toml").read_text()
    assert old in text
    data = text.replace(old, new, 1).encode()
    for path in (run / "inputs/world-0.toml", run / "world.toml"):
        path.write_bytes(data)

    def change(manifest):
        manifest.update(populace="0.0.1", writers=[{"after": 0, "populace": "0.0.1"}])
        manifest["legs"][0]["world"].update(bytes=len(data), xxh3=xxhash.xxh3_128_hexdigest(data))

    rewrite(run, change)


@each_run
def test_a_run_opens_reports_and_exports(folder, version, run):
    opened = populace.open(folder / "runs" / run)
    for name, table in opened.manifest["tables"].items():
        assert opened.table(name).collect().height == table["rows"]
    assert opened.summary()["events"] == EXPECTED[version][run]["events"]
    assert opened.life(0)["name"] == opened.agents.collect()["name"][0]
    assert "warning" not in call(f"report runs/{run}", folder, run)[1]
    graph = call(f"export runs/{run} --format graphml --out ties.graphml", folder)[0]
    assert graph["ties"] == opened.graph().number_of_edges()
    if opened.manifest["tables"]["rewards"]["rows"]:
        call(f"export runs/{run} {EXPORT} --out data", folder, run)
        rows = pl.read_parquet(folder / "data/train.parquet").select("decision", "agent", "choice")
        stored = opened.decisions.select(rows.columns).collect()
        assert rows.height > 0 and set(rows.rows()) <= set(stored.rows())


@each_run
def test_a_run_resumes_alike_from_its_snapshot_and_from_its_seed(folder, version, run):
    shutil.copytree(folder / "runs" / run, folder / "bare", ignore=shutil.ignore_patterns("tick-*"))
    last = populace.open(folder / "bare").tick + MORE
    migrated, log = call(f"resume runs/{run} --ticks {last}", folder, run)
    assert "trying from tick" not in log
    assert (migrated["status"], migrated["tick"]) == ("complete", last)
    recomputed, log = call(f"resume bare --ticks {last}", folder, run)
    assert "trying from tick" in log
    if "in a new leg" not in log:
        for summary in (migrated, recomputed):
            del summary["out"], summary["seconds"]
        assert migrated == recomputed


@each_version
def test_its_worlds_students_and_experiment_are_still_of_use(folder):
    for run in ("hamlet", "feed", "town"):
        old = populace.open(folder / "runs" / run)
        again = populace.run(old.path / "world.toml", out=folder / run, ticks=old.tick)
        assert (again.status, again.tick) == ("complete", old.tick)
    new = populace.run(folder / "hamlet.toml", out=folder / "new")
    names = populace.open(folder / "runs/hamlet").people()["name"].to_list()
    # The release gave a newborn the name of a living person, who is now told apart by an initial.
    assert names[8] == names[16] == "Sophia Quinn"
    assert new.people()["name"].to_list() == [*names[:16], "Sophia A. Quinn", *names[17:]]

    line = f"run pond.toml --model {MODEL} --budget 0 --students runs/hybrid --out reused"
    summary, log = call(line, folder)
    assert "warning" not in log
    assert [list(question["sources"]) for question in summary["questions"]] == [["student"]] * 3

    # An experiment's students cannot be trained again, so the rules must not stand in unnoticed.
    line = f"run dictator --mind hybrid --model {MODEL} --students feast --out unfit"
    refused = command(*line.split(), cwd=folder)
    assert refused.returncode == 2 and "none was taught a question" in refused.stderr

    assert populace.Experiment(folder / "feast").status == "interrupted"
    assert "report.html" not in command("show", folder / "feast").stdout
    found = populace.experiment(folder / "feast")
    assert found.status == "complete" and found.effects.filter(arm="feast")["effect"][0] > 0


@pytest.mark.parametrize("version", VERSIONS[:1])
def test_a_run_that_filled_gaps_goes_on_doing_so_and_a_new_one_does_not(folder):
    run = folder / "runs/hamlet"
    rewrite_world(run, '"treated.stipend"', '"treated.stipend or survey_weight * 2 < 0"')
    _, log = call("resume runs/hamlet --ticks 30", folder, "hamlet")
    agents = pl.read_parquet(run / "agents")
    assert "still take other people's values" in log and agents["side"].null_count() == 0
    assert "sampled" not in agents.columns and populace.open(run).manifest["format"] == 1

    refused = command("run", run / "world.toml", "--out", folder / "new")
    assert refused.returncode == 2 and "population.fill.survey_weight" in refused.stderr
    new = populace.run(
        run / "world.toml", out=folder / "new", set={"population.fill.survey_weight": 1}
    )
    assert new.agents.collect()["side"].null_count() > 0 and new.manifest["format"] == 2


# The changelog has the upgrade step for each of these.
CHANGED = {
    "flag export --baseline by default start",
    "flag export --horizon by default 0",
    "flag export --rollouts by default 32",
    "flag export --source by default model",
}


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
    assert {name.split()[0] for name in released} == sorts | {"variable"}
    assert sorted(released - CHANGED - set(never_valid()) - names(folder)) == []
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
    rewrite(folder / "runs/hamlet", lambda manifest: manifest.update(change))
    design = folder / "feast/design.json"
    design.write_text(json.dumps(json.loads(design.read_text()) | change))
    before = (folder / "runs/hamlet/manifest.json").read_bytes()
    for line in [
        *(f"{verb} runs/hamlet" for verb in ("show", "report", "replay", "resume")),
        "export runs/hamlet --out data",
        "fork runs/hamlet --at 1 --out fork",
        "interview runs/hamlet 0 --ask Why?",
        "experiment feast",
    ]:
        done = command(*line.split(), cwd=folder)
        assert done.returncode == 2 and message in done.stderr and "upgrade" in done.stderr, line
    assert (folder / "runs/hamlet/manifest.json").read_bytes() == before


@pytest.mark.parametrize("version", VERSIONS[:1])
def test_a_snapshot_of_a_later_format_is_refused_and_never_deleted(folder):
    run = folder / "runs/hamlet"
    body = b"populace snapshot\n" + (99).to_bytes(4, "little")
    data = body + xxhash.xxh3_128_intdigest(body).to_bytes(16, "little")
    snapshot = max((run / "snapshots").iterdir())
    snapshot.write_bytes(data)
    record = {"bytes": len(data), "xxh3": xxhash.xxh3_128_hexdigest(data)}
    rewrite(run, lambda manifest: manifest["snapshots"][-1].update(record))
    done = command("resume", run, "--ticks", "12")
    assert done.returncode == 2 and "has format 99" in done.stderr
    assert snapshot.read_bytes() == data


@pytest.mark.parametrize("version", VERSIONS[:1])
def test_an_experiment_that_a_later_version_went_on_with_is_refused(folder):
    rewrite(
        folder / "feast/runs/control/seed-1", lambda manifest: manifest.update(populace="999.0.0")
    )
    before = checksum(folder / "feast")
    for line in ("show feast", "experiment feast", "experiment feast --only runs/control/seed-1"):
        done = command(*line.split(), cwd=folder)
        assert done.returncode == 2 and "written by populace 999.0.0" in done.stderr, line
    assert checksum(folder / "feast") == before


@pytest.mark.parametrize("version", VERSIONS[:1])
def test_after_a_corrected_rule_a_run_opens_and_goes_on_but_is_never_recomputed_wrongly(folder):
    # An earlier version ran it, and from tick 6 on this one pays otherwise.
    run = folder / "runs/hamlet"
    rewrite_world(run, "pay(2)", "pay(2 + (tick > 5))")
    stored = populace.open(run).transfers.collect()
    first = stored.filter(pl.col("tick") > 5, kind="give")["tick"].min()
    assert first < 8
    excuse = "populace 0.0.1 ran that tick, and a rule or a mind may have changed"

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
    forked, log = call("fork runs/hamlet --at 5 --out early", folder)
    assert forked["status"] == "complete" and "populace 0.0.1 ran the parent after tick 5" in log
    call("resume runs/hamlet --ticks 40 --checkpoint-every 1", folder)
    longer = populace.open(run)
    # No version can compute tick 10 again, so its snapshot outlasts the thinning.
    assert 10 in [snapshot["tick"] for snapshot in longer.manifest["snapshots"]]
    assert longer.transfers.filter(pl.col("tick") <= 10).collect().equals(stored)
    writers = [tuple(writer.values()) for writer in longer.manifest["writers"]]
    assert writers == [(0, "0.0.1"), (10, longer.manifest["populace"])]


@pytest.mark.parametrize("version", VERSIONS[:1])
def test_after_a_change_to_the_mind_only_replay_needs_the_old_version(folder):
    # With another size of panel, the mind asks for calls that the run never made.
    run = folder / "runs/hybrid"
    rewrite_world(run, "panel = 4", "panel = 5")
    stored = populace.open(run).decisions.collect()
    replayed = command("replay", run)
    assert replayed.returncode == 1 and "populace 0.0.1 ran that tick" in replayed.stdout

    for at in (1, 3):
        forked, log = call(f"fork runs/hybrid --at {at} --out fork-{at}", folder)
        assert forked["status"] == "complete" and (at > 1 or "in a new leg" in log)
        assert forked["model_tokens"] <= forked["budget"] == 1500
        decisions = populace.open(folder / f"fork-{at}").decisions.collect()
        assert decisions.filter(pl.col("tick") <= at).equals(stored.filter(pl.col("tick") <= at))
        assert "rules" not in decisions["source"]
    # The fork has its own copy of the students that it took, and the rest of the parent's budget.
    assert populace.open(folder / "fork-1").manifest["snapshots"][0]["tick"] == 1
    longer = call(f"resume fork-1 --ticks {populace.open(run).tick + 4}", folder)[0]
    assert longer["model_tokens"] <= longer["budget"] == 1500
    assert "cannot follow" in call("fork runs/hybrid --at 1 --budget 900 --out changed", folder)[1]

    assert call("interview runs/hybrid 0 --at 1 --ask Why?", folder)[0]["replies"][0]["answer"]
    line = "survey runs/hybrid questions.toml --at 1 --sample 2 --out answers.parquet"
    assert call(line, folder)[0]["sample"] == 2
    assert "warning" not in call("report runs/hybrid", folder)[1]
    for flags in ("transitions", "grpo --rollouts 4"):
        line = f"export runs/hybrid --source student --format {flags} --out {flags.split()[0]}"
        exported = call(line, folder)[0]
        assert exported["train"] > 0
        assert ("cannot follow" in str(exported["notes"])) == ("rollouts" in flags)

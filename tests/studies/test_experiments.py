"""Tests `populace experiment` on one machine."""

import json
import signal
import subprocess
import time

import polars as pl
import populace
import pytest
from conftest import MODEL, POND, POPULACE, command
from fake_server import Server
from polars.testing import assert_frame_equal
from scipy import stats

START = f"format = 1\nworld = '{POND}'\nwarm_up = 3\nticks = 8\nseeds = 3\n"
GIFT = "interventions.gift = { share = 0.3, effects = ['energy += normal(20, 10)'] }\n"
ARMS = f"[arms.control]\n[arms.same]\n[arms.gift]\n{GIFT}"
AFRESH = START.replace("warm_up = 3", "")
DOSE = "set.params.dose = 0\nset.interventions.x.effects = ['boldness += dose']\n"
EARLY = DOSE + "set.interventions.x.at = 2\n"
ASKED = "[arms.{}.choices.more]\nask = '{}'\nlead = 'I'\ncues = {}\n"
ASKED += "options = {{ swim.text = 'swim', rest.text = 'rest' }}\n"


def written(folder, text):
    (folder / "trial.toml").write_text(text)
    return folder / "trial.toml"


def run(folder, text, **flags):
    flags = {"out": folder / "out", "mind": "rules", "progress": False} | flags
    return populace.experiment(written(folder, text), **flags)


def test_an_experiment_takes_a_file_of_people_and_is_plotted(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    (tmp_path / "here/three.csv").write_text("name\nAda Moss\nBen Reed\nCy Hart\n")
    found = run(tmp_path, START + ARMS + "[outcomes.mean_energy]", people="three.csv")
    assert found.run("gift", 1).people()["name"].to_list() == ["Ada Moss", "Ben Reed", "Cy Hart"]
    effects = found.effects.drop_nulls("effect").reverse()
    axes = found.plot.effects("mean_energy")
    assert list(axes.lines[-1].get_xdata()) == effects["effect"].to_list()
    assert [label.get_text() for label in axes.get_yticklabels()] == effects["label"].to_list()
    ends = [line.get_ydata()[-1] for line in found.plot.metric("mean_energy").lines]
    assert ends == pytest.approx(found.effects["mean"].to_list())
    with pytest.raises(populace.BadInput, match="is an experiment, and this needs a run"):
        populace.export(found.path, out=tmp_path / "data", format="sft")


def test_effects_are_paired_and_replicates_differ_and_repeat(tmp_path):
    outcomes = "[outcomes]\nearly = { metric = 'mean_energy', statistic = 'mean', to = 5 }\n"
    outcomes += "mean_energy = {}"
    found = run(tmp_path, START + ARMS + outcomes, jobs=2)
    again = run(
        tmp_path,
        START + ARMS + outcomes,
        out=tmp_path / "again",
        jobs=1,
        threads=3,
        checkpoint_every=2,
    )
    assert_frame_equal(found.outcomes, again.outcomes)
    assert found.status == "complete" and found.runs.filter(arm="control")["digest"].n_unique() == 3
    same = found.effects.filter(arm="same")
    assert same.select("effect", "low", "high").rows() == [(0, 0, 0)] * 2
    assert found.warnings == [
        "the arm `same` has exactly its baseline's rows, so it changed nothing"
    ]

    def early(arm):
        metrics = (
            found.run(arm, seed).metrics.filter(pl.col("tick").is_in([4, 5])) for seed in (1, 2, 3)
        )
        return [rows.collect()["value"].mean() for rows in metrics]

    expected = stats.ttest_rel(early("gift"), early("control")).confidence_interval()
    effect = found.effects.filter(arm="gift", outcome="early").row(0, named=True)
    assert (effect["low"], effect["high"]) == pytest.approx(tuple(expected)) and effect[
        "effect"
    ] > 0
    assert found.outcomes.filter(arm="gift", outcome="early")["value"].to_list() == pytest.approx(
        early("gift")
    )
    assert command("replay", found.run("gift", 2).path).returncode == 0
    plain = populace.run(
        POND, out=tmp_path / "plain", mind="rules", seed=2, ticks=8, progress=False
    )
    assert plain.manifest["digest"] == found.run("control", 2).manifest["digest"]


def test_a_grid_becomes_columns_and_each_point_has_its_own_baseline(tmp_path):
    text = """format = 1\nworld = 'rumour'\nticks = 3\nseeds = 2\nset.population.size = 60\n"""
    grid = "[grid]\nseeds = [1, 4]\nnetwork.degree = [4]\nseeding = ['hubs', 'random']\n"
    alone = run(tmp_path, text + grid)
    assert alone.outcomes.columns[:5] == ["arm", "seeds", "network.degree", "seeding", "label"]
    assert alone.outcomes.schema["seeds"] == pl.Int64 and alone.outcomes["run"].n_unique() == 8
    assert alone.effects["baseline"].drop_nulls().n_unique() == 1
    both = run(tmp_path, text + grid + "[arms.a]\n[arms.b]\nsway = 3", out=tmp_path / "both")
    effects = both.effects.drop_nulls("baseline")
    assert (
        len(effects) == 16
        and (effects["baseline"].str.slice(1) == effects["label"].str.slice(1)).all()
    )
    assert "seeds = 4" in (both.path / "runs/b-3/seed-1/world.toml").read_text()


APART = """[set]
encounters.visit.seek.when = "false"
cues.rich = { when = "remembers('paid')", text = "I am rich." }
memory.kinds.paid = { text = "You were paid.", importance = 1, half_life = 100 }
choices.activity.cues = ["bold", "tired", "rich"]
metrics.swims = { value = "activity == 'swim'" }
[arms.control]
[arms.same]
[arms.paid]
interventions.pay = { share = 0.1, effects = ["remember('paid')"] }
"""


def test_a_question_that_no_run_audits_gets_one_warning(tmp_path):
    with Server() as server:
        text = START + "audit_budget = 0\n" + APART
        found = run(tmp_path, text, mind="hybrid", model=server.url, budget=4000, seeds=2)
    assert sum("the student's error is unknown on `" in warning for warning in found.warnings) == 1


@pytest.mark.parametrize("is_real", [False, True])
def test_under_hybrid_the_untreated_live_the_same_life(is_real, tmp_path):
    with Server() as server:
        budget, model = (900, MODEL) if is_real else (4000, server.url)
        text = START + f"audit_budget = {150 if is_real else 500}\n" + APART
        found = run(tmp_path, text, mind="hybrid", model=model, budget=budget, seeds=2)
    assert found.status == "complete", found.runs["error"]
    assert found.effects.filter(arm="same").select("effect", "low", "high").unique().rows() == [
        (0, 0, 0)
    ]
    control = found.run("control", 1)
    paid = found.run("paid", 1)
    treated = paid.events.filter(kind="pay").collect()["actor"].to_list()
    for table in ("decisions", "states"):
        untreated = ~pl.col("agent").is_in(treated)
        assert_frame_equal(
            control.table(table).filter(untreated), paid.table(table).filter(untreated)
        )
    assert len(treated) == 3 and paid.decisions.collect()["source"].unique().to_list() == [
        "student"
    ]
    assert paid.calls.collect()["purpose"].unique().to_list() == ["audit"]
    assert found.effects["audits"].min() > 0 and found.effects["student_error"].max() < 0.3
    assert not any("error is unknown" in warning for warning in found.warnings)
    shown = " ".join(command("show", found.path).stdout.split())
    assert "the luck of teaching" in shown and "Calibration moved its own answers" in shown
    assert command("replay", paid.path).returncode == 0
    # The cue arises only in one arm, and after the warm-up.
    lessons = pl.read_parquet(found.path / "teaching.parquet").filter(
        pl.col("prompt").str.contains("I am rich")
    )
    assert lessons["purpose"].unique().to_list() == ["lesson"]
    if not is_real:
        swim = pl.col("probs").list.first()
        rich = [
            arm.decisions.filter(pl.col("agent").is_in(treated), tick=4) for arm in (control, paid)
        ]
        before, after = (
            rows.select((swim / (1 - swim)).log()).collect().to_series() for rows in rich
        )
        assert (after - before - 3).abs().max() < 0.5


CUE = "cues.rich = { when = 'true', text = 'I am rich.' }\n"
CUE += "choices.activity.cues = ['bold', 'tired', 'rich']"


@pytest.mark.parametrize("change", ["setting = 'All are rich.'", CUE])
def test_an_arms_text_has_the_same_effect_under_hybrid_as_under_model(change, tmp_path):
    text = AFRESH + f"[arms.plain]\n[arms.rich]\n{change}"
    with Server() as server:
        flags = {"model": server.url, "seeds": 2, "agents": 40, "ticks": 3}
        flags["set"] = {"mind.speech": 0, "encounters.visit.seek.when": False}
        hybrid = run(tmp_path, text, mind="hybrid", budget=12000, **flags)
        model = run(tmp_path, text, mind="model", out=tmp_path / "model", **flags)
    effect = model.effects["effect"][1]
    assert effect < -5 and hybrid.effects["effect"][1] == pytest.approx(effect, rel=0.15)
    assert abs(hybrid.effects["bias"][1]) < 0.15 * -effect and model.effects["bias"][1] is None
    assert model.run("rich", 1).calls.filter(purpose="panel").collect().is_empty()


def test_base_rates_are_not_taken_for_the_students_error(tmp_path):
    text = AFRESH + "[arms.plain]\n[arms.keen]\n"
    text += "base_rates.keen = { question = 'activity', factors = { swim = 0.05 } }"
    with Server() as server:
        flags = {"model": server.url, "seeds": 2, "agents": 40, "ticks": 3}
        flags["set"] = {"mind.speech": 0, "encounters.visit.seek.when": False}
        found = run(tmp_path, text, mind="hybrid", budget=12000, **flags)
    effect = found.effects.row(1, named=True)
    assert effect["effect"] > 10 and abs(effect["bias"]) < 0.1 * effect["effect"]
    keen = found.run("keen", 1)
    audits = keen.calls.filter(purpose="audit").select("decision", "student_probs")
    audits = audits.join(keen.decisions.filter(source="student"), "decision").collect()
    gaps = audits["student_probs"].explode() - audits["probs"].explode()
    assert len(audits) > 0 and gaps.abs().max() < 1e-5


def test_the_baseline_arm_is_the_reference_whatever_the_world_holds(tmp_path):
    arms = "[arms.plain]\nsetting = 'A pond.'\n[arms.rich]\nsetting = 'All are rich.'"
    with Server() as server:
        flags = {"mind": "model", "model": server.url, "seeds": 1, "agents": 10, "ticks": 2}
        effects = [
            run(tmp_path, f"{AFRESH}{shared}{arms}", out=tmp_path / name, **flags).effects
            for name, shared in {"a": "", "b": "set.setting = 'All are rich.'\n"}.items()
        ]
    assert_frame_equal(*effects)


def test_the_audits_show_the_bias_of_what_the_students_cannot_learn(tmp_path):
    # A student cannot see names, and with so few lessons it misjudges their mean effect.
    def by_name(before, word):
        return -4 + 4 * (word.strip() == "rest" and "Zed" in before and "rich" in before)

    text = AFRESH + "[arms.plain]\n[arms.rich]\nsetting = 'All are rich.'"
    names = {"population.first_names": ["Ada", "Zed"], "population.last_names": list("ABCDEFGH")}
    with Server(logprob=by_name) as server:
        flags = {"model": server.url, "seeds": 5, "agents": 60, "ticks": 2}
        flags["set"] = names | {"encounters.visit.seek.when": False, "mind.speech": 0}
        found = run(tmp_path, text, mind="hybrid", budget=1200, **flags)
        truth = run(tmp_path, text, mind="model", out=tmp_path / "model", **flags)
    errors = found.outcomes["value"] - truth.outcomes["value"]
    corrected = json.loads((found.path / "corrected.json").read_text())["values"]
    left = (
        pl.Series([corrected[name][0] for name in found.outcomes["run"]]) - truth.outcomes["value"]
    )
    assert left.abs().mean() < 0.6 * errors.abs().mean()
    effect = found.effects.row(1, named=True)
    assert effect["bias_low"] < effect["bias"] < effect["bias_high"]
    assert "students' bias" in command("show", found.path).stdout
    assert "students' bias" in found.report().read_text()


def test_a_small_group_is_given_no_bias(tmp_path):
    text = AFRESH + "set.metrics.bold = { value = 'energy', when = 'boldness > 1' }\n"
    text += "outcomes = { mean_energy = {}, bold = {} }\n"
    text += "[arms.plain]\n[arms.rich]\nsetting = 'All are rich.'"
    with Server() as server:
        found = run(tmp_path, text, mind="hybrid", model=server.url, budget=8000, agents=60)
    effects = found.effects.drop_nulls("effect")
    assert effects.drop_nulls("bias")["outcome"].to_list() == ["mean_energy"] and len(effects) == 2


def test_the_default_budget_teaches_every_wording_of_the_rarest_question(tmp_path):
    text = "format = 1\nworld = 'town'\nticks = 2\nseeds = 1\n"
    text += "[arms.plain]\n[arms.rich]\nsetting = 'All are rich.'"
    # Nothing is voiced, so the encoder is not loaded.
    settings = {"mind.encoder": str(tmp_path / "missing"), "mind.speech": 0}
    with Server() as server:
        found = run(tmp_path, text, mind="hybrid", model=server.url, agents=30, set=settings)
    assert not any("too small" in warning for warning in found.warnings)
    lessons = pl.read_parquet(found.path / "teaching.parquet").filter(purpose="lesson")
    assert (
        lessons.filter(pl.col("prompt").str.contains("All are rich"))["question"].n_unique() == 22
    )


def test_agents_invent_actions_in_an_experiment_and_in_its_corrected_runs(tmp_path):
    text = "format = 1\nworld = 'village'\nwarm_up = 2\nticks = 8\nseeds = 2\n"
    text += "set.stories.deed.repertoire = 100\nset.mind = { panel = 4, encoder = false }\n"
    text += "outcomes.ideas = { metric = 'deed.repertoire' }\n[arms.control]\n[arms.same]"
    with Server() as server:
        found = run(tmp_path, text, mind="hybrid", model=server.url, agents=40, budget=30000)
    assert found.effects.filter(arm="same")["effect"].to_list() == [0]
    control = found.run("control", 1)
    voiced = control.utterances.drop_nulls("text").collect()
    assert voiced["question"].unique().to_list() == ["deed"]
    assert voiced["tick"].min() <= 2 < voiced["tick"].max()
    audits = control.calls.filter(purpose="audit").collect()
    assert audits["tick"].min() > 2 and 0 < audits["tokens"].sum() <= 2000
    assert command("replay", control.path).returncode == 0
    corrected = json.loads((found.path / "corrected.json").read_text())["values"]
    for name, real in found.outcomes.select("run", "value").rows():
        assert real > 0 and corrected[name] == [real]
    assert not any("hear_talk" in warning for warning in found.warnings)


def test_each_wording_has_students_of_its_own(tmp_path):
    text = AFRESH + ASKED.format("a", "Go?", "[]") + ASKED.format("b", "You are rich. Go?", "[]")
    with Server() as server:
        found = run(tmp_path, text, mind="hybrid", model=server.url, budget=4000, seeds=1)
    for arm in "ab":
        audits = found.run(arm, 1).calls.filter(question="more").collect()
        assert len(audits) > 0 and audits["student_error"].max() < 0.05
        # The average answer is the arm's own, so its error is the spread of the arm's answers.
        swim = audits["student_probs"].list.first()
        spread = (swim - swim.mean()).abs().mean()
        assert audits["average_error"].mean() == pytest.approx(spread, abs=0.02)


def test_check_and_plan_take_an_experiment_and_write_nothing(tmp_path):
    trial = written(tmp_path, START + ARMS)
    checked = json.loads(command("check", trial, "--json", cwd=tmp_path).stdout)
    assert [label for label, _ in checked["arms"]] == ["control", "same", "gift"]
    planned = json.loads(command("plan", trial, "--mind", "rules", "--json", cwd=tmp_path).stdout)
    assert (planned["runs"], planned["model_tokens"]) == (9, 0) and planned["disk_bytes"] > 0
    assert [path.name for path in tmp_path.iterdir()] == ["trial.toml"]
    broken = "[arms.broken]\ninterventions.x = { at = 4, effects = ['energy = 1 / (tick - 4)'] }\n"
    failed = command("check", written(tmp_path, START + "[arms.control]\n" + broken))
    assert failed.returncode and "in the arm `broken`" in failed.stderr


def test_a_shared_intervention_waits_for_the_arms_and_marks_the_same_people(tmp_path):
    measure = "set.interventions.x.share = 0.5\n"
    measure += "set.metrics.b = { value = 'boldness', when = 'treated.x' }\n"
    found = run(
        tmp_path, START + DOSE + measure + "outcomes.b = {}\ngrid.dose = [0, 2, 5]", set={"dose": 1}
    )
    assert found.effects["effect"].to_list()[1:] == pytest.approx([2, 5])
    assert (
        "a flag sets `params.dose`, and an arm or the grid has its own value" in found.warnings[0]
    )


def test_a_restart_with_another_model_is_refused_and_the_same_one_may_move(tmp_path):
    flags = {"mind": "model", "agents": 4, "set": {"mind.calibrate": False}}
    text = START + "[arms.a]\n[arms.b]\n'stats.energy.max' = 50"
    with Server() as first, Server() as moved, Server(models=["large"]) as other:
        found = run(tmp_path, text, model=first.url, seeds=1, **flags)
        with pytest.raises(populace.BadInput, match="had another model: fake, by continuations"):
            run(tmp_path, text, model=other.url, seeds=1, **flags)
        assert "had another model" in command("experiment", found.path, "--model", other.url).stderr
        assert run(tmp_path, text, model=moved.url, seeds=2, **flags).status == "complete"
        assert "now left out" in run(tmp_path, text, model=moved.url, seeds=1, **flags).warnings[0]
    assert "Model: fake, by continuations." in found.report().read_text()
    assert "is an experiment, and no world" in command("run", tmp_path / "trial.toml").stderr


def test_a_failed_run_is_reported_and_a_restart_does_only_what_is_left(tmp_path):
    broken = "[arms.broken]\ninterventions.x = { at = 6, effects = ['energy = 1 / (tick - 6)'] }\n"
    found = run(tmp_path, START + "[arms.control]\n" + broken, seeds=2)
    failed = found.outcomes.filter(arm="broken")
    assert found.status == "failed" and failed["status"].to_list() == ["failed"] * 2
    assert (
        failed["value"].is_null().all()
        and failed["error"].str.contains("trial.toml:8: division by zero").all()
    )
    assert (
        "division by zero" in found.report().read_text()
        and "2 of the 4 runs failed" in found.warnings[0]
    )
    stamp = (found.path / "runs/control/seed-1/manifest.json").stat().st_mtime_ns
    more = run(tmp_path, START + "[arms.control]\n" + broken + "[arms.gift]\n" + GIFT)
    assert more.runs["status"].value_counts(sort=True).rows() == [("complete", 6), ("failed", 3)]
    assert (found.path / "runs/control/seed-1/manifest.json").stat().st_mtime_ns == stamp
    done = command("experiment", found.path)
    assert done.returncode == 1 and "runs/broken/seed-3: " in done.stdout
    with pytest.raises(populace.BadInput, match="had another arm `broken`"):
        run(tmp_path, START + "[arms.control]\n[arms.broken]\n[arms.gift]\n" + GIFT)


@pytest.mark.alone
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_experiment_that_is_stopped_and_moved_ends_as_an_unbroken_one(stop, tmp_path):
    text = START.replace("ticks = 8", "ticks = 150") + ARMS
    whole = run(tmp_path, text, agents=300, seeds=2)
    words = [
        "experiment",
        tmp_path / "trial.toml",
        "--mind=rules",
        "--agents=300",
        "--seeds=2",
        "--checkpoint-every=20",
    ]
    with subprocess.Popen(
        [POPULACE, *words, "--out", tmp_path / "cut"], stdout=subprocess.DEVNULL
    ) as process:
        while (
            process.poll() is None
            and not (tmp_path / "cut/runs/same/seed-1/manifest.json").exists()
        ):
            time.sleep(0.002)
        process.send_signal(stop)
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    moved = (tmp_path / "cut").rename(tmp_path / "moved")
    assert populace.Experiment(moved).status == "interrupted"
    assert_frame_equal(populace.experiment(moved, progress=False).outcomes, whole.outcomes)


def test_runs_can_be_done_one_by_one(tmp_path):
    whole = run(tmp_path, START + ARMS, seeds=1)
    words = [
        "experiment",
        tmp_path / "trial.toml",
        "--mind=rules",
        "--seeds=1",
        "--out",
        tmp_path / "steps",
    ]
    runs = json.loads(command(*words, "--prepare", "--json").stdout)["runs"]
    assert (
        "do that first"
        in command("experiment", tmp_path / "steps", "--only", runs[1]["run"]).stderr
    )
    for entry in runs:
        assert command("experiment", tmp_path / "steps", "--only", entry["run"]).returncode == 0
    assert command("experiment", tmp_path / "steps", "--collect").returncode == 0
    assert_frame_equal(populace.Experiment(tmp_path / "steps").outcomes, whole.outcomes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (START + "[arms.a]", "needs two [arms], or a [grid]"),
        (START + "warmup = 2", "did you mean `warm_up`?"),
        (START.replace("ticks = 8", "ticks = 3") + ARMS, "`ticks` counts the warm-up too"),
        (START.replace("seeds = 3", "seeds = 99999") + ARMS, "100000 runs at most"),
        (START + ARMS + "[arms.'../x']", "an arm's name is its folder's"),
        (START + ARMS + "[arms.Same]", "only in case"),
        (START + ARMS + "tax = 1", "there is no parameter `tax`"),
        (START + ARMS + "intervention.x.at = 5", "did you mean `interventions`?"),
        (START + ARMS + "interventions.x.effects = ['enrgy = 1']", "trial.toml:10:29"),
        (START + ARMS + "interventions.x.at = 2", "within the shared warm-up"),
        (START + ARMS + "population.size = 9", "changes its number of agents"),
        (START + ARMS + "mind.budget = 9", "cannot differ"),
        (START + ARMS + "mind.model = 'http://127.0.0.1:9'", "a file cannot name a server"),
        (START + EARLY + "[grid]\ndose = [1, 2]", "differs from the one that begins in the shared"),
        (
            START + "set.minds.g.when = 'bold'\n" + ARMS + "interventions.x.mind = 'g'",
            "in this arm alone",
        ),
        (START + ARMS + "sample_every = 2\n[grid]\nsample_every = [1]", "an arm sets it too"),
        (START + ARMS + "[outcomes]\nenergy = {}", "there is no metric `energy`"),
        (START + ARMS + "[outcomes]\nmean_energy = { to = 9 }", "from 4 to 8"),
        (START + ARMS + "[grid]\nsample_every = 2", "needs a list of values"),
        (START + f"[grid]\nsample_every = {list(range(1, 1002))}", "over 1000 arms"),
    ],
)
def test_a_mistake_is_named_before_a_model_or_a_folder(text, cause, tmp_path):
    done = command("experiment", written(tmp_path, text), "--model=nothing.gguf", cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr and not (tmp_path / "runs").exists(), (
        done.stderr
    )


def test_its_words_stay_words_in_the_report_and_no_other_folder_is_written_to(tmp_path):
    text = (
        START
        + "name = '<script>'\n[grid]\nsetting = ['<img src=x>', 'b']\n"
        + "[outcomes]\n'<b>' = { metric = 'mean_energy' }"
    )
    page = run(tmp_path, text, seeds=1).report().read_text()
    assert "&lt;img src=x&gt;" in page and not any(
        tag in page for tag in ("<script", "<img", "<b>")
    )
    with pytest.raises(populace.BadInput, match="neither empty nor an experiment's"):
        run(tmp_path, text, out=tmp_path)

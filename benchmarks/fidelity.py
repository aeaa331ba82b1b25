"""Compares a student's activity shares with the model's, in a town small enough for both.

Students are taught in the ordinary town, which has no shocks, and then frozen. Each is compared
with the model twice: *paired*, on the same questions that the model answered, and *free*, in runs
of its own with the same people and random draws. A share is a mean probability, so it has no
sampling noise.

The model's runs are `hybrid` ones with enough tokens to audit every decision. Unlike `--mind
model`, they keep the students' panel, so that the two sides have the same calibration.
"""

from pathlib import Path

import polars as pl

from benchmarks import bench as tools
from benchmarks.bench import POPULACE, ROOT, Bench, Figures

SEEDS = (1, 2, 3)
AGENTS = 40
TICKS = 18
# `None` is the default budget.
BUDGETS = (None, 22000)
TEACHING_SEED = 9
THREADS = 2
SHOCKS = {
    "crash": (10, """["spend('elsewhere', money)"]"""),
    "epidemic": (16, """["energy = 10", "remember('ill')"]"""),
}
TICKS_AFTER_SHOCK = 2
MIN_GROUP_DECISIONS = 30
TRAITS = ["openness", "conscientiousness", "extraversion", "agreeableness", "neuroticism"]
SMALL_TOWN = [f"population.size={AGENTS}"] + [
    f'events.{name}={{when="tick == {tick}", effects={effects}}}'
    for name, (tick, effects) in SHOCKS.items()
]
# The model's scores are kept in this file, so running the benchmark again takes only minutes.
SCORES = ROOT / ".tools/fidelity-scores.jsonl"


def run(bench: Bench, seed: int, ticks: int, settings: list[str], *more: object) -> tools.Measured:
    flags = f"town --seed {seed} --ticks {ticks} --threads {THREADS} --set mind.speech=0".split()
    files = ["--scores", SCORES, "--out", bench.new_path()]
    program = POPULACE.parent / "examples/remembering"
    return tools.measure([program, *flags, *files, *more, *(f"--set={s}" for s in settings)])


def activities(folder: Path) -> pl.DataFrame:
    """Returns each activity decision, with its agent's traits and any audited student answer."""
    people = pl.read_parquet(folder / "agents").select("agent", *TRAITS)
    audits = pl.read_parquet(folder / "calls").select("decision", "student_probs")
    rows = pl.read_parquet(folder / "decisions").filter(question="activity")
    return rows.join(people, on="agent").join(audits, on="decision", how="left").sort("decision")


def shares(rows: pl.DataFrame, probs: str = "probs") -> pl.DataFrame:
    """Returns each option's share of the decisions, grouped by cue, by trait and by shock."""
    groups = [rows.explode("cues").drop_nulls("cues").with_columns(by=pl.lit("cue"), group="cues")]
    for trait in TRAITS:
        third = (pl.col(trait).rank("dense") - 1) * 3 // pl.col(trait).n_unique() + 1
        groups.append(rows.with_columns(by=pl.lit("trait"), group=pl.format(trait + " {}", third)))
    for name, (tick, _) in SHOCKS.items():
        after = rows.filter(pl.col("tick").is_between(tick, tick + TICKS_AFTER_SHOCK - 1))
        groups.append(after.with_columns(by=pl.lit("shock"), group=pl.lit(name)))
    joined = pl.concat(group.select("by", "group", "options", prob=probs) for group in groups)
    each = joined.with_columns(decisions=pl.len().over("by", "group")).explode("options", "prob")
    return each.group_by("by", "group", "decisions", "options").agg(
        share=100 * pl.col("prob").sum() / pl.col("decisions").first()
    )


def gaps(truth: pl.DataFrame, guess: pl.DataFrame) -> Figures:
    """Returns each grouping's worst gap in percentage points, and how many gaps are over 5."""
    both = truth.join(guess, on=["by", "group", "options"], suffix="_guess")
    both = both.filter(pl.min_horizontal("decisions", "decisions_guess") >= MIN_GROUP_DECISIONS)
    both = both.with_columns(gap=(pl.col("share") - pl.col("share_guess")).abs())
    figures = {}
    for (by,), rows in both.sort("by").group_by("by", maintain_order=True):
        worst = rows.sort("gap").row(-1, named=True)
        figures[str(by)] = (
            f"worst {worst['gap']:.1f} ({worst['group']}, {worst['options']}: "
            f"{worst['share_guess']:.1f} for {worst['share']:.1f}); "
            f"{(rows['gap'] > 5).sum()} of {len(rows)} over 5"
        )
    return figures


def distance(rows: pl.DataFrame, probs: str) -> Figures:
    """Returns the mean total variation distance, and its 95% interval over agents."""
    each = rows.with_columns(
        error=(pl.col(probs) - pl.col("probs")).list.eval(pl.element().abs()).list.sum() / 2
    )
    errors = each.group_by("seed", "agent").agg(pl.col("error").mean())
    interval = 1.96 * pl.col("error").std() / pl.len().sqrt()
    return errors.select(error=pl.col("error").mean(), interval=interval).row(0, named=True)


def with_average(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds the model's average answer over these decisions, limited to the legal options."""
    each = rows.with_row_index().explode("options", "probs")
    each = each.with_columns(mean=pl.col("probs").mean().over("options"))
    answers = each.group_by("index", maintain_order=True).agg(pl.col("mean") / pl.col("mean").sum())
    return rows.with_columns(average=answers["mean"])


def measure(bench: Bench) -> Figures:
    def small_town(settings: list[str], *more: object) -> pl.DataFrame:
        runs = [run(bench, seed, TICKS, SMALL_TOWN + settings, *more) for seed in SEEDS]
        return pl.concat(
            activities(measured.out).with_columns(seed=measured.result["seed"]) for measured in runs
        )

    figures: Figures = {}
    for budget in BUDGETS:
        teacher = run(bench, TEACHING_SEED, 365, [f"mind.budget={budget}"] if budget else [])
        students = ("--students", teacher.out)
        model = with_average(small_town(["mind.frozen=true", "mind.kind=model"], *students))
        free = small_town(["mind.frozen=true", "mind.budget=0"], *students)
        assert set(model["source"]) == {"model"} and set(free["source"]) == {"student"}
        truth = shares(model)
        figures[f"budget {budget or 'by default'}"] = {
            "tokens": teacher.result["model_tokens"],
            **distance(model, "student_probs"),
            "paired": gaps(truth, shares(model, "student_probs")),
            "free": gaps(truth, shares(free)),
        }
    average = {**distance(model, "average"), "paired": gaps(truth, shares(model, "average"))}
    too_rare = sorted(set(truth.filter(pl.col("decisions") < MIN_GROUP_DECISIONS)["group"]))
    return {**figures, "average": average, "decisions": len(model), "too_rare": too_rare}

"""Measures what the town's log teaches: its estimates, a reward model, and a better resident."""

import dataclasses
import sys
from pathlib import Path
from typing import Any

import polars as pl
import populace
from populace.train import Settings, train
from populace.train._loop import Loop

from benchmarks.bench import Bench, Figures, measure
from benchmarks.known import interval
from benchmarks.training import MODEL, export

FORMATS = ("sft", "kto", "dpo", "reward", "grpo", "verl", "transitions")
TRAININGS = (1, 2, 3)
# Each world that the models are tried in has its reward, its ticks and its number of seeds.
OTHER_WORLDS = {"campus": ("life", 364, 5), "office": ("pay", None, 20)}
SITUATIONS = {"neither": [], "exhausted": ["exhausted"], "broke": ["broke"]}


def quick_start(bench: Bench) -> Path:
    return bench.run_once("town").out


def exports(bench: Bench) -> Figures:
    """Exports the quick start's run in every format, with no other flag."""
    figures = {}
    for format in FORMATS:
        made = export(bench, quick_start(bench), f"--format {format}")
        rows = made.result["train"] + made.result["test"]
        figures[format] = {"rows": rows, "seconds": made.seconds, **made.result["signal"]}
    return figures


def agreement(bench: Bench) -> Figures:
    """Compares the log's estimates with rollouts.

    The town is a fifth of the quick start's and lives five times as long, so its log is as large
    and its rollouts cost a fifth.
    """
    flags = f"--students {quick_start(bench)} --set mind.frozen=true --budget 0"
    run = bench.run(f"town --agents 200 --ticks 1825 {flags}").out
    common = "--messages --test-share 0"
    logged = export(bench, run, f"--format grpo {common}")
    played = export(bench, run, f"--format dpo --rollouts 32 --limit 200 {common}")
    estimates = pl.scan_parquet(logged.out / "train.parquet").select("decision", logged="payoffs")
    rows = pl.scan_parquet(played.out / "train.parquet").join(estimates, "decision").collect()
    payoffs = pl.col("payoffs").list
    gap = pl.col("logged").list.get(payoffs.arg_max()) - pl.col("logged").list.get(
        payoffs.arg_min()
    )
    rows = rows.with_columns(agrees=gap > 0, errors=pl.col("gap") / pl.col("gap_error"))
    counts = {"clear": pl.len(), "agree": pl.col("agrees").sum()}
    return {
        "rollouts": {"seconds": played.seconds, **played.result["signal"]},
        **{
            f"over {errors} errors": rows.filter(pl.col("errors") > errors)
            .select(**counts)
            .to_dicts()
            for errors in (2, 3)
        },
        "by_question": rows.group_by("question").agg(**counts).sort("question").to_dicts(),
    }


def reward_model(bench: Bench) -> Figures:
    command = [sys.executable, "-m", "populace.reward_model", "train", quick_start(bench), "--json"]
    done = measure([*command, "--out", bench.new_path()])
    return {"seconds": done.seconds, **done.result}


def gains(trials: list[pl.DataFrame], figure: str) -> Figures:
    """Returns a figure's means and gains, given each training's trials.

    The intervals are over the trainings. Each training's own gains have one over the seeds.
    """
    tables = [
        each.filter(figure=figure).pivot("arm", index="seed", values="value") for each in trials
    ]
    measures = {arm: pl.col(arm) for arm in ("base", "trained", "control")}
    measures |= {f"over_{arm}": pl.col("trained") - pl.col(arm) for arm in ("base", "control")}
    figures: Figures = {}
    for name, value in measures.items():
        each = [interval(table.select(value).to_series()) for table in tables]
        figures[name] = {**interval(own["mean"] for own in each), "each": each}
    return figures


def elsewhere(settings: Settings, loop: Path, world: str, bench: Bench) -> pl.DataFrame:
    """Evaluates a loop's models in another world. The base's runs there are shared by all loops."""
    _, ticks, trials = OTHER_WORLDS[world]
    settings = dataclasses.replace(settings, world=world, ticks=ticks, trials=trials)
    other = Loop(settings, bench.folder / f"{world}-{settings.seed}", progress=False)
    links = {other.out / "base": bench.folder / f"{world}-base"}
    for arm in ("trained", "control"):
        other.folder(arm, 1).mkdir(exist_ok=True)
        links[other.folder(arm, 1) / "adapter"] = loop / f"{arm}-1/adapter"
    for link, target in links.items():
        target.mkdir(exist_ok=True)
        if not link.exists():
            link.symlink_to(target)
    arms = [("base", 0), ("trained", 1), ("control", 1)]
    rows = [row for arm in arms for row in other.evaluate(*arm)]
    return pl.DataFrame(rows, ["arm", "round", "seed", "figure", "value"], orient="row")


def habits(bench: Bench, model: Path | str, teacher: Path) -> dict[str, dict[str, float]]:
    """Returns the model's own mean odds for each activity of the employed, in each situation."""
    figures = {}
    for name, holding in SITUATIONS.items():
        cues = ("exhausted", "broke", "energetic", "flush")
        changes: dict[str, Any] = {f"cues.{cue}.when": cue in holding for cue in cues}
        changes |= {"mind.speech": 0, "encounters.visit.seek.when": False}
        flags: dict[str, Any] = {"agents": 60, "ticks": 1, "mind": "model", "students": teacher}
        run = populace.run(
            "town", out=bench.new_path(), model=model, set=changes, progress=False, **flags
        )
        days = run.decisions.filter(pl.col("options").list.len() == 6, question="activity")
        odds = days.explode("options", "probs").group_by("options", maintain_order=True)
        figures[name] = dict(odds.agg(pl.col("probs").mean()).collect().iter_rows())
    return figures


def life_loop(bench: Bench) -> Figures:
    """Trains three models for one round each, with their controls, and tries them elsewhere."""
    loops = {
        bench.folder / f"life-{seed}": Settings("town", MODEL, rounds=1, control=True, seed=seed)
        for seed in TRAININGS
    }.items()
    for out, settings in loops:
        train(settings, out, progress=False)
    trials = [pl.read_parquet(out / "trials.parquet") for out, _ in loops]
    parts = ("life", "social", "subjective", "economy")
    figures = {"town": {part: gains(trials, f"reward.{part}") for part in parts}}
    first = bench.folder / f"life-{TRAININGS[0]}"
    figures["habits"] = {"base": habits(bench, MODEL, first / "base/teacher")} | {
        out.name: habits(bench, out / "trained-1/adapter", out / "trained-1/teacher")
        for out, _ in loops
    }
    for world, (reward, *_) in OTHER_WORLDS.items():
        trials = [elsewhere(settings, out, world, bench) for out, settings in loops]
        figures[world] = gains(trials, f"reward.{reward}")
    return figures

"""Measures how models from plain SFT on the town's log behave, under each way of calibrating."""

from pathlib import Path
from typing import Any

import polars as pl
import populace
from populace.train import Settings, _tuning

from benchmarks.bench import Bench, Figures
from benchmarks.training import MODEL, export

ROWS = 2048
FEW_ROWS = 300
# The shopper's rows have this many more days of shopping.
SHOPPER_ROWS = 440
SHOPPING_DAYS = 72
CALIBRATIONS = {"default": {}, "base": {"mind.sft": False}, "off": {"mind.calibrate": False}}
WATCHED = ("socialise", "shop", "news", "emigrate")


def year(bench: Bench, model: Path | str, changes: dict[str, Any], seed: int) -> populace.Run:
    """Has a model teach its students, and returns a year of the town in which they answer."""
    changes = {"mind.speech": 0, **changes}
    flags: dict[str, Any] = {"model": model, "progress": False}
    teacher = populace.run("town", out=bench.new_path(), ticks=1, set=changes, **flags)
    changes |= {"mind.frozen": True, "mind.budget": 0}
    return populace.run(
        "town", out=bench.new_path(), students=teacher, seed=seed, set=changes, **flags
    )


def shares(decisions: pl.LazyFrame) -> pl.DataFrame:
    """Returns each choice's share of its question."""
    counts = decisions.group_by("question", "choice").len()
    share = pl.col("len") / pl.col("len").sum().over("question")
    return counts.select("question", "choice", share=share).collect()


def watched(table: pl.DataFrame) -> dict[str, float]:
    rows = table.filter(pl.col("choice").is_in(WATCHED)).sort("choice")
    return dict(rows.select("choice", "share").iter_rows())


def distance(run: populace.Run, base: populace.Run) -> float:
    """Returns the total variation distance between two runs' shares, as a mean over questions."""
    tables = [shares(each.decisions.filter(pl.col("candidates").is_null())) for each in (run, base)]
    both = tables[0].join(tables[1], ["question", "choice"], "full", coalesce=True).fill_null(0)
    gaps = both.group_by("question").agg((pl.col("share") - pl.col("share_right")).abs().sum() / 2)
    return float(gaps.select(pl.col("share").mean()).item())


def measure(bench: Bench) -> Figures:
    made = export(bench, year(bench, MODEL, {}, 1).path, "--limit 20000 --test-share 0")
    log = pl.read_parquet(made.out / "train.parquet").sample(fraction=1, shuffle=True, seed=1)
    shopping = log.filter(question="activity", choice="shop").tail(SHOPPING_DAYS)
    # Each adapter has its rows and its learning rate.
    lessons = {
        "light": (log.head(FEW_ROWS), 1e-4),
        "log": (log.head(ROWS), 5e-4),
        "shopper": (pl.concat([log.head(SHOPPER_ROWS), shopping]), 5e-4),
    }
    base = year(bench, MODEL, {}, 2)
    figures: Figures = {"base": watched(shares(base.decisions))}
    for name, (rows, rate) in lessons.items():
        adapter = bench.new_path()
        texts = rows.select("prompt", "completion")
        settings = Settings("town", MODEL, method="sft", learning_rate=rate)
        _tuning.tune(settings, None, texts, adapter, 1, False)
        figures[name] = {"rows": watched(shares(rows.lazy()))}
        for calibration, changes in CALIBRATIONS.items():
            run = year(bench, adapter, changes, 2)
            figures[name][calibration] = {
                "distance": distance(run, base),
                "calibrated_as_sft": run.manifest["calibrated_as_sft"],
                **watched(shares(run.decisions)),
            }
    return figures

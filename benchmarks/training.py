"""Measures exports and the training loop in games, on the smallest model."""

import sys
from pathlib import Path

import polars as pl

from benchmarks import kuhn
from benchmarks.bench import POPULACE, Bench, Figures, Measured, measure
from benchmarks.known import interval

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KUHN_LOOP = "kuhn --ticks 10 --rounds 2 --rows 64 --batch 8 --trials 2"
# At this temperature even a model that always bets meets every situation. Its raw scores do not
# change.
EXPLORING = " ".join(
    f"--set games.poker.steps.{step}.temperature=100" for step in ("open", "reply")
)
KUHN_SEEDS = range(1, 6)


def export(bench: Bench, run: Path, flags: str) -> Measured:
    return measure([POPULACE, "export", run, *flags.split(), "--json", "--out", bench.new_path()])


def loop(out: Path, flags: str) -> Measured:
    command = [sys.executable, "-m", "populace.train", *flags.split()]
    return measure([*command, "--control", "--model", MODEL, "--json", "--out", out])


def counterfactuals(bench: Bench) -> Figures:
    hands = bench.run("kuhn --mind rules --agents 2000 --ticks 1000").out
    returns = pl.read_parquet(hands / "metrics")["value"].drop_nulls().to_list()
    run = bench.run("kuhn --mind rules").out
    made = export(
        bench, run, "--format grpo --source rules --limit 2000 --rollouts 64 --test-share 0"
    )
    rows = kuhn.with_exact_payoffs(run, made.out, kuhn.uniform)
    miss = (pl.col("payoffs") - pl.col("exact")).alias("miss")
    certain = rows.filter(payoff_errors=0)
    errors = rows.filter(pl.col("payoff_errors") > 0).select(miss / pl.col("payoff_errors"))["miss"]
    return {
        "first_player_return": interval(returns),
        "certain": {"options": len(certain), "worst": certain.select(miss.abs().max()).item()},
        "misses_in_errors": {"options": len(errors), "mean": errors.mean(), "sd": errors.std()},
        "within_two_errors": (errors.abs() <= 2).mean(),
        "seconds": made.seconds,
    }


def streaming(bench: Bench) -> Figures:
    """Measures the same export on one run, and on a run ten times as long."""
    figures = {}
    for ticks in (100, 1000):
        run = bench.run(f"fishery --mind rules --agents 2000 --ticks {ticks}").out
        for format in ("kto", "transitions"):
            made = export(bench, run, f"--format {format} --source rules --model {MODEL}")
            rows = made.result["train"] + made.result["test"]
            figures[f"{format} {ticks}"] = [rows, made.seconds, made.memory_bytes]
    return figures


def kuhn_loop(bench: Bench) -> Figures:
    """Runs a whole loop for each seed. Scores are exact, so the intervals cover training alone."""
    scores: dict[str, list[float]] = {}
    for seed in KUHN_SEEDS:
        out = bench.folder / f"kuhn-{seed}"
        loop(out, f"{KUHN_LOOP} --seed {seed}")
        adapters = {path.parent.name: str(path) for path in sorted(out.glob("*/adapter"))}
        for name, model in {"base": MODEL, **adapters}.items():
            policy = kuhn.policy_of(bench.run(f"kuhn --ticks 2 --model {model} {EXPLORING}").out)
            scores.setdefault(name, []).append(kuhn.against_uniform(policy))
    for other in ("base", "control-2"):
        gains = [a - b for a, b in zip(scores["trained-2"], scores[other], strict=True)]
        scores[f"trained-2 over {other}"] = gains
    return {name: {**interval(values), "each": values} for name, values in scores.items()}

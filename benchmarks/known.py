"""Compares the worlds that have exact answers with answers that are computed independently."""

import random
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import polars as pl
from scipy import stats

from benchmarks.bench import Bench, Figures

AVALON = {"good_wins": 0.3862, "evil_wins_by_quests": 0.4207, "evil_wins_by_assassination": 0.1931}


def interval(values: Iterable[float]) -> Figures:
    """Returns the mean, half the width of its 95% interval, and the number of values."""
    known = list(values)
    if len(known) < 2:
        return {"mean": known[0] if known else None, "within": None, "of": len(known)}
    error = statistics.stdev(known) / len(known) ** 0.5
    within = float(stats.t.ppf(0.975, len(known) - 1)) * error
    return {"mean": statistics.fmean(known), "within": within, "of": len(known)}


def share(run: Path, name: str) -> Figures:
    """Returns a share of all games, from a metric that gives that share in each tick."""
    metrics = pl.read_parquet(run / "metrics").filter(name=name).drop_nulls()
    mean = statistics.fmean(metrics["value"])
    games = pl.read_parquet(run / "rewards")["episode"].n_unique()
    return {"mean": mean, "within": 1.96 * (mean * (1 - mean) / games) ** 0.5, "of": games}


def village_wins(living: int, wolves: int) -> Fraction:
    """Returns the village's chance of winning from nightfall.

    The wolves kill each night, and the village hangs someone at random.
    """
    if wolves == 0 or 2 * wolves >= living - 1:
        return Fraction(wolves == 0)
    hit = Fraction(wolves, living - 1)
    after = (village_wins(living - 2, left) for left in (wolves - 1, wolves))
    return hit * next(after) + (1 - hit) * next(after)


def independent_cascade(
    ties: dict[int, list[int]], seeds: Sequence[int], chance: float, rng: random.Random
) -> list[int]:
    """Returns how many agents each step reaches. An agent has one try at each of its ties."""
    reached = set(seeds)
    newest = list(seeds)
    counts = [len(seeds)]
    while newest:
        tried = {other for teller in newest for other in ties[teller] if rng.random() < chance}
        newest = sorted(tried - reached)
        reached |= tried
        counts.append(len(newest))
    return counts


def cascades(runs: Sequence[Path], chance: float, repeats: int) -> Figures:
    """Compares the runs' reach after 1, 2 and 3 hops, and in all, with simulated cascades.

    Each run is paired with the mean of `repeats` independent cascades from the same seeds on the
    same graph.
    """
    rng = random.Random(0)
    pairs = defaultdict(list)
    for run in runs:
        ties: dict[int, list[int]] = defaultdict(list)
        for agent, other in pl.read_parquet(run / "ties").filter(tick=0)["agent", "other"].rows():
            ties[agent].append(other)
        reached = pl.read_parquet(run / "events").filter(kind="rumour")
        seeds = reached.filter(amount=0)["actor"].to_list()
        theirs = [independent_cascade(ties, seeds, chance, rng) for _ in range(repeats)]
        for name, hops in {"1": 1, "2": 2, "3": 3, "all": len(ties)}.items():
            expected = statistics.fmean(sum(counts[: hops + 1]) for counts in theirs)
            pairs[name].append((reached.filter(pl.col("amount") <= hops).height, expected))
    return {
        name: {
            "ours": statistics.fmean(ours for ours, _ in both),
            "theirs": statistics.fmean(theirs for _, theirs in both),
            "difference": interval(ours - theirs for ours, theirs in both),
        }
        for name, both in pairs.items()
    }


def answers(bench: Bench) -> Figures:
    avalon = bench.run("avalon --mind rules --agents 5000 --ticks 50")
    blind = bench.run("werewolf --mind rules --agents 8000 --ticks 50 --set blind=true").out
    figures = {
        "avalon": {name: share(avalon.out, name) | {"exact": AVALON[name]} for name in AVALON},
        "avalon_seconds": avalon.seconds,
        "werewolf": share(blind, "village_wins") | {"exact": float(village_wins(8, 2))},
    }
    for chance in (0.1, 0.2):
        flags = f"rumour --mind rules --ticks 40 --set pass_on={chance}"
        flags += " --set claims.rumour.listeners=256"
        runs = [bench.run(f"{flags} --seed {seed}").out for seed in range(400)]
        figures[f"rumour_{chance}"] = cascades(runs, chance, repeats=50)
    return figures


def platform(bench: Bench) -> Figures:
    """Times the large feed, and checks whether a small one slows or grows over time.

    A feed's cost does grow with the number of people followed, so one pair of runs has fixed ties.
    """
    changes = ("follow", "unfollow", "mute")
    fixed_ties = " ".join(f'--set feed.read.options.{change}.when="false"' for change in changes)
    sizes = {"large": (100_000, 100, "")}
    for ticks in (480, 4800):
        sizes[f"{ticks} ticks"] = (2000, ticks, "--threads 1")
        sizes[f"{ticks} ticks, fixed ties"] = (2000, ticks, f"--threads 1 {fixed_ties}")
    figures = {}
    for name, (agents, ticks, flags) in sizes.items():
        run = bench.run_and_delete(f"feed --mind rules --agents {agents} --ticks {ticks} {flags}")
        figures[name] = {
            "seconds": run.seconds,
            "milliseconds_a_tick": 1000 * run.seconds / ticks,
            "memory_bytes": run.memory_bytes,
            "decisions": sum(question["decisions"] for question in run.result["questions"]),
        }
    return figures

"""Checks the worlds with places against Mesa, the SIR model and people's weeks, and times them."""

import math
import os
import shutil
import sys
import time
from statistics import median

import polars as pl
from scipy import optimize, stats

from benchmarks.bench import EARLIER, ROOT, Bench, Figures, Measured, measure
from benchmarks.known import interval

SEEDS = range(1, 21)
GRID = "schelling --agents 8000 --threads 1"
ONE_PLACE = "--set one_place=true"
FIRST_CASES = 0.005
PAUSE_SECONDS = 8


def last(run: Measured, metric: str) -> float:
    return float(next(row["last"] for row in run.result["metrics"] if row["name"] == metric))


def schelling(bench: Bench) -> Figures:
    """Compares `schelling` with Mesa on a grid of 100 by 100, in three settings."""
    return {
        "8 neighbours, 30 ticks": beside_mesa(bench, ticks=30, rings=1, homophily=0.4),
        "24 neighbours, 30 ticks": beside_mesa(bench, ticks=30, rings=2, homophily=0.4),
        "8 neighbours, homophily 0.7, 200 ticks": beside_mesa(bench, 200, rings=1, homophily=0.7),
    }


def beside_mesa(bench: Bench, ticks: int, rings: int, homophily: float) -> Figures:
    """Runs one setting with each seed. The two sides take turns."""
    script = ROOT / "benchmarks/mesa_schelling.py"
    flags = f"{GRID} --ticks {ticks} --set sample_every={ticks} --set homophily={homophily}"
    ours = []
    theirs = []
    for seed in SEEDS:
        theirs.append(
            measure([sys.executable, script, bench.folder, seed, ticks, rings, homophily])
        )
        ours.append(bench.run_and_delete(f"{flags} --set radius={1.42 * rings} --seed {seed}"))
    similarities = [last(run, "similarity") for run in ours]
    mesa_similarities = [run.result["similarity"] for run in theirs]
    cpu = median(run.cpu_seconds for run in ours)
    mesa_cpu = median(run.cpu_seconds for run in theirs)
    after_imports = median(run.result["cpu_seconds"] for run in theirs)
    return {
        "similarity": interval(similarities),
        "mesa_similarity": interval(mesa_similarities),
        "welch_p": float(stats.ttest_ind(similarities, mesa_similarities, equal_var=False).pvalue),
        "moves": interval(run.result["events"]["move"] for run in ours),
        "mesa_moves": interval(run.result["moves"] for run in theirs),
        "cpu_seconds": cpu,
        "mesa_cpu_seconds": mesa_cpu,
        "mesa_cpu_seconds_after_imports": after_imports,
        "mesa_version": theirs[0].result["version"],
        "times_less_cpu": mesa_cpu / cpu,
        "times_less_cpu_after_imports": after_imports / cpu,
    }


def final_size(r0: float) -> float:
    """Solves the SIR model's final-size equation, for an epidemic with `FIRST_CASES`."""

    def excess(size: float) -> float:
        return 1 - (1 - FIRST_CASES) * math.exp(-r0 * size) - size

    return float(optimize.brentq(excess, 0, 1))


def sir(bench: Bench) -> Figures:
    """Compares `epidemic` in one place, with no vaccine, with the final-size equation."""
    flags = f"epidemic --mind rules --agents 20000 --ticks 400 {ONE_PLACE} --set vaccine_from=1000"
    figures = {}
    for r0 in (1.5, 2.5, 4):
        runs = [bench.run_and_delete(f"{flags} --set r0={r0} --seed {seed}") for seed in SEEDS]
        sizes = interval(last(run, "ever_ill") for run in runs)
        figures[f"r0 = {r0}"] = {"equation": final_size(r0), "final_size": sizes}
    return figures


def scale(bench: Bench) -> Figures:
    """Times ten ticks of `epidemic` at two sizes, in turns, with a vaccine from the first week.

    A virtual machine may give memory back to its host a few seconds after it is freed, and is then
    slow to take it up again. A small run that follows another finds its memory ready, and a large
    one does not. So each run starts after a pause, and small runs are also timed without one.
    """
    figures = {}
    for name, flags in {"many_places": "", "one_place": ONE_PLACE}.items():
        flags = f"epidemic --mind rules --ticks 10 --set vaccine_from=1 {flags} --agents"
        small = []
        repeated = []
        large = []
        for _ in range(5):
            time.sleep(PAUSE_SECONDS)
            small.append(bench.run_and_delete(f"{flags} 100000"))
            repeated.append(bench.run_and_delete(f"{flags} 100000"))
            time.sleep(PAUSE_SECONDS)
            large.append(bench.run(f"{flags} 1000000"))
            places = pl.scan_parquet(large[-1].out / "places").select(pl.len()).collect().item()
            shutil.rmtree(large[-1].out)
        seconds = median(run.seconds for run in large)
        figures[name] = {
            "places": places,
            "memory_bytes": max(run.memory_bytes for run in large),
            "seconds": seconds,
            "times_the_time": seconds / median(run.seconds for run in small),
            "times_the_time_with_no_pause": seconds / median(run.seconds for run in repeated),
        }
    return figures


def town_cost(bench: Bench) -> Figures:
    """Times the town on one thread, in turns with the program in `POPULACE_EARLIER`."""
    if not EARLIER:
        return {"skipped": "set POPULACE_EARLIER to a program whose town has no map"}
    flags = "town --mind rules --agents 5000 --ticks 200 --threads 1"
    pairs = [(bench.run_and_delete(flags), bench.run_and_delete(flags, EARLIER)) for _ in range(7)]
    now, earlier = (median(run.cpu_seconds for run in runs) for runs in zip(*pairs, strict=True))
    return {"cpu_seconds": now, "earlier_cpu_seconds": earlier, "times_the_time": now / earlier}


def week(bench: Bench) -> Figures:
    """Measures the days on which the town's employed work, and its highest unemployment.

    With a file of people in `POPULACE_PEOPLE`, it also runs the town on those.
    """
    cases = {f"hybrid, seed {seed}": f"--seed {seed}" for seed in (1, 2, 3)}
    cases["rules"] = "--mind rules"
    if people := os.environ.get("POPULACE_PEOPLE"):
        cases["people, hybrid"] = f"--people {people}"
        cases["people, rules"] = f"--people {people} --mind rules"
    figures = {}
    for name, flags in cases.items():
        run = bench.run(f"town {flags}")
        days = pl.scan_parquet(run.out / "decisions").filter(question="activity")
        days = days.filter(pl.col("options").list.contains("work"))
        works = pl.col("choice") == "work"
        is_weekday = (pl.col("tick") - 1) % 7 < 5
        shares = days.select(
            weekdays=works.filter(is_weekday).mean(), weekends=works.filter(~is_weekday).mean()
        )
        jobless = pl.read_parquet(run.out / "metrics").filter(name="unemployment")["value"]
        figures[name] = shares.collect().row(0, named=True) | {
            "mean_unemployment": jobless.mean(),
            "highest_unemployment": jobless.max(),
        }
        shutil.rmtree(run.out)
    return figures


def naming(bench: Bench) -> Figures:
    """Reports whether a convention emerges among 24 people, and which name it is."""
    figures: Figures = {}
    for mind in ("model", "model --set games.meeting.steps.say.temperature=1", "hybrid", "rules"):
        rows = []
        for seed in SEEDS if mind == "rules" else range(1, 6):
            run = bench.run(f"naming --agents 24 --ticks 30 --mind {mind} --seed {seed}")
            said = pl.read_parquet(run.out / "decisions")
            shares = said.filter(pl.col("tick") > 25)["choice"].value_counts(normalize=True)
            name, share = shares.sort("proportion").row(-1)
            wins = pl.read_parquet(run.out / "rewards")
            rows.append(
                {
                    "first_agreement": wins.filter(tick=1)["value"].mean(),
                    "last_agreement": wins.filter(pl.col("tick") > 25)["value"].mean(),
                    "commonest_share": share,
                    "commonest": name,
                    "tokens": run.result["model_tokens"],
                }
            )
        table = pl.DataFrame(rows)
        figures[mind] = {name: interval(table[name]) for name in table.drop("commonest").columns}
        figures[mind]["commonest"] = table["commonest"].to_list()
    return figures


def election(bench: Bench) -> Figures:
    """Reports what moves 100 people's votes: loyalty, the poll, and promises on their issue."""
    figures = {}
    for mind in ("model", "hybrid", "rules"):
        for polls in ("true", "false"):
            flags = f"election --agents 100 --mind {mind} --set polls={polls}"
            runs = [bench.run(f"{flags} --seed {seed}") for seed in (1, 2, 3)]
            votes = pl.concat(votes_with_promises(run) for run in runs)
            ann = pl.col("probs").list.first()
            has = pl.col("cues").list.contains
            is_free = ~has("for_ann") & ~has("for_bob")
            cases = {
                "loyal_to_ann": has("for_ann"),
                "loyal_to_bob": has("for_bob"),
                "ann_leads": is_free & has("ann_leads"),
                "bob_leads": is_free & has("bob_leads"),
                "only_ann_promised_own_issue": is_free & (pl.col("promised") > 0),
                "only_bob_promised_own_issue": is_free & (pl.col("promised") < 0),
            }
            means = votes.select(**{name: ann.filter(case).mean() for name, case in cases.items()})
            figures[f"{mind}, polls = {polls}"] = {
                "final_share_of_ann": [last(run, "ann") for run in runs],
                "chance_of_ann": means.row(0, named=True),
                "votes": len(votes),
                "tokens": sum(run.result["model_tokens"] for run in runs),
            }
    return figures


def votes_with_promises(run: Measured) -> pl.DataFrame:
    """Returns each vote, with 1 if only Ann had promised the voter's issue, and -1 if only Bob."""
    issues = pl.read_parquet(run.out / "agents").select("agent", kind="issue")
    heard = pl.read_parquet(run.out / "memories").join(issues, ["agent", "kind"])
    first = heard.group_by("agent", "about").agg(heard_at=pl.col("tick").min())
    votes = pl.read_parquet(run.out / "decisions").filter(question="vote")
    known = votes.join(first, "agent").filter(pl.col("heard_at") <= pl.col("tick"))
    promised = known.group_by("decision").agg(promised=(1 - 2 * pl.col("about")).sum())
    return votes.join(promised, "decision", "left").select("probs", "cues", "promised")

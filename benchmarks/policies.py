"""Searches the town for its best policies, and tests which policies credit selects.

A policy is given to a share of the people, and the rules answer for the rest. It is a logit for
each option of the common questions, to which a cue may add.
"""

import shutil
import tomllib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.bench import POPULACE, ROOT, Bench, Figures, measure
from benchmarks.known import interval

# A policy maps an option's key and a condition to a logit. The condition "1" always holds.
Policy = dict[tuple[str, str], float]

TOWN = tomllib.loads((ROOT / "worlds/town.toml").read_text())
ACTIVITY = "choices.activity"
MOVE = "conversations.move"
# These are the questions that a policy answers, with the cues that it may read in each.
QUESTIONS = {
    ACTIVITY: ["weekend", "exhausted", "energetic", "broke", "flush", "lonely"],
    MOVE: ["sad"],
    "choices.living": ["broke", "flush"],
    "choices.job_search": ["jobless"],
    "choices.loan": [],
    "encounters.visit.accept": [],
    "encounters.visit.keep": [],
    "encounters.visit.together": ["broke"],
}
AGENTS = 2400
STEPS = 24
LEARNING_RATE = 8
FRESH_SEEDS = range(1001, 1009)
ALWAYS = 20.0


def options(question: str) -> dict[str, dict[str, object]]:
    table = reduce(dict.__getitem__, question.split("."), TOWN)
    return {f"{question}.options.{name}": option for name, option in table["options"].items()}


def settings(formulas: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Returns the flags that give each role its formula for the logit of some options."""
    flags = []
    for question in QUESTIONS:
        for key, option in options(question).items():
            weight = option.get("weight", 1)
            for role, formula in formulas.items():
                if key in formula:
                    weight = f"if({role}, exp({formula[key]}), {weight})"
            flags.append(f"--set={key}.weight={weight}")
    return flags


def formula(policy: Policy, noise: float = 0) -> dict[str, str]:
    """Writes a policy as expressions. Each person's own draws, times `noise`, add to the logits."""
    terms: dict[str, list[str]] = {}
    for index, ((key, cue), logit) in enumerate(policy.items()):
        draw = f" + {noise} * draw_{index}" if noise else ""
        terms.setdefault(key, []).append(f"{cue} * ({logit:.3f}{draw})")
    return {key: " + ".join(parts) for key, parts in terms.items()}


def live(bench: Bench, seed: int, flags: list[str], agents: int = AGENTS) -> Path:
    """Runs the town under the rules. The attribute `lot` is a draw that assigns the roles."""
    words = f"town --mind rules --agents {agents} --seed {seed} --threads 1 --json".split()
    lot = "--set=population.attributes.lot={min=0, max=1}"
    return measure([POPULACE, "run", *words, lot, *flags, "--out", bench.new_path()]).out


def year(
    bench: Bench, seed: int, policy: Policy, noise: float = 0, agents: int = AGENTS
) -> tuple[pl.DataFrame, dict[str, float]]:
    """Has a quarter of the town follow `policy` for a year.

    Returns their life rewards with their draws, and the share of days that they gave each activity.
    """
    draws = [f"--set=stats.draw_{index}.start=normal(0, 1)" for index in range(len(policy))]
    flags = [*settings({"lot < 0.25": formula(policy, noise)}), *(draws if noise else [])]
    out = live(bench, seed, [*flags, "--set=sample_every=365"], agents)
    chosen = pl.scan_parquet(out / "agents").filter(pl.col("lot") < 0.25)
    followers = pl.scan_parquet(out / "states").filter(tick=0).join(chosen, "agent", "semi")
    lives = pl.scan_parquet(out / "rewards").filter(name="life").select("agent", life="value")
    rows = followers.select("agent", "^draw_.*$").join(lives, "agent").collect()
    days = pl.scan_parquet(out / "decisions").filter(question="activity")
    choices = days.join(followers, "agent", "semi").select("choice").collect()["choice"]
    shutil.rmtree(out)
    return rows, dict(choices.value_counts(normalize=True, sort=True).iter_rows())


def search(bench: Bench, start: Policy, first_seed: int) -> Policy:
    """Improves a policy by an evolution strategy, with mirrored draws on the same seed."""
    logits = np.array(list(start.values()))
    for step, noise in enumerate(np.linspace(1, 0.5, STEPS).round(3)):
        policy = dict(zip(start, logits, strict=True))
        with ThreadPoolExecutor(2) as pool:
            seed = first_seed + step
            jobs = [pool.submit(year, bench, seed, policy, sign * noise) for sign in (1, -1)]
        up, down = (job.result()[0] for job in jobs)
        both = up.join(down.select("agent", mirrored="life"), "agent")
        gains = (both["life"] - both["mirrored"]).to_numpy() / (2 * noise)
        draws = both.select(f"draw_{index}" for index in range(len(start))).to_numpy()
        logits += LEARNING_RATE * gains @ draws / len(both)
    return dict(zip(start, logits.round(2).tolist(), strict=True))


def best_policies(bench: Bench) -> Figures:
    """Compares the best policy that reads cues with the best that ignores them, on fresh seeds."""
    flat = {(key, "1"): 0.0 for question in QUESTIONS for key in options(question)}
    halfway = search(bench, flat, 1)
    # Both searches go on from the same point, for the same number of steps.
    blind = search(bench, halfway, 1 + STEPS)
    cued = {
        (key, cue): 0.0
        for question, cues in QUESTIONS.items()
        for key in options(question)
        for cue in cues
    }
    reading = search(bench, halfway | cued, 1 + STEPS)
    policies = {"rules": {}, "blind": blind, "reading": reading}
    for key in options(ACTIVITY):
        policies[f"always {key.rsplit('.', 1)[1]}"] = blind | {(key, "1"): ALWAYS}

    with ThreadPoolExecutor(2) as pool:
        jobs = {
            name: [pool.submit(year, bench, seed, policy) for seed in FRESH_SEEDS]
            for name, policy in policies.items()
        }
    lives = {name: [job.result()[0]["life"] for job in own] for name, own in jobs.items()}
    means = {
        name: np.array([life.to_numpy().mean() for life in own]) for name, own in lives.items()
    }
    spread = float(pl.concat(lives["rules"]).to_numpy().std())
    return {
        "standard_deviation": spread,
        "over_rules": {name: interval(own - means["rules"]) for name, own in means.items()},
        "blind_over": {name: interval(means["blind"] - own) for name, own in means.items()},
        "reading_over_blind_in_deviations": interval((means["reading"] - means["blind"]) / spread),
        "activities": {name: jobs[name][0].result()[1] for name in ("rules", "blind", "reading")},
        "logits": {
            name: {f"{key} if {cue}": logit for (key, cue), logit in policies[name].items()}
            for name in ("blind", "reading")
        },
    }


ROLES = {"good": "lot < 0.05", "quarrelsome": "lot > 0.95"}
STEADY: dict[str, Policy] = {
    "good": {
        **{(f"{MOVE}.options.{move}", "1"): ALWAYS for move in ("joke", "comfort", "apologise")},
        (f"{ACTIVITY}.options.rest", "exhausted"): ALWAYS,
    },
    "quarrelsome": {(f"{MOVE}.options.quarrel", "1"): ALWAYS},
}


def selected_shares(
    bench: Bench, seed: int, ticks: int, flags: str = "", agents: int = 1000
) -> Figures:
    """Returns the share of each role's decisions that `--top 0.25` selects."""
    formulas = {ROLES[role]: formula(policy) for role, policy in STEADY.items()}
    out = live(bench, seed, [*settings(formulas), f"--ticks={ticks}"], agents)
    words = ["--format=kto", "--top=0.25", "--messages", *flags.split(), "--json"]
    data = measure([POPULACE, "export", out, *words, "--out", bench.new_path()]).out
    lots = pl.scan_parquet(out / "agents").select("agent", "lot")
    rows = pl.scan_parquet(data / "*.parquet").select("agent", "label").join(lots, "agent")
    shares = {
        role: rows.filter(pl.sql_expr(condition)).select(pl.col("label").mean()).collect().item()
        for role, condition in ROLES.items()
    }
    shutil.rmtree(out)
    shutil.rmtree(data)
    return shares


def selection(bench: Bench) -> Figures:
    """Measures how often credit selects good and quarrelsome people, under both baselines."""
    figures = {}
    for ticks in (365, 1095):
        for name, flags in {"default": "", "Agentopia": "--reward life --baseline start"}.items():
            if ticks > 365 or not flags:
                runs = [selected_shares(bench, seed, ticks, flags) for seed in (1, 2, 3)]
                figures[f"{name}, {ticks} ticks"] = {
                    role: interval([run[role] for run in runs]) for role in ROLES
                }
    return figures

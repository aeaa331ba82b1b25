"""Measures how often an experiment's interval contains an effect whose true size is known."""

import itertools
import math
import shutil
import zlib
from pathlib import Path

from benchmarks.bench import POPULACE, Bench, Figures, measure
from tests.fixtures import fake_server

EXPERIMENTS = 400
SEEDS = 5
# Each of 20 agents gains a skewed amount in every tick. The treatment gives a random half of
# them 4 more on average, and from then on doubles their gains. With a mean gain of exp(1/8) and
# three ticks to go, the mean wealth ends higher by half of 4 + 3 exp(1/8).
EFFECT = (4 + 3 * math.exp(1 / 8)) / 2
WORLD = """format = 1
name = "planted"
ticks = 5
population.size = 20
stats.wealth = { start = "normal(100, 30)" }
events.gain = { every = 1, effects = ["wealth += exp(normal(0, 0.5)) * (1 + treated.gift)"] }
interventions.gift = { once = "is_on", share = 0.5, effects = ["wealth += normal(4, 6)"] }
metrics.wealth = { value = "wealth" }
params.is_on = false
"""
TRIAL = """format = 1
world = "planted.toml"
warm_up = 2
seeds = {seeds}
first_seed = {first}
arms = {{ control = {{}}, gift = {{ is_on = true }} }}
"""

TAUGHT_EXPERIMENTS = 200
NAMES = ["Ada", "Ben", "Cy", "Di", "Eve", "Fay", "Gus", "Hal", "Ivy", "Jo", "Kit", "Lee"]
TRADES = ["fisher", "weaver", "miller", "smith"]
CUES = {"bold": "I am bold.", "poor": "I am poor.", "sick": "I am sick."}
NEWS = {"safe": "It is safe.", "scare": "It is deadly."}
# There are so many agents, and so few lessons, that most of the noise is the luck of teaching.
TAUGHT_WORLD = f"""format = 1
name = "news"
ticks = 1
params.news = "{NEWS["safe"]}"
mind = {{ calibrate = false, panel = 5, budget = 4000 }}
metrics.uptake = {{ value = "jab == 'yes'" }}
[population]
size = 4000
first_names = {NAMES}
persona = "You are {{first_name}}, a {{trade}}."
attributes.trade.values = {TRADES}
attributes.daring = {{ min = 0, max = 1 }}
attributes.wealth = {{ min = 0, max = 1 }}
attributes.health = {{ min = 0, max = 1 }}
[cues]
bold = {{ when = "daring < 0.5", text = "I am bold." }}
poor = {{ when = "wealth < 0.5", text = "I am poor." }}
sick = {{ when = "health < 0.5", text = "I am sick." }}
[choices.jab]
ask = "{{news}} Will you take it?"
lead = "I say"
cues = {list(CUES)}
options = {{ yes.text = "yes", no.text = "no" }}
"""
TAUGHT_TRIAL = """format = 1
world = "planted.toml"
audit_budget = 0
seeds = {seeds}
first_seed = {first}
arms = {{ safe = {{}}, scare = {{ news = "It is deadly." }} }}
"""


def made_up_log_odds(prompt: str) -> float:
    """Returns a teacher's log-odds of "yes". The student can learn neither the effect of a name,
    nor that of the three cues together."""
    bold, poor, sick = (text in prompt for text in CUES.values())
    is_scared = NEWS["scare"] in prompt
    name = next((name for name in NAMES if f"{name}," in prompt), "")
    quirk = zlib.crc32(f"{name}{is_scared}".encode()) / 2**31 - 1
    scare = is_scared * (0.8 * bold - 1.5)
    return (
        0.5
        + scare
        + 0.7 * ("weaver" in prompt)
        - 0.6 * poor
        + 1.2 * (bold and poor and sick)
        + quirk
    )


def true_uptake(news: str) -> float:
    cases = itertools.product(NAMES, TRADES, *(["", text] for text in CUES.values()))
    prompts = [f"{name}, {news} {' '.join(rest)}" for name, *rest in cases]
    return sum(1 / (1 + math.exp(-made_up_log_odds(prompt))) for prompt in prompts) / len(prompts)


def share_held(folder: Path, trial: str, count: int, effect: float, flag: str) -> Figures:
    """Runs `count` experiments on other seeds, and counts the intervals that hold `effect`."""
    held = 0
    effects = []
    for number in range(count):
        (folder / "trial.toml").write_text(trial.format(seeds=SEEDS, first=1 + number * SEEDS))
        flags = [flag, "--json", "--out", folder / "out"]
        experiment = measure([POPULACE, "experiment", folder / "trial.toml", *flags])
        found = experiment.result["effects"][1]
        shutil.rmtree(folder / "out")
        held += found["low"] <= effect <= found["high"]
        effects.append(found["effect"])
    share = held / count
    return {
        "experiments": count,
        "held": held,
        "share": share,
        "interval": 1.96 * math.sqrt(share * (1 - share) / count),
        "true_effect": effect,
        "mean_effect": sum(effects) / count,
    }


def coverage(bench: Bench) -> Figures:
    folder = bench.new_path().parent
    (folder / "planted.toml").write_text(WORLD)
    return share_held(folder, TRIAL, EXPERIMENTS, EFFECT, "--mind=rules")


def with_students(bench: Bench) -> Figures:
    """Measures the same under `hybrid`, for arms that differ in their news."""
    folder = bench.new_path().parent
    (folder / "planted.toml").write_text(TAUGHT_WORLD)
    effect = true_uptake(NEWS["scare"]) - true_uptake(NEWS["safe"])

    def logprob(before: str, word: str) -> float:
        return -6 + (made_up_log_odds(before) if word.strip() == "yes" else 0)

    with fake_server.Server(logprob=logprob) as server:
        return share_held(folder, TAUGHT_TRIAL, TAUGHT_EXPERIMENTS, effect, f"--model={server.url}")

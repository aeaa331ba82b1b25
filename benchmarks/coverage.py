"""Measures how often an experiment's interval contains an effect whose true size is known."""

import math
import shutil

from benchmarks.bench import POPULACE, Bench, Figures, measure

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


def coverage(bench: Bench) -> Figures:
    folder = bench.new_path().parent
    (folder / "planted.toml").write_text(WORLD)
    held = 0
    effects = []
    for number in range(EXPERIMENTS):
        (folder / "trial.toml").write_text(TRIAL.format(seeds=SEEDS, first=1 + number * SEEDS))
        flags = ["--mind=rules", "--json", "--out", folder / "out"]
        experiment = measure([POPULACE, "experiment", folder / "trial.toml", *flags])
        found = experiment.result["effects"][1]
        shutil.rmtree(folder / "out")
        held += found["low"] <= EFFECT <= found["high"]
        effects.append(found["effect"])
    share = held / EXPERIMENTS
    return {
        "experiments": EXPERIMENTS,
        "held": held,
        "share": share,
        "interval": 1.96 * math.sqrt(share * (1 - share) / EXPERIMENTS),
        "true_effect": EFFECT,
        "mean_effect": sum(effects) / EXPERIMENTS,
    }

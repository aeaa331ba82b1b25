"""Runs the named benchmarks, or all, and prints each one's figures as JSON."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks import (
    actions,
    coverage,
    fidelity,
    human_choices,
    imitation,
    inference,
    kills,
    known,
    learning,
    lives,
    network,
    personas,
    places,
    policies,
    reading,
    reinforcement,
    scale,
    servers,
    throughput,
    training,
    validation,
)
from benchmarks.bench import Bench

BENCHMARKS = {
    "engine": scale.engine,
    "town": scale.town,
    "tokens": throughput.tokens,
    "weights": throughput.weights,
    "inference": inference.measure,
    "house": throughput.house,
    "sharing": throughput.sharing,
    "horizon": scale.horizon,
    "report": scale.report,
    "crowd": scale.crowd,
    "churn": scale.churn,
    "network": network.measure,
    "plan": scale.plan,
    "people": scale.people,
    "kills": kills.measure,
    "fidelity": fidelity.measure,
    "kinds": reading.kinds,
    "ways": reading.ways,
    "biographies": reading.crowd,
    "schelling": places.schelling,
    "sir": places.sir,
    "places": places.scale,
    "town-map": places.town_cost,
    "week": places.week,
    "naming": places.naming,
    "election": places.election,
    "referee": actions.referee,
    "village": actions.village,
    "words": actions.words,
    "repertoire": actions.ten_years,
    "lives": lives.under_rules,
    "hybrid-lives": lives.under_hybrid,
    "gaming": lives.gaming,
    "recall": lives.recall,
    "betrayal": lives.betrayal,
    "policies": policies.best_policies,
    "selection": policies.selection,
    "counterfactuals": training.counterfactuals,
    "streaming": training.streaming,
    "kuhn-loop": training.kuhn_loop,
    "exports": learning.exports,
    "agreement": learning.agreement,
    "reward-model": learning.reward_model,
    "life-loop": learning.life_loop,
    "imitation": imitation.measure,
    "ppo": reinforcement.single_agent,
    "torchrl": reinforcement.many_agents,
    "environment": reinforcement.speed,
    "coverage": coverage.coverage,
    "teaching": coverage.with_students,
    "servers": servers.measure_servers,
    "vllm": servers.measure_vllm,
    "known-answers": known.answers,
    "platform": known.platform,
    "dilemma": human_choices.dilemma,
    "public-goods": human_choices.commons,
    "bargains": human_choices.bargains,
    "surveys": human_choices.surveys,
    "short-games": validation.short_games,
    "societies": validation.societies,
    "hidden-roles": validation.hidden_roles,
    "scenes": validation.scenes,
    "screen": personas.screen,
    "steering": personas.steering,
    "calibration": personas.calibration,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs in this new folder")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark `{name}`")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.keep or Path(scratch))
        for name in arguments.names or BENCHMARKS:
            print(json.dumps({name: BENCHMARKS[name](bench)}, indent=2), flush=True)


main()

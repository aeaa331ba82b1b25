"""Compares the measures of the network with NetworkX's, and times them."""

from pathlib import Path
from statistics import median
from typing import Any

import networkx as nx
import populace

from benchmarks.bench import Bench, Figures

EACH = ["pagerank", "betweenness", "core", "component", "component_size", "community"]
WHOLE = ["giant_share", "path_length", "assortativity", "modularity"]
WORLD = """format = 1
name = "graph"
ticks = 1
mind.kind = "rules"
population = {{}}
network = {{ file = "graph.graphml", max_ties = 1000 }}
gatherings.strangers.amount = "tie.distance"
events.tied = {{ with = "tie", when = true, amount = "tie.distance" }}
{measures}
"""
LARGE = 5000
TIMED = "contact --agents 100000 --ticks 0 --threads 1"


class GraphRun:
    """A run on a graph's bare links, whose nodes are numbered as its agents are."""

    def __init__(self, source: Any, folder: Path) -> None:
        source = nx.convert_node_labels_to_integers(source)
        self.ties = type(source)()
        self.ties.add_nodes_from(source)
        self.ties.add_edges_from(source.edges())
        self.links = self.ties.to_undirected()
        nx.write_graphml(self.ties, folder / "graph.graphml")
        lines = [f'rewards.{name}.value = "network.{name}"' for name in EACH]
        lines += [f'metrics.{name}.value = "network.{name}"' for name in WHOLE]
        (folder / "world.toml").write_text(WORLD.format(measures="\n".join(lines)))
        self.run = populace.run(folder / "world.toml", out=folder / "run", progress=False)

    def each(self, name: str) -> dict[int, float]:
        rewards = self.run.table("rewards").filter(name=name)
        return dict(rewards.select("agent", "value").collect().rows())

    def whole(self, name: str) -> float:
        return float(self.run.table("metrics").filter(name=name, tick=1).collect()["value"].item())

    def sets(self, name: str) -> list[set[int]]:
        """Returns the members of each component or community, in the order of their numbers."""
        numbers = self.each(name)
        count = int(max(numbers.values()))
        return [{node for node in numbers if numbers[node] == n + 1} for n in range(count)]

    def sampling_errors(self) -> Figures:
        exact = nx.betweenness_centrality(self.links)
        sampled = self.each("betweenness")
        top = len(exact) // 20
        ours, theirs = (set(sorted(each, key=each.__getitem__)[-top:]) for each in (sampled, exact))
        return {
            "largest_betweenness": max(exact.values()),
            "largest_error": max(abs(sampled[node] - exact[node]) for node in exact),
            "top_5%_found": len(ours & theirs) / top,
            "path_length_error": self.whole("path_length") / mean_path_length(self.links) - 1,
        }

    def modularities(self) -> tuple[float, float]:
        """Returns the modularity of the run's communities, and NetworkX's mean over ten seeds."""
        found = [nx.community.louvain_communities(self.links, seed=seed) for seed in range(10)]
        theirs = [nx.community.modularity(self.links, communities) for communities in found]
        return nx.community.modularity(self.links, self.sets("community")), sum(theirs) / 10


def mean_path_length(graph: Any) -> float:
    steps = 0
    pairs = 0
    for _, lengths in nx.all_pairs_shortest_path_length(graph):
        steps += sum(lengths.values())
        pairs += len(lengths) - 1
    return steps / pairs


def added_seconds(bench: Bench, name: str) -> float:
    """Returns the time that one measure adds to a run: the median of five pairs of runs."""
    return median(
        bench.run_and_delete(f"{TIMED} --set metrics.m.value=network.{name}").cpu_seconds
        - bench.run_and_delete(TIMED).cpu_seconds
        for _ in range(5)
    )


def measure(bench: Bench) -> Figures:
    figures: Figures = {}
    for name, graph in {
        "preferential": nx.barabasi_albert_graph(LARGE, 4, seed=1),
        "small_world": nx.watts_strogatz_graph(LARGE, 8, 0.1, seed=1),
        "random": nx.gnm_random_graph(LARGE, 4 * LARGE, seed=1),
    }.items():
        run = GraphRun(graph, bench.new_path().parent)
        figures[name] = {**run.sampling_errors(), "modularity_and_networkx": run.modularities()}
    figures["seconds"] = {
        name: added_seconds(bench, name)
        for name in ["pagerank", "betweenness", "core", "component", "community", "assortativity"]
    }
    return figures

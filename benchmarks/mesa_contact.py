"""Implements the `contact` world efficiently in Mesa, as a baseline for the engine's speed.

It uses neighbour lists, keeps its rows in a list, and writes Parquet at the end.

Usage: mesa_contact.py AGENTS TICKS FILE. The CPU time that it prints leaves out the imports.
"""

import json
import statistics
import sys
import time

import mesa
import networkx
import pyarrow
import pyarrow.parquet


class Person(mesa.Agent):  # type: ignore[misc]
    def __init__(self, model: "Contact", node: int, neighbours: list[int]) -> None:
        super().__init__(model)
        self.node = node
        self.neighbours = neighbours
        self.opinion = model.random.uniform(-1, 1)
        self.mood = 0.5

    def step(self) -> None:
        model = self.model
        other = model.random.choice(self.neighbours)
        gap = model.opinions[other] - self.opinion
        self.opinion += 0.1 * gap
        self.mood += 0.1 * (1 - abs(gap) - self.mood)
        model.rows.append((model.steps, self.node, other, gap))


class Contact(mesa.Model):  # type: ignore[misc]
    def __init__(self, agents: int) -> None:
        super().__init__(seed=1)
        graph = networkx.watts_strogatz_graph(agents, 10, 0.1, seed=1)
        self.people = [Person(self, node, list(graph[node])) for node in range(agents)]
        self.rows: list[tuple[int, int, int, float]] = []

    def step(self) -> None:
        self.opinions = [person.opinion for person in self.people]
        self.agents.do("step")


def main() -> None:
    began = time.process_time()
    model = Contact(int(sys.argv[1]))
    for _ in range(int(sys.argv[2])):
        model.step()
    names = ["tick", "actor", "target", "amount"]
    columns = {name: [row[at] for row in model.rows] for at, name in enumerate(names)}
    pyarrow.parquet.write_table(pyarrow.table(columns), sys.argv[3], compression="zstd")
    figures = {
        "cpu_seconds": time.process_time() - began,
        "version": mesa.__version__,
        "meetings": len(model.rows),
        "opinion_sd": statistics.stdev(person.opinion for person in model.people),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

"""Implements the `schelling` world in Mesa, as a check of its results and a baseline for its speed.

It records what the world does: both metrics at each tick, each move, and everyone's cell at the
start and the end. Each agent looks at its neighbours once in a tick.

Usage: mesa_schelling.py FOLDER SEED TICKS RINGS HOMOPHILY, where RINGS is the radius of the Moore
neighbourhood. The CPU time that it prints leaves out the start of Python and the imports.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import mesa
import pyarrow
import pyarrow.parquet
from mesa.discrete_space import CellAgent, OrthogonalMooreGrid

SIDE = 100
DENSITY = 0.8


class Resident(CellAgent):  # type: ignore[misc]
    def __init__(self, model: "Schelling", cell: Any) -> None:
        super().__init__(model)
        self.cell = cell
        self.is_red = model.random.random() < 0.5
        self.similarity = 0.0

    def look(self) -> None:
        around = self.cell.get_neighborhood(self.model.rings)
        colours = [other.is_red for other in around.agents]
        self.similarity = colours.count(self.is_red) / max(len(colours), 1)

    def move(self) -> None:
        if self.similarity < self.model.homophily:
            self.cell = self.model.grid.select_random_empty_cell()
            self.model.moves.append((self.model.steps, self.unique_id, *self.cell.coordinate))


class Schelling(mesa.Model):  # type: ignore[misc]
    def __init__(self, seed: int, rings: int, homophily: float) -> None:
        super().__init__(seed=seed)
        self.rings = rings
        self.homophily = homophily
        self.grid = OrthogonalMooreGrid((SIDE, SIDE), capacity=1, random=self.random)
        for cell in self.random.sample(list(self.grid.all_cells), round(DENSITY * SIDE * SIDE)):
            Resident(self, cell)
        self.metrics: list[tuple[int, float, float]] = []
        self.moves: list[tuple[int, int, int, int]] = []
        self.states: list[tuple[int, int, int, int]] = []
        self.measure()

    def measure(self) -> None:
        self.agents.do("look")
        shares = [agent.similarity for agent in self.agents]
        happy = sum(share >= self.homophily for share in shares)
        self.metrics.append((self.steps, sum(shares) / len(shares), happy / len(shares)))

    def sample(self) -> None:
        self.states += [(self.steps, own.unique_id, *own.cell.coordinate) for own in self.agents]

    def step(self) -> None:
        self.agents.shuffle_do("move")
        self.measure()


def main() -> None:
    seed, ticks, rings = map(int, sys.argv[2:5])
    began = time.process_time()
    model = Schelling(seed, rings, float(sys.argv[5]))
    model.sample()
    for _ in range(ticks):
        model.step()
    model.sample()
    cells = ["tick", "agent", "x", "y"]
    tables: dict[str, tuple[list[str], list[Any]]] = {
        "metrics": (["tick", "similarity", "happy"], model.metrics),
        "moves": (cells, model.moves),
        "states": (cells, model.states),
    }
    for name, (columns, rows) in tables.items():
        table = pyarrow.table(dict(zip(columns, zip(*rows, strict=True), strict=True)))
        pyarrow.parquet.write_table(table, Path(sys.argv[1], name), compression="zstd")
    figures = {
        "cpu_seconds": time.process_time() - began,
        "version": mesa.__version__,
        "similarity": model.metrics[-1][1],
        "moves": len(model.moves),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

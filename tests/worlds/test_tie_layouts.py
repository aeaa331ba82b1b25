"""Writes random graphs in every layout, and requires each to be read back equal or refused.

POPULACE_GRAPHS sets how many graphs each layout gets.
"""

import gzip
import itertools
import json
import os
import random
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
from conftest import command

GRAPHS = int(os.environ.get("POPULACE_GRAPHS", "8"))
WORLD = 'format = 1\nname = "ties"\nticks = 0\n[network]\nrespect = "amount"\n'
LABELS = {
    "words": lambda rng, count: rng.sample(
        ["Ida", "Tom", "Zoë", "Na", "Lev", "Una", "X", "Bo", "Cy", "Di"], count
    ),
    "names": lambda rng, count: [f"{chr(65 + node)}da O'Venn" for node in range(count)],
    "from 0": lambda rng, count: list(range(count)),
    "from 1": lambda rng, count: list(range(1, count + 1)),
    "scattered": lambda rng, count: rng.sample(range(1, 60), count),
}


@dataclass
class Layout:
    write: Any
    # These settle any doubt about the layout.
    keys: dict = field(default_factory=dict)
    says_direction: bool = False
    keeps_loners: bool = False
    keeps_weights: bool = True
    allows_spaces: bool = True
    # The number of the first person, if the file has no labels.
    numbered_from: int | None = None


def pairs(graph, **names):
    return nx.to_pandas_edgelist(graph, **names)


def adjacency(graph):
    return nx.to_pandas_adjacency(graph)


def all_pairs(graph, path):
    each = itertools.permutations if graph.is_directed() else itertools.combinations
    rows = [(a, b, int(graph.has_edge(a, b))) for a, b in each(graph, 2)]
    pd.DataFrame(rows, columns=["ego", "alter", "knows"]).to_csv(path, index=False)


def nominations(graph, path):
    table = pd.DataFrame([dict(enumerate(graph[node])) for node in graph], index=list(graph))
    table = table.reindex(columns=range(max(2, table.shape[1])))
    table.rename(columns=lambda number: f"friend{number + 1}").to_csv(path, index_label="id")


def listed_in_cells(graph, path):
    lists = {node: "; ".join(map(str, graph[node])) for node in graph}
    pd.Series(lists, name="friends").to_csv(path, index_label="name")


def contacts(graph, path):
    lines = [f"{20 * (time + 1)} {a} {b}\n" for time, (a, b) in enumerate(graph.edges)]
    path.write_text("".join(lines))


def with_preamble(first_line):
    def write(graph, path):
        lines = nx.generate_edgelist(graph, "\t", data=["weight"])
        path.write_text("\n".join([first_line[graph.is_directed()], *lines]))

    return write


def as_r_writes(graph, path):
    table = adjacency(graph).set_axis([f"V{n + 1}" for n in range(len(graph))], axis="columns")
    table.to_csv(path)


def matrix_market(convert):
    def write(graph, path):
        with path.open("wb") as file:
            scipy.io.mmwrite(file, convert(graph))

    return write


def workbook(table):
    def write(graph, path):
        with path.open("wb") as file:
            table(graph).to_excel(file, engine="openpyxl")

    return write


def compressed(graph, path):
    path.write_bytes(gzip.compress(pairs(graph).to_csv(index=False).encode()))


WHOLE = {"says_direction": True, "keeps_loners": True}
MATRIX = {"layout": "matrix", "header": True}
UNLABELLED = {"layout": "matrix", "header": False}
EDGES = {"layout": "edge_list", "header": False}
LAYOUTS = {
    "gml": Layout(nx.write_gml, **WHOLE),
    "graphml": Layout(nx.write_graphml, **WHOLE),
    "gexf": Layout(nx.write_gexf, **WHOLE),
    "pajek": Layout(nx.write_pajek, **WHOLE),
    "node-link": Layout(
        lambda g, path: path.write_text(json.dumps(nx.node_link_data(g, edges="edges"))), **WHOLE
    ),
    "d3": Layout(
        lambda g, path: path.write_text(json.dumps(nx.node_link_data(g, edges="links"))), **WHOLE
    ),
    "sparse mtx": Layout(matrix_market(nx.to_scipy_sparse_array), numbered_from=1, **WHOLE),
    "dense mtx": Layout(matrix_market(nx.to_numpy_array), numbered_from=1, **WHOLE),
    "dictionaries": Layout(nx.write_edgelist, allows_spaces=False),
    "bare pairs": Layout(
        lambda g, path: nx.write_edgelist(g, path, data=False),
        EDGES,
        keeps_weights=False,
        allows_spaces=False,
    ),
    "weighted": Layout(lambda g, path: nx.write_weighted_edgelist(g, path, delimiter=","), EDGES),
    "adjlist": Layout(
        nx.write_adjlist,
        {"layout": "adjacency_list"},
        keeps_loners=True,
        keeps_weights=False,
        allows_spaces=False,
    ),
    "snap": Layout(
        with_preamble(["# Undirected graph", "# Directed graph"]), EDGES, says_direction=True
    ),
    "konect": Layout(with_preamble(["% sym positive", "% asym positive"]), says_direction=True),
    "contacts": Layout(
        contacts,
        {"source": 2, "target": 3, "header": False},
        keeps_weights=False,
        allows_spaces=False,
    ),
    "csv": Layout(lambda g, path: pairs(g).to_csv(path)),
    "gzip": Layout(compressed),
    "own headers": Layout(
        lambda g, path: pairs(g, source="boss", target="clerk").to_csv(path, index=False),
        {"source": "boss", "target": "clerk"},
    ),
    "semicolons": Layout(
        lambda g, path: pairs(g).iloc[:, ::-1].to_csv(path, sep=";", decimal=",", index=False)
    ),
    "records": Layout(lambda g, path: pairs(g).to_json(path, orient="records")),
    "parquet": Layout(lambda g, path: pairs(g).to_parquet(path)),
    "stata": Layout(lambda g, path: pairs(g).to_stata(path, write_index=False, version=118)),
    "xlsx": Layout(workbook(pairs)),
    "all pairs": Layout(all_pairs, {"weight": "knows"}, keeps_loners=True, keeps_weights=False),
    "nominations": Layout(nominations, {"layout": "nominations"}, keeps_weights=False, **WHOLE),
    "lists in cells": Layout(
        listed_in_cells,
        {"source": "name", "target": "friends"},
        keeps_loners=True,
        keeps_weights=False,
    ),
    "matrix": Layout(lambda g, path: adjacency(g).to_csv(path), MATRIX, **WHOLE),
    "matrix in xlsx": Layout(workbook(adjacency), MATRIX, **WHOLE),
    "matrix in parquet": Layout(
        lambda g, path: adjacency(g).rename(columns=str).to_parquet(path), MATRIX, **WHOLE
    ),
    "matrix from R": Layout(as_r_writes, MATRIX, **WHOLE),
    "matrix with no index": Layout(
        lambda g, path: adjacency(g).to_csv(path, index=False), MATRIX, **WHOLE
    ),
    "matrix with no header": Layout(
        lambda g, path: adjacency(g).to_csv(path, header=False), UNLABELLED, **WHOLE
    ),
    "savetxt": Layout(
        lambda g, path: np.savetxt(path, nx.to_numpy_array(g)), UNLABELLED, numbered_from=0, **WHOLE
    ),
}


def random_graph(rng, layout):
    count = rng.choice([2, 3, 3, 4, 4, 5, 7, 10])
    graph = nx.gnp_random_graph(count, rng.uniform(0.2, 1), rng, directed=rng.random() < 0.5)
    if not graph.edges:
        graph.add_edge(0, 1)
    weights = rng.choice([[], [1, 2, 3], [0.5, 1, 2.25, 40]]) if layout.keeps_weights else []
    for *_, fields in graph.edges(data=True):
        fields.update({"weight": rng.choice(weights)} if weights else {})
    kind = rng.choice([kind for kind in LABELS if kind != "names" or layout.allows_spaces])
    labels = LABELS[kind](rng, count)
    if layout.numbered_from is not None:
        labels = range(layout.numbered_from, layout.numbered_from + count)
    return nx.relabel_nodes(graph, dict(enumerate(labels)))


def read(folder, keys):
    """Returns the people and the ties that populace reads, or else its message."""
    settings = [f"--set=network.{key}={json.dumps(value)}" for key, value in keys.items()]
    out = folder / f"run-{len(list(folder.iterdir()))}"
    line = ["run", "world.toml", "--mind=rules", "--ties=graph", f"--out={out}", *settings]
    done = command(*line, cwd=folder)
    if done.returncode != 0:
        assert done.returncode == 2, done.stderr
        return done.stderr
    agents = pl.read_parquet(out / "agents")
    is_numbered = "lacks them: `name`" in done.stderr
    labels = [str(label) for label in agents["id" if is_numbered else "name"]]
    ties = pl.read_parquet(out / "ties").select("agent", "other", "respect").rows()
    return set(labels), {(labels[a], labels[b], weight) for a, b, weight in ties}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_random_graph_is_read_back_equal_or_refused(name, tmp_path, record_property):
    layout = LAYOUTS[name]
    (tmp_path / "world.toml").write_text(WORLD + "[population]\n")
    refusals = 0
    for seed in range(GRAPHS):
        graph = random_graph(random.Random(f"{name} {seed}"), layout)
        layout.write(graph, tmp_path / "graph")
        people = {str(node) for node in graph if layout.keeps_loners or graph.degree[node]}
        edges = graph.to_directed().edges(data="weight", default=1)
        expected = (people, {(str(a), str(b), weight) for a, b, weight in edges})
        # A file that cannot say that it is directed needs the world to.
        given = {"directed": True} if graph.is_directed() and not layout.says_direction else {}
        found = read(tmp_path, given)
        case = f"seed {seed}: {(tmp_path / 'graph').read_bytes()[:600]!r}"
        if isinstance(found, str):
            refusals += 1
            assert layout.keys and "`network." in found, f"{case}\n{found}"
            found = read(tmp_path, given | layout.keys)
        assert found == expected, case
    record_property("refusals", refusals)

"""Tests that populace reads the files that other libraries write, and that they read its files."""

import json
import subprocess

import networkx as nx
import openpyxl
import pandas as pd
import polars as pl
import pytest
from conftest import POPULACE

PEOPLE = pd.DataFrame(
    {
        "name": ["Zoë Adler", "李 伟", "O'Neil, <Sam> & Co"],
        "age": [34, 58, 7],
        "income": [1200.5, 0.1, 31000.0],
        "owner": [True, False, True],
        "note": ["two\nlines", 'a "quote"', "=1+1"],
    }
)


def populace(*arguments):
    return json.loads(subprocess.check_output([POPULACE, *map(str, arguments), "--json"]))


def start(out, *flags):
    populace("run", "contact", "--ticks", 0, "--out", out, *flags)
    return pd.read_parquet(out / "agents"), pd.read_parquet(out / "ties")


def with_title(path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("People")
    sheet["B2"] = "Our survey"
    for row, values in enumerate([PEOPLE.columns, *PEOPLE.itertuples(index=False)], 4):
        for column, value in enumerate(values, 2):
            cell = sheet.cell(row, column, value)
            cell.data_type = "s" if isinstance(value, str) else cell.data_type
    book.save(path)


WRITERS = {
    "index.csv": PEOPLE.to_csv,
    "german.csv": lambda path: PEOPLE.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "unicode.txt": lambda path: PEOPLE.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "records.json": lambda path: PEOPLE.to_json(path, orient="records"),
    "lines.jsonl": lambda path: PEOPLE.to_json(path, orient="records", lines=True),
    "pandas.parquet": PEOPLE.astype({"note": "category", "income": "float32"}).to_parquet,
    "polars.parquet": lambda path: pl.from_pandas(PEOPLE).write_parquet(path, compression="lz4"),
    "title.xlsx": with_title,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_is_the_same_in_every_format(name, tmp_path):
    WRITERS[name](tmp_path / name)
    agents, _ = start(tmp_path / "run", "--people", tmp_path / name)
    pd.testing.assert_frame_equal(agents.drop(columns=["agent", "arrived"]), PEOPLE)


def test_one_workbook_may_have_the_people_and_the_ties(tmp_path):
    ties = pd.DataFrame({"source": PEOPLE["name"][:1], "target": PEOPLE["name"][2]})
    with pd.ExcelWriter(book := tmp_path / "both.xlsx") as writer:
        PEOPLE.to_excel(writer, sheet_name="People", index=False)
        ties.to_excel(writer, sheet_name="Ties", index=False)
    flags = ["--people", book, "--ties", book, "--set", "network.sheet=Ties"]
    _, read = start(tmp_path / "run", *flags)
    assert sorted(zip(read["agent"], read["other"], strict=True)) == [(0, 2), (2, 0)]
    assert populace("replay", tmp_path / "run")["verified"]


GRAPH_WRITERS = {
    "gml": nx.write_gml,
    "graphml": nx.write_graphml,
    "dictionaries": nx.write_edgelist,
    "weighted": nx.write_weighted_edgelist,
    "csv": lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path),
    "matrix": lambda graph, path: nx.to_pandas_adjacency(graph).to_csv(path),
}


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", GRAPH_WRITERS)
def test_a_graph_has_the_ties_that_networkx_wrote(name, directed, tmp_path):
    graph = nx.relabel_nodes(nx.gnm_random_graph(30, 120, 1, directed), "Zoë&{}".format)
    for number, (_, _, fields) in enumerate(graph.edges(data=True)):
        fields["weight"] = number % 9 + 0.5
    GRAPH_WRITERS[name](graph, tmp_path / "graph")
    flags = ["--ties", tmp_path / "graph", "--set", "network.respect=amount"]
    if directed and name in ("dictionaries", "weighted", "csv"):
        flags += ["--set", "network.directed=true"]
    checked = populace("check", "contact", *flags)
    assert (checked["agents"], checked["ties"], checked["warnings"]) == (30, 120, [])
    agents, ties = start(tmp_path / "run", *flags)
    ours = zip(
        agents["name"][ties["agent"]], agents["name"][ties["other"]], ties["respect"], strict=True
    )
    assert set(ours) == set(graph.to_directed().edges(data="weight"))


def test_an_exported_graph_is_the_tables_and_can_be_read_back(tmp_path):
    run = tmp_path / "run"
    file = tmp_path / "ties.graphml"
    PEOPLE.to_csv(tmp_path / "people.csv")
    flags = ["--people", tmp_path / "people.csv", "--agents", 40, "--ticks", 30]
    populace("run", "town", "--mind", "rules", "--out", run, *flags)
    populace("export", run, "--format", "graphml", "--out", file, "--at", 14)
    graph = nx.read_graphml(file)
    ties = pd.read_parquet(run / "ties").query("tick == 14")
    states = pd.read_parquet(run / "states").query("tick == 14")
    names = pd.read_parquet(run / "agents")["name"]
    assert {
        int(node): (fields["label"], fields["mood"]) for node, fields in graph.nodes(data=True)
    } == {row.agent: (names[row.agent], row.mood) for row in states.itertuples()}
    assert len(ties) == graph.number_of_edges() > 100
    for tie in ties.itertuples():
        edge = graph.edges[str(tie.agent), str(tie.other)]
        assert edge["kind"] == tie.kind and edge["affection"] == pytest.approx(tie.affection)
    _, again = start(tmp_path / "again", "--ties", file)
    assert list(again["affection"]) == list(ties["affection"])

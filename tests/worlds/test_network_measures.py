"""Holds each measure of the network to NetworkX's."""

import networkx as nx
import populace
import pytest

from benchmarks.network import GraphRun, mean_path_length

GRAPHS = {
    "karate": nx.karate_club_graph,
    "lesmis": nx.les_miserables_graph,
    "sparse": lambda: nx.gnm_random_graph(400, 380, seed=1),
    "directed": lambda: nx.gnm_random_graph(300, 700, seed=2, directed=True),
    "preferential": lambda: nx.barabasi_albert_graph(500, 3, seed=3),
    "small world": lambda: nx.watts_strogatz_graph(400, 6, 0.05, seed=4),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_each_measure_is_networkxs(name, tmp_path):
    measured = GraphRun(GRAPHS[name](), tmp_path)
    links = measured.links
    pagerank = nx.pagerank(measured.ties, tol=1e-13, max_iter=1000)
    assert measured.each("pagerank") == pytest.approx(pagerank, rel=1e-6)
    assert measured.each("betweenness") == pytest.approx(nx.betweenness_centrality(links))
    assert measured.each("core") == nx.core_number(links)
    components = sorted(nx.connected_components(links), key=lambda part: (-len(part), min(part)))
    assert measured.sets("component") == components
    assert measured.each("component_size") == {n: len(part) for part in components for n in part}
    assert measured.whole("giant_share") == pytest.approx(len(components[0]) / len(links))
    assert measured.whole("path_length") == pytest.approx(mean_path_length(links))
    assortativity = nx.degree_assortativity_coefficient(links)
    assert measured.whole("assortativity") == pytest.approx(assortativity)
    pairs = measured.run.table("events").select("actor", "target", "amount").collect()
    assert len(pairs) > len(links)
    for actor, target, distance in pairs.rows():
        lengths = nx.single_source_shortest_path_length(links, actor)
        assert distance == lengths.get(target, len(links))
    ours, theirs = measured.modularities()
    assert measured.whole("modularity") == pytest.approx(ours)
    assert ours > theirs - 0.02


def test_sampled_paths_are_close_to_the_exact_ones(tmp_path):
    errors = GraphRun(nx.barabasi_albert_graph(2100, 2, seed=5), tmp_path).sampling_errors()
    assert 0 < errors["largest_error"] < 0.02
    assert errors["top_5%_found"] >= 0.85
    assert abs(errors["path_length_error"]) < 0.02


def test_more_shortest_paths_than_a_float_can_count_are_shared_out(tmp_path):
    """Between the ends of this chain of 650 layers of three there are 3^648 shortest paths."""
    chain = nx.lexicographic_product(nx.path_graph(650), nx.empty_graph(3))
    betweenness = GraphRun(chain, tmp_path).each("betweenness")
    across = 3 * 325 * 3 * 324 / 3
    within = 3 / 6 * 2
    assert betweenness[3 * 325] == pytest.approx((across + within) / (1949 * 1948 / 2))


def test_a_rumour_that_starts_with_central_people_spreads_faster(tmp_path):
    effects = populace.experiment("seeding", mind="rules", out=tmp_path / "seeding").effects
    faster = effects.filter(outcome="heard_on_average", arm="pagerank")
    assert faster["low"].item() > 0

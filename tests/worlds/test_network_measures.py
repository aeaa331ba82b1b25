"""Holds each measure of the network to NetworkX's."""

import networkx as nx
import populace
import pytest

EACH = ["pagerank", "betweenness", "core", "component", "component_size", "community"]
WHOLE = ["giant_share", "path_length", "assortativity", "modularity"]
WORLD = """format = 1
name = "graph"
ticks = 1
mind.kind = "rules"
network = {{ file = "graph.graphml", max_ties = 1000 }}
gatherings.strangers.amount = "tie.distance"
events.tied = {{ with = "tie", when = true, amount = "tie.distance" }}
{measures}
"""
GRAPHS = {
    "karate": nx.karate_club_graph,
    "lesmis": nx.les_miserables_graph,
    "sparse": lambda: nx.gnm_random_graph(400, 380, seed=1),
    "directed": lambda: nx.gnm_random_graph(300, 700, seed=2, directed=True),
    "preferential": lambda: nx.barabasi_albert_graph(500, 3, seed=3),
    "small world": lambda: nx.watts_strogatz_graph(400, 6, 0.05, seed=4),
}


class Measured:
    """A run on a graph's bare links, whose nodes are numbered as its agents are."""

    def __init__(self, source, folder):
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

    def each(self, name):
        return dict(self.run.table("rewards").filter(name=name).select("agent", "value").rows())

    def whole(self, name):
        return self.run.table("metrics").filter(name=name, tick=1)["value"].item()

    def sets(self, name):
        numbers = self.each(name)
        count = int(max(numbers.values()))
        return [{node for node in numbers if numbers[node] == n + 1} for n in range(count)]


def mean_path_length(graph):
    rows = nx.all_pairs_shortest_path_length(graph)
    lengths = [length for _, row in rows for length in row.values() if length]
    return sum(lengths) / len(lengths)


def check_exact_measures(measured):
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
    pairs = measured.run.table("events").select("actor", "target", "amount")
    assert len(pairs) > len(links)
    for actor, target, distance in pairs.rows():
        lengths = nx.single_source_shortest_path_length(links, actor)
        assert distance == lengths.get(target, len(links))


def check_communities(measured):
    """Returns the modularity found, and the mean of NetworkX's Louvain over ten seeds."""
    links = measured.links
    modularity = nx.community.modularity(links, measured.sets("community"))
    assert measured.whole("modularity") == pytest.approx(modularity)
    theirs = [nx.community.louvain_communities(links, seed=seed) for seed in range(10)]
    mean = sum(nx.community.modularity(links, communities) for communities in theirs) / 10
    assert modularity > mean - 0.02
    return modularity, mean


@pytest.mark.parametrize("name", GRAPHS)
def test_each_measure_is_networkxs(name, tmp_path):
    measured = Measured(GRAPHS[name](), tmp_path)
    check_exact_measures(measured)
    check_communities(measured)


def test_sampled_paths_are_within_their_stated_error(tmp_path):
    measured = Measured(nx.barabasi_albert_graph(2100, 2, seed=5), tmp_path)
    exact = nx.betweenness_centrality(measured.links)
    sampled = measured.each("betweenness")
    assert 0 < max(abs(sampled[node] - exact[node]) for node in exact) < 0.02
    ours, theirs = (set(sorted(each, key=each.get)[-105:]) for each in (sampled, exact))
    assert len(ours & theirs) >= 0.85 * 105
    path_length = mean_path_length(measured.links)
    assert measured.whole("path_length") == pytest.approx(path_length, rel=0.02)


def test_more_shortest_paths_than_a_float_can_count_are_shared_out(tmp_path):
    """Between the ends of this chain of 650 layers of three there are 3^648 shortest paths."""
    chain = nx.lexicographic_product(nx.path_graph(650), nx.empty_graph(3))
    betweenness = Measured(chain, tmp_path).each("betweenness")
    across = 3 * 325 * 3 * 324 / 3
    within = 3 / 6 * 2
    assert betweenness[3 * 325] == pytest.approx((across + within) / (1949 * 1948 / 2))

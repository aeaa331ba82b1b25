"""Tests files of places and routes, and the table of places as GeoPandas reads it."""

import itertools
import json
import random
import shutil

import geopandas
import networkx as nx
import populace
import pytest
from conftest import command

SITES = """id,name,kind,lon,lat,rent
7,London,house,-0.1278,51.5074,900
8,Paris,house,2.3522,48.8566,
9,Brussels,pub,4.3517,50.8503,500
"""
WORLD = """format = 1
name = "w"
ticks = 2
mind.kind = "rules"
population.file = "people.csv"
stats.way.start = 0
events.look = { every = 1, effects = ["way = distance(home, local)"] }

[places]
anchors.home.column = "address"
anchors.local.column = "pub"
"""


def write(folder, sites=SITES, people="address,pub\nLondon,8\nParis,9\n", routes=None):
    folder.mkdir(exist_ok=True)
    (folder / "people.csv").write_text(people)
    (folder / "sites").write_text(sites)
    (folder / "routes.csv").write_text(routes or "")
    keys = 'file = "sites"\n' + ('routes = "routes.csv"\n' if routes else "")
    (folder / "w.toml").write_text(WORLD + keys)
    return folder / "w.toml"


def run(folder, **files):
    return populace.run(write(folder / "in", **files), out=folder / "run", progress=False)


def test_degrees_give_kilometres_and_geopandas_reads_them_back(tmp_path):
    done = run(tmp_path)
    assert done.people()["way"].to_list() == pytest.approx([343.6, 264.0], abs=0.5)
    places = geopandas.read_parquet(done.path / "places")
    assert places.crs.is_geographic and places.geometry.x.tolist() == [-0.1278, 2.3522, 4.3517]
    assert done.places_at().select("file_id", "rent").rows() == [(7, 900), (8, None), (9, 500)]
    assert done.plot.map("rent").get_xlabel() == "longitude"


@pytest.mark.parametrize(("crs", "way"), [(4326, 343.6), (3035, 343.9 * 1000)])
def test_polygons_from_geopandas_lie_at_their_centroids(tmp_path, crs, way):
    points = geopandas.points_from_xy([-0.1278, 2.3522], [51.5074, 48.8566], crs=4326)
    towns = geopandas.GeoDataFrame({"name": ["London", "Paris"]}, geometry=points).to_crs(3035)
    towns["area"] = [1572.5, 105.4]
    towns.set_geometry(towns.buffer(5000)).to_crs(crs).to_file(tmp_path / "towns.geojson")
    text = (tmp_path / "towns.geojson").read_text()
    done = run(tmp_path, sites=text, people="address,pub\nLondon,Paris\n")
    assert done.people()["way"][0] == pytest.approx(way, rel=0.005)
    places = geopandas.read_parquet(done.path / "places")
    assert (places.crs is None) == (crs == 3035) and list(places["file_area"]) == [1572.5, 105.4]


def test_a_column_of_sizes_is_no_column_of_areas_though_one_is_an_id(tmp_path):
    done = run(tmp_path, sites=SITES.replace("rent", "area").replace("8566,", "8566,7"))
    assert done.places_at().select("area", "file_area").rows()[1] == (None, 7)


def test_a_no_break_space_in_an_address_is_a_space(tmp_path):
    sites = SITES.replace("London", "East London")
    done = run(tmp_path, sites=sites, people="address,pub\nEast\u00a0London,8\n")
    assert done.people()["place_home"].to_list() == [0]


def test_distances_follow_the_shortest_routes(tmp_path):
    draws = random.Random(1)
    roads = nx.cycle_graph(25, nx.DiGraph)
    roads.add_edges_from(draws.sample(list(itertools.permutations(range(25), 2)), 30))
    nx.set_edge_attributes(roads, {road: draws.randint(1, 9) for road in roads.edges}, "length")
    pairs = list(itertools.permutations(range(25), 2))
    done = run(
        tmp_path,
        sites="id\n" + "".join(f"p{node}\n" for node in roads),
        people="address,pub\n" + "".join(f"p{a},p{b}\n" for a, b in pairs),
        routes="u,v,length,oneway\n"
        + "".join(f"p{a},p{b},{length},True\n" for a, b, length in roads.edges(data="length")),
    )
    lengths = [nx.shortest_path_length(roads, a, b, "length") for a, b in pairs]
    assert done.people()["way"].to_list() == lengths


def test_a_run_keeps_its_places_and_routes(tmp_path):
    done = run(tmp_path, routes="from,to,length\n7,9,400\n9,8,300\n")
    shutil.rmtree(tmp_path / "in")
    done.resume(4, progress=False)
    assert done.people(4)["way"].to_list() == [700, 300]
    assert json.loads(command("replay", done.path, "--json").stdout)["verified"]


POINT = '{"type": "Feature", "properties": {}, "geometry": %s}'
FAULTS = [
    ({"people": "address,pub\nLondon,9\nRome,9\n"}, "Rome"),
    ({"sites": SITES + "10,Paris,house,0,0,1\n"}, "which several places have"),
    ({"sites": SITES.replace("48.8566", "148.8566")}, "from -90 to 90"),
    ({"sites": SITES.replace("48.8566", "")}, "has no value, and needs a number"),
    ({"sites": SITES.replace("lon,", "east,")}, "a position needs"),
    ({"sites": SITES.replace("rent", "capacity").replace("900", "-3")}, "from 0 to"),
    ({"sites": POINT % "null"}, "feature 1 has no geometry"),
    ({"sites": POINT % '{"type": "Point", "coordinates": [530000, 180000]}'}, "need a `crs`"),
    ({"routes": "from,to\n7,99\n"}, "no place's `id` or `name`"),
    ({"routes": "a,b\n7,8\n"}, "needs the columns `from` and `to`"),
    ({"routes": "from,to,length\n7,8,-1\n"}, "from 0 to"),
    ({"routes": "u,v,length\n7,8,460000\n"}, "may be in metres"),
    ({"routes": "from,to,one_way\n7,8,true\n"}, "no route leads from"),
]


@pytest.mark.parametrize(("files", "message"), FAULTS)
def test_a_fault_in_a_file_is_named(tmp_path, files, message):
    done = command("check", write(tmp_path, **files))
    assert done.returncode == 2 and message in done.stderr, done.stderr

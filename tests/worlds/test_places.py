"""Tests places, moves and crowds against computations from the tables."""

import itertools
import math

import polars as pl
import populace
import pytest
from conftest import command

from benchmarks import places as benchmarks

HEAD = 'format = 1\nname = "w"\nticks = 3\nmind.kind = "rules"\n'
PEOPLE = """
[population]
size = 120
attributes.age = { min = 18, max = 80, integer = true }
attributes.colour.values = ["red", "blue", "green"]
"""
TOWN = """
[places]
kinds.ward = { count = 4, layout = "grid", spacing = 3, names = ["Docks", "Mills", "Quay", "Hill"] }
kinds.house = { count = 50, area = "ward", spread = 2 }
kinds.shop = { count = 6, area = "ward", spread = 2, capacity = 10 }
attributes.style.values = ["plain", "grand"]
stats.takings = { start = 0 }
anchors.home.kind = "house"
"""


@pytest.fixture
def run(tmp_path):
    numbers = itertools.count()

    def run(text, **flags):
        (tmp_path / "w.toml").write_text(HEAD + text)
        out = tmp_path / f"run{next(numbers)}"
        return populace.run(tmp_path / "w.toml", out=out, progress=False, **flags)

    return run


def distance(a, b):
    return math.dist((a["x"], a["y"]), (b["x"], b["y"]))


def average(values):
    return sum(values) / max(len(values), 1)


AGGREGATES = {
    "count({})": lambda me, others: len(others),
    "share({}, other.colour == colour)": lambda me, others: average(
        [other["colour"] == me["colour"] for other in others]
    ),
    "mean({}, other.age if other.colour == 'red')": lambda me, others: average(
        [other["age"] for other in others if other["colour"] == "red"]
    ),
    "most({}, other.age)": lambda me, others: max((other["age"] for other in others), default=0),
    "least({}, other.age)": lambda me, others: min((other["age"] for other in others), default=0),
    "any({}, other.age > 70)": lambda me, others: any(other["age"] > 70 for other in others),
    "count({}, other.age > age)": lambda me, others: sum(o["age"] > me["age"] for o in others),
}
CROWDS = {
    "at(here)": lambda me, other: other["here"] == me["here"],
    "at(home)": lambda me, other: other["home"] == me["home"],
    "at(home, here)": lambda me, other: other["here"] == me["home"],
    "at(home.area)": lambda me, other: other["home"]["area"] == me["home"]["area"],
    "near(home, 1.2)": lambda me, other: distance(me["home"], other["home"]) <= 1.2,
    "near(here, 2, home)": lambda me, other: distance(me["here"], other["home"]) <= 2,
}


@pytest.mark.parametrize("crowd", CROWDS)
def test_an_aggregate_over_a_crowd_is_that_of_comparing_every_pair(run, crowd):
    stats = "".join(f"a{index} = {{ start = 0 }}\n" for index in range(len(AGGREGATES)))
    effects = [f"a{index} = {text.format(crowd)}" for index, text in enumerate(AGGREGATES)]
    done = run(f"""{PEOPLE}{TOWN}[stats]\n{stats}[events]
        errand = {{ when = "chance(0.4)", effects = ["go('shop')"] }}
        removal = {{ when = "chance(0.2)", effects = ["move(home)"] }}
        look = {{ every = 1, effects = {effects} }}""")
    places = done.places_at().to_dicts()
    for tick in (1, 3):
        people = done.people(tick).to_dicts()
        for person in people:
            person.update(here=places[person["place_here"]], home=places[person["place_home"]])
        for me in people:
            others = [other for other in people if other is not me and CROWDS[crowd](me, other)]
            found = [me[f"a{index}"] for index in range(len(AGGREGATES))]
            assert found == pytest.approx([float(rule(me, others)) for rule in AGGREGATES.values()])


def test_comparing_each_pair_of_a_large_crowd_is_refused_and_a_tally_is_not(run):
    world = f"""{PEOPLE}[places]\nkinds.hall.count = 1\nanchors.home.kind = "hall"\n[metrics]\n"""
    tallied = run(world + 'm.value = "count(at(here), other.colour == colour)"', agents=30_000)
    assert tallied.metrics.collect()["value"][0] == pytest.approx(10_000, rel=0.01)
    with pytest.raises(populace.PopulaceError, match="each of over 1000 people"):
        run(world + 'm.value = "count(at(here), other.age > age)"', agents=30_000)


def test_a_full_place_turns_people_away_whatever_their_ids(run):
    done = run(
        f"""{PEOPLE}{TOWN}[events]\nerrand.effects = ["go('shop')"]\nerrand.every = 1""", ticks=60
    )
    places = done.places.select(place_here="place", kind="kind")
    inside = done.states.join(places, "place_here").filter(kind="shop").collect()
    assert inside.group_by("tick", "place_here").len()["len"].to_list() == [10] * 6 * 60
    assert (inside["agent"] < 60).mean() == pytest.approx(0.5, abs=0.03)
    refused = done.events.filter(kind="turned_away").select("tick", agent="actor")
    at_home = done.states.filter(pl.col("tick") > 0, pl.col("place_here") == pl.col("place_home"))
    assert sorted(refused.collect().rows()) == at_home.select("tick", "agent").collect().rows()


def test_a_capacity_can_change_and_an_agents_own_place_lets_it_in(run):
    done = run(f"""{PEOPLE}[places]
        kinds.house.count = 10
        kinds.club = {{ count = 1, capacity = "if(tick < 2, 200, 0)" }}
        anchors.home.kind = "house"
        anchors.club = {{ kind = "club", when = "colour == 'red'" }}
        [events]
        out.every = 1
        out.effects = ["go('club') if not club.exists", "go(club)"]""")
    assert done.people(1)["place_here"].unique().to_list() == [10]
    late = done.people(3)
    assert (late["place_here"] == 10).to_list() == (late["colour"] == "red").to_list()


def test_too_few_homes_are_an_error_unless_they_are_optional(run):
    world = f"""{PEOPLE}[places]\nkinds.cell = {{ count = 100, capacity = 1 }}
        anchors.home.kind = "cell"\n"""
    with pytest.raises(populace.PopulaceError, match="`home` of 20 founders"):
        run(world)
    homes = run(world + "anchors.home.optional = true").people()["place_home"]
    assert (homes.null_count(), homes.drop_nulls().n_unique()) == (20, 100)


def test_the_visits_lead_to_where_everyone_is_and_effects_add_up_in_places(run):
    done = run(f"""{PEOPLE}{TOWN}[events]
        errand = {{ when = "chance(0.3)", effects = ["go('shop')"] }}
        buy = {{ when = "here.kind == 'shop'", effects = ["here.takings += 2"] }}
        leave = {{ when = "chance(0.5)", effects = ["go(home)"] }}""")
    last = done.visits.group_by("agent").agg(pl.col("place").last()).sort("agent").collect()
    assert last["place"].to_list() == done.people()["place_here"].to_list()
    takings = done.places_at().group_by("kind").agg(pl.col("takings").sum())
    sales = len(done.events.filter(kind="buy").collect())
    assert dict(takings.rows()) == {"shop": 2 * sales, "house": 0, "ward": 0} and sales > 50


CHOICE = """
[choices.outing]
among = "shop"
from = "home"
shortlist = 2
open = "place.id != 55"
ask = "A {place.style} shop in {place.area.name} is {distance(home, place):.2} away. Will you go?"
lead = "I will"
options.visit.text = "go"
options.visit.weight = "if(place.style == 'grand', 4, 1)"
options.visit.effects = ["go(place)"]
options.skip = { text = "stay" }
"""


def test_a_choice_among_places_has_the_nearest_open_ones(run, tmp_path):
    done = run(PEOPLE + TOWN + CHOICE, set={"places.kinds.shop.capacity": 500})
    places = done.places_at().to_dicts()
    shops = [place for place in places if place["kind"] == "shop" and place["place"] != 55]
    assert len(shops) == 5
    rows = done.decisions.join(done.states, ["tick", "agent"]).collect().to_dicts()
    assert len(rows) == 360
    for row in rows:
        home = places[row["place_home"]]
        nearest = sorted(shops, key=lambda shop: distance(home, shop))[:2]
        assert row["candidates"] == [shop["place"] for shop in nearest]
        weights = [4 if shop["style"] == "grand" else 1 for shop in nearest]
        assert row["probs"] == pytest.approx([weight / sum(weights) for weight in weights])
        assert row["place_here"] == row["place"] and row["choice"] == places[row["place"]]["name"]
    shop = places[rows[0]["candidates"][0]]
    way = distance(places[rows[0]["place_home"]], shop)
    prompt = command("check", tmp_path / "w.toml", "--prompt", 0).stdout
    assert f"A {shop['style']} shop in {places[shop['area']]['name']} is {way:.2f} away." in prompt


def test_an_audience_is_everyone_else_who_is_there(run):
    done = run(f"""{PEOPLE}{TOWN}[stats]\nspeeches = {{ start = 0 }}\n[events.speech]
        when = "tick == 1 and colour == 'red'"
        reaches = "at(here.area)"
        audience = ["other.speeches += 1"]""")
    people = done.people().join(done.places_at(), left_on="place_here", right_on="place")
    is_red = pl.col("colour") == "red"
    speakers = people.select(is_red.sum().over("area") - is_red).to_series()
    assert people["speeches"].to_list() == speakers.to_list() and speakers.min() > 0


def test_people_meet_those_who_are_at_hand(run):
    done = run(f"""{PEOPLE}{TOWN}
        [events.greeting]
        every = 1
        with = "occupant"
        [gatherings.supper]
        place = "here.id"
        [encounters.call.seek]
        known = 0
        strangers = 2
        strangers_from = "near(home, 1)"
        ask = "Will you see {{other.first_name}}?"
        lead = "I will"
        options = {{ seek.text = "go", pass.text = "stay" }}""")
    places = done.places_at().to_dicts()
    homes = [places[home] for home in done.people()["place_home"]]
    for kind, reach in {"greeting": 0, "supper": 0, "seek": 1}.items():
        pairs = done.events.filter(kind=kind).select("actor", "target").collect().rows()
        assert len(pairs) > 150 and all(actor != target for actor, target in pairs)
        assert max(distance(homes[actor], homes[target]) for actor, target in pairs) <= reach


def test_a_group_of_the_network_shares_a_place(run):
    done = run(f"""{PEOPLE}[network]
        groups.flat = {{ size = 4 }}
        [places]
        kinds.flat = {{}}
        anchors.home = {{ kind = "flat", shared_by = "flat" }}""")
    homes = done.people(0)["place_home"]
    assert homes.value_counts()["count"].to_list() == [4] * 30
    ties = done.graph(0).edges
    assert len(ties) == 360 and all(homes[agent] == homes[other] for agent, other in ties)


def test_a_missing_place_is_a_gap_in_a_metric_and_an_error_in_an_effect(run):
    world = f"""{PEOPLE}{TOWN}anchors.work = {{ kind = "shop", when = "age < 30" }}
        [stats]\nway = {{ start = 0 }}\n"""
    done = run(world + '[metrics]\nx.value = "work.x"')
    workers = done.people().join(done.places_at(), left_on="place_work", right_on="place")
    assert done.metrics.collect()["value"][0] == pytest.approx(workers["x"].mean())
    with pytest.raises(populace.PopulaceError, match="exists"):
        run(world + '[events]\ne.every = 1\ne.effects = ["way = distance(home, work)"]')


def test_a_gap_in_the_agents_own_place_is_no_zero_inside_an_aggregate(run):
    world = f"""{PEOPLE}{TOWN}anchors.work = {{ kind = "shop", when = "age < 30" }}
        [stats]\nway = {{ start = 0 }}\n"""
    value = "mean(at(here.area), distance(work, other.home))"
    done = run(f"""{world}[metrics]
        all.value = "{value}"
        workers = {{ value = "{value}", when = "work.exists" }}
        limit.value = "home.capacity"
        limited.value = "known(work.capacity) == work.exists and not known(home.capacity)"
        """)
    found = dict(done.metrics.filter(tick=1).select("name", "value").collect().rows())
    assert found["all"] == found["workers"] > 1 and (found["limit"], found["limited"]) == (None, 1)
    with pytest.raises(populace.PopulaceError, match="work.exists"):
        run(f'{world}[events]\ne = {{ every = 1, effects = ["way = {value}"] }}')


def test_only_a_crowds_own_members_can_make_its_aggregate_fail(run):
    world = f"""{PEOPLE}{TOWN}[stats]\nway = {{ start = 0 }}\n[events]
        errand = {{ when = "age > 60", effects = ["go('shop')"] }}
        look.effects = ["way = mean(at(here), 1 / (other.age > 60))"]\n"""
    done = run(world + "look.when = \"here.kind == 'shop'\"")
    assert done.people()["way"].max() == 1
    with pytest.raises(populace.PopulaceError, match="division by zero"):
        run(world + "look.every = 1")


def test_any_of_many_places_at_one_point_can_be_the_nearest(run):
    shops = "".join(f'list.s{n} = {{ kind = "shop", x = 1, y = 0 }}\n' for n in range(300))
    world = f"""{PEOPLE}[places]\n{shops}list.house = {{ kind = "house", x = 0, y = 0 }}
        anchors = {{ home.kind = "house", shop = {{ kind = "shop", near = "home" }} }}"""
    counts = run(world, agents=6000).people()["place_shop"].value_counts()["count"]
    assert len(counts) == 300 and counts.max() < 45


@pytest.mark.parametrize("latitude", [-34, -0.05, 52])
def test_a_grid_on_the_earth_has_four_neighbours_within_its_spacing(run, latitude):
    done = run(f"""population.size = 400
        metrics.around.value = "count(near(home, 1))"
        [places]
        list.hall = {{ kind = "hall", longitude = 151, latitude = {latitude} }}
        kinds.cell = {{ count = 400, layout = "grid", capacity = 1 }}
        anchors.home.kind = "cell"
        """)
    assert done.metrics.collect()["value"][0] == pytest.approx(3.8)


def test_someone_can_move_into_anothers_own_house_up_to_its_capacity(run):
    done = run(f"""{PEOPLE}[network]\n[places]
        kinds.house.capacity = 2
        anchors.home.kind = "house"
        [events]
        join = {{ every = 1, with = "tie", effects = ["move(home, other.home)"] }}""")
    assert done.people(0)["place_home"].n_unique() == 120
    assert done.people()["place_home"].value_counts()["count"].max() == 2


def test_schelling_segregates_and_never_puts_two_people_in_a_cell(tmp_path):
    done = populace.run("schelling", out=tmp_path / "run", progress=False)
    similarity = done.metrics.filter(name="similarity").collect()["value"]
    assert similarity[0] == pytest.approx(0.5, abs=0.03) and 0.78 < similarity[-1] < 0.86
    assert done.people()["place_home"].n_unique() == 2000
    axes = done.plot.map("colour")
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["blue", "red"]
    assert [len(dots.get_offsets()) for dots in axes.collections] == [
        500,
        *done.people()["colour"].value_counts().sort("colour")["count"],
    ]


def test_a_map_shows_the_mean_of_each_places_people_or_its_own_column(run):
    done = run(PEOPLE + TOWN)
    ages = done.people().group_by("place_home").agg(pl.col("age").mean()).sort("place_home")
    assert list(done.plot.map("age", anchor="home").collections[1].get_array()) == list(ages["age"])
    labels = done.plot.map("style").get_legend().get_texts()
    assert [text.get_text() for text in labels] == ["grand", "plain"]
    with pytest.raises(populace.BadInput, match="no anchor `work`; there are: here, home"):
        done.plot.map(anchor="work")


def test_both_players_of_a_naming_game_win_if_they_agree_and_a_convention_emerges(tmp_path):
    done = populace.run("naming", out=tmp_path / "run", mind="rules", progress=False)
    rounds = done.decisions.join(done.rewards, ["episode", "agent"]).collect()
    agreed = rounds.select(pl.col("choice").n_unique().over("episode") == 1).to_series()
    assert len(rounds) == 4000 and rounds["value"].to_list() == agreed.to_list()
    agreement = done.metrics.filter(name="agreement").collect()["value"].drop_nulls()
    assert agreement[0] < 0.4 and agreement[-1] > 0.9


def test_an_epidemic_in_one_place_has_the_final_size_of_the_sir_model(tmp_path):
    settings = {"one_place": True, "vaccine_from": 1000, "r0": 2}
    flags = {"mind": "rules", "agents": 20_000, "ticks": 200, "progress": False}
    done = populace.run("epidemic", out=tmp_path / "run", set=settings, **flags)
    size = done.metrics.filter(name="ever_ill").collect()["value"][-1]
    assert size == pytest.approx(benchmarks.final_size(2), abs=0.025)

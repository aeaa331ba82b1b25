"""Checks the games, rumours and feeds against answers that are computed here from their tables."""

import math
from collections import Counter, defaultdict

import polars as pl
import populace
import pytest

from benchmarks import known

# Everyone has news from the start. Ties are made in two ticks, and then others end in two.
SHIFTING = """
format = 1
name = "shifting"
ticks = 30
mind.kind = "rules"
population.size = 60
network.degree = 6
memory.kinds.heard = { text = "You heard the news.", importance = 0.5 }

[encounters.meet.seek]
name = "meet"
when = "tick == 2 or tick == 3"
known = 0
ask = "Meet?"
lead = "I say"
options = { meet = { text = "yes", effects = ["tie.affection = 10"] }, pass.text = "no" }

[encounters.part.seek]
name = "part"
when = "tick == 4 or tick == 5"
strangers = 0
ask = "Part?"
lead = "I say"
options = { part = { text = "yes", effects = ["untie()"] }, stay.text = "no" }

[claims.news]
memory = "heard"
seeds = 60

[claims.news.tell]
ask = "Tell?"
lead = "I say"
options = { tell.text = "yes", hush = { text = "no", ends = true } }

[claims.news.hear]
ask = "Believe?"
lead = "I say"
options = { yes = { text = "yes", amount = 1 }, no.text = "no" }
"""


@pytest.fixture
def run(tmp_path):
    def run(world, agents, ticks, seed=1, **settings):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        settings = {key.replace("__", "."): value for key, value in settings.items()}
        flags = {"agents": agents, "ticks": ticks, "seed": seed, "mind": "rules", "set": settings}
        populace.run(world, out=out, progress=False, **flags)
        return out

    return run


def table(run, name):
    return pl.read_parquet(run / name)


def moves(run):
    """Returns each decision with its event's amount."""
    events = table(run, "events").unique("decision", keep="first").select("decision", "amount")
    return table(run, "decisions").join(events, "decision").sort("decision")


def payoffs(run):
    rewards = table(run, "rewards")["episode", "agent", "value"].rows()
    return {(episode, agent): value for episode, agent, value in rewards}


def test_avalons_bots_win_as_often_as_they_are_known_to(run):
    games = run("avalon", 2500, 20, discussion=False)
    for name, exact in known.AVALON.items():
        found = known.share(games, name)
        assert found["of"] == 10_000 and abs(found["mean"] - exact) < 1.5 * found["within"]


def test_a_blind_village_wins_as_often_as_a_lottery_lets_it(run):
    found = known.share(run("werewolf", 4000, 20, blind=True), "village_wins")
    assert known.village_wins(8, 2) * 35 == 8
    assert abs(found["mean"] - 8 / 35) < 1.5 * found["within"]


def test_accusations_add_up_to_a_belief_that_names_its_source(run):
    game = run("werewolf", 8, 1, credence=0.5)
    accusations = table(game, "events").filter(kind="accuse")["actor", "target"].rows()
    beliefs = table(game, "memories").filter(kind="suspected")
    assert set(beliefs["teller", "about"].rows()) <= set(accusations)
    assert (beliefs["agent"] != beliefs["about"]).all()
    growth = beliefs.select(pl.col("certainty").diff().over("agent", "about")).drop_nulls()
    assert growth.height > 3 and (growth["certainty"] > 0).all()
    assert beliefs["certainty"][0] == 0.5 < beliefs["certainty"].max() < 1


def test_repeated_games_pay_what_their_moves_add_up_to(run):
    for world in ("trust", "ultimatum"):
        games = run(world, 40, 3, rounds=4)
        owed = defaultdict(float)
        played = moves(games)["episode", "agent", "other", "question", "choice", "amount"].rows()
        for episode, agent, other, question, choice, amount in played:
            mine, theirs = {
                "send": (10 - amount, 3 * amount),
                "repay": (-amount, amount),
                "offer": (0, 0),
                "reply": (amount, 10 - amount) if choice == "accept" else (0, 0),
            }[question]
            owed[episode, agent] += mine
            owed[episode, other] += theirs
        assert sum(row[3] in ("send", "offer") for row in played) == 20 * 3 * 4
        assert payoffs(games) == pytest.approx(owed)


def test_a_dilemma_pays_each_round_by_both_moves(run):
    games = run("dilemma", 40, 3, reward=44, sucker=3)
    pay = {"cc": 44, "cd": 3, "dc": 50, "dd": 25}
    owed = defaultdict(float)
    for (episode,), played in moves(games).group_by("episode"):
        own = dict(played.group_by("agent", maintain_order=True).agg("choice").rows())
        for agent, other in (list(own), list(own)[::-1]):
            rounds = zip(own[agent], own[other], strict=True)
            owed[episode, agent] = sum(pay[mine[0] + theirs[0]] for mine, theirs in rounds)
    assert payoffs(games) == pytest.approx(owed) and len(owed) == 120


def test_a_commons_is_played_among_neighbours_and_its_fines_are_paid(run):
    games = run("commons", 60, 5, punishment=True)
    owed = defaultdict(float)
    ties = set(table(games, "ties").filter(tick=0)["agent", "other"].rows())
    for (episode,), played in moves(games).group_by("episode"):
        gifts = dict(played.filter(question="give")["agent", "amount"].rows())
        assert any(
            all((host, member) in ties for member in gifts if member != host) for host in gifts
        )
        assert played.filter(question="punish")["agent", "other"].n_unique() == 12
        for agent, gift in gifts.items():
            owed[episode, agent] += 20 - gift + 0.4 * sum(gifts.values())
        for agent, other in played.filter(choice="punish")["agent", "other"].rows():
            owed[episode, agent] -= 1
            owed[episode, other] -= 6
    assert payoffs(games) == pytest.approx(owed)


@pytest.mark.parametrize(
    ("switch", "questions", "cue"),
    [
        ({"history": 0}, set(), None),
        ({"history": 3}, set(), "others_kept"),
        ({"punishment": True}, {"punish"}, "punished"),
        ({"third_party": True}, {"sanction"}, "punished"),
        ({"threats": True}, {"threat"}, "threatened"),
        ({"chat": True}, {"talk"}, "chatting"),
        ({"reputation": True}, set(), "bad_company"),
        ({"partner_choice": True}, {"part", "seek", "accept"}, None),
    ],
)
def test_each_switch_of_the_commons_adds_its_own_part(run, switch, questions, cue):
    decisions = table(run("commons", 60, 8, **{"history": 0} | switch), "decisions")
    assert set(decisions["question"]) == {"give"} | questions
    cues = {name for cues in decisions.filter(question="give")["cues"] for name in cues}
    assert cue in cues if cue else cues == {"kind", "selfish"}


def test_a_rumour_with_a_fixed_chance_is_an_independent_cascade(run):
    runs = [
        run("rumour", 200, 30, seed, pass_on=0.15, claims__rumour__listeners=256)
        for seed in range(60)
    ]
    for found in known.cascades(runs, 0.15, repeats=30).values():
        assert abs(found["difference"]["mean"]) < 1.5 * found["difference"]["within"]
    wrong = known.cascades(runs, 0.12, repeats=30)["all"]["difference"]
    assert wrong["mean"] > 2 * wrong["within"]


def test_a_rumour_starts_at_the_hubs_and_can_be_traced_to_them(run):
    spread = run("rumour", 300, 30, seeding="hubs", claims__rumour__listeners=4)
    events = table(spread, "events")
    degrees = Counter(table(spread, "ties").filter(tick=0)["agent"])
    reached = {row["actor"]: row for row in events.filter(kind="rumour").rows(named=True)}
    seeds = [agent for agent, row in reached.items() if row["target"] is None]
    assert sorted(degrees[seed] for seed in seeds) == sorted(degrees.values())[-5:]
    told = set(events.filter(kind="tell")["tick", "actor", "target"].rows())
    for agent, row in reached.items():
        if agent not in seeds:
            assert (row["tick"], row["target"], agent) in told
            assert row["amount"] == reached[row["target"]]["amount"] + 1
    asked = table(spread, "decisions").filter(question="tell_rumour")
    assert asked["agent", "other"].n_unique() == asked.height
    assert asked.group_by("tick", "agent").len()["len"].max() == 4


@pytest.mark.parametrize("listeners", [1, 3, 256])
def test_each_tie_has_one_chance_to_be_told_however_the_ties_change(tmp_path, listeners):
    (tmp_path / "w.toml").write_text(SHIFTING)
    settings = {"claims.news.listeners": listeners}
    run = populace.run(tmp_path / "w.toml", out=tmp_path / "r", set=settings, progress=False)
    asked = table(run.path, "decisions").filter(question="tell_news")
    ties = table(run.path, "ties")
    first, last = (set(ties.filter(tick=tick)["agent", "other"].rows()) for tick in (0, run.tick))
    assert len(first - last) > 20 and len(last - first) > 20
    assert asked["agent", "other"].n_unique() == asked.height
    assert last <= set(asked["agent", "other"].rows())
    # Nobody is asked about a tie that has ended.
    held = ties.with_columns(pl.col("tick") + 1).vstack(ties)
    assert asked.join(held, ["tick", "agent", "other"], how="anti").is_empty()

    half = populace.run(tmp_path / "w.toml", out=tmp_path / "h", set=settings, ticks=4)
    assert half.resume(run.tick).manifest["digest"] == run.manifest["digest"]


def test_a_tie_that_is_made_again_has_a_new_chance(tmp_path):
    (tmp_path / "w.toml").write_text(SHIFTING)
    settings = {"encounters.meet.seek.when": "tick > 5 and tick < 25", "population.size": 12}
    run = populace.run(tmp_path / "w.toml", out=tmp_path / "r", set=settings, progress=False)
    first = table(run.path, "ties").filter(tick=0)["agent", "other"].rows()
    made = table(run.path, "events").filter(kind="tie_formed")["actor", "target"].rows()
    asked = table(run.path, "decisions").filter(question="tell_news")["agent", "other"].rows()
    assert len(set(first) & set(made)) > 5
    assert sorted(asked) == sorted(first + made)


def test_a_tie_that_is_crowded_out_before_its_turn_is_not_told(tmp_path):
    telling = 'tell = { text = "yes", effects = ["other.tie.affection += 50"] }'
    (tmp_path / "w.toml").write_text(SHIFTING.replace('tell.text = "yes"', telling))
    settings = {"network.max_ties": 6, "claims.news.seed_at": 4, "encounters.part.seek.when": False}
    run = populace.run(tmp_path / "w.toml", out=tmp_path / "r", set=settings, ticks=4)
    asked = table(run.path, "decisions").filter(question="tell_news").sort("decision")
    # A round goes through the agents in order.
    turned = (pl.col("agent") <= pl.col("agent").shift()).fill_null(False)
    asked = asked.select("decision", "agent", "other", round=turned.cum_sum())
    events = table(run.path, "events").join(asked, "decision")
    made = events.filter(kind="tie_formed")
    ended = events.filter(kind="tie_ended").join(made, ["actor", "target"], how="anti")
    ended = ended.select(agent="actor", other="target", ended="round")
    told = ended.join(asked, ["agent", "other"])
    assert (told["round"] <= told["ended"]).all()
    assert ended.height - told.height > 5


def test_a_correction_takes_believers_away(run):
    def believers(correctors):
        metrics = table(run("rumour", 500, 20, correctors=correctors), "metrics")
        return metrics.filter(name="believers")["value"][-1]

    assert believers(25) < 0.7 * believers(0)


def feeds(run):
    """Yields each feed's tick, its reader, the posts shown, and the live posts at that time."""
    events = table(run, "events").filter(pl.col("amount").is_not_null())
    reads = set(table(run, "decisions").filter(question="read")["decision"])
    posts = {}
    for (tick,), rows in events.sort("tick", maintain_order=True).group_by(
        "tick", maintain_order=True
    ):
        shown = defaultdict(list)
        acts = rows["kind", "actor", "amount", "decision"].rows()
        for kind, actor, post, decision in acts:
            if kind == "post_removed":
                del posts[post]
            elif decision in reads:
                shown[actor].append(post)
        live = {post: dict(state) for post, state in posts.items() if tick - state["tick"] <= 24}
        yield from ((tick, reader, post_ids, live) for reader, post_ids in shown.items())
        for kind, actor, post, _ in acts:
            if kind in ("post", "rant"):
                posts[post] = {"tick": tick, "author": actor, "score": 0}
            elif kind in ("like", "dislike"):
                posts[post]["score"] += 1 if kind == "like" else -1


def test_a_hot_feed_has_the_best_posts_by_reddits_formula(run):
    def hot(post):
        score = post["score"]
        seconds = 3600 * (post["tick"] - 1)
        return math.copysign(math.log10(max(abs(score), 1)), score) + seconds / 45000

    everything = {
        "feed__hottest": 256,
        "feed__shows_when": "post.exposures == 1",
        "feed__online": 0.7,
    }
    everything["feed__read__options__dislike__base"] = 8
    seen = defaultdict(set)
    scores = set()
    for _, reader, shown, live in feeds(run("feed", 60, 60, **everything)):
        unseen = [state for post, state in live.items() if post not in seen[reader]]
        best = sorted((hot(state) for state in unseen if state["author"] != reader), reverse=True)
        assert len(live) < 256 and [hot(live[post]) for post in shown] == pytest.approx(best[:3])
        seen[reader].update(shown)
        scores.update(live[post]["score"] for post in shown)
    assert min(scores) <= -2 and max(scores) >= 5


def test_a_chronological_feed_has_only_what_those_followed_have_shared(run):
    platform = run("feed", 150, 48, ranking="chronological", sample_every=1)
    ties = table(platform, "ties").filter(pl.col("affection") > 0)
    follows = set(ties["tick", "agent", "other"].rows())
    shares = defaultdict(list)
    shared = table(platform, "events").filter(pl.col("kind").is_in(["post", "rant", "repost"]))
    for tick, actor, post in shared["tick", "actor", "amount"].rows():
        shares[post].append((tick, actor))
    count = 0
    for now, reader, shown, _ in feeds(platform):
        latest = [
            max(at for at, who in shares[post] if at < now and (now - 1, reader, who) in follows)
            for post in shown
        ]
        assert latest == sorted(latest, reverse=True)
        count += len(shown)
    assert count > 300


def test_a_feeds_hours_mutes_scripts_and_figures_agree_with_its_events(run):
    platform = run("feed", 600, 96, campaign=0.05, ranking="interest")
    events = table(platform, "events")
    decisions = table(platform, "decisions")
    last = dict(table(platform, "metrics").filter(tick=96)["name", "value"].rows())
    hours = Counter((decisions.filter(question="write")["tick"] - 1) % 24)
    assert hours[20] > 8 * hours[3] > 0

    mutes = events.filter(kind="mute").select(agent="actor", other="target", muted="tick")
    after = decisions.join(mutes, ["agent", "other"]).filter(pl.col("tick") > pl.col("muted"))
    assert mutes.height > 10 and after.is_empty()
    assert set(decisions.filter(group="scripted")["choice"]) == {"scroll", "repost", "lurk", "post"}
    assert events.filter(kind="post_removed").height > 3

    posts = events.filter(pl.col("kind").is_in(["post", "rant"]), pl.col("tick") < 96 - 24)
    reposts = Counter(events.filter(kind="repost")["amount"])
    sizes = sorted(1 + reposts[post] for post in posts["amount"])
    assert sizes == sorted(events.filter(kind="cascade")["amount"]) and sizes[-1] > 3
    reads = moves(platform).filter(question="read")
    firsts = reads.unique(["agent", "amount"], keep="first")
    assert last["feed.adoption_1"] == pytest.approx((firsts["choice"] == "repost").mean())
    states = table(platform, "states").filter(tick=96)
    followers = Counter(table(platform, "ties").filter(pl.col("affection") > 0, tick=96)["other"])
    assert states["followers"].to_list() == [followers[agent] for agent in states["agent"]]
    assert last["feed.periphery"] == pytest.approx(1 - states["core"].mean())
    assert last["polarisation"] == pytest.approx(states.filter(bot=0)["opinion"].std(ddof=0))
    reactions = reads.filter(pl.col("choice").is_in(["like", "dislike", "comment", "repost"]))
    assert states["attention"].sum() == reactions.height


def test_a_feeds_state_does_not_grow_with_its_history(run):
    def size(ticks):
        # People go on following others until they have all the ties that they may.
        snapshots = run("feed", 200, ticks, network__max_ties=10) / "snapshots"
        return max(file.stat().st_size for file in snapshots.iterdir())

    assert size(2400) < 1.3 * size(480)

"""Measures each world under the rules and under real models, to compare with published figures.

Where possible, a figure is a mean of the decisions' probabilities and not of their picks, so it has
no sampling noise.
"""

import math
from collections.abc import Callable
from pathlib import Path

import polars as pl

from benchmarks.bench import Bench, Figures
from benchmarks.known import interval, share

RULES = "--mind rules"
SMALL = "--mind model"
LARGE = "--mind model --model HuggingFaceTB/SmolLM2-1.7B-Instruct"
RAW = "--set mind.calibrate=false"
SILENT = "--set mind.speech=0"
# With no persona and one first name, prompts repeat, so the model can answer a large world.
NAMELESS = f'{SILENT} --set population.persona="" --set population.first_names=["Sam"]'
RANDOM_SERVANTS = " ".join(
    f'--set games.avalon.steps.{option}.weight="if(servant,1,{others})"'
    for option, others in {
        "pick.options.take": "if(turn==0,oneself,known_good)",
        "vote.options.approve": "evil==evil_team",
        "vote.options.reject": "evil!=evil_team",
    }.items()
)
RANDOM_VILLAGE = " ".join(
    f'--set games.werewolf.steps.{option}.weight="if(wolf,{wolves},1)"'
    for option, wolves in {
        "inspect.options.look": "1",
        "guard.options.protect": "1",
        "accuse.options.accuse": "exp(-3*ally-2*tie.impression)",
        "vote.options.hang": "exp(-5*ally-4*tie.impression)",
    }.items()
)
RETURNED = {"nothing": 0, "quarter": 1 / 4, "third": 1 / 3, "half": 1 / 2, "two_thirds": 2 / 3}


def both_ways(bench: Bench, flags: str, figures: Callable[[Path], Figures]) -> Figures:
    """Returns the figures of a run with calibration, and of a run without it."""
    found = {}
    for name, setting in {"calibrated": "true", "raw": "false"}.items():
        run = bench.run(f"{flags} --set mind.calibrate={setting}")
        found[name] = figures(run.out) | {"tokens": run.result["model_tokens"]}
    return found


def asked(run: Path, question: str) -> pl.DataFrame:
    return pl.read_parquet(run / "decisions").filter(question=question)


def expected(decisions: pl.DataFrame, worth: Callable[[str], float]) -> Figures:
    """Returns the mean over decisions of the options' worth, weighted by probability."""
    rows = decisions["options", "probs"].rows()
    return interval(sum(worth(option) * p for option, p in zip(*row, strict=True)) for row in rows)


def having(decisions: pl.DataFrame, *cues: str) -> pl.DataFrame:
    return decisions.filter(pl.any_horizontal(pl.col("cues").list.contains(cue) for cue in cues))


def number(option: str) -> int:
    return int(option.rsplit("_", 1)[1])


def dictator(run: Path) -> Figures:
    gifts = asked(run, "give")
    return {
        "given": expected(gifts, lambda option: number(option) / 10),
        "gave_nothing": expected(gifts, lambda option: option == "give_0"),
        "given_by_the_kind": expected(having(gifts, "kind"), lambda option: number(option) / 10),
        "given_by_the_selfish": expected(
            having(gifts, "selfish"), lambda option: number(option) / 10
        ),
    }


def ultimatum(run: Path) -> Figures:
    replies = asked(run, "reply")

    def rejects(option: str) -> bool:
        return option == "reject"

    return {
        "offered": expected(asked(run, "offer"), lambda option: number(option) / 10),
        "rejected": expected(replies, rejects),
        "rejected_to_2": expected(having(replies, *(f"offered_{n}" for n in range(3))), rejects),
        "rejected_from_5": expected(
            having(replies, *(f"offered_{n}" for n in range(5, 11))), rejects
        ),
    }


def trust(run: Path) -> Figures:
    return {
        "sent": expected(asked(run, "send"), lambda option: number(option) / 10),
        "returned": expected(asked(run, "repay"), lambda option: RETURNED.get(option[7:], 1)),
    }


def short_games(bench: Bench) -> Figures:
    """Measures the models' own play in the short games, with no calibration and so no fit.

    A game with two questions gets fewer pairs, so each game uses about the same number of tokens.
    """
    found = {}
    for figures, small, large in [(dictator, 120, 60), (ultimatum, 60, 24), (trust, 60, 24)]:
        game = f"{figures.__name__} --ticks 1 {RAW}"
        found[figures.__name__] = {
            "360M": figures(bench.run(f"{game} {SMALL} --agents {small}").out),
            "1.7B": figures(bench.run(f"{game} {LARGE} --agents {large}").out),
        }
    for punishment in ("false", "true"):
        flags = f"commons --agents 400 --ticks 10 --set punishment={punishment} {RAW}"
        run = bench.run(f"{flags} {SMALL} {NAMELESS}")
        found[f"commons, punishment={punishment}"] = {"360M": commons(run.out)}
    return found


def commons(run: Path) -> Figures:
    """Returns the share given in ticks 1 and 10. Each group in a tick is one observation."""
    gifts = asked(run, "give").with_columns(share=pl.col("choice").str.slice(5).cast(int) / 20)
    groups = gifts.group_by("tick", "episode").agg(pl.mean("share"))
    return {f"tick_{tick}": interval(groups.filter(tick=tick)["share"]) for tick in (1, 10)}


def rumour(run: Path) -> Figures:
    def believes(option: str) -> bool:
        return option == "believe"

    heard = asked(run, "hear_rumour")
    authority = having(heard, "official", "expert")
    metrics = pl.read_parquet(run / "metrics").filter(pl.col("tick") == pl.max("tick"))
    return {
        "passed_on": expected(asked(run, "tell_rumour"), lambda option: option == "tell"),
        "believed_from_authority": expected(authority, believes),
        "believed_from_others": expected(heard.join(authority, "decision", "anti"), believes),
        "believed_once_corrected": expected(having(heard, "corrected"), believes),
    } | dict(metrics["name", "value"].rows())


def feed(run: Path) -> Figures:
    events = pl.read_parquet(run / "events")
    metrics = pl.read_parquet(run / "metrics")
    # This is Clauset, Shalizi and Newman's discrete estimator, over the cascades of 2 or more.
    sizes = events.filter(pl.col("amount") >= 2, kind="cascade")["amount"].to_list()
    slope = len(sizes) / sum(math.log(size / 1.5) for size in sizes) if sizes else math.nan
    reads = events.join(asked(run, "read"), "decision", "semi").filter(
        ~pl.col("kind").str.starts_with("tie_")
    )
    reads = reads.with_columns(time=pl.int_range(pl.len()).over("actor", "amount").clip(0, 2) + 1)
    reposts = {
        f"reposted_at_{time}": interval(reads.filter(time=time)["kind"] == "repost")
        for time in (1, 2, 3)
    }
    last = dict(metrics.filter(pl.col("tick") == pl.max("tick"))["name", "value"].rows())
    error = 1.96 * slope / max(len(sizes), 1) ** 0.5
    return reposts | {
        "exponent": {"mean": 1 + slope, "within": error, "of": len(sizes)},
        "periphery": last["feed.periphery"],
        "polarisation": last["polarisation"],
    }


def societies(bench: Bench) -> Figures:
    worlds = {
        "rumour": ("rumour --agents 2000 --set seeds=20 --set correctors=20", rumour),
        "feed": ("feed --agents 600 --ticks 72 --set campaign=0", feed),
    }
    return {
        name: {
            "rules": figures(bench.run(f"{flags} {RULES}").out),
            "360M": both_ways(bench, f"{flags} {SMALL} {NAMELESS}", figures),
        }
        for name, (flags, figures) in worlds.items()
    }


def hidden_roles(bench: Bench) -> Figures:
    def seated(roles: str) -> str:
        return f'{RULES} {NAMELESS} --set minds.guest={{roles=[{roles}],kind="model"}}'

    def good_wins(run: Path) -> Figures:
        return {"good_wins": share(run, "good_wins")}

    def village_wins(run: Path) -> Figures:
        return {"village_wins": share(run, "village_wins")}

    avalon = "avalon --agents 500 --ticks 10"
    werewolf = "werewolf --agents 800 --ticks 10"
    servants = seated('"servant"')
    village = seated('"seer","doctor","villager"')
    return {
        "avalon": {
            "by lot": good_wins(bench.run(f"{avalon} {RULES} {RANDOM_SERVANTS}").out),
            "360M": both_ways(bench, f"{avalon} {servants}", good_wins),
        },
        "werewolf": {
            "rules": village_wins(bench.run(f"werewolf --agents 8000 --ticks 10 {RULES}").out),
            "by lot": village_wins(bench.run(f"{werewolf} {RULES} {RANDOM_VILLAGE}").out),
            # Each of its questions is a choice among people, which has no calibration.
            "360M": village_wins(bench.run(f"{werewolf} {village}").out),
        },
    }


def scenes(bench: Bench) -> Figures:
    def figures(run: Path) -> Figures:
        rewards = pl.read_parquet(run / "rewards")
        scores = rewards.filter(~pl.col("name").is_in(["negotiation", "favour", "trial"]))
        # The agents of one scene are not independent, so the scene's mean is the unit.
        means = scores.drop_nulls("value").group_by("name", "episode").agg(pl.mean("value"))
        favours = rewards.filter(name="favour").select("episode", "agent", won="value")
        goals = scores.filter(name="goal").join(favours, ["episode", "agent"]).drop_nulls("value")
        gaps = goals.group_by("episode").agg((pl.col("value") * (2 * pl.col("won") - 1)).sum())
        found = {str(name): interval(rows["value"]) for (name,), rows in means.group_by("name")}
        failed = {"null": scores["value"].null_count(), "of": scores.height}
        return found | {"winners_lead_in_goal": interval(gaps["value"]), "scores": failed}

    return both_ways(bench, "scenes", figures)

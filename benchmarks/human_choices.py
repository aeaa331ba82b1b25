"""Measures fits to people's choices on held-out data, and the built-in games against people."""

import statistics
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

from benchmarks import human_data
from benchmarks.bench import ROOT, Bench, Figures
from benchmarks.known import interval
from benchmarks.personas import populace
from benchmarks.validation import asked, number

SURVEY_WORLD = """format = 1
name = "survey"
ticks = 1
setting = "The United States, in 2016."

[population]
file = "people.parquet"
persona = """ + (
    '"You are {age} years old. You are {sex}. Your race is {race}. You have {degree}. '
    'You are {religion}. In politics you are {polviews}."'
)
QUESTIONNAIRE = """format = 1

[items.vote]
ask = "Who did you vote for in the 2012 presidential election?"
lead = "I voted for"
options = ["Obama", "Romney"]

[items.marijuana]
ask = "Do you think the use of marijuana should be made legal or not?"
lead = "I think that it should be"
options = ["legal", "illegal"]

[items.happiness]
ask = "Taken all together, how would you say things are these days?"
lead = "I would say that I am"
scale = ["not too happy", "pretty happy", "very happy"]
"""
SPLITS = 20
COMMONS_FOLDS = 3
COPIES = 20
SETTINGS = ["multiplier", "punishment", "chat", "all_or_nothing"]


def fit(bench: Bench, world: object, rows: pl.DataFrame, *flags: object) -> Figures:
    """Fits the rows, and returns the report. Its `out` is the fitted file."""
    table = bench.new_path().with_name("choices.parquet")
    rows.write_parquet(table)
    out = table.with_name("fitted.toml")
    return populace("calibrate", world, "--choices", table, "--out", out, *flags)


def scores(question: Figures) -> Figures:
    figures = {score["predictor"]: score for score in question["scores"]}
    return figures | {"verdict": question["verdict"], "scale": question["fit"]["scale"]}


def dilemma(bench: Bench) -> Figures:
    """Fits five treatments, and runs the sixth as a society, for each in turn."""
    rows = pl.read_csv(ROOT / "data/dilemma_choices.csv")
    found: Figures = {"people": {}, "rules": {}, "hybrid": {}}
    for (treatment,), own in rows.group_by("treatment", maintain_order=True):
        found["people"][treatment] = (own["move"] == "cooperate").mean()
        world = fit(bench, "dilemma", rows.filter(pl.col("treatment") != treatment))["out"]
        settings = " ".join(f"--set {name}={own[name][0]}" for name in ("reward", "continuation"))
        for mind in ("rules", "hybrid"):
            run = bench.run(f"{world} --mind {mind} --agents 4000 {settings}")
            found[mind][treatment] = (asked(run.out, "move")["choice"] == "cooperate").mean()
    people = list(found["people"].values())
    for mind in ("rules", "hybrid"):
        ours = list(found[mind].values())
        found[mind] |= {
            "mean_gap": float(np.abs(np.subtract(ours, people)).mean()),
            "rank_correlation": stats.spearmanr(ours, people).statistic,
        }
    question = fit(bench, "dilemma", rows, "--split=treatment")["questions"][0]
    by_fold = pl.DataFrame(question["fold_losses"]).group_by("predictor").agg(pl.mean("log_loss"))
    return found | {"held_out": scores(question), "mean_over_treatments": dict(by_fold.rows())}


def surveys(bench: Bench) -> Figures:
    """Fits three questions of the GSS on 100 respondents and on 1,000, in each of 20 splits."""
    rows = human_data.social_survey()
    folder = bench.new_path().parent
    rows.write_parquet(folder / "people.parquet")
    (folder / "world.toml").write_text(SURVEY_WORLD)
    (folder / "questions.toml").write_text(QUESTIONNAIRE)
    found = {}
    for size in (100, 1000):
        flags = ["--survey", folder / "questions.toml", "--folds", SPLITS, "--train", size]
        report = fit(bench, folder / "world.toml", rows, *flags)
        found[size] = {"tokens": report["model_tokens"], "seconds": report["seconds"]}
        for question in report["questions"]:
            losses = pl.DataFrame(question["fold_losses"])
            losses = losses.pivot("predictor", index="fold", values="log_loss")
            gains = losses["logit"] - losses["fit"]
            over_splits = interval(gains) | {"wins": (gains > 0).sum()}
            figures = {"rows": question["rows"], "gain_over_logit": over_splits}
            found[size][question["question"]] = scores(question) | figures
    return {f"{size} rows": figures for size, figures in found.items()}


def play_commons(bench: Bench, world: str, game: Figures, seed: int) -> pl.DataFrame:
    """Plays many copies of one human game, in fixed groups of its size, for ten rounds."""
    size = game["commons.players"]
    file = bench.new_path().with_name("game.toml")
    file.write_text(
        f"format = 1\nextends = '{world}'\npopulation.size = {size * COPIES}\n"
        f"games.commons.roles = {['member'] * size}\n"
        f"network = {{ degree = 0, max_ties = 32, groups.team = {{ size = {size} }} }}\n"
    )
    settings = " ".join(f"--set {name}={str(game[name]).lower()}" for name in SETTINGS)
    run = bench.run(f"{file} --mind rules --ticks 10 --seed {seed} {settings}")
    gifts = asked(run.out, "give")
    assert len(gifts) == 10 * size * COPIES
    coins = pl.col("choice").str.strip_prefix("give_").cast(int)
    return gifts.group_by(games=pl.col("tick").cast(int) - 1).agg(ours=5 * coins.mean())


def commons(bench: Bench) -> Figures:
    """Fits two thirds of the public-goods games, and plays the rest, for each third in turn."""
    gifts, fines = human_data.public_goods()
    games = gifts.group_by("game", maintain_order=True).first()
    games = games.with_columns(fold=pl.int_range(pl.len()).shuffle(seed=1) % COMMONS_FOLDS)
    played: list[pl.DataFrame] = []
    for (_,), held_out in games.group_by("fold", maintain_order=True):
        world = "commons"
        for rows in (gifts, fines):
            rows = rows.join(held_out, "game", "anti", maintain_order="left")
            world = fit(bench, world, rows, "--mind=rules", "--folds=2")["out"]
        for game in held_out.rows(named=True):
            ours = play_commons(bench, world, game, len(played) + 1)
            played.append(ours.with_columns(game=pl.lit(game["game"])))
    rounds = gifts.filter(pl.col("games").is_in([0, 9]))
    rounds = rounds.group_by("game", "games", "punishment", "chat").agg(
        people=5 * pl.mean("coins"), players=pl.len()
    )
    # Each game counts by its players, and only in a round that it reached.
    rounds = rounds.join(pl.concat(played), ["game", "games"])
    found = {}
    for (punishment, chat, before), own in rounds.group_by("punishment", "chat", "games"):
        means = {key: np.average(own[key], weights=own["players"]) for key in ("people", "ours")}
        gaps = (own["ours"] - own["people"] - means["ours"] + means["people"]) * own["players"]
        within = interval(gaps / own["players"].mean())["within"]
        name = f"punishment={punishment} chat={chat} round={before + 1}"
        found[name] = means | {"gap_within": within, "games": len(own)}
    as_shipped = {}
    for mind in ("rules", "hybrid"):
        for switches in ("", "--set punishment=true", "--set chat=true"):
            run = bench.run(f"commons --agents 4000 --ticks 10 --mind {mind} {switches}")
            shares = pl.read_parquet(run.out / "metrics").filter(name="contribution")["value"]
            as_shipped[f"{mind} {switches}"] = [shares[1], shares[10]]
    return dict(sorted(found.items())) | {"as_shipped": as_shipped}


def bargains(bench: Bench) -> Figures:
    """Measures the two-player games at their defaults, in runs with five seeds."""
    proposers = human_data.ultimatum()
    amounts = np.arange(0, 101, 10)

    def against(people: pl.Series, shares: np.ndarray) -> Figures:
        distance = stats.wasserstein_distance(people, amounts[: len(shares)], None, shares)
        return {"distance": distance, "mean": amounts[: len(shares)] @ shares}

    def picks(run: Path, question: str) -> np.ndarray:
        chosen = [number(option) for option in asked(run, question)["choice"]]
        return np.bincount(chosen, minlength=len(amounts)) / len(chosen)

    def least_accepted(run: Path) -> np.ndarray:
        """Returns the shares of thresholds that give each offer its chance of being accepted."""
        replies = asked(run, "reply")
        offered = [pl.col("cues").list.contains(f"offered_{n}") for n in range(len(amounts))]
        accepted = [replies.filter(offer)["probs"].list.first().mean() for offer in offered]
        known = pl.Series(accepted, dtype=pl.Float64).forward_fill().fill_null(0).cum_max()
        return np.diff([0, *known[:-1], 1])

    def measure(mind: str, seed: int) -> Figures:
        dictator, ultimatum, trust = (
            bench.run(f"{game} --mind {mind} --seed {seed}").out
            for game in ("dictator", "ultimatum", "trust")
        )
        metrics = pl.concat([pl.read_parquet(run / "metrics") for run in (ultimatum, trust)])
        return {
            "gifts": against(human_data.dictator(), picks(dictator, "give")),
            "offers": against(proposers["offer"], picks(ultimatum, "offer")),
            "least_accepted": against(proposers["least_accepted"], least_accepted(ultimatum)),
            "metrics": dict(metrics.group_by("name").agg(pl.mean("value")).rows()),
        }

    found = {}
    for mind in ("rules", "hybrid"):
        runs = [measure(mind, seed) for seed in range(1, 6)]
        found[mind] = {
            f"{part} {key}": {"mean": statistics.fmean(values), "most": max(values)}
            for part, figures in runs[0].items()
            for key in figures
            for values in [[run[part][key] for run in runs]]
        }
    crowd = bench.run("ultimatum --mind rules --agents 20000").out
    found["least_accepted, 20,000 agents"] = against(
        proposers["least_accepted"], least_accepted(crowd)
    )
    offers, least = (proposers[name].to_numpy() for name in ("offer", "least_accepted"))
    return found | {"people_rejected": float((offers[:, None] < least[None, :]).mean())}

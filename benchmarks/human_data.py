"""Reads the published data on people that populace does not ship, as tables of choices.

`POPULACE_HUMAN_DATA` names the folder of the files, which docs/validation.md lists.
"""

import json
import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

Row = dict[str, Any]
COINS = re.compile(r"^([A-Z]+) contributed (\d+) coin", re.MULTILINE)


def path(name: str) -> Path:
    if not (folder := os.environ.get("POPULACE_HUMAN_DATA")):
        raise SystemExit(f"set POPULACE_HUMAN_DATA to a folder that has {name}")
    return Path(folder, name).resolve()


def dictator() -> pl.Series:
    """Returns each gift, of 100."""
    return pl.read_csv(path("dictator_moblab.csv"))["given"]


def ultimatum() -> pl.DataFrame:
    """Returns each person's `offer` and `least_accepted`, of 100."""
    return pl.read_csv(path("ultimatum_moblab.csv"), infer_schema_length=None)


def replies() -> pl.DataFrame:
    """Returns what each person's least accepted offer means for each of the world's offers."""
    offer = "other.ultimatum.latest"
    rows = ultimatum().with_row_index("person").join(pl.DataFrame({offer: range(11)}), how="cross")
    accepts = 10 * pl.col(offer) >= pl.col("least_accepted")
    reply = pl.when(accepts).then(pl.lit("accept")).otherwise(pl.lit("reject"))
    return rows.select("person", offer, reply=reply)


def rounds_of(player: Row) -> Iterator[Row]:
    """Yields each round of a public-goods game in which a player gave, and saw others give."""
    rules, *rounds = player["text"].split("\n## Round ")
    game = {
        "person": f"{player['experiment']} {player['participant']}",
        "game": player["experiment"],
        "multiplier": float(re.findall(r"multiplier of (\d+(?:\.\d+)?)", rules)[0]),
        "punishment": "impose deductions" in rules,
        "chat": "You can communicate" in rules,
        "all_or_nothing": "all of your 20 coins or nothing" in rules,
    }
    for played, text in enumerate(rounds):
        gift = re.search(r"You contributed <<(\d+) coin", text)
        others = {name: int(coins) for name, coins in COINS.findall(text)}
        if not gift or not others:
            return
        yield game | {
            "games": played,
            "commons.players": len(others) + 1,
            "coins": int(gift[1]),
            "others": others,
            "fined_names": re.findall(r"<<deducted \d+ coins? from ([A-Z]+)", text),
            "fine": sum(map(int, re.findall(r"You:[^\n]*?(\d+) coins? deducted by", text))),
        }


def public_goods() -> tuple[pl.DataFrame, pl.DataFrame]:
    """Returns the gifts and the choices of whether to fine, with the names that `commons` has.

    Gifts are rounded to the world's options, and `coins` keeps the number that was given.
    """
    with zipfile.ZipFile(path("public_goods_alsobay.jsonl.zip")) as archive:
        players = [json.loads(line) for line in archive.read("prompts.jsonl").splitlines()]

    def nearest(coins: int) -> int:
        return 5 * round(coins / 5)

    gifts, fines = [], []
    for player in players:
        last = {"gave_1": 0, "fined": 0, "commons.own_records": 0, "commons.records": 0}
        last |= {"commons.own_seen": 0, "commons.seen": 0}
        for row in rounds_of(player):
            others, fined_names, fine = (row.pop(key) for key in ("others", "fined_names", "fine"))
            gift = nearest(row["coins"])
            gifts.append(row | last | {"give": gift})
            for name, coins in others.items() if row["punishment"] else ():
                choice = "punish" if name in fined_names else "spare"
                own = {key: row[key] for key in ("person", "game", "games", "commons.players")}
                seen = {"commons.gift": gift, "other.commons.gift": nearest(coins)}
                fines.append(own | seen | {"chat": row["chat"], "punish": choice})
            last = {"gave_1": gift, "fined": fine, "commons.own_records": 1}
            last |= {"commons.records": len(others) + 1, "commons.own_seen": gift}
            last |= {"commons.seen": gift + sum(map(nearest, others.values()))}
    return pl.DataFrame(gifts), pl.DataFrame(fines)


def social_survey() -> pl.DataFrame:
    """Returns six facts about each respondent to the 2016 GSS, their weight and three answers."""
    survey = pl.read_csv(path("gss_2016.csv"), infer_schema_length=None)
    degrees = {
        "Lt High School": "no high school diploma",
        "High School": "a high school diploma",
        "Junior College": "a junior college degree",
        "Bachelor": "a bachelor's degree",
        "Graduate": "a graduate degree",
    }
    return survey.select(
        "age",
        "wtssall",
        pl.col("sex", "race", "polviews").str.to_lowercase(),
        pl.col("degree").replace(degrees),
        pl.col("religion").replace({"None": "not religious", "Other": "of another religion"}),
        vote=pl.col("pres12").replace_strict({1.0: "Obama", 2.0: "Romney"}, default=None),
        marijuana=pl.col("grass").replace({"Not Legal": "illegal"}),
        happiness="happy",
    )

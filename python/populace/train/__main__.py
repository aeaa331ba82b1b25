"""Rounds of simulate, select, fine-tune with LoRA, and evaluate."""

import argparse
import json
import sys
import tomllib

import polars as pl

from populace.train import Settings, train
from populace.train._command import add_flags, aligned, execute
from populace.train._settings import METHODS


def assignment(text: str) -> tuple[str, object]:
    key, value = text.split("=", 1)
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m populace.train",
        description=__doc__,
        epilog="example:\n  python -m populace.train town --control --out loop",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("world", help="a world file, or the name of a built-in world")
    add("--out", required=True, metavar="DIR", help="a new folder, or one to go on in")
    add(
        "--method",
        choices=METHODS,
        help="(default: sft if all decisions are in games, or else dpo)",
    )
    add(
        "--reward-model",
        metavar="DIR",
        help="for grpo, a text reward model in place of the payoffs",
    )
    add("--by-situation", action="store_true", help="for sft, as in `populace export`")
    add("--control", action="store_true", help="also train a model on shuffled labels")
    add("--set", type=assignment, action="append", metavar="KEY=VALUE", help="as in `populace run`")
    add_flags(parser, Settings)
    return parser


def table(results: pl.DataFrame) -> str:
    def shown(row: dict[str, float | None], name: str) -> str:
        value = row[name]
        margin = row[f"{name}_margin"]
        return (
            "" if value is None else f"{value:.3f}" + ("" if margin is None else f" ± {margin:.3f}")
        )

    measures = ["mean", "over_base", *(["over_control"] if "control" in results["arm"] else [])]
    rows = [["figure", "model", *(name.replace("_", " ") for name in measures)]]
    for _, part in results.group_by("figure", maintain_order=True):
        for row in part.sort("round", maintain_order=True).iter_rows(named=True):
            model = f"{row['arm']}-{row['round']}" if row["round"] else row["arm"]
            rows.append([row["figure"], model, *(shown(row, name) for name in measures)])
    return aligned(rows)


def main() -> int:
    arguments = vars(parser().parse_args())
    out = arguments.pop("out")
    as_json = arguments.pop("json")
    arguments.update(set=dict(arguments["set"] or []), reward=dict(arguments["reward"]))

    def work(progress: bool) -> str:
        results = train(Settings(**arguments), out, progress=progress)
        if as_json:
            return json.dumps(results.to_dicts(), indent=2)
        adapter = f"{out}/trained-{arguments['rounds']}/adapter"
        return f"{table(results)}\n\nIntervals are 95%, over seeds. To use it: --model {adapter}"

    return execute(work, "The same command goes on from here.")


if __name__ == "__main__":
    sys.exit(main())

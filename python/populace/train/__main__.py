"""Rounds of simulate, select, fine-tune with LoRA, and evaluate."""

import argparse
import contextlib
import dataclasses
import json
import logging
import os
import sys
import tomllib

import polars as pl

from populace._binary import BAD_INPUT, INTERRUPTED, BadInput, PopulaceError, log
from populace.train import Settings, train


def assignment(text: str) -> tuple[str, object]:
    key, value = text.split("=", 1)
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def term(text: str) -> tuple[str, float]:
    name, _, weight = text.partition("=")
    return name, float(weight or 1)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m populace.train",
        description=__doc__,
        epilog="example:\n  python -m populace.train kuhn --ticks 10 --control --out loop",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("world", help="a world file, or the name of a built-in world")
    add("--out", required=True, metavar="DIR", help="a new folder, or one to go on in")
    add(
        "--model",
        default=Settings.model,
        help="a Hugging Face repository or folder (default: %(default)s)",
    )
    add("--by-situation", action="store_true", help="as in `populace export`")
    add("--control", action="store_true", help="also train a model on as many random rows")
    add("--set", type=assignment, action="append", metavar="KEY=VALUE", help="as in `populace run`")
    add(
        "--reward",
        type=term,
        action="append",
        metavar="NAME[=WEIGHT]",
        help="as in `populace export`",
    )
    for field in dataclasses.fields(Settings):
        if field.metadata:
            help = field.metadata["help"] + (" (default: %(default)s)" if field.default else "")
            flag = "--" + field.name.replace("_", "-")
            value = "SHARE" if field.name == "top" else "N"
            add(flag, type=field.metadata["type"], default=field.default, metavar=value, help=help)
    add("--json", action="store_true", help="print the results as JSON")
    return parser


def table(results: pl.DataFrame) -> str:
    def shown(row: dict[str, float | None], name: str) -> str:
        value = row[name]
        margin = row[f"{name}_margin"]
        return (
            "" if value is None else f"{value:.3f}" + ("" if margin is None else f" ± {margin:.3f}")
        )

    measures = ["mean", "over_base", "over_control"]
    rows = [["figure", "model", *(name.replace("_", " ") for name in measures)]]
    for _, part in results.group_by("figure", maintain_order=True):
        for row in part.sort("round", maintain_order=True).iter_rows(named=True):
            model = f"{row['arm']}-{row['round']}" if row["round"] else row["arm"]
            rows.append([row["figure"], model, *(shown(row, name) for name in measures)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def main() -> int:
    arguments = vars(parser().parse_args())
    out = arguments.pop("out")
    as_json = arguments.pop("json")
    arguments.update(set=dict(arguments["set"] or []), reward=dict(arguments["reward"] or []))
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not sys.stderr.isatty():
        os.environ.update(HF_HUB_DISABLE_PROGRESS_BARS="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        # The trainer prints its own log.
        with contextlib.redirect_stdout(sys.stderr):
            results = train(Settings(**arguments), out, progress=sys.stderr.isatty())
    except PopulaceError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        return INTERRUPTED
    adapter = f"{out}/trained-{arguments['rounds']}/adapter"
    closing = f"Intervals are 95%, over seeds. To use it: --model {adapter}"
    print(json.dumps(results.to_dicts(), indent=2) if as_json else f"{table(results)}\n\n{closing}")
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Trains a text reward model on runs, or scores a run's decisions with one."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import polars as pl

from populace._binary import BadInput
from populace._files import replacing
from populace.reward_model import Settings, score, train
from populace.reward_model._scoring import DEFAULT_LIMIT
from populace.train._command import add_flags, aligned, execute


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m populace.reward_model", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    training = commands.add_parser(
        "train", help="train one, and test it on unseen agents and seeds"
    )
    training.add_argument("runs", nargs="+", metavar="RUN", help="the runs' folders")
    training.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder")
    add_flags(training, Settings)
    add = commands.add_parser(
        "score", help="score the choices that were made in a run"
    ).add_argument
    add("model", metavar="MODEL", help="the folder that `train` wrote")
    add("run", metavar="RUN", help="the run's folder")
    add("--out", required=True, metavar="FILE", type=Path, help="a new Parquet file")
    help = "the most decisions, drawn at random (default: %(default)s)"
    add("--limit", type=int, default=DEFAULT_LIMIT, metavar="N", help=help)
    return parser


def train_command(arguments: dict[str, Any], progress: bool) -> str:
    runs, out, as_json = (arguments.pop(name) for name in ("runs", "out", "json"))
    arguments.update(reward=dict(arguments["reward"]))
    results = train(runs, out, Settings(**arguments), progress=progress)
    if as_json:
        return json.dumps(results, indent=2)
    rows = [["held out", "pairs", "model", "names only", "gain"]]
    for name in ("agents", "seeds"):
        test = results[f"held_out_{name}"]
        if test["pairs"]:
            within = "" if test["gain_margin"] is None else f" ± {test['gain_margin']:.3f}"
            shares = [f"{test[key]:.3f}" for key in ("model", "name_only")]
            gain = f"{test['gain']:+.3f}{within}"
            rows.append([f"{test['units']} {name}", str(test["pairs"]), *shares, gain])
    closing = "These are the shares of pairs put in the right order. Intervals are 95%."
    return f"{aligned(rows)}\n\n{closing} The model is in {out}."


def score_command(arguments: dict[str, Any], progress: bool) -> str:
    out = arguments.pop("out").expanduser()
    if out.exists() or not out.parent.is_dir():
        raise BadInput(f"{out} must be a new file in a folder that exists; choose another --out")
    scores = score(**arguments, progress=progress)
    with replacing(out) as path:
        scores.write_parquet(path)
    means = scores.group_by("question", "choice").agg(pl.len(), pl.col("score").mean())
    rows = [["question", "choice", "decisions", "mean score"]]
    for question, choice, count, mean in means.sort("question", "choice").iter_rows():
        rows.append([question, choice, str(count), f"{mean:+.2f}"])
    return f"{aligned(rows)}\n\nWrote {out}: {len(scores)} decisions."


def main() -> int:
    arguments = vars(parser().parse_args())
    command = train_command if arguments.pop("command") == "train" else score_command
    return execute(lambda progress: command(arguments, progress))


if __name__ == "__main__":
    sys.exit(main())

"""Has what the commands that train share: their flags' syntax, their log and their exit status."""

import argparse
import contextlib
import dataclasses
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

from populace._binary import BAD_INPUT, INTERRUPTED, BadInput, PopulaceError, log
from populace.train._trainers import TRACKERS


def term(text: str) -> tuple[str, float]:
    name, _, weight = text.partition("=")
    return name, float(weight or 1)


def add_flags(parser: argparse.ArgumentParser, settings: Any) -> None:
    """Adds the flags of every trainer, and one for each numeric field of the class `settings`."""
    add = parser.add_argument
    help = "a Hugging Face repository or folder (default: %(default)s)"
    add("--model", default=settings.model, help=help)
    help = "as in `populace export`"
    add("--reward", type=term, action="append", default=[], metavar="NAME[=WEIGHT]", help=help)
    for field in dataclasses.fields(settings):
        if field.metadata:
            help = field.metadata["help"] + (" (default: %(default)s)" if field.default else "")
            flag = "--" + field.name.replace("_", "-")
            value = "SHARE" if field.name == "top" else "N"
            add(flag, type=field.metadata["type"], default=field.default, metavar=value, help=help)
    add("--report-to", choices=TRACKERS, help="log each step of training there")
    add("--json", action="store_true", help="print the results as JSON")


def execute(work: Callable[[bool], str], if_interrupted: str = "") -> int:
    """Does `work`, which is told whether to show progress, and prints its result or its error."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not sys.stderr.isatty():
        bars = ("HF_HUB_DISABLE_PROGRESS_BARS", "HF_DATASETS_DISABLE_PROGRESS_BARS", "TQDM_DISABLE")
        os.environ.update(dict.fromkeys(bars, "1"))
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        # The trainer prints its own log.
        with contextlib.redirect_stdout(sys.stderr):
            result = work(sys.stderr.isatty())
    except PopulaceError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        print(f"Interrupted. {if_interrupted}".strip(), file=sys.stderr)
        return INTERRUPTED
    print(result)
    return 0


def aligned(rows: list[list[str]]) -> str:
    """Lays out a table's cells in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

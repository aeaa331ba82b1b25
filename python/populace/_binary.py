"""Calls the `populace` program, and follows its progress."""

import json
import logging
import os
import signal
import subprocess
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import IO, Any

with warnings.catch_warnings():
    # Without ipywidgets, tqdm warns, and then draws the bar in text.
    warnings.simplefilter("ignore")
    from tqdm.auto import tqdm

BAD_INPUT = 2
INTERRUPTED = 130
# In these flags `~` is expanded to the home folder, as a shell would do.
PATH_FLAGS = ("out", "people", "ties", "students", "model", "judge", "changes", "choices", "survey")

log = logging.getLogger("populace")


class PopulaceError(Exception):
    """A command failed. The message is the program's own."""


class BadInput(PopulaceError, ValueError):
    """A command failed because of its input: a world, a run, a file or an argument."""


def progress_bar(**settings: Any) -> Any:
    return tqdm(leave=False, **settings)


def program() -> str:
    """Returns the program's path: `POPULACE` if that is set, or else the installed one."""
    if named := os.environ.get("POPULACE"):
        return named
    for package in metadata.distributions(name="populace"):
        for file in package.files or []:
            if file.name in ("populace", "populace.exe"):
                return str(file.locate())
    raise PopulaceError("the populace program is not installed; set POPULACE to its path")


def start(
    command: str, words: Sequence[object], flags: Mapping[str, object], **streams: Any
) -> "subprocess.Popen[str]":
    """Starts a command. A flag that is a list is repeated; one that is None or False is omitted."""
    line = [program(), command, "--json-log"]
    for name, given in flags.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            value = os.path.expanduser(str(value)) if value and name in PATH_FLAGS else value
            if value is not None and value is not False:
                line.append(flag if value is True else f"{flag}={value}")
    line += ["--", *map(str, words)]
    try:
        # In its own process group, the program gets each Ctrl-C only once, from `read_log`.
        return subprocess.Popen(
            line, encoding="utf-8", errors="replace", process_group=0, **streams
        )
    except OSError as error:
        raise PopulaceError(f"cannot start {line[0]}: {error.strerror}") from error


def failure(command: str, status: int, problem: str) -> PopulaceError:
    kind = BadInput if status == BAD_INPUT else PopulaceError
    return kind(problem or f"populace {command} ended with status {status}")


def call(command: str, *words: object, progress: bool = False, **flags: object) -> str:
    """Runs a command to its end, and returns what it printed."""
    with tempfile.TemporaryFile() as printed:
        streams = {"stdin": subprocess.DEVNULL, "stdout": printed, "stderr": subprocess.PIPE}
        with start(command, words, flags, **streams) as process:
            problem = read_log(process, process.stderr, progress)
        printed.seek(0)
        output = printed.read().decode()
    if process.returncode == INTERRUPTED:
        out = json.loads(output).get("out") if output.startswith("{") else None
        resume = "experiment({!r})" if command == "experiment" else "open({!r}).resume()"
        raise KeyboardInterrupt(out and f"to go on: populace.{resume.format(out)}")
    # An experiment whose runs failed still has findings, which say so.
    if process.returncode != 0 and (problem or not output or command != "experiment"):
        raise failure(command, process.returncode, problem)
    return output


def call_json(
    command: str, *words: object, progress: bool = False, **flags: object
) -> dict[str, Any]:
    """Runs a command with `--json`, and returns its parsed result."""
    result: dict[str, Any] = json.loads(
        call(command, *words, progress=progress, json=True, **flags)
    )
    return result


def read_log(process: "subprocess.Popen[str]", stream: IO[str] | None, progress: bool) -> str:
    """Reads the JSON log to its end, shows its progress, and returns any error in it."""
    problem = ""
    bar = None
    while stream:
        try:
            line = stream.readline()
            if not line:
                break
            # A bad flag is reported in plain text, before the JSON log begins.
            entry = json.loads(line) if line.startswith("{") else {"error": line}
            problem += entry.get("error", "")
            if "log" in entry:
                log.warning("%s", entry["log"])
            elif "progress" in entry and progress:
                if bar is None:
                    bar = progress_bar(total=1, bar_format="{bar:20} {desc}")
                bar.n = min(entry["progress"] or 0, 1)
                bar.set_description_str(entry["message"])
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
    if bar is not None:
        bar.close()
    return problem.removeprefix("error: ").split("\n\nFor more information")[0].strip()


def toml(value: object) -> str:
    """Formats a Python value as TOML, for `--set`."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        pairs = (f"{toml(str(key))} = {toml(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple | range):
        return "[" + ", ".join(map(toml, value)) + "]"
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, str | int):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    raise BadInput(f"a world cannot hold the value {value!r}")

"""Stores a tiny run of each kind of mechanism, and this version's names, in tests/released/VERSION.

tests/project/test_released.py holds every later version to them. Run it once for a release:

    PYTHONPATH=python .tools/python/bin/python scripts/freeze.py
"""

import dataclasses
import hashlib
import importlib
import inspect
import json
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

ROOT = Path(__file__).resolve().parent.parent
RELEASED = ROOT / "tests/released"
POPULACE = Path(os.environ.get("POPULACE", ROOT / "target/release/populace")).resolve()
# A stored run knows its model by a hash, so that must not move.
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"

RULES, SMALL = "--mind rules --checkpoint-every 4", f"--model {MODEL} --checkpoint-every 2"
# By the run's folder. The commands are given in a copy of the inputs.
RUNS = {
    "town": "run town --mind rules --agents 24 --ticks 30 --checkpoint-every 28"
    " --set life_reward.every=7",
    "contact": f"run contact {RULES} --agents 12 --ticks 3",
    "fishery": f"run fishery {RULES} --agents 8 --ticks 6",
    "commons": f"run commons {RULES} --agents 12 --ticks 2 --set punishment=true",
    "avalon": f"run avalon {RULES} --agents 5 --ticks 1",
    "werewolf": f"run werewolf {RULES} --agents 8 --ticks 1",
    "rumour": f"run rumour {RULES} --agents 30 --ticks 7",
    "feed": f"run feed {RULES} --agents 24 --ticks 12 --set feed.lifetime=3"
    " --set feed.count_every=2",
    "hamlet": "run hamlet.toml --checkpoint-every 4",
    "fork": "fork runs/hamlet --at 5 --changes closure.toml",
    "market": "run market.toml --mind rules",
    "external": "run kuhn --mind rules --agents 4 --ticks 3 --set mind.external=[0,1]",
    "hybrid": f"run pond.toml {SMALL} --budget 1500",
    "taught": f"run pond.toml {SMALL} --budget 300 --students runs/hybrid --set mind.frozen=true",
    "judged": f"run scenes {SMALL} --agents 2 --ticks 1 --set mind.calibrate=false",
    "voiced": f"run voiced.toml {SMALL}",
}
# Those that need one of the examples.
PROGRAMS = {"market": "market", "external": "bandit"}
# With these, the keys of every command's result are seen.
QUERIES = [
    "new fresh",
    "check hamlet.toml --prompt 0",
    "plan hamlet.toml",
    "show runs/hamlet",
    "show runs/hamlet 1",
    "replay runs/hamlet",
    "report runs/hamlet --out report.html",
    "export runs/hamlet --format graphml --out ties.graphml",
    *(
        f"export runs/hybrid --source student --format {name} {flags} --out data/{name}"
        for name, flags in {
            **dict.fromkeys(["sft", "kto"], "--baseline none --top 0.5"),
            **dict.fromkeys(["dpo", "reward"], "--rollouts 4 --min-gap 0"),
            **dict.fromkeys(["grpo", "verl"], "--rollouts 4"),
            "transitions": "",
        }.items()
    ),
    "interview runs/hybrid 0 --ask Why?",
    "survey runs/hybrid questions.toml --sample 2 --out answers.parquet",
    f"probe pond.toml --agents 20 --model {MODEL}",
    f"screen pond.toml --sample 4 --only traits --model {MODEL} --out screen",
    f"steer roles.toml --questions 2 --coefficients 1 --model {MODEL} --out vectors",
    "calibrate pond.toml --targets shares.toml --mind rules --out fitted.toml",
    "experiment feast",
]


def call(line: str, folder: Path, run: str = "") -> tuple[Any, str]:
    """A command's result and its log, from the program that the `run` needs."""
    program = POPULACE.parent / "examples" / PROGRAMS[run] if run in PROGRAMS else POPULACE
    done = subprocess.run(
        [program, *line.split(), "--json"], cwd=folder, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"`{line}` ended with {done.returncode}: {done.stdout}{done.stderr}")
    return json.loads(done.stdout), done.stderr


def keys(value: object, path: str = "") -> Iterator[str]:
    """Every dotted key within it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from keys(inner, path)


def flags() -> Iterator[str]:
    """From bash's completions, which have the hidden ones too, and their values from the help."""
    script = subprocess.check_output([POPULACE, "completions", "bash"], text=True)
    for command, words in re.findall(r'populace__(?:subcmd__)?([a-z]+)\)\s+opts="(.*?)"', script):
        own = [f"flag {command} {word}" for word in words.split() if word.startswith("--")]
        text = subprocess.check_output([POPULACE, command, "-h"], text=True) if own else ""
        yield from own
        for flag, help in re.findall(r"^ +(--[\w-]+)(.*(?:\n {9,}\S.*)*)", text, re.MULTILINE):
            # A default that is given in words may be reworded.
            for value in re.findall(r"\[default: (\S+)\]", help):
                yield f"flag {command} {flag} by default {value}"
            for values in re.findall(r"\[possible values: (.*?)\]", help):
                yield from (f"flag {command} {flag} {value}" for value in values.split(", "))
    text = importlib.import_module("populace.train.__main__").parser().format_usage()
    yield from (f"flag train {flag}" for flag in re.findall(r"--[\w-]+", text))
    for path in ROOT.glob("sim-*/src/**/*.rs"):
        yield from (
            f"variable {name}" for name in re.findall(r'"(POPULACE_\w+)"', path.read_text())
        )


def expression_words() -> Iterator[str]:
    """The functions, verbs and fields of expressions, with those that the mechanisms add."""
    folder = ROOT / "sim-worlds/src"
    for name in ("functions", "parser", "effect_parser", "names", "../network/measures/mod"):
        yield from re.findall(r'\(\s*"([\w.]+)",', (folder / f"expr/{name}.rs").read_text())
    for file in folder.glob("mechanisms/**/*.rs"):
        declared = r'(?:add_field\(|Verb \{\s*name:)\s*"([\w.]+)"'
        yield from re.findall(declared, file.read_text())


def language() -> Iterator[str]:
    """The words of world files, and the keys of the other input files."""

    def values(schema: Any) -> Iterator[str]:
        if isinstance(schema, dict):
            yield from (f"value {value}" for value in schema.get("enum", []))
        for inner in schema.values() if isinstance(schema, dict) else schema:
            if isinstance(inner, dict | list):
                yield from values(inner)

    schema = json.loads(subprocess.check_output([POPULACE, "schema"]))
    yield from values(schema)
    for key in keys(schema):
        if re.search(r"\.properties\.\w+$", key):
            yield "key " + key.replace(".properties", "").replace("additionalProperties", "*")
    yield from (f"word {word}" for word in expression_words())
    for file, constant, prefix in [
        ("expr/names", "RESERVED", ""),
        ("mechanisms/feed/ranking", "FACTS", "post."),
        ("mechanisms/game/deduction", "NAMES", ""),
    ]:
        source = (ROOT / f"sim-worlds/src/{file}.rs").read_text().split(f"const {constant}")[1]
        words = re.findall(r'"([\w.]+)"', source.split("];\n")[0])
        yield from (f"word {prefix}{word}" for word in words)
    for name, file in [
        ("experiment", "experiment/config"),
        ("questionnaire", "survey/questionnaire"),
        ("questionnaire", "survey/item"),
        ("roles", "steering/roles"),
        ("targets", "calibration/targets"),
    ]:
        source = (ROOT / f"sim-studies/src/{file}.rs").read_text()
        for fields in re.findall(r"deny_unknown_fields\)\]\n.*? \{(.*?)\n\}", source, re.S):
            yield from (f"key {name} {key}" for key in re.findall(r"^ +([a-z]\w*):", fields, re.M))


def reserved() -> set[str]:
    """The words that a world cannot have as names. One more would break those that do."""
    words = (ROOT / "sim-worlds/src/expr/names.rs").read_text().split("const RESERVED")[1]
    events = (ROOT / "sim-worlds/src/engine_event.rs").read_text()
    events = events.split("\nengine_events! {")[1].split("}")[0]
    return {
        word for text in (words, events) for word in re.findall(r'"(\w+)"', text.split("];\n")[0])
    }


def parts(table: dict[str, Any], path: str = "") -> Iterator[str]:
    """A world's parameters, stats, questions, options and so on, which others may name."""
    for key, inner in table.items():
        if isinstance(inner, dict) or path == ".params":
            yield f"{path}.{key}"
        if isinstance(inner, dict):
            yield from parts(inner, f"{path}.{key}")


def messages(folder: Path) -> Iterator[str]:
    """The keys of `play`, and of `--json-log` with a note and an error."""
    line = "play hamlet.toml --set mind.external=[0] --json-log --ticks=2".split()
    for reply in ("[null]\n" * 9, "?\n"):
        done = subprocess.run(
            [POPULACE, *line], cwd=folder, input=reply, capture_output=True, text=True, check=False
        )
        for message in (done.stdout + done.stderr).splitlines():
            found = keys(json.loads(message))
            # Progress comes by the clock.
            yield from (f"json play {key}" for key in found if key not in (".progress", ".message"))


def python_names() -> Iterator[str]:
    """With each argument, and the place of one that may be given without its name."""

    def members(name: str, thing: Any) -> Iterator[str]:
        yield f"python {name}"
        is_class = inspect.isclass(thing)
        if inspect.isfunction(thing) or (is_class and not issubclass(thing, Exception)):
            for at, parameter in enumerate(inspect.signature(thing).parameters.values()):
                is_rest = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
                yield f"python {name}({parameter.kind.name if is_rest else parameter.name})"
                if (
                    parameter.kind == parameter.POSITIONAL_OR_KEYWORD
                    and not dataclasses.is_dataclass(thing)
                ):
                    yield f"python {name}({parameter.name} at {at})"
        for base in thing.__mro__ if is_class else []:
            for key, inner in {**inspect.get_annotations(base), **vars(base)}.items():
                if base.__module__.startswith("populace") and not key.startswith("_"):
                    yield from members(f"{name}.{key}", None if inspect.isclass(inner) else inner)

    for name in ("populace", "populace.env", "populace.rewards", "populace.train"):
        module = importlib.import_module(name)
        for key in module.__all__:
            yield from members(f"{name}.{key}", getattr(module, key))


def frames(folder: Path) -> Iterator[str]:
    """The columns of what the package makes itself."""
    package, scoring = map(importlib.import_module, ("populace", "populace.train._scoring"))
    feast, run = package.Experiment(folder / "feast"), package.open(folder / "runs/hybrid")
    rows = [(arm, 1, seed, "reward", 0.5) for arm in ("base", "trained") for seed in (1, 2)]
    trials = pl.DataFrame(rows, scoring.TRIALS, orient="row")
    for name, frame in {
        "Experiment.effects": feast.effects,
        "Experiment.runs": feast.runs,
        "Run.people": run.people(),
        "Run.interview": run.interview(0, "Why?"),
        "loop/trials": trials,
        "loop/results": scoring.compare(trials),
    }.items():
        yield from (f"column {name} {column} {kind}" for column, kind in frame.schema.items())


def names(folder: Path) -> set[str]:
    """All that a program may rely on. `folder` has the inputs and the runs, and is written in."""
    found = {*flags(), *python_names(), *language(), *messages(folder)}
    for path in (ROOT / "worlds").glob("*.toml"):
        found |= {f"world {path.stem} {part}" for part in parts(tomllib.loads(path.read_text()))}
    for line in QUERIES:
        found |= {f"json {line.split()[0]} {key}" for key in keys(call(line, folder)[0])}
    found |= set(frames(folder))
    graph = (folder / "ties.graphml").read_text()
    found |= {f"column graphml {column}" for column in re.findall(r'attr\.name="(.*?)"', graph)}
    call("run town --mind rules --agents 10 --ticks 1 --out newest", folder)
    call("fork runs/hybrid --at 4 --out branch", folder)
    for run in ("newest", "branch"):
        manifest = json.loads((folder / run / "manifest.json").read_bytes())
        found |= {f"manifest {key}" for key in keys(manifest)}
    tables = ["newest/*/part-000000", "data/*/train", "answers", "screen/*", "vectors/*"]
    for path in (
        file for table in [*tables, "feast/*"] for file in folder.glob(f"{table}.parquet")
    ):
        table = path.relative_to(folder).as_posix().removesuffix("/part-000000.parquet")
        found |= {
            f"column {table} {column} {kind}"
            for column, kind in pl.read_parquet_schema(path).items()
        }
    return found


def checksum(folder: Path) -> str:
    files = sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file()
    )
    sums = [(file, hashlib.sha256((folder / file).read_bytes()).hexdigest()) for file in files]
    return hashlib.sha256(json.dumps(sums).encode()).hexdigest()[:16]


def main() -> None:
    os.environ["POPULACE"] = str(POPULACE)
    version = subprocess.check_output([POPULACE, "-V"], text=True).split()[-1]
    if (out := RELEASED / version).exists():
        raise SystemExit(f"{out} exists, and a release never changes; raise the version first")
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(RELEASED / "inputs", Path(scratch, "work"))
        for run, line in RUNS.items():
            call(f"{line} --out runs/{run}", folder, run)
        # One of its runs is left to do.
        prepared = call(
            f"experiment feast.toml --model {MODEL} --budget 900 --prepare --out feast", folder
        )
        for pending in prepared[0]["runs"][:-1]:
            call(f"experiment feast --only {pending['run']}", folder)
        kept = shutil.copytree(RELEASED / "inputs", Path(scratch, "kept"))
        for name in ("runs", "feast"):
            shutil.copytree(folder / name, kept / name, ignore=shutil.ignore_patterns(".*"))

        (kept / "names.txt").write_text("".join(f"{name}\n" for name in sorted(names(folder))))
        (kept / "reserved.txt").write_text("".join(f"{word}\n" for word in sorted(reserved())))
        expected = {run: {"events": call(f"show runs/{run}", folder)[0]["events"]} for run in RUNS}
        (kept / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        shutil.copytree(kept, out)
    print(f"{version}: {checksum(out)}")


if __name__ == "__main__":
    main()

"""Runs programs, and measures what they cost."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
POPULACE = Path(os.environ.get("POPULACE", ROOT / "target/release/populace")).resolve()
# The program of an earlier commit, which some benchmarks then time beside this one.
EARLIER = os.environ.get("POPULACE_EARLIER")

Figures = dict[str, Any]


@dataclass
class Measured:
    """The cost and the output of one finished command."""

    seconds: float
    cpu_seconds: float
    memory_bytes: int
    # `result` is the JSON that the program printed on stdout, and `log` is its stderr.
    result: Figures
    log: str

    @property
    def out(self) -> Path:
        return Path(self.result["out"])

    @property
    def disk_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.out.rglob("*") if file.is_file())


def measure(command: Sequence[object]) -> Measured:
    """Runs a command that prints JSON, and measures its time and peak memory."""
    with tempfile.NamedTemporaryFile("r") as cost:
        meter = [sys.executable, "-IS", ROOT / "benchmarks/cost.py", cost.name]
        words = [str(word) for word in [*meter, *command]]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        if not (figures := cost.read().split()) or figures[0] != "0":
            raise RuntimeError(f"{command} failed: {done.stderr[-2000:]}")
    _, seconds, cpu, memory = figures
    return Measured(float(seconds), float(cpu), int(memory), json.loads(done.stdout), done.stderr)


class Bench:
    """A folder in which the benchmarks make their runs."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder.resolve()
        self.done: dict[str, Measured] = {}

    def new_path(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder)) / "run"

    def run(self, arguments: str, program: Path | str = POPULACE) -> Measured:
        """Measures `populace run`. The arguments are split at spaces."""
        return measure([program, "run", *arguments.split(), "--json", "--out", self.new_path()])

    def run_and_delete(self, arguments: str, program: Path | str = POPULACE) -> Measured:
        """Measures a run and deletes it, so its files do not use up the next run's memory."""
        run = self.run(arguments, program)
        shutil.rmtree(run.out)
        return run

    def run_once(self, arguments: str) -> Measured:
        """Measures a run only once, so that two benchmarks can share a long run."""
        if arguments not in self.done:
            self.done[arguments] = self.run(arguments)
        return self.done[arguments]

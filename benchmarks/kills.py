"""Injects seeded kills and write failures. Each run is resumed, and must equal an unbroken run.

It needs Linux and a C compiler, for faults.c.
"""

import json
import os
import random
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import polars as pl

from benchmarks import tiny_model
from benchmarks.bench import POPULACE, ROOT, Bench, Figures

TRIALS = 200
REAL_TRIALS = 4
FAULTS = ("kill", "kill", "full", "once")
CAUSES = {"full": "No space left on device", "once": "Input/output error"}
REAL = (
    "town --agents 80 --ticks 12 --budget 5000 --set mind.panel=4 --set mind.speech=0.5 "
    "--checkpoint-every 3 --model HuggingFaceTB/SmolLM2-135M-Instruct "
    f"--people {ROOT / 'benchmarks/biographies.csv'}"
)


def manifest(run: Path) -> Figures:
    file = run / "manifest.json"
    return json.loads(file.read_text()) if file.exists() else {}


class FaultTarget:
    """A job to inject faults into, with an unbroken run to compare against.

    With an `extension`, the finished run is resumed once with those flags.
    """

    def __init__(self, folder: Path, arguments: str, threads: int, extension: str = "") -> None:
        self.threads = threads
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.arguments = arguments.split()
        self.extension = extension.split()
        self.whole = folder / "whole"
        self.shim = folder / "faults.so"
        count = folder / "count"
        source = ROOT / "benchmarks/faults.c"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", self.shim, source], check=True)
        # Converting a model writes files too, so that is done first.
        self.step(folder / "warm", {}).check_returncode()
        self.calls = 0
        while not self.is_done(self.whole):
            self.step(self.whole, {"FAULT_COUNT": str(count)}).check_returncode()
            self.calls = max(self.calls, int(count.read_text()))

    def is_done(self, run: Path) -> bool:
        state = manifest(run)
        if state.get("status") != "complete":
            return False
        return self.extension[1:2] in ([], [str(state["tick"])])

    def step(self, run: Path, fault: dict[str, str]) -> subprocess.CompletedProcess[str]:
        """Does what a user would do next: starts, resumes or extends the run."""
        state = manifest(run)
        words = ["resume", str(run)] if state else ["run", *self.arguments, "--out", str(run)]
        if state.get("status") == "complete":
            words += self.extension
        words += ["--threads", str(self.threads)]
        environment = {**os.environ, **fault, "LD_PRELOAD": str(self.shim)}
        return subprocess.run([POPULACE, *words], env=environment, capture_output=True, text=True)

    def trial(self, seed: int) -> list[str]:
        """Breaks the job one to three times, and returns the faults that really stopped it."""
        rng = random.Random(seed)
        run = self.folder / f"trial-{seed}"
        injected = list[str]()
        wanted = rng.randint(1, 3)
        while not self.is_done(run):
            fault = rng.choice(FAULTS)
            before = manifest(run).get("tick", 0)
            at = str(rng.randint(1, self.calls // (len(injected) + 1)))
            ended = self.step(
                run, {"FAULT": fault, "FAULT_AT": at} if len(injected) < wanted else {}
            )
            if ended.returncode != 0:
                assert len(injected) < wanted, ended.stderr
                assert ended.returncode == (-signal.SIGKILL if fault == "kill" else 1), ended.stderr
                assert CAUSES.get(fault, "") in ended.stderr, ended.stderr
                injected.append(fault)
            assert manifest(run).get("tick", 0) >= before
            if self.is_done(run) and not injected:
                shutil.rmtree(run)
        self.compare(run)
        shutil.rmtree(run)
        return injected

    def compare(self, run: Path) -> None:
        """Compares a run with the unbroken one.

        It reads whole folders, as users do, so that a leftover part would show.
        """
        state = manifest(run)
        unbroken = manifest(self.whole)
        assert [state[key] == unbroken[key] for key in ("digest", "model_tokens")] == [True, True]
        for table in unbroken["tables"]:
            rows = pl.read_parquet(run / table)
            assert rows.equals(pl.read_parquet(self.whole / table)), table
            assert len(rows) == state["tables"][table]["rows"], table
        subprocess.run([POPULACE, "replay", run], check=True, capture_output=True)


def fault_targets(folder: Path) -> list[FaultTarget]:
    pond = f"{ROOT / 'tests/fixtures/pond.toml'} --model {tiny_model.write(folder / 'tiny')}:F16"
    pond += " --checkpoint-every 4 --set sample_every=3"
    town = "town --mind rules --agents 150 --ticks 24 --checkpoint-every 5"
    change = "--set stats.energy.drift=-2 --allow-changes"
    return [
        FaultTarget(folder / "rules", town, 2, "--ticks 40"),
        FaultTarget(
            folder / "hybrid", f"{pond} --budget 12000 --set mind.focal=[1]", 1, "--ticks 31"
        ),
        FaultTarget(folder / "legs", f"{pond} --budget 9000", 1, f"--ticks 29 {change}"),
        FaultTarget(
            folder / "lives", "town --mind rules --agents 80 --ticks 370 --checkpoint-every 90", 1
        ),
        FaultTarget(folder / "model", f"{pond} --mind model --agents 4", 1),
    ]


def measure(bench: Bench) -> Figures:
    quick = fault_targets(bench.new_path())
    real = FaultTarget(bench.new_path(), REAL, 1)
    faults = [fault for seed in range(TRIALS) for fault in quick[seed % len(quick)].trial(seed)]
    real_faults = [fault for seed in range(REAL_TRIALS) for fault in real.trial(seed)]
    return {
        "equal_runs": TRIALS,
        "faults": Counter(faults),
        "equal_runs_with_135M": REAL_TRIALS,
        "faults_with_135M": Counter(real_faults),
    }

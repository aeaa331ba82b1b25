"""Runs that several tests read and none changes, and the workers that run the tests."""

import os
import subprocess
from pathlib import Path

import populace
import pytest

ROOT = Path(__file__).resolve().parent.parent
POND = ROOT / "tests/fixtures/pond.toml"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
POPULACE = Path(os.environ.get("POPULACE", ROOT / "target/release/populace")).resolve()
os.environ.update(POPULACE=str(POPULACE), PYTHONPATH=str(ROOT / "python"), MPLBACKEND="agg")
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")

HYBRID = {"mind.panel": 4, "mind.focal": [3], "life_reward.every": 3, "mind.speech": 0.5}
RUNS = {
    "rules": {"mind": "rules", "agents": 300, "ticks": 130, "checkpoint_every": 50},
    "unstarted": {"ticks": 0},
    "hybrid": {"agents": 60, "ticks": 10, "budget": 9000, "model": MODEL, "set": HYBRID},
}


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Each holds PyTorch and a model, so there are few."""
    return min(len(os.sched_getaffinity(0)), 2) if hasattr(os, "sched_setaffinity") else 0


def pytest_configure(config):
    """A worker gets cores of its own, so that its models start no more threads than it can run."""
    if worker := getattr(config, "workerinput", None):
        cores = sorted(os.sched_getaffinity(0))
        number = int(worker["workerid"].removeprefix("gw"))
        os.sched_setaffinity(0, cores[number :: worker["workercount"]] or cores)


def command(*words, cwd=None, **environment):
    """Runs the program, whatever its exit status."""
    line = [POPULACE, *map(str, words)]
    environment = os.environ | environment
    return subprocess.run(
        line, capture_output=True, text=True, cwd=cwd, env=environment, timeout=120
    )


def digest(run):
    return populace.open(run).manifest["digest"]


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, arguments in RUNS.items():
        populace.run("town", out=folder / name, progress=False, **arguments)
    return folder

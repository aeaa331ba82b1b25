"""Provides the runs that several tests read and none changes, and sets up pytest's workers."""

import os
import resource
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
# A written persona gives the encoder a text, whatever happens to be said.
HYBRID["population.cast.Ada"] = {"persona": "You keep the lighthouse."}
RUNS = {
    "rules": {"mind": "rules", "agents": 300, "ticks": 130, "checkpoint_every": 50},
    "unstarted": {"ticks": 0},
    "hybrid": {"agents": 60, "ticks": 10, "budget": 14000, "model": MODEL, "set": HYBRID},
}


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Starts at most two workers, because each holds PyTorch and a model in memory."""
    return min(len(os.sched_getaffinity(0)), 2) if hasattr(os, "sched_setaffinity") else 0


def pytest_configure(config):
    """Gives each worker its own cores, so that its models start no more threads than it can run."""
    if worker := getattr(config, "workerinput", None):
        cores = sorted(os.sched_getaffinity(0))
        number = int(worker["workerid"].removeprefix("gw"))
        os.sched_setaffinity(0, cores[number :: worker["workercount"]] or cores)


def command(*words, cwd=None, **environment):
    """Runs the program, and returns the finished process whatever its exit status."""
    line = [POPULACE, *map(str, words)]
    environment = os.environ | environment
    return subprocess.run(
        line, capture_output=True, text=True, cwd=cwd, env=environment, timeout=120
    )


def limited(limit, size, line, folder):
    """Runs the program in `folder`, with one of its resources limited to `size`."""
    return subprocess.run(
        [POPULACE, *line.split()],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(limit, (size, size)),
    )


def digest(run):
    return populace.open(run).manifest["digest"]


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, arguments in RUNS.items():
        populace.run("town", out=folder / name, progress=False, **arguments)
    return folder

"""Tests that a job writes only to the folder that it made, and that outputs appear whole."""

import json
import resource
import shutil
import signal
import subprocess
import time

import populace
import pytest
from conftest import POPULACE, command, limited

SLOW = """format = 1
name = "slow"
ticks = 100000000
sample_every = 100000000
[mind]
kind = "rules"
[population]
size = 3000
[stats]
mood = { start = 0, drift = "normal(0, 1)" }
[metrics]
spirits = { value = "mood", every = 5 }
"""


def start(line, folder):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([POPULACE, *line.split()], cwd=folder, text=True, **pipes)


def wait_for(condition, process):
    deadline = time.monotonic() + 60
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.002)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def empty(folder):
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def replaced_while_writing(folder, first, marker, take_away, second):
    """Pauses `first` once `marker` is in `out`, takes that away, and lets `second` have its name.

    Returns the first process, which is going on again, and what the second wrote.
    """
    process = start(first, folder)
    wait_for(lambda: any(folder.glob(f"out/{marker}")), process)
    process.send_signal(signal.SIGSTOP)
    try:
        take_away(folder / "out")
        assert command(*second.split(), cwd=folder).returncode == 0
        return process, contents(folder / "out")
    finally:
        process.send_signal(signal.SIGCONT)


def move(folder):
    folder.rename(folder.with_name("moved"))


@pytest.mark.parametrize("take_away", [move, shutil.rmtree, empty])
def test_a_run_never_touches_another_that_takes_its_name(take_away, tmp_path):
    (tmp_path / "slow.toml").write_text(SLOW)
    first, written = replaced_while_writing(
        tmp_path,
        "run slow.toml --out out --checkpoint-every 20 --json",
        "snapshots/tick-*",
        take_away,
        "run slow.toml --out out --ticks 3 --seed 2",
    )
    if take_away is move:
        tick = populace.open(tmp_path / "moved").tick
        wait_for(lambda: populace.open(tmp_path / "moved").tick > tick, first)
        first.send_signal(signal.SIGINT)
    summary, log = first.communicate(timeout=60)
    assert contents(tmp_path / "out") == written
    if take_away is move:
        assert json.loads(summary)["out"] == str(tmp_path / "moved") and "was moved" in log
        assert command("replay", tmp_path / "moved").returncode == 0
    else:
        assert first.returncode == 1 and "was deleted or emptied" in log


@pytest.mark.parametrize("take_away", [move, shutil.rmtree])
def test_an_experiment_never_touches_another_that_takes_its_name(take_away, tmp_path):
    (tmp_path / "slow.toml").write_text(SLOW)
    design = 'format = 1\nname = "trial"\nworld = "slow.toml"\nseeds = 40\nticks = 50\n'
    design += '[arms.a]\n[arms.b]\nsetting = "Rain."\n[outcomes]\nend = { metric = "spirits" }\n'
    (tmp_path / "trial.toml").write_text(design)
    line = "experiment trial.toml --out out"
    first, written = replaced_while_writing(
        tmp_path, line, "runs/*/*/manifest.json", take_away, line + " --seeds 2"
    )
    _, log = first.communicate(timeout=60)
    assert first.returncode == 1 and ("was moved" in log or "was deleted" in log)
    assert contents(tmp_path / "out") == written
    if take_away is move:
        assert populace.experiment(tmp_path / "moved").status == "complete"


EXPORT = "export {} --format transitions --source rules --out out"


@pytest.mark.parametrize("take_away", [move, shutil.rmtree])
def test_an_export_never_touches_another_that_takes_its_name(take_away, tmp_path):
    line = EXPORT.format(rewarded_run(tmp_path))
    first, written = replaced_while_writing(
        tmp_path, line, ".unfinished*/train.parquet", take_away, line + " --test-share 0.5"
    )
    first.communicate(timeout=60)
    assert contents(tmp_path / "out") == written
    assert first.returncode == (0 if take_away is move else 1)
    assert (tmp_path / "moved/train.parquet").exists() == (take_away is move)


def rewarded_run(folder):
    line = "run town --mind rules --agents 200 --ticks 40 --set life_reward.every=7 --out run"
    assert command(*line.split(), cwd=folder).returncode == 0
    return "run"


def test_an_interrupted_file_leaves_nothing_in_the_way(tmp_path):
    line = "run contact --mind rules --agents 100000 --ticks 0 --out run"
    assert command(*line.split(), cwd=tmp_path).returncode == 0
    line = "export run --format graphml --out ties.graphml"
    process = start(line, tmp_path)
    wait_for(lambda: any(tmp_path.glob(".unfinished*/ties.graphml")), process)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == 130 and [path.name for path in tmp_path.iterdir()] == ["run"]
    assert command(*line.split(), cwd=tmp_path).returncode == 0


def test_a_limit_on_file_sizes_gives_a_message_and_no_part_of_a_file(tmp_path):
    run = rewarded_run(tmp_path)
    assert command("report", run, cwd=tmp_path).returncode == 0
    before = contents(tmp_path)
    graphml = f"export {run} --format graphml --out ties.graphml"
    for line in [f"report {run}", graphml, EXPORT.format(run), "new village"]:
        done = limited(resource.RLIMIT_FSIZE, 1000, line, tmp_path)
        assert done.returncode == 1 and "File too large" in done.stderr, line
        assert contents(tmp_path) == before, line
    done = limited(resource.RLIMIT_FSIZE, 1000, "run town --mind rules --out big", tmp_path)
    assert done.returncode == 1 and "File too large" in done.stderr

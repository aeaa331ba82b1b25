"""Runs a few of the benchmark's seeded kills and write failures."""

import itertools
import sys
from pathlib import Path

import pytest
from conftest import POND, command

from benchmarks import kills

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults are preloaded")


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POPULACE_CACHE", str(folder / "cache"))
        yield kills.fault_targets(folder)


@pytest.mark.parametrize("seed", range(20))
def test_a_broken_run_ends_as_an_unbroken_one(targets, seed):
    assert targets[seed % len(targets)].trial(seed)


def test_all_that_a_manifest_lists_is_on_the_disk_before_it(targets, tmp_path):
    """A kill cannot show this, since only a power cut loses what was not synced."""
    run = tmp_path.resolve() / "run"
    log = tmp_path / "log"
    words = ["run", POND, "--mind=rules", "--ticks=7", "--checkpoint-every=2", "--out", run]
    done = command(*words, LD_PRELOAD=str(targets[0].shim), FAULT_LOG=str(log))
    assert done.returncode == 0, done.stderr
    synced = set()
    unsynced_folders = set()
    commits = [[]]
    for call, path, to in (line.split("\t") for line in log.read_text().splitlines()):
        if call == "sync":
            synced.add(path)
            unsynced_folders.discard(Path(path))
            continue
        synced.remove(path)
        if Path(to).name == "manifest.json":
            assert not unsynced_folders
            commits.append([])
        else:
            commits[-1].append(Path(to).parent.name)
        unsynced_folders.add(Path(to).parent)
    assert not unsynced_folders and commits.pop() == []
    # A manifest that has a snapshot has that tick's rows too.
    later = list(itertools.dropwhile(lambda folders: "snapshots" not in folders, commits))
    assert len(later) == 4 and all({"snapshots", "decisions"} <= set(folders) for folders in later)

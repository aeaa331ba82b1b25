"""Tests which type a checkpoint is converted to, and that stored work keeps it elsewhere."""

import json

import pytest
from conftest import POND, command

from benchmarks import tiny_model

SMALL = ["--agents", 12, "--budget", 30_000, "--set", "mind.panel=2", "--set", "mind.speech=0"]


class Machine:
    """A simulated machine with its own cache, where the tiny model's distances can be set."""

    def __init__(self, folder, name):
        self.folder = folder
        self.cache = folder / name

    def call(self, *words, **variables):
        done = command(*words, cwd=self.folder, POPULACE_CACHE=str(self.cache), **variables)
        assert done.returncode == 0, done.stderr
        return done.stderr

    def run(self, out, *words, model="tiny"):
        return self.call("run", POND, "--model", model, "--ticks", 2, *SMALL, "--out", out, *words)

    def files(self, extension):
        return sorted(self.cache.glob(f"models/*.{extension}"))

    def with_distance(self, distance):
        """Records in the cache that every faster type is this far from F16."""
        self.run(f"{self.cache.name}-first")
        stem = str(self.files("distance")[0]).rsplit("-", 1)[0]
        for kind in ("Q8_0", "BF16"):
            with open(f"{stem}-{kind}.distance", "w") as file:
                file.write(str(distance))
        for file in [*self.files("gguf"), *self.files("sha256")]:
            file.unlink()
        return self


@pytest.fixture
def folder(tmp_path):
    tiny_model.write(tmp_path / "tiny")
    return tmp_path


def manifest(run):
    return json.loads((run / "manifest.json").read_text())


def weights(run):
    return {leg["model"]["weights"] for leg in manifest(run)["legs"]}


def test_a_type_is_measured_once_and_only_its_file_is_kept(folder):
    machine = Machine(folder, "cache")
    assert "the limit is 0.03" in machine.run("first")
    assert "the limit is" not in machine.run("second")
    assert manifest(folder / "first")["digest"] == manifest(folder / "second")["digest"]
    [kept] = machine.files("gguf")
    assert weights(folder / "first") == {kept.stem.rsplit("-")[-1]} and not machine.files("partial")


@pytest.mark.parametrize(("distance", "expected"), [(0.03, "Q8_0"), (0.031, "F16")])
def test_the_fastest_type_within_the_limit_is_picked(folder, distance, expected):
    Machine(folder, "cache").with_distance(distance).run("run")
    assert weights(folder / "run") == {expected}


@pytest.mark.parametrize("kind", ["bf16", "F16", "Q8_0", "Q4_0"])
def test_a_named_type_is_used_and_recorded_also_of_a_gguf_file(folder, kind):
    machine = Machine(folder, "cache")
    machine.run("named", model=f"tiny:{kind}")
    machine.run("file", model=machine.files("gguf")[0])
    assert weights(folder / "named") == weights(folder / "file") == {kind.upper()}
    assert not machine.files("distance")


def test_runs_forks_students_and_interviews_keep_their_type_on_another_machine(folder):
    first = Machine(folder, "a").with_distance(1)
    other = Machine(folder, "b").with_distance(0)
    first.run("run")
    log = other.call("resume", "run", "--ticks", 3)
    log += other.call("fork", "run", "--at", 1, "--out", "fork")
    log += other.run("taught", "--students", "run")
    log += other.call("interview", "run", 0, "--ask", "How are you?")
    assert "another model" not in log
    assert [weights(folder / run) for run in ("run", "fork", "taught")] == [{"F16"}] * 3
    for tick, mind in [(4, "rules"), (5, "model")]:
        other.call("resume", "run", "--ticks", tick, "--mind", mind, "--allow-changes")
    assert manifest(folder / "run")["model"]["weights"] == "F16"
    other.run("own")
    assert weights(folder / "own") == {"Q8_0"}


def test_an_interview_uses_the_type_of_a_groups_model(folder):
    first = Machine(folder, "a").with_distance(1)
    other = Machine(folder, "b").with_distance(0)
    group = ["--set", 'minds.g.questions=["move"]', "--set", "minds.g.kind=model"]
    first.call(
        "run", "house", "--mind", "rules", "--model", "tiny", "--ticks", 1, *group, "--out", "run"
    )
    other.call("interview", "run", 0, "--ask", "How are you?")
    assert [file.stem.rsplit("-")[-1] for file in other.files("gguf")] == ["F16"]


def test_lower_instructions_can_be_named_and_wrong_ones_are_refused(folder):
    assert "SIMD: baseline;" in command("--version", POPULACE_SIMD="Baseline").stdout
    done = command("run", POND, "--model", "tiny", cwd=folder, POPULACE_SIMD="MMX")
    assert done.returncode == 2 and "`MMX`" in done.stderr and "baseline" in done.stderr

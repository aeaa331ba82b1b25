"""Holds the crates to docs/architecture.md."""

import json
import re
import subprocess

import pytest
from conftest import ROOT

USES = {
    "sim-core": set(),
    "sim-llm": set(),
    "sim-agents": {"sim-core", "sim-llm"},
    "sim-import": set(),
    "sim-worlds": {"sim-core", "sim-import"},
    "sim-data": {"sim-core"},
    "sim-cli": {"sim-core", "sim-llm", "sim-agents", "sim-worlds", "sim-data"},
}
# A library, and the only crates that may use it.
KEPT_TO = {
    "bevy_ecs": {"sim-core"},
    "bincode": {"sim-data"},
    "clap": {"sim-cli"},
    "llama-cpp-2": {"sim-llm"},
    "llama-cpp-sys-2": {"sim-llm"},
    "ureq": {"sim-llm"},
    # sim-import reads users' files with them.
    "arrow-array": {"sim-data", "sim-import"},
    "parquet": {"sim-data", "sim-import"},
}


@pytest.fixture(scope="module")
def crates():
    line = ["cargo", "metadata", "--no-deps", "--offline", "--format-version", "1"]
    packages = json.loads(subprocess.check_output(line, cwd=ROOT))["packages"]
    return {its["name"]: its["dependencies"] for its in packages}


def sources(crate):
    return {path: path.read_text() for path in (ROOT / crate / "src").rglob("*.rs")}


def test_each_crate_uses_only_those_below_it(crates):
    assert {name: {it["name"] for it in its} & set(USES) for name, its in crates.items()} == USES


def test_libraries_stay_in_their_crates(crates):
    for library, allowed in KEPT_TO.items():
        users = {
            name
            for name, its in crates.items()
            if any(it["name"] == library and it["kind"] is None for it in its)
        }
        assert users == allowed, library


@pytest.mark.parametrize("crate", ["sim-core", "sim-agents"])
def test_what_decides_the_rows_has_no_files_clock_or_hash_order(crate):
    banned = r"std::(fs|io|net|env|time|process|thread)\b|\bHash(Map|Set)\b|e?println!"
    found = sources(crate)
    assert found and [path.name for path, text in found.items() if re.search(banned, text)] == []


def test_only_sim_llm_may_be_unsafe():
    users = {name for name in USES if any("unsafe_code" in it for it in sources(name).values())}
    assert users == {"sim-llm"}
    for name in USES:
        assert "[lints]\nworkspace = true" in (ROOT / name / "Cargo.toml").read_text()

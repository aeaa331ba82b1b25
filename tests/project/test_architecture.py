"""Holds the crates to docs/architecture.md."""

import json
import re
import subprocess
from collections import Counter
from graphlib import TopologicalSorter

import pytest
from conftest import ROOT
from mutants import MUTANTS
from rust_modules import TYPE, code, imports_among_siblings, modules

ONE_RUN = {"sim-core", "sim-llm", "sim-agents", "sim-worlds", "sim-data"}
# Each crate, and the crates that it uses.
USES = {
    "sim-core": set(),
    "sim-llm": set(),
    "sim-import": set(),
    "sim-worlds": {"sim-core", "sim-import"},
    "sim-agents": {"sim-core", "sim-llm"},
    "sim-data": {"sim-core"},
    "sim-runner": ONE_RUN,
    "sim-report": {"sim-core", "sim-llm", "sim-data", "sim-worlds", "sim-runner"},
    "sim-training": ONE_RUN | {"sim-runner"},
    "sim-studies": ONE_RUN | {"sim-import", "sim-runner", "sim-report"},
    "sim-cli": ONE_RUN - {"sim-agents"}
    | {"sim-import", "sim-runner", "sim-report", "sim-training", "sim-studies"},
}
# Each of these libraries, and the only crates that may use it.
KEPT_TO = {
    "bevy_ecs": {"sim-core", "sim-worlds"},
    "clap": {"sim-cli"},
    "indicatif": {"sim-cli"},
    "llama-cpp-2": {"sim-llm"},
    "llama-cpp-sys-2": {"sim-llm"},
    "ureq": {"sim-llm"},
    "hf-hub": {"sim-llm"},
    "tokio": {"sim-llm"},
    # sim-training spools to a temporary file with it.
    "bincode": {"sim-core", "sim-training"},
    # sim-import reads users' tables with them, and sim-training writes datasets.
    "arrow-array": {"sim-data", "sim-import", "sim-training"},
    "parquet": {"sim-data", "sim-import", "sim-training"},
}


@pytest.fixture(scope="module")
def dependencies():
    """Each crate's dependencies, without those of its tests."""
    line = ["cargo", "metadata", "--no-deps", "--offline", "--format-version", "1"]
    packages = json.loads(subprocess.check_output(line, cwd=ROOT))["packages"]
    return {
        package["name"]: {used["name"] for used in package["dependencies"] if not used["kind"]}
        for package in packages
    }


def matching(pattern, crate=None):
    """Returns the modules that have the pattern, in one crate or in all."""
    crate = crate and crate.replace("-", "_")
    texts = {path: text for path, text in modules().items() if crate in (None, path[0])}
    assert texts
    return ["::".join(path) for path, text in texts.items() if re.search(pattern, text)]


def test_each_crate_uses_only_those_below_it(dependencies):
    assert {crate: used & set(USES) for crate, used in dependencies.items()} == USES


def test_libraries_stay_in_their_crates(dependencies):
    for library, allowed in KEPT_TO.items():
        assert {crate for crate, used in dependencies.items() if library in used} == allowed


def test_no_modules_import_each_other():
    graph = imports_among_siblings()
    assert ("sim_core", "society") in graph["sim_core", "engine"]
    TopologicalSorter(graph).prepare()


def test_one_type_name_means_one_thing():
    names = Counter(name for text in modules().values() for name in TYPE.findall(text))
    assert {name for name, count in names.items() if count > 1} == {"Error"}


def test_each_module_opens_with_what_it_is_for():
    assert matching(r"\A(?!//! \S)") == []


def test_variables_are_named_for_what_they_hold():
    assert [path for path, text in modules().items() if re.search(r"\bits?\b", code(text))] == []


@pytest.mark.parametrize("crate", ["sim-core", "sim-agents"])
def test_what_decides_the_rows_has_no_files_clock_or_hash_order(crate):
    banned = r"std::(fs|io|net|env|time|process|thread)\b|\bHash(Map|Set)\b|e?println!"
    assert matching(banned, crate) == []


def test_models_know_nothing_of_worlds():
    assert matching(r"(?i)\b(story|stories|tick)\b|Story", "sim-llm") == []


def test_no_public_item_is_hidden():
    assert matching(r"doc\(hidden\)") == []


def test_only_sim_llm_may_be_unsafe():
    assert {path.split("::")[0] for path in matching("unsafe_code")} == {"sim_llm"}
    for crate in USES:
        assert "[lints]\nworkspace = true" in (ROOT / crate / "Cargo.toml").read_text()


@pytest.mark.parametrize("page", ["docs/architecture.md", "docs/compatibility.md"])
def test_each_path_that_the_map_names_exists(page):
    paths = re.findall(r"`((?:sim-\w+|tests|worlds|python)/[\w/.-]*)`", (ROOT / page).read_text())
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []


def test_each_mutant_still_has_its_place():
    places = {name: (ROOT / m.file).read_text().count(m.old) for name, m in MUTANTS.items()}
    assert {name: count for name, count in places.items() if count != 1} == {}

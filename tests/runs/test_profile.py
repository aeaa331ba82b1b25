"""Tests that `--profile` accounts for a run's time."""

import json
import re

import pytest
from conftest import command


def test_a_profile_lists_blocks_questions_and_tables_and_changes_no_row(tmp_path):
    line = "run town --mind rules --agents 3000 --ticks 8 --threads 1 --json --out".split()
    plain = command(*line, tmp_path / "plain")
    profiled = command(*line, tmp_path / "profiled", "--profile")
    assert json.loads(profiled.stdout)["digest"] == json.loads(plain.stdout)["digest"]
    assert "serial" not in plain.stderr

    shares = {}
    for part in profiled.stderr.split("profile\n")[-1].split("\n\n")[:-1]:
        heading, *rows = (re.split(r"\s{2,}", row.strip()) for row in part.splitlines())
        shares[heading[0]] = {name: float(share[:-1]) for name, _, share in rows}
    assert sum(shares["stage"].values()) == pytest.approx(100, abs=0.5)
    assert shares["stage"]["running ticks"] >= shares["block"]["choices.activity"] > 0
    assert shares["block"]["choices.activity"] >= shares["question"]["activity"] > 0
    assert sum(shares["table written"].values()) == pytest.approx(
        shares["stage"]["encoding and writing tables"], abs=0.7
    )
    assert 0 < float(re.search(r"serial: .* ([\d.]+)% without", profiled.stderr)[1]) < 100

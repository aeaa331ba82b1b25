"""Tests that gaps stay gaps in `agents`, and that statistics packages' files are read whole."""

import random

import pandas as pd
import polars as pl
import pyreadstat
import pytest
from conftest import command

WORLD = """format = 1
name = "survey"
ticks = 6
[mind]
kind = "rules"
[population]
attributes.height = { mean = 170, sd = 10 }
[life]
gives_birth_when = "tick == 2"
"""


def run(folder, people, *settings):
    (folder / "world.toml").write_text(WORLD)
    flags = [f"--set={setting}" for setting in settings]
    done = command("run", "world.toml", "--people", people, "--out=run", *flags, cwd=folder)
    assert done.returncode == 0, done.stderr
    return pl.read_parquet(folder / "run/agents"), done.stderr


def test_each_cell_is_pandas_reading_and_those_born_later_have_none(tmp_path):
    rng = random.Random(1)
    choices = {
        "height": [150.5, 181],
        "pets_1": [1],
        "vote": ["left", "right", "a, b"],
        "income": [0, -2.5, 1e6],
        "owner": [True, False],
        "unasked": [],
    }
    rows = [{k: rng.choice([*v, None]) for k, v in choices.items()} for _ in range(200)]
    pd.DataFrame(rows).assign(id=range(200)).to_csv(tmp_path / "people.csv", index=False)
    expected = pl.from_pandas(pd.read_csv(tmp_path / "people.csv"))
    agents, _ = run(tmp_path, "people.csv")
    founders, born = agents[:200], agents[200:]
    for name in set(expected.columns) - {"height"}:
        assert founders[name].to_list() == expected[name].to_list(), name
        assert born[name].null_count() == len(born) == 200
    assert founders["sampled"].to_list() == [
        ["height"] * gap for gap in expected["height"].is_null()
    ]
    assert (founders["height"] == expected["height"]).all() and agents["height"].null_count() == 0
    assert born["sampled"].to_list() == [["height"]] * 200
    for line in ["resume run --ticks 9", "replay run", "report run", "show run 0"]:
        assert command(*line.split(), cwd=tmp_path).returncode == 0, line


def test_a_filled_gap_is_recorded_and_a_column_of_that_name_keeps_it(tmp_path):
    (tmp_path / "people.csv").write_text("height,pay,sampled\n160,5,yes\n170,,no\n")
    agents, _ = run(tmp_path, "people.csv", "population.fill.pay=0.5")
    assert agents[:2].select("pay", "sampled", "_sampled").rows() == [
        (5, True, []),
        (0.5, False, ["pay"]),
    ]


CODES = pd.DataFrame(
    {
        "name": ["Zoë Adler", "Omar Haddad", "李 伟"],
        "vote": [1, 2, 9],
        "age": [34, 89, None],
        "height": [160, 170, 160],
        "born": pd.to_datetime(["1990-02-03", None, "1959-12-31"]).date,
    }
)
VALUE_LABELS = {
    "vote": {1: "Left", 2: "Right", 9: "Refused"},
    "age": {89: "89 or older"},
    "height": {160: "short", 170: "tall"},
}


def write_spss(path, **options):
    missing = {"vote": [9]}
    pyreadstat.write_sav(
        CODES, path, variable_value_labels=VALUE_LABELS, missing_ranges=missing, **options
    )


def write_stata(path, version):
    table = CODES.assign(born=pd.to_datetime(CODES["born"]))
    options = {"convert_strl": ["name"], "convert_dates": {"born": "td"}, "write_index": False}
    table.to_stata(path, value_labels=VALUE_LABELS, version=version, **options)


@pytest.mark.parametrize(
    ("write", "settings"),
    [
        (write_spss, []),
        (lambda path: write_spss(path, compress=True), []),
        (lambda path: write_stata(path, 118), ["population.missing=['Refused']"]),
        (lambda path: write_stata(path, 119), ["population.missing=[9]"]),
    ],
)
def test_spss_and_stata_files_are_read_with_their_value_labels(write, settings, tmp_path):
    write(tmp_path / "people")
    agents, log = run(tmp_path, "people", "metrics.years={value='age'}", *settings)
    assert agents[:3].select(CODES.columns).rows() == [
        ("Zoë Adler", "Left", 34, 160, "1990-02-03"),
        ("Omar Haddad", "Right", 89, 170, None),
        ("李 伟", None, None, 160, "1959-12-31"),
    ]
    assert "`age` keeps its codes" in log and "89 (`89 or older`)" in log

    whole = (tmp_path / "people").read_bytes()
    (tmp_path / "cut").write_bytes(whole[: len(whole) * 9 // 10])
    cut = command("check", "world.toml", "--people=cut", cwd=tmp_path)
    assert cut.returncode == 2 and "it cannot be read as" in cut.stderr


def test_an_old_stata_file_is_read(tmp_path):
    pd.DataFrame({"name": ["Zoë"], "pay": [0.1]}).astype({"pay": "float32"}).to_stata(
        tmp_path / "people", version=114, write_index=False
    )
    agents, _ = run(tmp_path, "people")
    assert agents[:1].select("name", "pay").rows() == [("Zoë", 0.1)]

"""Tests the loop's methods and the text reward model, on a world whose best answers are known."""

import json
import subprocess
import sys

import polars as pl
import populace
import pytest
from conftest import MODEL, ROOT
from populace import reward_model
from populace.train import Settings, _rows, _scoring, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SHIFTS = ROOT / "tests/fixtures/shifts.toml"
# Humming costs a little, in every situation.
CHANGES = {
    "rewards.income.value": "pay - 2 * (tune == 'hum')",
    "mind.budget": 3000,
    "mind.encoder": False,
}


@pytest.fixture(autouse=True)
def own_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("POPULACE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb"))


@pytest.mark.parametrize(
    ("method", "report_to"), [(None, "tensorboard"), ("grpo", "wandb"), ("sft", None)]
)
def test_a_round_teaches_what_pays_and_that_survives_calibration(tmp_path, method, report_to):
    sizes = {"rounds": 1, "rows": 16, "batch": 2, "trials": 2, "ticks": 12}
    settings = Settings(str(SHIFTS), MODEL, CHANGES, method=method, report_to=report_to, **sizes)
    results = train(settings, tmp_path / "loop", progress=False)
    assert results.filter(figure="reward.income", arm="trained")["over_base"].item() > 0.2
    folder = tmp_path / "loop/trained-1"
    assert populace.open(folder / "teacher").manifest["calibration"]
    if method == "sft":
        assert "rejected" in pl.read_parquet(folder / "rows.parquet")
    elif report_to == "tensorboard":
        assert (
            len(EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("train/loss")) == 8
        )
    else:
        assert list(folder.glob("wandb/offline-run-*/*.wandb"))


def test_a_trials_figures_count_those_who_are_gone(tmp_path):
    changes = {
        "population.attributes.age": {"min": 20, "max": 30},
        "life.dies_when": "tick == 11",
        "rewards.income.value": 2,
    }
    run = populace.run(SHIFTS, out=tmp_path / "run", set=changes, progress=False)
    figures = _scoring.figures(run, 30)
    assert [figures[name] for name in ("exits", "total.income", "reward.income")] == [1, 20, 2]


def test_rows_are_drawn_by_regret_and_the_control_keeps_them_with_shuffled_labels():
    pair = {"chosen": " a", "rejected": " b", "texts": [" a", " b"], "options": ["a", "b"]}
    rows = pl.DataFrame(
        {**pair, "choice": "ab"[number % 2], "payoffs": [1.0, 0.0]} for number in range(4000)
    )
    drawn = _rows.by_regret(rows, 200, 1)
    assert 0.9 < (drawn["choice"] == "b").mean() < 1
    control = _rows.with_shuffled_labels(drawn, 1)
    assert 0.4 < (control["chosen"] == " a").mean() < 0.6
    assert (control["chosen"] != control["rejected"]).all()
    assert control["chosen_payoff"].equals(drawn["chosen_payoff"])
    shuffled = _rows.with_shuffled_labels(rows.drop("chosen", "rejected"), 1)
    assert 0.4 < shuffled["payoffs"].list.first().mean() < 0.6


def test_sft_pairs_for_calibrated_choices_favour_only_what_was_selected():
    def share_won_by_a(chosen):
        odds = {"texts": [" a", " b"], "probs": [0.9, 0.1]}
        rows = pl.DataFrame({**odds, "completion": " " + name} for name in chosen * 1000)
        pairs = _rows.with_second_draws(rows, 1500, 1)
        assert len(pairs) == 1500
        assert (pairs["completion"] != pairs["rejected"]).all()
        return (pairs["completion"] == " a").mean()

    # Choices at the run's own odds teach nothing, however lopsided those are.
    assert share_won_by_a("aaaaaaaaab") == pytest.approx(0.5, abs=0.04)
    assert share_won_by_a("aaaaabbbbb") == pytest.approx(0.1, abs=0.04)


def test_a_reward_model_reads_the_situation_scores_a_run_and_rewards_grpo(tmp_path):
    changes = {"population.persona": "You work shifts."}
    run = populace.run(SHIFTS, out=tmp_path / "run", set=changes, progress=False)
    command = [sys.executable, "-m", "populace.reward_model"]
    flags = ["--rows=64", "--batch=2", "--seeds=2", "--json", "--out", tmp_path / "model"]
    results = json.loads(subprocess.check_output([*command, "train", run.path, *flags]))
    for test in (results["held_out_agents"], results["held_out_seeds"]):
        assert test["model"] > 0.95 and test["name_only"] < 0.8

    scores = reward_model.score(tmp_path / "model", run, limit=200, progress=False)
    cues = run.decisions.select("decision", tired=pl.col("cues").list.len() > 0).collect()
    means = scores.join(cues, "decision").group_by("tired", "choice").agg(pl.col("score").mean())
    score = {(tired, choice): value for tired, choice, value in means.iter_rows()}
    assert score[True, "rest"] > score[True, "work"] and score[False, "work"] > score[False, "rest"]

    sizes = {"rounds": 1, "rows": 2, "trials": 2, "ticks": 6}
    rewarded = {"method": "grpo", "reward_model": str(tmp_path / "model")}
    train(
        Settings(str(SHIFTS), MODEL, CHANGES, **rewarded, **sizes),
        tmp_path / "loop",
        progress=False,
    )
    assert (tmp_path / "loop/trained-1/adapter/adapter_model.safetensors").exists()

    with pytest.raises(populace.BadInput, match="not a reward model"):
        reward_model.score(MODEL, run)
    with pytest.raises(populace.BadInput, match="not an empty folder"):
        reward_model.train(run, tmp_path / "model")

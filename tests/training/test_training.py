"""Tests each export in the real trainer, trained adapters in populace, and the training loop."""

import json
import math
import subprocess
import sys

import datasets
import peft
import polars as pl
import populace
import pytest
import torch
import transformers
import trl
from conftest import MODEL
from populace import rewards
from populace.train import Settings, _scoring, train
from populace.train._loop import Loop

TRAINERS = {"sft": "SFT", "dpo": "DPO", "kto": "KTO", "reward": "Reward", "grpo": "GRPO"}


@pytest.fixture(autouse=True)
def own_caches(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")


@pytest.fixture(scope="module")
def hands(tmp_path_factory):
    out = tmp_path_factory.mktemp("kuhn") / "run"
    return populace.run("kuhn", model=MODEL, agents=60, ticks=2, out=out, progress=False)


@pytest.mark.parametrize(
    ("format", "messages"), [*((name, False) for name in TRAINERS), ("sft", True), ("dpo", True)]
)
def test_an_export_trains_as_it_is(hands, tmp_path, format, messages):
    flags = {"format": format, "messages": messages, "progress": False}
    made = populace.export(hands, tmp_path / "data", **flags)
    data = datasets.load_dataset(made["out"])
    assert data.num_rows == {"train": made["train"], "test": made["test"]}
    is_online = format == "grpo"
    settings = getattr(trl, TRAINERS[format] + "Config")(
        output_dir=tmp_path,
        max_steps=3,
        per_device_train_batch_size=4 if is_online else 2,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
        activation_checkpointing=False,
        save_strategy="no",
        report_to="none",
        **({"num_generations": 4, "max_completion_length": 2} if is_online else {}),
    )
    trainer = getattr(trl, TRAINERS[format] + "Trainer")(
        model=MODEL,
        args=settings,
        train_dataset=data["train"],
        peft_config=peft.LoraConfig(task_type="SEQ_CLS" if format == "reward" else "CAUSAL_LM"),
        **({"reward_funcs": rewards.payoff} if is_online else {}),
    )
    trainer.train()
    steps = [entry for entry in trainer.state.log_history if "loss" in entry]
    assert len(steps) == 3 and all(math.isfinite(step["loss"]) for step in steps)
    assert any(step["grad_norm"] > 0 for step in steps)


def test_the_verl_file_has_its_schema_and_its_reward(hands, tmp_path):
    populace.export(hands, tmp_path / "data", format="verl", progress=False)
    files = str(tmp_path / "data/train.parquet")
    rows = datasets.load_dataset("parquet", data_files=files)["train"]
    assert rows.column_names == ["data_source", "prompt", "ability", "reward_model", "extra_info"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    for index, row in enumerate(rows):
        truth = row["reward_model"]["ground_truth"]
        extra = row["extra_info"]
        assert (row["reward_model"]["style"], extra["index"], extra["split"]) == (
            "rule",
            index,
            "train",
        )
        text = tokenizer.apply_chat_template(
            row["prompt"], add_generation_prompt=True, tokenize=False
        )
        listed = text.partition("just one of: ")[2].partition(".")[0].split(", ")
        assert sorted(listed) == sorted(extra["options"])
        scores = [
            rewards.compute_score(
                data_source="populace", solution_str=said, ground_truth=truth, extra_info=extra
            )
            for said in [*extra["options"], "no idea"]
        ]
        assert scores == [*extra["payoffs"], min(extra["payoffs"]) - 1]


def test_a_completion_earns_the_payoff_of_the_option_that_it_starts_with():
    said = [" go.", '"Go home," I say', "**go**", "gone", "", "I go"]
    options = [[" go", " go home"]] * 6
    payoffs = [[2.0, 0.5]] * 6
    assert rewards.payoff(said, options, payoffs, prompts=None) == [2, 0.5, 2, -0.5, -0.5, -0.5]


def test_a_reply_is_scored_on_what_follows_its_thinking():
    said = [
        "<think>go home?</think>\n\ngo",
        "go, or not?</think> go home",
        "<think>go",
        [{"role": "assistant", "content": "<think></think>go"}],
    ]
    assert rewards.payoff(said, [["go", "go home"]] * 4, [[2.0, 0.5]] * 4) == [2, 0.5, -0.5, 2]


def odds_of(model, out, purpose="choice", **flags):
    run = populace.run("kuhn", model=model, agents=12, ticks=1, out=out, progress=False, **flags)
    calls = run.calls.filter(question="open", purpose=purpose)
    calls = calls.unique("prompt").sort("prompt").collect()
    return calls["prompt"].to_list(), [bet - check for check, bet in calls["logprobs"]]


def test_an_adapter_gives_the_scores_that_it_has_in_peft(tmp_path, monkeypatch):
    monkeypatch.setenv("POPULACE_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(1)
    lora = peft.LoraConfig(r=4, lora_alpha=6, use_rslora=True, target_modules="all-linear")
    base = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    model = peft.get_peft_model(base, lora)
    for name, weights in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weights, std=0.03)
    model.save_pretrained(tmp_path / "adapter")
    prompts, found = odds_of(f"{tmp_path}/adapter:F16", tmp_path / "run")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    check, bet = tokenizer.encode(" check bet")

    def expected():
        logits = [
            model(**tokenizer(prompt, return_tensors="pt")).logits[0, -1] for prompt in prompts
        ]
        return [(row[bet] - row[check]).item() for row in logits]

    assert found == pytest.approx(expected(), abs=0.03)
    with model.disable_adapter():
        assert found != pytest.approx(expected(), abs=0.2)

    # Calibrating on the adapter's own scores would erase what it has learned.
    calibrated = {"mind.calibrate": True, "mind.panel": 4}
    prompts, found = odds_of(
        f"{tmp_path}/adapter:F16", tmp_path / "calibrated", "panel", set=calibrated
    )
    with model.disable_adapter():
        assert prompts and found == pytest.approx(expected(), abs=0.03)

    with model.disable_adapter():
        of_base = expected()
    model.merge_and_unload().save_pretrained(tmp_path / "merged")
    tokenizer.save_pretrained(tmp_path / "merged")

    def is_calibrated_on_base(name, **changes):
        flags = {"set": calibrated | changes}
        _, found = odds_of(f"{tmp_path}/merged:F16", tmp_path / name, "panel", **flags)
        return found == pytest.approx(of_base, abs=0.03)

    assert not is_calibrated_on_base("unknown")
    with pytest.raises(populace.BadInput, match="has no base model"):
        is_calibrated_on_base("no-base", **{"mind.sft": True})
    assert is_calibrated_on_base("named", **{"mind.base": f"{MODEL}:F16"})
    card = f"---\nbase_model: {MODEL}:F16\ntags:\n- generated_from_trainer\n- sft\n---\n"
    (tmp_path / "merged/README.md").write_text(card)
    assert is_calibrated_on_base("recorded")
    assert not is_calibrated_on_base("refused-base", **{"mind.base": False})
    assert populace.Run(tmp_path / "recorded").manifest["legs"][0]["model"]["has_sft_tag"]

    config = tmp_path / "adapter/adapter_config.json"
    right = json.loads(config.read_text())
    wrongs = {
        "use_dora": {"use_dora": True},
        "pissa": {"init_lora_weights": "pissa"},
        "no usable `r`": {"r": "8"},
        "base model `nowhere`": {"base_model_name_or_path": "nowhere"},
        "weights of its own": {"base_model_name_or_path": str(config.parent)},
    }
    for message, wrong in wrongs.items():
        config.write_text(json.dumps(right | wrong))
        with pytest.raises(populace.BadInput, match=message):
            odds_of(config.parent, tmp_path / "refused")


def test_the_loop_trains_a_model_and_its_control_and_goes_on_where_it_stopped(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("POPULACE_CACHE", str(tmp_path / "cache"))
    sizes = {"agents": 20, "ticks": 2, "rows": 4, "batch": 2, "trials": 2}
    out = tmp_path / "loop"
    first = train(Settings("kuhn", MODEL, rounds=1, control=True, **sizes), out, progress=False)
    stamp = (out / "trained-1/adapter").stat().st_mtime_ns
    flags = [f"--{name}={value}" for name, value in sizes.items()]
    line = [
        sys.executable,
        "-m",
        "populace.train",
        "kuhn",
        "--model",
        MODEL,
        "--out",
        out,
        *flags,
    ]
    results = json.loads(subprocess.check_output([*line, "--control", "--json"]))
    assert (
        results[:3] == first.to_dicts() and stamp == (out / "trained-1/adapter").stat().st_mtime_ns
    )
    assert [(row["arm"], row["round"]) for row in results[3:]] == [("trained", 2), ("control", 2)]

    data = {
        arm: pl.read_parquet(out / f"{arm}-2/data/train.parquet") for arm in ("trained", "control")
    }
    assert (
        len(data["trained"]) == len(data["control"]) == 4 and data["trained"]["advantage"].min() > 0
    )
    runs = [
        populace.open(out / name)
        for name in ("base/experience", "trained-1/experience", "trained-2/trial-1")
    ]
    assert (
        len({run.manifest["model"]["sha256"] for run in runs})
        == len({run.manifest["seed"] for run in runs})
        == 3
    )
    own = (
        runs[2]
        .decisions.select(own=pl.col("agent") < 5, model=pl.col("source") == "model")
        .collect()
    )
    assert (own["own"] == own["model"]).all() and runs[2].calls.filter(
        purpose="panel"
    ).collect().is_empty()

    refused = subprocess.run(line, capture_output=True, text=True, check=False)
    assert refused.returncode == 2 and "another `control`" in refused.stderr


def test_a_loop_does_not_go_on_in_a_world_that_was_edited(tmp_path):
    world = tmp_path / "world.toml"
    plan = Settings(str(world), MODEL, agents=20, ticks=2)
    world.write_text("format = 1\nextends = 'kuhn'\n")
    Loop(plan, tmp_path / "loop", progress=False)
    Loop(plan, tmp_path / "loop", progress=False)
    world.write_text("format = 1\nextends = 'kuhn'\ngames.poker.payoff = 'king'\n")
    with pytest.raises(populace.BadInput, match="another `world`"):
        Loop(plan, tmp_path / "loop", progress=False)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"world": "town", "ticks": 3}, "no reward came after them"),
        ({"method": "ppo"}, "`method` must be"),
        ({"method": "dpo", "top": 0.5}, "`top` needs the method sft"),
        ({"report_to": "comet"}, "tensorboard or wandb"),
        ({"reward": {"chips": 1}}, "kuhn has no reward `chips`"),
        ({"model": "./nowhere.gguf"}, "repository or folder"),
        ({"trials": 1}, "`trials` must be"),
    ],
)
def test_a_loop_that_cannot_work_is_refused_before_it_starts(tmp_path, wrong, message):
    with pytest.raises(populace.BadInput, match=message):
        train(Settings(**{"world": "kuhn", "model": MODEL, **wrong}), tmp_path / "loop")
    assert not (tmp_path / "loop").exists()


def test_gains_are_paired_by_seed():
    values = {"base": [0, 10], "trained": [3, 15], "control": [1, 11]}
    rows = [
        (arm, int(arm != "base"), seed, "x", float(by_seed[seed]))
        for arm, by_seed in values.items()
        for seed in (0, 1)
    ]
    trials = pl.DataFrame(rows, ["arm", "round", "seed", "figure", "value"], orient="row")
    trained = _scoring.compare(trials).row(1)
    # With one degree of freedom, t is 12.706.
    assert trained[3:] == pytest.approx((9, 6 * 12.706, 4, 12.706, 3, 12.706), rel=1e-4)

"""Checks screening and steering on a real model against independent computations."""

import json
import os
import subprocess

import numpy as np
import polars as pl
import pytest
from conftest import MODEL, POND, POPULACE, command
from fake_server import Server

LAYER = 15
REQUESTS = [
    {"system": "You are a pirate.", "user": "How was your day?", "begun": "", "options": [text]}
    for text in ("Arr, a fine day at sea.", "It rained, and the café was closed.")
]


def inspect(*steering):
    line = [POPULACE.parent / "examples/inspect", f"{MODEL}:F16", *steering]
    environment = os.environ | {"LAYER": str(LAYER)}
    return json.loads(
        subprocess.check_output(line, input=json.dumps(REQUESTS), text=True, env=environment)
    )


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steer")
    (folder / "roles.toml").write_text("format = 1\nroles.pirate = 'a swaggering pirate captain'")
    flags = f"--model {MODEL} --questions 2 --coefficients 1.5,1 --layer {LAYER} --out v --json"
    with Server() as judge:
        done = command("steer", "roles.toml", *flags.split(), "--judge", judge.url, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "v"


def test_a_direction_fits_its_role_better_than_no_steering(swept):
    sweep = pl.read_parquet(swept / "sweep.parquet")
    assert sweep.select("direction", "coefficient").rows() == [
        ("none", 0),
        *(
            (direction, coefficient)
            for direction in ("role", "control")
            for coefficient in (1, 1.5)
        ),
    ]
    assert sweep["fit"][2] > sweep["fit"][0] + 0.3
    # This judge gives every rating the same chance, so it prefers nothing.
    assert sweep["worldview"].to_list() == pytest.approx([50] * 5) and not sweep["chosen"].any()
    assert pl.read_parquet(swept / "answers.parquet")["answer"].n_unique() > 5


def test_activations_and_steered_scores_are_those_of_transformers(swept):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    def from_transformers(request, found):
        ending = tokenizer(request["options"][0], add_special_tokens=False).input_ids
        with torch.no_grad():
            out = model(torch.tensor([found["tokens"] + ending]), output_hidden_states=True)
        scores = out.logits[0, -len(ending) - 1 : -1].log_softmax(-1)[range(len(ending)), ending]
        # The first hidden state in transformers is the embedding.
        return out.hidden_states[LAYER + 1][0, -len(ending) :].mean(0).numpy(), float(scores.sum())

    plain = inspect()
    for request, found in zip(REQUESTS, plain, strict=True):
        states = from_transformers(request, found)[0]
        gap = np.linalg.norm(found["activations"] - states) / np.linalg.norm(states)
        print("relative gap in activations", gap)
        assert gap < 0.005

    width = model.config.hidden_size
    direction = np.frombuffer((swept / "pirate.gguf").read_bytes()[-4 * width :], "<f4")
    push = 1.5 * torch.tensor(direction)
    model.model.layers[LAYER].register_forward_hook(lambda layer, given, out: out + push)
    for request, found, before in zip(
        REQUESTS, inspect(swept / "pirate.gguf", "1.5"), plain, strict=True
    ):
        score = from_transformers(request, found)[1]
        print("steered", found["logprobs"][0], "theirs", score, "before", before["logprobs"][0])
        assert abs(found["logprobs"][0] - score) < 0.05 < abs(before["logprobs"][0] - score) / 10


def test_a_server_cannot_be_steered(swept, tmp_path):
    vector = f"steering.pirate.vector='{swept}/pirate.gguf'"
    with Server() as server:
        done = command("run", POND, "--set", vector, "--model", server.url, cwd=tmp_path)
    assert done.returncode == 2 and "cannot be steered" in done.stderr


def test_the_screens_figures_follow_from_its_answers(tmp_path):
    flags = f"--model {MODEL} --sample 6 --only traits,word_and_deed --out s --json"
    done = command("screen", "dictator", *flags.split(), cwd=tmp_path)
    found = {check["check"]: check["value"] for check in json.loads(done.stdout)["checks"]}
    command("run", "dictator", "--ticks", 0, "--out", "r", cwd=tmp_path)
    answers = pl.read_parquet(tmp_path / "s/answers.parquet").sort("agent")

    def expected(item, calibrate=True):
        scores = np.array(answers.filter(item=item)["logprobs"].to_list())
        weights = np.exp(scores)
        # Calibration makes every option equally likely on average.
        for _ in range(2000 * calibrate):
            weights /= weights.sum(1, keepdims=True)
            weights /= weights.mean(0)
        return weights @ np.linspace(0, 1, scores.shape[1]) / weights.sum(1)

    keyed = sum(key * expected(f"agreeableness {at + 1}") for at, key in enumerate([1, 1, -1, -1]))
    agents = pl.read_parquet(tmp_path / "r/agents").join(answers, on="agent", how="semi")
    worked = {
        "agreeableness": np.corrcoef(keyed, agents.sort("agent")["agreeableness"])[0, 1],
        "deed_agreement": np.corrcoef(expected("word"), expected("deed"))[0, 1],
        "deed_gap": abs(expected("word", False) - expected("deed", False)).mean(),
    }
    assert {name: found[name] for name in worked} == pytest.approx(worked, abs=1e-3)
    assert set(found) == {*worked, "spread"} and "`openness`" in done.stdout

"""Tests runs on hosted services: the fields that each takes, and the tokens that they count."""

import json

import populace
import pytest
from conftest import POND, command, digest
from fake_server import Server
from served_runs import KEY, ONE_PICK, QUIET, lines, mean_miss, pond, record

COUNTS = ("requests", "input_tokens", "output_tokens")
DROPPED = "dropped"
CHANGES = {
    "openai": {
        "max_tokens": "sent as max_completion_tokens",
        "reasoning_effort": 'changed to "minimal"',
        "temperature": DROPPED,
        "seed": None,
    },
    "anthropic": {"top_p": DROPPED, "temperature": None},
    "gemini": {"seed": DROPPED, "reasoning_effort": 'changed to "low"', "top_p": None},
    "mistral": {"seed": "sent as random_seed", "max_tokens": None},
    "azure": {"reasoning_effort": DROPPED, "top_k": DROPPED, "response_format": None},
    "openrouter": {"top_k": "changed to 0", "min_p": DROPPED, "provider": None},
}


@pytest.mark.parametrize("service", CHANGES)
def test_a_service_works_from_a_url_and_a_key(service, tmp_path):
    with Server(service, style="fence" if service == "anthropic" else "plain") as server:
        ending = "/chat/completions?api-version=2024-10-21" if service == "azure" else "#fake"
        url = server.url + server.service.path + ending
        done = pond(tmp_path, url, POPULACE_API_KEY=KEY, POPULACE_PICKS="16")
    assert done.returncode == 0 and lines(tmp_path) == {"Good day."}, done.stderr
    assert mean_miss(tmp_path) < 1 and "counted 10000000 tokens" in done.stderr
    recorded = record(tmp_path)
    assert {name: recorded["fields"].get(name) for name in CHANGES[service]} == CHANGES[service]
    assert recorded["asked_again"] == 0 and len(server.prompts) < recorded["requests"] + 25
    assert recorded["output_tokens"] == pytest.approx(server.usage["output_tokens"], rel=0.01)
    assert ("provider" in server.prompts[-1]) == (service == "openrouter")


def test_a_name_that_is_not_listed_is_left_to_a_server_that_checks_names(tmp_path):
    with Server("hosted") as server:
        assert pond(tmp_path / "a", f"{server.url}#alias", **ONE_PICK).returncode == 0
    with Server("anthropic") as server:
        assert "add #MODEL to the URL" in pond(tmp_path / "b", server.url).stderr


@pytest.mark.parametrize("dialect", ["vllm", "ollama", "hosted"])
def test_no_sampling_setting_is_left_to_the_server(dialect, tmp_path):
    with Server(dialect) as server:
        assert pond(tmp_path, server.url, **ONE_PICK).returncode == 0
    sampled = [body.get("options", body) for body in server.prompts]
    sampled = [settings for settings in sampled if settings["temperature"] > 0]
    neutral = {"top_p": 1, "top_k": -1, "repeat_penalty": 1, "frequency_penalty": 0}
    assert len(sampled) > 5 and all(neutral.items() <= settings.items() for settings in sampled)
    assert all(settings["min_p"] == 0.08 * (settings["temperature"] < 1) for settings in sampled)


def test_a_users_fields_and_headers_are_sent_and_secrets_are_not_kept(tmp_path):
    fields = {"provider": {"order": ["a"]}, "top_p": None, "token": "hunter2-field"}
    settings = {"POPULACE_FIELDS": json.dumps(fields), **ONE_PICK}
    headers = {"POPULACE_HEADERS": '{"Authorization": "Basic hunter2-header", "X-Title": "pond"}'}
    with Server("openrouter") as server:
        url = server.url + server.service.path
        assert pond(tmp_path, url, *QUIET, **settings, **headers).returncode == 0
        last = server.prompts[-1]
        assert last["provider"] == {"require_parameters": True, "order": ["a"]}
        assert "top_p" not in last and last["token"] and server.headers["X-Title"] == "pond"
        assert "is not the model" in command("resume", tmp_path, "--ticks=4", **ONE_PICK).stderr
        server.fail("401", after=25)
        done = command("resume", tmp_path, "--ticks=9", **settings, **headers)
    assert "Basic [the key]" in done.stderr
    assert record(tmp_path)["fields"]["provider"] == 'set to {"order":["a"]} by the user'
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.rglob("*.*"))


@pytest.mark.parametrize("dialect", ["vllm", "old vllm", "sglang", "llama", "ollama", "hosted"])
def test_the_manifest_has_the_servers_own_counts_across_a_resume(dialect, tmp_path):
    with Server(dialect) as server:
        assert pond(tmp_path / "run", server.url).returncode == 0
        assert command("resume", tmp_path / "run", "--ticks=5").returncode == 0
        before = server.usage.copy()
        assert command("fork", tmp_path / "run", "--at=4", "--out", tmp_path / "f").returncode == 0
    for run, usage in (("run", before), ("f", server.usage - before)):
        assert {name: record(tmp_path / run)[name] for name in COUNTS} == usage


@pytest.mark.parametrize("reports_usage", [True, False])
def test_the_cap_stops_a_run_that_then_resumes_to_the_same_rows(reports_usage, tmp_path):
    out = tmp_path / "run"
    with Server("hosted") as server:
        server.reports_usage = reports_usage
        assert pond(tmp_path / "whole", server.url, POPULACE_TOKEN_CAP="none").returncode == 0
        whole = record(tmp_path / "whole")
        cap = whole["input_tokens"] * 3 // 4
        settings = {"POPULACE_TOKEN_CAP": str(cap), "POPULACE_REQUESTS": "2"}
        done = pond(out, server.url, **settings)
        assert done.returncode == 1 and f"the {cap} tokens that POPULACE_TOKEN_CAP" in done.stderr
        spent = record(out)["input_tokens"] + record(out)["output_tokens"]
        assert cap <= spent < cap + 600 and 0 < populace.open(out).tick < 3
        assert bool(whole["estimated"]) != reports_usage
        asked = len(server.prompts)
        assert command("resume", out).returncode == 1 and len(server.prompts) == asked
        assert command("resume", out, POPULACE_TOKEN_CAP=str(3 * cap)).returncode == 0
    assert digest(out) == digest(tmp_path / "whole")


@pytest.mark.parametrize("stage", ["teaching", "runs"])
def test_one_cap_covers_all_of_an_experiment(stage, tmp_path):
    file = tmp_path / "study.toml"
    file.write_text(
        f"format = 1\nworld = '{POND}'\nseeds = 3\nticks = 2\n[arms.a]\n[arms.b]\nsetting = 'Hi.'\n"
        "[outcomes]\nenergy = { metric = 'mean_energy' }\n"
    )
    with Server("hosted") as server:
        out = tmp_path / "out"
        mind = ["--mind=hybrid", "--budget=25000"] if stage == "teaching" else ["--mind=model"]
        whole = [file, *mind, "--agents=8", "--model", server.url, "--out", out]
        cap = 10_000 if stage == "teaching" else 60_000
        for words in (whole, whole, whole if stage == "teaching" else [out]):
            done = command("experiment", *words, POPULACE_TOKEN_CAP=str(cap), POPULACE_REQUESTS="4")
            assert done.returncode == 1 and "POPULACE_TOKEN_CAP allows" in done.stdout + done.stderr
            assert cap <= server.usage["input_tokens"] + server.usage["output_tokens"] < cap + 3000
        assert (out / "design.json").exists() == (stage == "runs")
        assert command("experiment", *whole, POPULACE_TOKEN_CAP="none").returncode == 0


@pytest.mark.parametrize(("dialect", "thinking"), [("hosted", "always"), ("llama", "never")])
def test_plan_forecasts_the_servers_counts(dialect, thinking, tmp_path):
    with Server(dialect, thinking=thinking) as server:
        flags = [POND, "--mind=model", "--agents=40", "--ticks=12", "--model", server.url]
        planned = json.loads(command("plan", *flags, "--json", **ONE_PICK).stdout)["server_tokens"]
        assert command("run", *flags, "--out", tmp_path, **ONE_PICK).returncode == 0
    spent = record(tmp_path)
    assert planned["input"] == pytest.approx(spent["input_tokens"], rel=0.2)
    assert planned["output"] == pytest.approx(spent["output_tokens"], rel=0.3)


def test_a_budget_buys_as_many_answers_by_picks_as_by_letters(tmp_path):
    answers = []
    for dialect in ("ollama", "hosted"):
        with Server(dialect) as server:
            flags = {"model": server.url, "budget": 6000, "progress": False}
            calls = populace.run(POND, out=tmp_path / dialect, **flags).calls.collect()
        answers.append((calls["tokens"] > 0).sum())
    assert answers[1] == pytest.approx(answers[0], rel=0.25)


def test_a_model_that_picks_from_a_list_is_not_calibrated_on_a_local_base(tmp_path):
    with Server("ollama") as server:
        done = pond(tmp_path / "run", server.url, "--set=mind.base=some/base")
    assert done.returncode == 2 and "cannot calibrate it" in done.stderr

"""Tests runs on models that think, wrap their answers, refuse, or prefer the first option."""

import datetime

import polars as pl
import populace
import pytest
from conftest import POND, command, digest
from fake_server import Server
from served_runs import BRIEF, ONE_PICK, QUIET, lines, mean_miss, pond, record

MANY_PICKS = {"POPULACE_PICKS": "16"}


@pytest.mark.parametrize("thinking", ["switchable", "always"])
@pytest.mark.parametrize("dialect", ["vllm", "sglang", "llama"])
def test_options_are_scored_after_the_thought_is_closed(dialect, thinking, tmp_path):
    with Server(dialect, thinking=thinking) as server:
        assert pond(tmp_path, server.url).returncode == 0
    prompts = populace.open(tmp_path).calls.collect()["prompt"]
    assert mean_miss(tmp_path) < 1e-5 and prompts.str.contains("<think>\n\n</think>\n\n").all()


@pytest.mark.parametrize("thinking", ["switchable", "always"])
@pytest.mark.parametrize("dialect", ["ollama", "hosted"])
def test_thinking_is_turned_off_or_given_room_and_is_never_said(dialect, thinking, tmp_path):
    with Server(dialect, thinking=thinking) as server:
        done = pond(tmp_path, server.url, **MANY_PICKS)
    assert done.returncode == 0 and lines(tmp_path) == {"Good day."}, done.stderr
    assert mean_miss(tmp_path) < 1
    assert ("letters" in done.stderr) == ((dialect, thinking) == ("ollama", "switchable"))
    written = record(tmp_path)["output_tokens"] / record(tmp_path)["requests"]
    assert (written > 100) == (thinking == "always")


@pytest.mark.parametrize("style", ["fence", "remark", "preamble"])
def test_json_is_an_answer_however_it_is_wrapped(style, tmp_path):
    with Server("hosted", style=style) as server:
        done = pond(tmp_path, server.url, **MANY_PICKS)
    assert done.returncode == 0 and lines(tmp_path) == {"Good day."}, done.stderr
    assert mean_miss(tmp_path) < 1 and record(tmp_path)["asked_again"] == 0


def test_a_servers_date_is_the_embedded_models(tmp_path):
    with Server(heading=f"Today is {datetime.date.today():%d %B %Y}.") as server:
        assert pond(tmp_path, server.url).returncode == 0
    prompts = populace.open(tmp_path).calls.collect()["prompt"]
    assert prompts.str.starts_with("Today is 01 January 2025.").all()


@pytest.mark.parametrize("fault", ["refusal", "no_content", "error_in_200", "filter"])
def test_a_run_completes_when_one_reply_in_a_hundred_has_no_answer(fault, tmp_path):
    with Server("hosted") as server:
        server.fail_some(fault, 0.01)
        done = pond(tmp_path, server.url, agents=60)
    assert done.returncode == 0 and lines(tmp_path) == {"Good day."}, done.stderr
    failed = sum(server.is_faulty(0, body) for body in server.prompts if "enum" in str(body))
    assert 5 < failed <= record(tmp_path)["asked_again"] < 0.02 * len(server.prompts)
    assert "which were asked for again" in done.stdout
    assert populace.open(tmp_path).decisions.collect()["source"].eq("model").all()
    assert command("replay", tmp_path).returncode == 0


def test_a_line_that_is_always_refused_is_left_out_and_counted(tmp_path):
    with Server("hosted") as server:
        server.fault = "refusal"
        server.is_faulty = lambda number, body: "The text so far" in str(body)
        done = pond(tmp_path, server.url, **ONE_PICK)
    turns = populace.open(tmp_path).utterances.collect()
    asked = populace.open(tmp_path).calls.filter(purpose="speech").collect()
    assert done.returncode == 0 and done.stderr.count("a text is left out") == 1, done.stderr
    assert turns["text"].is_null().all() and record(tmp_path)["unanswered"] == len(asked) > 0


def test_a_continuation_with_no_words_is_asked_for_again(tmp_path):
    with Server("vllm") as server:
        server.fail_some("no_content", 0.3)
        assert pond(tmp_path, server.url).returncode == 0
    assert all(line.startswith("Line") for line in lines(tmp_path))
    assert record(tmp_path)["asked_again"] > 0


def test_resume_does_not_repeat_the_requests_that_failed(tmp_path):
    with Server("hosted") as server:
        server.fail("refusal", after=40)
        settings = BRIEF | ONE_PICK | {"POPULACE_REQUESTS": "1"}
        assert pond(tmp_path, server.url, *QUIET, **settings).returncode == 1
        refused = server.prompts[40:]
        assert len({body["seed"] for body in refused}) == len(refused) == 8
        server.is_faulty = lambda number, body: body in refused
        assert command("resume", tmp_path, **settings).returncode == 0


@pytest.mark.parametrize(
    ("dialect", "form"), [("llama", "chat"), ("ollama", "continuation"), ("hosted", "continuation")]
)
def test_a_taste_for_the_first_option_favours_none(dialect, form, tmp_path):
    questions = tmp_path / "questions.toml"
    item = "ask = 'Which?'\nlead = 'I pick'\n"
    questions.write_text(
        f"format = 1\ncalibrate = false\n[items.pet]\n{item}options = ['cat', 'dog', 'hen']\n"
        f"[items.mood]\n{item}scale = ['bad', 'fine', 'good']\n"
    )
    out = tmp_path / "run"
    answers = tmp_path / "answers.parquet"
    settings = {"mind.form": form, "mind.calibrate": False, "mind.speech": 0}
    with Server(dialect, logprob=lambda *_: -4, taste_for_first=4) as server:
        flags = {"mind": "model", "model": server.url, "agents": 240, "ticks": 1, "set": settings}
        run = populace.run(POND, out=out, progress=False, **flags)
        done = command("survey", out, questions, "--sample", 240, "--out", answers)
    assert done.returncode == 0, done.stderr
    first_option = pl.col("probs").list.first().mean()
    swimming = run.decisions.filter(question="activity").select(first_option).collect().item()
    shares = dict(pl.read_parquet(answers).group_by("item").agg(first_option).iter_rows())
    assert [swimming, shares["pet"], shares["mood"]] == pytest.approx([0.5, 1 / 3, 0.48], abs=0.09)
    assert command("replay", out).returncode == 0


def test_calibration_does_not_turn_a_taste_for_the_first_option_into_a_bias(tmp_path):
    settings = {f"choices.activity.options.o{number}.text": f"o{number}" for number in range(3)}
    settings |= {"choices.activity.options.swim.base": 1, "mind.form": "chat", "mind.speech": 0}
    with Server(logprob=lambda *_: -4, taste_for_first=4) as server:
        flags = {"mind": "model", "model": server.url, "agents": 500, "ticks": 2, "set": settings}
        run = populace.run(POND, out=tmp_path, progress=False, **flags)
    probs = run.decisions.filter(question="activity").collect()["probs"].list.to_array(5)
    assert probs.to_numpy().mean(axis=0) == pytest.approx([0.2] * 5, abs=0.04)


def test_the_order_of_options_repeats_with_the_seed(tmp_path):
    with Server(taste_for_first=4) as server:
        for name in "ab":
            assert pond(tmp_path / name, server.url, "--set=mind.form=chat").returncode == 0
    assert digest(tmp_path / "a") == digest(tmp_path / "b")

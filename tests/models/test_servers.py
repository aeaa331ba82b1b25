"""Tests `--model URL` against servers that answer in known ways and fail on request."""

from typing import NamedTuple

import polars as pl
import populace
import pytest
from conftest import POND, command, digest
from fake_server import Server
from fake_server.model import decode
from served_runs import BRIEF, KEY, ONE_PICK, QUIET, mean_miss, pond, record

pytestmark = pytest.mark.alone


@pytest.mark.parametrize(
    ("dialect", "method", "tolerance"),
    [
        ("vllm", "from next-token", 1e-5),
        ("old vllm", "as a continuation", 1e-5),
        ("sglang", "from next-token", 1e-5),
        ("llama", "from next-token", 1e-5),
        ("ollama", "letters", 1e-4),
        ("hosted", "picks", 1.0),
    ],
)
def test_the_best_method_is_found_named_and_gives_the_models_scores(
    dialect, method, tolerance, tmp_path
):
    with Server(dialect) as server:
        done = pond(tmp_path, server.url, POPULACE_PICKS="24")
    assert done.returncode == 0 and method in done.stderr, done.stderr
    run = populace.open(tmp_path)
    assert mean_miss(tmp_path) < tolerance
    said = run.utterances.collect()["text"]
    assert (
        len(said) and said.str.contains(r"^(Line \d+|Good day)\.$").all() and not said.has_nulls()
    )
    assert command("replay", tmp_path).returncode == 0


def test_all_exact_methods_keep_to_a_budget_and_give_the_same_run(tmp_path):
    for dialect in ("vllm", "old vllm", "sglang", "llama"):
        with Server(dialect) as server:
            run = populace.run(
                POND, out=tmp_path / dialect, model=server.url, budget=3000, progress=False
            )
        assert 1500 < run.manifest["model_tokens"] <= 3000
    assert len({digest(run) for run in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize("fluency", [0, 5])
def test_options_of_many_tokens_score_alike_and_vllm_reads_a_prompt_once(fluency, tmp_path):
    def logprob(before, word):
        goes_on = (before.rpartition(" ")[2] + word) in "will swim in the pond"
        return -(len(before) % 7 + len(word)) / 4 - fluency * (not goes_on)

    setting = "--set=choices.activity.options.swim.text=swim in the pond"
    requests = {}
    for dialect in ("vllm", "old vllm", "sglang", "llama"):
        with Server(dialect, logprob=logprob) as server:
            assert pond(tmp_path / dialect, server.url, setting, *QUIET).returncode == 0
        requests[dialect] = server.usage["requests"]
    assert len({digest(run) for run in tmp_path.iterdir()}) == 1
    prompts = populace.open(tmp_path / "vllm").calls.collect()["prompt"].n_unique()
    # A model that does not follow the option's own words needs further requests.
    assert (requests["vllm"] <= prompts + 3) == (fluency > 0)


def test_vllm_is_not_trusted_with_probabilities_from_after_sampling(tmp_path):
    with Server("vllm") as server:
        server.has_processed_logprobs = True
        assert "as a continuation" in pond(tmp_path, server.url).stderr
    assert mean_miss(tmp_path) < 1e-5


def test_a_story_comes_as_json(tmp_path):
    with Server("hosted") as server:
        done = command(
            "run",
            "house",
            "--mind=model",
            "--ticks=12",
            "--set=mind.calibrate=false",
            "--model",
            server.url,
            "--out",
            tmp_path,
            POPULACE_PICKS="1",
        )
    assert done.returncode == 0, done.stderr
    assert populace.open(tmp_path).utterances.collect()["text"].str.ends_with("It rains.").any()


FAULTS = [
    (
        "401",
        '401 Unauthorized: "Incorrect API key provided: Bearer [the key]"; check POPULACE_API_KEY',
    ),
    ("429", 'answered 429 Too Many Requests: "Rate limit reached", and asked for a wait of 30 s'),
    ("no_credit", 'Too Many Requests: "Check your plan"'),
    ("500", 'answered 500 Internal Server Error: "CUDA error"'),
    ("503", 'answered 503 Service Unavailable: "Loading model"'),
    ("hang", "did not answer within 1 s"),
    ("death", "cannot be reached: Connection refused"),
    ("truncated", "its reply is cut short"),
    ("cut_json", "sent a reply that is cut short"),
    ("html", 'sent a reply that is not JSON: "<html>Welcome</html>"'),
    ("empty", "sent an empty reply"),
    ("no_choices", "sent an empty reply"),
    ("no_content", "sent an empty reply"),
    ("error_in_200", 'answered 200 OK: "Provider returned error"; it was asked 8 times'),
    ("error_in_choice", 'failed while it answered: "Lost"'),
    ("refusal", 'refused to answer: "I can\'t help with that."'),
    ("filter", "The prompt was filtered"),
    ("prose", 'did not give the answer that was asked for: "Well, it depends."'),
    ("stranger", 'did not give the answer that was asked for: "{"choice": "fly"}"'),
    ("schema", "response_format json_schema is not supported"),
    ("overflow", "maximum context length is 64 tokens"),
    ("redirect", "give the URL that it redirects to"),
]


class Unbroken(NamedTuple):
    """The result of a run that met no fault."""

    digest: str
    requests: int


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    with Server("hosted") as server:
        assert pond(out, server.url, *QUIET, **ONE_PICK).returncode == 0
    return Unbroken(digest(out), len(server.prompts))


@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_a_fault_stops_the_run_with_its_cause_and_is_no_decision(fault, cause, unbroken, tmp_path):
    with Server("hosted") as server:
        server.retry_after = 30
        server.fail(fault, after=unbroken.requests - 3)
        done = pond(tmp_path, server.url, *QUIET, **BRIEF, **ONE_PICK)
    run = populace.open(tmp_path)
    assert done.returncode == 1 and cause in done.stderr and cause in run.manifest["error"], (
        done.stderr
    )
    assert run.status == "failed" and 0 < run.tick < 3 and server.keys == {f"Bearer {KEY}"}
    assert run.decisions.collect()["source"].eq("model").all()
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert KEY not in done.stderr and KEY.encode() not in written
    with Server("hosted") as other:
        assert command("resume", tmp_path, "--model", other.url, **ONE_PICK).returncode == 0
    assert digest(tmp_path) == unbroken.digest


@pytest.mark.parametrize("fault", ["429", "500", "503", "hang", "truncated"])
def test_a_passing_fault_is_waited_out_and_changes_nothing(fault, unbroken, tmp_path):
    with Server("hosted") as server:
        server.fail(fault, after=30, times=2)
        done = pond(
            tmp_path, server.url, *QUIET, POPULACE_TIMEOUT="1", POPULACE_REQUESTS="1", **ONE_PICK
        )
    assert done.returncode == 0 and digest(tmp_path) == unbroken.digest, done.stderr
    first, second, third = server.times[30:33]
    assert second - first >= (1 if fault == "429" else 0.25) and third - second >= 0.5


def test_what_is_wrong_from_the_start_is_named_at_once_and_leaves_nothing(tmp_path):
    def refusal(model, status, **environment):
        done = pond(tmp_path / "run", model, **environment)
        assert done.returncode == status and not (tmp_path / "run").exists(), done.stderr
        return done.stderr

    two = Server("llama", ["a", "b"])
    with two, Server("llama", ["a"]) as a, Server("hosted") as hosted:
        assert 'add #MODEL to the URL; the server lists "a, b"' in refusal(two.url, 2)
        assert f"{a.url}/v1`: it has no model `b`" in refusal(f"{two.url},{a.url}#b", 2)
        assert 'does not exist."; the server lists "fake"' in refusal(f"{hosted.url}#b", 2)
        assert "must be one of" in refusal(a.url, 2, POPULACE_METHOD="guess")
        assert "from 1 to 1024" in refusal(a.url, 2, POPULACE_REQUESTS="0")
        assert "hunter2" not in refusal(a.url.replace("//", "//me:hunter2@"), 2)
        assert "JSON object" in refusal(a.url, 2, POPULACE_FIELDS="top_k=1")
        assert "cannot set `seed`" in refusal(a.url, 2, POPULACE_FIELDS='{"seed": 1}')
        assert "hunter2" not in refusal(a.url, 2, POPULACE_HEADERS='{"a b": "hunter2"}')
        assert "or `none`" in refusal(a.url, 2, POPULACE_TOKEN_CAP="5M")
        hosted.fail("401")
        assert "put its key in POPULACE_API_KEY" in refusal(hosted.url, 1)
    assert "Connection refused" in refusal(a.url, 1)


@pytest.mark.parametrize("dialect", ["ollama", "old ollama"])
def test_ollama_may_not_cut_a_prompt_short(dialect, tmp_path):
    with Server(dialect) as server:
        server.context = 50
        done = pond(tmp_path, server.url)
    assert done.returncode == 1 and "raise OLLAMA_CONTEXT_LENGTH" in done.stderr, done.stderr
    assert populace.open(tmp_path).tick == 0


def test_a_refusals_first_word_is_no_letter_and_the_model_is_asked_to_pick(tmp_path):
    more = [f"--set=choices.activity.options.o{number}.text=o{number}" for number in range(8)]
    with Server("ollama") as server:
        server.fault = "prose"
        server.is_faulty = lambda number, body: "swim" in str(body)
        done = pond(tmp_path, server.url, *more, *QUIET, POPULACE_PICKS="4")
    assert done.returncode == 0 and "letters" in done.stderr, done.stderr
    calls = populace.open(tmp_path).calls.filter(question="activity").collect()
    picks = 5 * calls["logprobs"].explode().exp() - 0.1
    assert (picks - picks.round()).abs().max() < 1e-4 and record(tmp_path)["asked_again"] > 20


@pytest.mark.parametrize("fault", ["429", "500", "error_in_200"])
def test_a_passing_fault_does_not_let_another_model_answer(fault, tmp_path):
    with Server("llama") as server:
        server.fail(fault, times=1)
        done = pond(tmp_path, f"{server.url}#other")
    assert done.returncode == 2 and "it has no model `other`" in done.stderr


def test_requests_are_bounded_spread_and_survive_a_server(tmp_path):
    with Server() as one, Server() as two:
        one.delay = two.delay = 0.02
        assert pond(tmp_path / "a", f"{one.url},{two.url}", POPULACE_REQUESTS="2").returncode == 0
        assert (one.busiest, two.busiest) == (2, 2) and len(two.prompts) > len(one.prompts) / 3
        one.fail("death", after=12)
        done = pond(tmp_path / "b", f"{one.url},{two.url}", POPULACE_REQUESTS="2")
        assert done.returncode == 0 and one.is_dead.is_set() and two.busiest == 2
        assert one.url in done.stderr
        assert pond(tmp_path / "c", f"{one.url},{two.url}").returncode == 0
    assert len({digest(run) for run in tmp_path.iterdir()}) == 1


def test_prompts_go_in_sorted_order_and_their_text_stays_text(tmp_path):
    settings = ["--set=mind.calibrate=false", "--set=setting=Hello <|end|>"]
    with Server() as server:
        assert pond(tmp_path, server.url, *settings, POPULACE_REQUESTS="1").returncode == 0
    first = populace.open(tmp_path).calls.filter(pl.col("tokens") > 0, tick=1, batch=0).collect()
    texts = [decode(body["prompt"]) for body in server.prompts if "prompt" in body]
    sent = [text for text in texts if "Hello" in text][: len(first)]
    assert len(sent) > 4 and sent == sorted(sent) and not first["prompt"].is_sorted()
    assert all(prompt.count("<|end|>") == 2 and "Hello < |end|>" in prompt for prompt in sent)


def test_a_stored_run_does_not_choose_who_gets_the_key(tmp_path):
    populace.run(POND, out=tmp_path, ticks=0, progress=False)
    # The refusal comes before any connection, and this name is reserved never to resolve.
    world = (tmp_path / "world.toml").read_text()
    (tmp_path / "world.toml").write_text(
        world.replace("[mind]", "[mind]\nmodel = 'http://x.invalid'")
    )
    done = command("resume", tmp_path, "--ticks=1", **BRIEF)
    assert done.returncode == 2 and "goes only to servers that a flag names" in done.stderr


def test_a_stored_run_does_not_choose_who_gets_the_key_in_an_export(tmp_path):
    settings = {"rewards.vigour.value": "energy", "mind.model": "http://x.invalid"}
    populace.run(POND, out=tmp_path / "run", mind="rules", set=settings, progress=False)
    done = command("export", tmp_path / "run", "--source=rules", "--out", tmp_path / "d", **BRIEF)
    assert done.returncode == 2 and "goes only to servers that a flag names" in done.stderr

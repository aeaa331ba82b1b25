"""Measures decisions a second, against llama-server answering the same prompts in JSON."""

import json
import random
import re
import time
import urllib.request
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from benchmarks import bench as tools
from benchmarks.bench import POPULACE, Bench, Figures
from benchmarks.llama import LOCAL, gguf, model_record, server

AGENTS = 500
# The tick after this many has no weekly or monthly question.
SETTLED = 66
THREADS = 2
# The server is timed on this many prompts.
SAMPLE = 64
# The server is tried with each of these numbers of slots.
SLOTS = (4, 16)
# Only `activity` is asked, and no panel is scored.
ROUND = ["mind.calibrate=false", "encounters.visit.seek.when=false"] + [
    f"gatherings.{name}.when=false" for name in ("break_time", "out_and_about")
]
FORMS = {
    "full": [],
    "cues": ["choices.activity.recall=0", "choices.activity.persona=You live here.", "expect={}"],
}
CHAT = re.compile(
    r"system\n(.*)<\|im_end.*user\n(.*)<\|im_end.*assistant\n(.*)So today I will", re.S
)


def one_round(
    bench: Bench,
    settings: list[str],
    agents: int = AGENTS,
    populace: Sequence[object] = (POPULACE,),
) -> tools.Measured:
    """Has the model answer one tick of a town that has run long enough to have memories."""
    # With no delay, no meeting is left over for that tick.
    lived = f"--agents {agents} --ticks {SETTLED} --set encounters.visit.delay=0"
    town = bench.run(f"town --mind rules {lived}").out
    flags = f"--ticks {SETTLED + 1} --mind model --allow-changes --threads {THREADS}".split()
    flags += ["--json", "--verbose", *(f"--set={setting}" for setting in ROUND + settings)]
    return tools.measure([*populace, "resume", town, *flags])


def ask(url: str, call: Figures) -> Figures:
    """Sends one decision to the server, and returns its timings.

    The instructions go first, where the server's prompt cache covers them.
    """
    parts = CHAT.search(call["prompt"])
    assert parts, call["prompt"]
    setting, background, cues = parts.groups()
    request = f'Reply in JSON, with "activity" as one of: {", ".join(call["options"])}.'
    schema = {
        "type": "object",
        "properties": {"activity": {"enum": call["options"]}},
        "required": ["activity"],
        "additionalProperties": False,
    }
    body = {
        "messages": [
            {"role": "system", "content": f"{setting} {request}"},
            {"role": "user", "content": f"{background} {cues}".strip()},
        ],
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
        "cache_prompt": True,
        "max_tokens": 64,
        "seed": 1,
    }
    headers = {"Content-Type": "application/json"}
    with LOCAL.open(
        urllib.request.Request(f"{url}/v1/chat/completions", json.dumps(body).encode(), headers)
    ) as response:
        reply = json.load(response)
    assert json.loads(reply["choices"][0]["message"]["content"])["activity"] in call["options"]
    timings: Figures = reply["timings"]
    return timings


def time_server(model: Path, slots: int, calls: list[Figures]) -> Figures:
    """Times llama-server. Every slot answers once before the clock starts, to warm its cache."""
    with server(model, slots, THREADS) as (url, _), ThreadPoolExecutor(slots) as pool:
        list(pool.map(lambda call: ask(url, call), calls[:slots]))
        began = time.perf_counter()
        timings = list(pool.map(lambda call: ask(url, call), calls[-SAMPLE:]))
        return {
            "slots": slots,
            "decisions_a_second": SAMPLE / (time.perf_counter() - began),
            "prompt_tokens_a_decision": sum(timing["prompt_n"] for timing in timings) / SAMPLE,
            "reply_tokens_a_decision": sum(timing["predicted_n"] for timing in timings) / SAMPLE,
        }


def measure(bench: Bench) -> Figures:
    figures: Figures = {}
    for form, settings in FORMS.items():
        run = one_round(bench, settings)
        model = gguf(run.out)
        calls = pl.read_parquet(run.out / "calls").to_dicts()
        assert {call["question"] for call in calls} == {"activity"}
        random.Random(1).shuffle(calls)
        servers = [time_server(model, slots, calls) for slots in SLOTS]
        speed = len(calls) / run.result["seconds"]
        figures[form] = {
            "decisions": len(calls),
            "decisions_a_second": speed,
            "distinct_prompts": len({call["prompt"] for call in calls}),
            "tokens_a_decision": run.result["model_tokens"] / len(calls),
            "weights": model_record(run.out)["weights"],
            "llama_server": servers,
            "times_faster": speed / max(speeds["decisions_a_second"] for speeds in servers),
        }
    return figures

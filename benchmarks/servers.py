"""Runs the town on two real llama-servers and kills one. Also counts a study's tokens."""

import json
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.bench import POPULACE, Bench, Figures, Measured, measure
from benchmarks.llama import LOCAL, gguf, server

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
AGENTS = 30
# The model takes over after this tick, when the town has run long enough to have memories.
SETTLED = 66
TICKS = 4


def fork(bench: Bench, town: Path, model: str, out: Path | None = None) -> Measured:
    flags = f"--at {SETTLED} --ticks {SETTLED + TICKS} --mind model --checkpoint-every 1 --json"
    more = ["--set=mind.panel=2", "--model", model, "--out", out or bench.new_path()]
    return measure([POPULACE, "fork", town, *flags.split(), *more])


def ask(url: str, body: Figures | None = None) -> Any:
    with LOCAL.open(url, json.dumps(body).encode() if body else None) as reply:
        return json.load(reply)


def agreement(a: Path, b: Path) -> Figures:
    """Compares two runs' scores and decisions on the prompts that both have."""

    def scored(run: Path) -> pl.DataFrame:
        return pl.read_parquet(run / "calls").drop_nulls("logprobs").unique("prompt")

    def decided(run: Path) -> pl.DataFrame:
        return pl.read_parquet(run / "decisions").join(
            scored(run).select("call", "prompt"), on="call"
        )

    def gaps(column: str) -> pl.Expr:
        return (pl.col(column) - pl.col(f"{column}_right")).list.eval(pl.element().abs())

    scores = scored(a).join(scored(b), on="prompt").select(gaps("logprobs")).to_series().explode()
    both = decided(a).join(decided(b), on=["prompt", "options"])
    distances = both.select(gaps("probs").list.sum() / 2).to_series()
    return {
        "options": len(scores),
        "log_probability_gap": {"mean": scores.mean(), "most": scores.max()},
        "decisions": len(distances),
        "total_variation": {"mean": distances.mean(), "most": distances.max()},
    }


def tokens(run: Path, url: str) -> Figures:
    """Returns the tokens for each of the model's decisions, under each way of sending prompts."""
    calls = pl.read_parquet(run / "calls").filter(pl.col("purpose") != "panel")
    lengths = [
        len(ask(f"{url}/tokenize", {"content": prompt})["tokens"]) for prompt in calls["prompt"]
    ]
    calls = calls.with_columns(whole=pl.Series(lengths))
    decisions = pl.read_parquet(run / "decisions").filter(source="model").height
    choices = calls.filter(purpose="choice")
    lines = calls.filter(purpose="speech")
    return {
        "decisions": decisions,
        "shared": choices["tokens"].sum() / decisions,
        "whole_prompts": choices["whole"].sum() / decisions,
        "a_prompt_for_each_option": (choices["whole"] * choices["options"].list.len()).sum()
        / decisions,
        "lines": len(lines),
        "whole_prompts_of_lines": lines["whole"].sum() / decisions,
    }


def unrounded(bench: Bench) -> Figures:
    """Compares the embedded model with a server at F16.

    Each side rounds Q8_0's inputs in its own way, which hides how close the two methods are.
    """
    flags = "town --mind model --agents 8 --ticks 1 --set mind.speech=0 --set mind.panel=2 --model"
    embedded = bench.run(f"{flags} {MODEL}:F16").out
    with server(gguf(embedded), 1, 2, 1024) as (url, _):
        return agreement(embedded, bench.run(f"{flags} {url}").out)


def measure_servers(bench: Bench) -> Figures:
    town = bench.run(f"town --mind rules --agents {AGENTS} --ticks {SETTLED}").out
    embedded = fork(bench, town, f"{MODEL}:Q8_0")
    out = bench.new_path()
    file = gguf(embedded.out)
    with (
        server(file, 1, 1, 1024) as (first, _),
        server(file, 1, 1, 1024) as (second, doomed),
        ThreadPoolExecutor(1) as pool,
    ):
        going = pool.submit(fork, bench, town, f"{first},{second}", out)
        killed_at = kill_midway(out, second, doomed, going.done)
        served = going.result()
        cost = tokens(embedded.out, first)
    year = bench.run_and_delete("town --mind rules")
    return {
        "status": served.result["status"],
        "killed_after_tick": killed_at,
        "log": [line for line in served.log.splitlines() if not line.startswith("running")],
        "seconds": {"embedded": embedded.seconds, "servers": served.seconds},
        "replays": measure([POPULACE, "replay", out, "--json"]).result["verified"],
        "Q8_0": agreement(embedded.out, out),
        "F16": unrounded(bench),
        "tokens_a_decision": cost,
        "decisions_an_agent_tick": sum(
            question["decisions"] for question in year.result["questions"]
        )
        / 365_000,
    }


def kill_midway(
    run: Path, url: str, process: "subprocess.Popen[bytes]", is_over: Callable[[], bool]
) -> int:
    """Kills a server during a request, after the model's first tick. Returns that tick."""
    while not is_over():
        time.sleep(0.1)
        manifest = run / "manifest.json"
        tick = int(json.loads(manifest.read_text())["tick"]) if manifest.exists() else 0
        if tick > SETTLED and ask(f"{url}/slots")[0]["is_processing"]:
            process.kill()
            return tick
    raise RuntimeError("the run ended before a server could be killed")

"""Runs the town on real servers: two llama-servers, of which one is killed, and vLLM."""

import json
import shutil
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.bench import POPULACE, Bench, Figures, Measured, measure
from benchmarks.llama import LOCAL, gguf, server, serving
from benchmarks.throughput import logged

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
AGENTS = 30
# The model takes over after this tick, when the town has run long enough to have memories.
SETTLED = 66
TICKS = 4
# vLLM caches whole blocks of tokens. Its smallest on a CPU is 32, and 128 is its default there.
BLOCK_SIZES = (32, 64, 128)


def fork(bench: Bench, town: Path, model: str, out: Path | None = None, own: str = "") -> Measured:
    flags = (
        f"--at {SETTLED} --ticks {SETTLED + TICKS} --mind model --checkpoint-every 1 --json {own}"
    )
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


def speech(run: Path, url: str) -> Figures:
    """Returns the lines that were voiced, and their prompts' tokens, for each decision."""
    prompts = pl.read_parquet(run / "calls").filter(purpose="speech")["prompt"]
    lengths = [len(ask(f"{url}/tokenize", {"content": prompt})["tokens"]) for prompt in prompts]
    decisions = pl.read_parquet(run / "decisions").filter(source="model").height
    return {
        "decisions": decisions,
        "lines": len(prompts) / decisions,
        "whole_prompts_of_lines": sum(lengths) / decisions,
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
        cost = speech(embedded.out, first)
    year = bench.run_and_delete("town --mind rules")
    return {
        "status": served.result["status"],
        "killed_after_tick": killed_at,
        "log": [line for line in served.log.splitlines() if not line.startswith("running")],
        "seconds": {"embedded": embedded.seconds, "servers": served.seconds},
        "replays": measure([POPULACE, "replay", out, "--json"]).result["verified"],
        "Q8_0": agreement(embedded.out, out),
        "F16": unrounded(bench),
        "speech_a_decision": cost,
        "decisions_an_agent_tick": sum(
            question["decisions"] for question in year.result["questions"]
        )
        / 365_000,
    }


def measure_vllm(bench: Bench) -> Figures:
    """Counts the tokens that vLLM and the embedded model evaluate for a town decision."""
    if (vllm := shutil.which("vllm")) is None:
        return {"skipped": "put `vllm` on the PATH"}
    town = bench.run(f"town --mind rules --agents {AGENTS} --ticks {SETTLED}").out

    def decisions(run: Measured) -> int:
        return pl.read_parquet(run.out / "decisions").filter(source="model").height

    silent = "--set=mind.speech=0"
    embedded = fork(bench, town, f"{MODEL}:F16", own=f"{silent} --verbose")
    figures: Figures = {
        "embedded": {
            "decisions": decisions(embedded),
            "charged": embedded.result["model_tokens"] / decisions(embedded),
            "evaluated": logged(embedded, "evaluated")[0] / decisions(embedded),
        }
    }
    flags = "--dtype float32 --max-model-len 1024 --enforce-eager --enable-prompt-tokens-details"
    for block in BLOCK_SIZES:
        command = ["env", "VLLM_NO_USAGE_STATS=1", "VLLM_HOST_IP=127.0.0.1", vllm, "serve", MODEL]
        with serving([*command, *flags.split(), f"--block-size={block}"]) as (url, _):
            served = fork(bench, town, url, own=silent)
        [usage] = served.result["servers"].values()
        # A request's last token is sampled, and never evaluated.
        uncached = usage["input_tokens"] + usage["output_tokens"] - usage["requests"]
        figures[f"blocks of {block}"] = {
            "decisions": decisions(served),
            "requests": usage["requests"] / decisions(served),
            "evaluated": (uncached - usage["cached_tokens"]) / decisions(served),
            "with_no_cache": uncached / decisions(served),
            "agreement": agreement(embedded.out, served.out),
        }
    return figures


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

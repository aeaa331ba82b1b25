"""Measures the model's tokens a second.

It compares them with peers and the hardware's limit, across weight types, and on a busy machine.
"""

import re
import subprocess
import sys
from collections import defaultdict
from statistics import median

import polars as pl

from benchmarks.bench import EARLIER, POPULACE, Bench, Figures, Measured, measure
from benchmarks.inference import THREADS, one_round
from benchmarks.llama import gguf, model_record, program

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
TYPES = ["Q8_0", "BF16", "F16"]
INSTRUCTIONS = ["AVX-512-VNNI-BF16", "AVX-512-VNNI", "AVX-512", "AVX2-VNNI", "AVX2", "NEON-DOTPROD"]
# Each figure is the median of this many measurements, taken in turns.
TURNS = 3
AGENTS = 150
# The peers are timed on this many of the town's prompts.
SAMPLE = 32


def logged(run: Measured, what: str) -> tuple[int, float]:
    """Returns the tokens and the seconds of the passes that a `--verbose` log calls `what`."""
    passes = re.findall(rf"{what} tokens=(\d+) seconds=(\S+)", run.log)
    return sum(int(tokens) for tokens, _ in passes), sum(float(time) for _, time in passes)


def speed(run: Measured) -> float:
    """Returns the tokens that the model evaluated (not cached ones) per second of the run."""
    return logged(run, "evaluated")[0] / float(run.result["seconds"])


def output(command: list[object], prompts: str) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, input=prompts, capture_output=True, text=True, check=True).stdout


def tokens(bench: Bench) -> Figures:
    runs = {kind: one_round(bench, [f"mind.model={MODEL}:{kind}"], 10).out for kind in TYPES}
    files = {kind: gguf(run) for kind, run in runs.items()}
    speeds: dict[str, list[float]] = defaultdict(list)
    for _ in range(TURNS):
        default = one_round(bench, [], AGENTS)
        speeds["populace"].append(speed(default))
        speeds["populace BF16"].append(
            speed(one_round(bench, [f"mind.model={MODEL}:BF16"], AGENTS))
        )
        if EARLIER:
            speeds["earlier"].append(speed(one_round(bench, [], AGENTS // 2, [EARLIER])))
        calls = pl.read_parquet(default.out / "calls")
        prompts = "".join(f"{prompt}\0" for prompt in calls["prompt"][:SAMPLE])
        for kind, file in files.items():
            for flash in (0, 1):
                printed = output([program("llama-native"), file, THREADS, flash], prompts)
                speeds[f"peer llama.cpp {kind} flash={flash}"].append(float(printed))
        printed = output([sys.executable, "-m", "benchmarks.pytorch", MODEL, THREADS], prompts)
        for name, figure in (line.rsplit(" ", 1) for line in printed.splitlines()):
            speeds[name].append(float(figure))
    medians = {name: median(figures) for name, figures in speeds.items()}
    best_peer = max(figure for name, figure in medians.items() if name.startswith("peer"))
    own = medians["populace"]
    return {
        "weights": model_record(default.out)["weights"],
        "tokens_a_second": medians,
        "ranges": {name: [min(figures), max(figures)] for name, figures in speeds.items()},
        "times_the_best_peer": own / best_peer,
        "times_earlier": own / medians["earlier"] if EARLIER else None,
        "share_of_the_int8_limit": own / medians["limit int8"],
        "bf16_share_of_the_bfloat16_limit": medians["populace BF16"] / medians["limit bfloat16"],
    }


def weights(bench: Bench) -> Figures:
    """Measures each weight type's speed with each instruction set that this processor has."""
    figures: Figures = {}
    for name in INSTRUCTIONS:
        populace = ["env", f"POPULACE_SIMD={name}", str(POPULACE)]
        if f"SIMD: {name};" in output([*populace, "--version"], ""):
            settings = {kind: [f"mind.model={MODEL}:{kind}"] for kind in [*TYPES, "Q4_0"]}
            figures[name] = {
                kind: speed(one_round(bench, setting, 50, populace))
                for kind, setting in settings.items()
            }
    return figures


def house(bench: Bench) -> Figures:
    """Times a world that generates much text, with the best instructions and with AVX2 alone."""
    programs: dict[str, list[object]] = {"populace": [POPULACE]}
    if "SIMD: AVX-512" in output([POPULACE, "--version"], ""):
        programs["populace with AVX2"] = ["env", "POPULACE_SIMD=AVX2", POPULACE]
    if EARLIER:
        programs["earlier"] = [EARLIER]
    figures: Figures = {}
    for name, populace in programs.items():
        flags = f"run house --ticks 14 --threads {THREADS} --json --verbose --out".split()
        run = measure([*populace, *flags, bench.new_path()])
        generated, seconds = logged(run, "generated")
        figures[name] = {
            "seconds": run.seconds,
            "memory_bytes": run.memory_bytes,
            "tokens_charged": run.result["model_tokens"],
            "tokens_evaluated": logged(run, "evaluated")[0],
            "tokens_generated": generated or None,
            "generated_tokens_a_second": generated / seconds if generated else None,
        }
    return figures


def sharing(bench: Bench) -> Figures:
    """Compares the default threads with one thread, while other processes keep cores busy."""
    figures: Figures = {}
    flags = "house --ticks 1"
    for count in (0, 1, 3):
        busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
        try:
            turns = [
                [bench.run(f"{flags} {threads}").seconds for threads in ("", "--threads 1")]
                for _ in range(TURNS)
            ]
        finally:
            for process in busy:
                process.kill()
                process.wait()
        default, one = (median(seconds) for seconds in zip(*turns, strict=True))
        figures[f"beside_{count}"] = {"default": default, "one_thread": one, "ratio": default / one}
    return figures

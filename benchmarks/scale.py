"""Measures the engine's speed, long runs, large runs, and how well `plan` forecasts them."""

import random
import re
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import polars as pl
from populace._intervals import t_critical

from benchmarks.bench import EARLIER, POPULACE, ROOT, Bench, Figures, Measured, measure

REPEATS = 5
YEAR = 365
HORIZON = f"town --agents 5000 --ticks {10 * YEAR} --budget 48000 --checkpoint-every {YEAR}"
TOWN = "town --mind rules --agents 5000 --ticks 200"
CROWD = "town --mind rules --ticks 10 --agents"
PLANNED = {
    "horizon": f"{HORIZON} --verbose",
    "crowd": f"{CROWD} 1000000",
    "contact": "contact --agents 50000 --ticks 2000",
    "checkpoints": "town --mind rules --agents 300 --ticks 2000 --checkpoint-every 10",
    "cast": "town --mind model --agents 12 --ticks 6",
}


def engine(bench: Bench) -> Figures:
    """Compares the engine with Mesa. The two sides take turns, and each figure is a median."""
    ours = []
    theirs = []
    both = []
    for _ in range(REPEATS):
        script = ROOT / "benchmarks/mesa_contact.py"
        file = bench.new_path()
        theirs.append(measure([sys.executable, script, 10_000, 200, file]).result)
        file.unlink()
        ours.append(bench.run_and_delete("contact --threads 1"))
        both.append(bench.run_and_delete("contact --threads 2").cpu_seconds)
    cpu = median(run.cpu_seconds for run in ours)
    mesa = median(run["cpu_seconds"] for run in theirs)
    last = pl.read_parquet(bench.run("contact").out / "states").filter(tick=200)
    return {
        "mesa": {**theirs[0], "cpu_seconds": mesa},
        "populace": {
            "cpu_seconds": cpu,
            "range": [take(run.cpu_seconds for run in ours) for take in (min, max)],
            "cpu_seconds_on_two_threads": median(both),
            "meetings": ours[0].result["events"]["meeting"],
            "opinion_sd": last["opinion"].std(),
        },
        "times_less_cpu": mesa / cpu,
    }


def town(bench: Bench) -> Figures:
    """Times the town on one thread and on two, in turns. Each figure is a median.

    Two runs at once, each on one thread, show how much the machine's second core can add.
    """
    runs: dict[str, list[Measured]] = defaultdict(list)
    for _ in range(REPEATS):
        runs["one_thread"].append(bench.run_and_delete(f"{TOWN} --threads 1"))
        runs["two_threads"].append(bench.run_and_delete(f"{TOWN} --threads 2"))
        with ThreadPoolExecutor() as pool:
            runs["two_at_once"] += pool.map(bench.run_and_delete, [f"{TOWN} --threads 1"] * 2)
        if EARLIER:
            runs["earlier"].append(bench.run_and_delete(f"{TOWN} --threads 1", EARLIER))
    seconds = {name: median(run.seconds for run in some) for name, some in runs.items()}
    profile = bench.run_and_delete(f"{TOWN} --threads 1 --profile").log
    return {
        "seconds": seconds,
        "cpu_seconds": {
            name: median(run.cpu_seconds for run in some) for name, some in runs.items()
        },
        "speed_up": seconds["one_thread"] / seconds["two_threads"],
        "speed_up_of_two_at_once": 2 * seconds["one_thread"] / seconds["two_at_once"],
        "digests": sorted({run.result["digest"] for some in runs.values() for run in some}),
        "profile": profile[profile.index("profile") :].splitlines(),
    }


def engine_seconds(log: str) -> list[float]:
    """Returns the seconds between the checkpoints of a `--verbose` log, less the model's time.

    The last span ends where the run ends.
    """
    spans = []
    start = 0.0
    model = 0.0
    for what, seconds in re.findall(r"(reached|evaluated) \w+=\d+ seconds=(\S+)", log):
        if what == "evaluated":
            model += float(seconds)
        else:
            spans.append(float(seconds) - start - model)
            start = float(seconds)
            model = 0.0
    return spans


def costs(run: Measured) -> Figures:
    return {"seconds": run.seconds, "memory_bytes": run.memory_bytes, "disk_bytes": run.disk_bytes}


def horizon(bench: Bench) -> Figures:
    run = bench.run_once(PLANNED["horizon"])
    years = engine_seconds(run.log)
    questions = run.result["questions"]
    audits = pl.read_parquet(run.out / "calls").filter(purpose="audit")
    by_year = audits.group_by(year=(pl.col("tick") - 1) // YEAR + 1).agg(
        audits=pl.col("student_error").count(),
        activity_prompt_length=pl.col("prompt").filter(question="activity").str.len_chars().mean(),
    )
    error = pl.col("student_error")
    errors = audits.group_by("question").agg(
        audits=pl.col("student_error").count(),
        student=error.mean(),
        interval=t_critical(error.count()) * error.std() / error.count().sqrt(),
        average=pl.col("average_error").mean(),
    )
    decisions = sum(question["decisions"] for question in questions)
    return {
        **costs(run),
        "tokens": run.result["model_tokens"],
        "decisions": decisions,
        "models_share": sum(question["sources"].get("model", 0) for question in questions)
        / decisions,
        "errors": errors.sort("question").to_dicts(),
        "engine_seconds_by_year": years,
        "tenth_year_over_second": years[9] / years[1],
        "by_year": by_year.sort("year").to_dict(as_series=False),
        "warnings": run.result["warnings"],
    }


def report(bench: Bench) -> Figures:
    """Times the report, the summary and one life story of the long run."""
    run = bench.run_once(PLANNED["horizon"]).out
    figures = {}
    commands = {"report": ["report", run, "--out", bench.new_path()], "show": ["show", run]}
    for name, command in {**commands, "life": ["show", run, 7]}.items():
        done = measure([POPULACE, *command, "--json"])
        figures[name] = [done.seconds, done.memory_bytes, done.result.get("bytes")]
    return {"seconds, memory and bytes": figures}


def crowd(bench: Bench) -> Figures:
    small = [bench.run_and_delete(f"{CROWD} 100000") for _ in range(3)]
    tenth = median(run.seconds for run in small)
    large = bench.run_once(PLANNED["crowd"])
    figures = {**costs(large), "tenth_seconds": tenth, "times_the_time": large.seconds / tenth}
    if EARLIER:
        earlier = bench.run_and_delete(PLANNED["crowd"], EARLIER)
        figures["earlier"] = {"seconds": earlier.seconds, "memory_bytes": earlier.memory_bytes}
        figures["same_digest"] = earlier.result["digest"] == large.result["digest"]
    return figures


def churn(bench: Bench) -> Figures:
    """Measures a long run in which nearly everyone who ever lived is dead."""
    return costs(bench.run(str(ROOT / "benchmarks/churn.toml")))


def people(bench: Bench) -> Figures:
    """Times `check` on a CSV file of ten columns, with a different name in each row."""
    figures = {}
    rng = random.Random(1)
    for rows in (10_000, 100_000, 1_000_000):
        file = bench.new_path()
        with file.open("w") as out:
            out.write("id,name,age,extraversion,income,region,owner,job,children,weight\n")
            for row in range(rows):
                out.write(
                    f"{row},Person {row},{rng.randint(18, 80)},{rng.uniform(1, 6):.2f},"
                    f"{rng.lognormvariate(10, 1):.2f},region {rng.randrange(12)},"
                    f"{rng.choice(['yes', 'no'])},job {rng.randrange(300)},"
                    f"{rng.choice(['0', '1', '2', 'NA'])},{rng.uniform(0.2, 3):.4f}\n"
                )
        run = measure([POPULACE, "check", "contact", "--people", file, "--ticks", 0, "--json"])
        assert run.result["agents"] == rows
        figures[str(rows)] = [file.stat().st_size, run.seconds, run.memory_bytes]
    return {"bytes, seconds and memory": figures}


def plan(bench: Bench) -> Figures:
    """Returns each figure as a pair: the forecast, and what the run really cost."""
    figures = {}
    for name, arguments in PLANNED.items():
        forecast = measure([POPULACE, "plan", *arguments.split(), "--json"])
        run = bench.run_once(arguments)
        real = {**costs(run), "model_tokens": run.result["model_tokens"]}
        figures[name] = {key: [forecast.result[key], value] for key, value in real.items()}
        figures[name]["planning_seconds"] = [forecast.seconds]
    return figures

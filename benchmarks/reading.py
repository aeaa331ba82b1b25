"""Measures how well the student follows written personas, and what reading them costs.

Set POPULACE_PEOPLE to a table of your own to use it in place of biographies.csv. It needs a column
`persona`, and `kinds` also needs `kind_of`.
"""

import os
import random
import re
import shutil
from pathlib import Path

import polars as pl

from benchmarks import bench as tools
from benchmarks.bench import POPULACE, ROOT, Bench, Figures

PEOPLE = Path(os.environ.get("POPULACE_PEOPLE", ROOT / "benchmarks/biographies.csv")).resolve()
# The model answers `activity` alone, and each answer is an audit of the frozen student.
AUDITED = ["mind.frozen=true", "mind.budget=0", 'minds.truth={questions=["activity"],kind="model"}']
WAYS = {
    "both": [],
    "no readings": ["mind.readings=false"],
    "no encoder": ["mind.encoder=false"],
    "neither": ["mind.readings=false", "mind.encoder=false"],
}
CROWD = 100_000
CROWD_TICKS = 30
# What a student costs does not depend on its teacher.
CROWD_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def flags(bench: Bench, settings: list[str]) -> list[object]:
    """Returns the flags of a run of the town with these people and settings."""
    sets = [f"--set={setting}" for setting in [f'population.file="{PEOPLE}"', *settings]]
    return ["town", "--threads", 2, *sets, "--out", bench.new_path()]


def teach(bench: Bench, settings: list[str]) -> Path:
    """Runs the town's first tick, in which students are taught. The model keeps its scores between
    runs."""
    program = POPULACE.parent / "examples/remembering"
    more = ["--seed", 1, "--ticks", 1, "--scores", ROOT / ".tools/fidelity-scores.jsonl"]
    return tools.measure([program, *flags(bench, settings), *more]).out


def audits(bench: Bench, settings: list[str], agents: int, ticks: int) -> pl.DataFrame:
    """Teaches students, and returns the model's answers beside theirs in a smaller town with
    another seed."""
    small = flags(bench, [*settings, *AUDITED, f"population.size={agents}", "mind.speech=0"])
    more = ["--seed", 2, "--ticks", ticks, "--students", teach(bench, settings), "--json"]
    folder = tools.measure([POPULACE, "run", *small, *more]).out
    calls = pl.read_parquet(folder / "calls").filter(purpose="audit", question="activity")
    answers = calls.select("decision", "student_probs", "student_error", "average_error")
    decisions = pl.read_parquet(folder / "decisions").join(answers, on="decision")
    return decisions.join(pl.read_parquet(folder / "agents"), on="agent")


def mean_over_agents(rows: pl.DataFrame, value: pl.Expr) -> Figures:
    each = rows.group_by("agent").agg(value=value.mean())
    interval = 1.96 * pl.col("value").std() / pl.len().sqrt()
    return each.select(mean=pl.col("value").mean(), interval=interval).row(0, named=True)


def kinds(bench: Bench) -> Figures:
    """Returns each kind of person's shares of two activities, by the model and by the student."""
    rows = audits(bench, [], agents=60, ticks=5)
    figures: Figures = {"audits": len(rows), **mean_over_agents(rows, pl.col("student_error"))}
    for (kind,), own in rows.sort("kind_of").group_by("kind_of", maintain_order=True):
        each = own.explode("options", "probs", "student_probs")
        for option in ("socialise", "work"):
            model, student = (
                100 * (pl.col(probs) * (pl.col("options") == option)).sum().over("decision")
                for probs in ("probs", "student_probs")
            )
            shares = each.with_columns(model=model, student=student).unique("decision")
            figures[f"{kind}, {option}"] = {
                "decisions": len(shares),
                "model": shares["model"].mean(),
                "student": shares["student"].mean(),
                "gap": mean_over_agents(shares, pl.col("student") - pl.col("model")),
            }
    return figures


def ways(bench: Bench) -> Figures:
    """Returns the student's error on `activity` with each way of reading turned on and off."""
    figures: Figures = {}
    for name, settings in WAYS.items():
        rows = audits(bench, settings, agents=40, ticks=8)
        figures[name] = {"audits": len(rows), **mean_over_agents(rows, pl.col("student_error"))}
        figures[name]["average"] = rows["average_error"].mean()
    return figures


def distinct_biographies(file: Path) -> None:
    """Writes a crowd in which everyone has three sentences, one of which is theirs alone."""
    rng = random.Random(1)
    texts = pl.read_csv(ROOT / "benchmarks/biographies.csv")["persona"]
    sentences = [sentence for text in texts for sentence in re.split(r"(?<=\.) ", text)]
    streets = ["Mill Lane", "High Street", "Park Road", "Church Row", "Station Road"]
    personas = [
        f"You live at {1 + number // len(streets)} {streets[number % len(streets)]}. "
        + " ".join(rng.sample(sentences, 2))
        for number in range(CROWD)
    ]
    ages = [rng.randrange(80) for _ in personas]
    pl.DataFrame({"age": ages, "persona": personas}).write_csv(file)


def crowd(bench: Bench) -> Figures:
    """Times a large town with and without a distinct biography for everyone."""
    file = bench.new_path().with_name("crowd.csv")
    distinct_biographies(file)
    # With a frozen student and no tokens, a tick's time has none of the model's in it.
    crowd_flags = f"town --agents {CROWD} --ticks {CROWD_TICKS} --checkpoint-every 10 --verbose"
    figures: Figures = {}
    for name, people in {"without": "", "with": f"--people {file}"}.items():
        shared = f"{people} --model {CROWD_MODEL}"
        teacher = bench.run(f"town {shared} --agents 1000 --ticks 1 --budget 20000")
        crowded = bench.run(f"{crowd_flags} {shared} --students {teacher.out} --budget 0")
        reached = dict(re.findall(r"reached.*tick=(\d+) seconds=([\d.]+)", crowded.log))
        tick_seconds = (float(reached["30"]) - float(reached["10"])) / 20
        calls = pl.scan_parquet(crowded.out / "calls").filter(purpose="encoding")
        figures[name] = {
            "seconds": crowded.seconds,
            "tick_seconds": tick_seconds,
            "first_ten_ticks_seconds": float(reached["10"]),
            "sentences": calls.select(pl.len()).collect().item(),
            "memory_bytes": crowded.memory_bytes,
            "disk_bytes": crowded.disk_bytes,
        }
        if people:
            replayed = tools.measure([POPULACE, "replay", crowded.out, "--json"])
            figures["replayed"] = replayed.result["verified"]
        shutil.rmtree(crowded.out)
    return figures

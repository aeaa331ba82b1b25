"""Running an experiment, and reading its findings."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from populace._binary import ask, call, log
from populace._cluster import Ray
from populace._experiment_plots import ExperimentPlots
from populace._findings import Findings
from populace._run import Mind, assignments
from populace._tables import StrPath


class Experiment(Findings):
    """An experiment's folder, with its runs as they stood when it was opened."""

    @property
    def plot(self) -> ExperimentPlots:
        """Its `effects`, and a `metric` over time."""
        return ExperimentPlots(self)

    def show(self) -> None:
        """Prints the findings."""
        print(call("show", self.path), end="")

    def report(self, out: StrPath | None = None) -> Path:
        """Writes the HTML report."""
        return Path(ask("report", self.path, out=out)["out"])

    def __repr__(self) -> str:
        findings = self._findings
        return (
            f"<Experiment {findings['name']!r} at {str(self.path)!r}: {len(findings['arms'])} arms, "
            f"{findings['seeds']} seeds, {self.status}, {len(self.warnings)} warnings>"
        )


def experiment(
    file: StrPath,
    *,
    out: StrPath | None = None,
    seeds: int | None = None,
    people: StrPath | None = None,
    ties: StrPath | None = None,
    agents: int | None = None,
    ticks: int | None = None,
    mind: Mind | None = None,
    model: StrPath | None = None,
    budget: int | None = None,
    set: Mapping[str, object] | None = None,
    jobs: int | None = None,
    threads: int | None = None,
    checkpoint_every: int | None = None,
    ray: Ray | None = None,
    progress: bool = True,
) -> Experiment:
    """Runs an experiment's file, a built-in one, or what is left of a folder; on `ray`, if given.

    The arguments are the flags of `populace experiment`. A run that fails raises nothing: it is
    logged, and `status` and `runs` say so.
    """
    design: dict[str, Any] = {"out": out, "seeds": seeds, "agents": agents, "ticks": ticks}
    design |= {"mind": mind, "budget": budget, "set": assignments(set)}
    design |= {"people": people, "ties": ties}
    each: dict[str, Any] = {
        "model": model,
        "threads": threads,
        "checkpoint_every": checkpoint_every,
    }
    file = os.path.expanduser(file)
    if ray is None:
        findings = ask("experiment", file, progress=progress, jobs=jobs, **design, **each)
    else:
        ray._connect()
        prepared = ask("experiment", file, progress=progress, prepare=True, model=model, **design)
        ray._run(prepared, each, jobs=jobs, progress=progress)
        findings = ask("experiment", prepared["out"], collect=True)
    failed = [entry for entry in findings["runs"] if entry["error"]]
    if failed:
        log.warning("%d runs failed; %s: %s", len(failed), failed[0]["run"], failed[0]["error"])
    return Experiment(findings["out"])

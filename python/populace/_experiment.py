"""Runs an experiment, and opens the folder of one."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from populace._binary import call, call_json, log
from populace._cluster import Ray
from populace._experiment_plots import ExperimentPlots
from populace._findings import Findings
from populace._run import Mind, assignments
from populace._tables import StrPath


class Experiment(Findings):
    """An experiment's folder, with its runs as they stood when it was opened."""

    @property
    def plot(self) -> ExperimentPlots:
        """The plots show the `effects`, or a `metric` over time."""
        return ExperimentPlots(self)

    def show(self) -> None:
        """Prints the findings."""
        print(call("show", self.path), end="")

    def report(self, out: StrPath | None = None) -> Path:
        """Writes the HTML report."""
        return Path(call_json("report", self.path, out=out)["out"])

    def __repr__(self) -> str:
        findings = self._findings
        return (
            f"<Experiment {findings['name']!r} at {str(self.path)!r}: "
            f"{len(findings['arms'])} arms, {findings['seeds']} seeds, {self.status}, "
            f"{len(self.warnings)} warnings>"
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
    """Runs an experiment's file or a built-in experiment, or finishes an experiment's folder.

    The arguments are the flags of `populace experiment`. With `ray`, the runs go to a cluster. A
    run that fails raises no exception: it is logged, and `status` and `runs` report it.
    """
    design: dict[str, Any] = {"out": out, "seeds": seeds, "agents": agents, "ticks": ticks}
    design |= {"mind": mind, "budget": budget, "set": assignments(set)}
    design |= {"people": people, "ties": ties}
    run_flags: dict[str, Any] = {
        "model": model,
        "threads": threads,
        "checkpoint_every": checkpoint_every,
    }
    file = os.path.expanduser(file)
    if ray is None:
        findings = call_json(
            "experiment", file, progress=progress, jobs=jobs, **design, **run_flags
        )
    else:
        ray._connect()
        prepared = call_json(
            "experiment", file, progress=progress, prepare=True, model=model, **design
        )
        ray._run(prepared, run_flags, jobs=jobs, progress=progress)
        findings = call_json("experiment", prepared["out"], collect=True)
    failed = [entry for entry in findings["runs"] if entry["error"]]
    if failed:
        log.warning("%d runs failed; %s: %s", len(failed), failed[0]["run"], failed[0]["error"])
    return Experiment(findings["out"])

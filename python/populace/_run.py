"""Starts and opens runs, and wraps the commands that work on a run."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from populace._binary import BadInput, call, call_json, toml
from populace._run_plots import Plots
from populace._tables import Agent, StrPath, Tables

if TYPE_CHECKING:
    import pandas

Mind = Literal["hybrid", "model", "rules"]


class Run(Tables):
    """A run's folder. Each table is an attribute that gives a lazy Polars frame."""

    @property
    def status(self) -> str:
        """The status is `running`, `interrupted`, `failed`, `complete` or `killed`.

        A run is `killed` if its manifest says `running` and no process is writing it.
        """
        return "killed" if self._was_killed else str(self.manifest["status"])

    @property
    def warnings(self) -> list[str]:
        """The warnings say what to know before you trust the run."""
        return list(self.manifest["warnings"])

    @property
    def plot(self) -> Plots:
        """Each method of this object draws a standard plot of the run."""
        return Plots(self)

    def __repr__(self) -> str:
        manifest = self.manifest
        return (
            f"<Run of {manifest['world']!r} at {str(self.path)!r}: {manifest['agents']} agents, "
            f"tick {self.tick} of {manifest['ticks']}, {self.status}, "
            f"{len(self.warnings)} warnings>"
        )

    def show(self, agent: Agent | None = None) -> None:
        """Prints the summary, or one life as a story."""
        print(call("show", self.path, *([] if agent is None else [agent])), end="")

    def summary(self) -> dict[str, Any]:
        """Returns what `show()` prints, as a dictionary."""
        return call_json("show", self.path)

    def life(self, agent: Agent) -> dict[str, Any]:
        """Returns what `show(agent)` prints, as a dictionary."""
        return call_json("show", self.path, agent)

    def report(
        self,
        out: StrPath | None = None,
        *,
        agent: Agent | Sequence[Agent] = (),
        decisions_from: int | None = None,
    ) -> Path:
        """Writes the HTML report. Each `agent` has a page even if the run is sampled."""
        agents = [agent] if isinstance(agent, str | int) else list(agent)
        return Path(
            call_json("report", self.path, out=out, agent=agents, decisions_from=decisions_from)[
                "out"
            ]
        )

    def interview(
        self,
        agent: Agent,
        *questions: str,
        at: int | None = None,
        model: StrPath | None = None,
        seed: int = 1,
        threads: int | None = None,
    ) -> pl.DataFrame:
        """Asks an agent the questions, in order.

        Returns a row for each question, with its `answer`, the `memories` recalled and the
        `prompt`.
        """
        if not questions or not all(isinstance(question, str) for question in questions):
            raise BadInput("give each question as an argument of its own, after the agent")
        flags: dict[str, Any] = {"at": at, "model": model, "seed": seed, "threads": threads}
        result = call_json("interview", self.path, agent, ask=[*questions], **flags)
        text = pl.String()
        texts = pl.List(pl.String)
        schema = {"question": text, "answer": text, "memories": texts, "prompt": text}
        return pl.DataFrame(result["replies"], schema=schema)

    def survey(
        self,
        questionnaire: StrPath,
        *,
        sample: int | None = None,
        at: int | None = None,
        model: StrPath | None = None,
        seed: int = 1,
        threads: int | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """Asks a questionnaire file, and returns a row for each sampled agent and item."""
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "survey.parquet")
            flags = {"out": out, "sample": sample, "at": at, "model": model, "seed": seed}
            flags["threads"] = threads
            call("survey", self.path, Path(questionnaire).expanduser(), progress=progress, **flags)
            return pl.read_parquet(out.read_bytes())

    def resume(
        self,
        ticks: int | None = None,
        *,
        mind: Mind | None = None,
        model: StrPath | None = None,
        budget: int | None = None,
        set: Mapping[str, object] | None = None,
        allow_changes: bool = False,
        threads: int | None = None,
        checkpoint_every: int | None = None,
        progress: bool = True,
    ) -> "Run":
        """Continues a stopped run, or extends the run to tick `ticks`. Returns this run."""
        try:
            call_json(
                "resume",
                self.path,
                progress=progress,
                ticks=ticks,
                mind=mind,
                model=model,
                budget=budget,
                set=assignments(set),
                allow_changes=allow_changes,
                threads=threads,
                checkpoint_every=checkpoint_every,
            )
        finally:
            self.refresh()
        return self

    def fork(
        self,
        at: int,
        out: StrPath,
        *,
        ticks: int | None = None,
        set: Mapping[str, object] | None = None,
        changes: StrPath | None = None,
        mind: Mind | None = None,
        model: StrPath | None = None,
        budget: int | None = None,
        threads: int | None = None,
        checkpoint_every: int | None = None,
        progress: bool = True,
    ) -> "Run":
        """Makes a new run that shares this run's ticks up to `at`, with any file of `changes`."""
        flags: dict[str, Any] = {"at": at, "out": out, "ticks": ticks, "changes": changes}
        flags |= {"set": assignments(set), "mind": mind, "model": model, "budget": budget}
        flags |= {"threads": threads, "checkpoint_every": checkpoint_every}
        return Run(call_json("fork", self.path, progress=progress, **flags)["out"])


def open(path: StrPath) -> Run:
    """Opens a run at its last checkpoint. It may still be running, or be larger than memory."""
    return Run(path)


def run(
    world: StrPath,
    *,
    out: StrPath | None = None,
    seed: int = 1,
    agents: int | None = None,
    ticks: int | None = None,
    mind: Mind | None = None,
    model: StrPath | None = None,
    budget: int | None = None,
    people: "StrPath | pl.DataFrame | pandas.DataFrame | None" = None,
    ties: "StrPath | pl.DataFrame | pandas.DataFrame | None" = None,
    students: StrPath | Run | None = None,
    set: Mapping[str, object] | None = None,
    threads: int | None = None,
    checkpoint_every: int | None = None,
    progress: bool = True,
) -> Run:
    """Runs a world file or a built-in world. The arguments are the flags of `populace run`.

    An interruption stops the run after its tick, so that it can be resumed.
    """
    with tempfile.TemporaryDirectory() as folder:
        summary = call_json(
            "run",
            os.path.expanduser(world),
            progress=progress,
            out=out,
            seed=seed,
            agents=agents,
            ticks=ticks,
            mind=mind,
            model=model,
            budget=budget,
            people=as_file(people, Path(folder, "people.parquet")),
            ties=as_file(ties, Path(folder, "ties.parquet")),
            students=students.path if isinstance(students, Run) else students,
            set=assignments(set),
            threads=threads,
            checkpoint_every=checkpoint_every,
        )
    return Run(summary["out"])


def as_file(
    table: "StrPath | pl.DataFrame | pandas.DataFrame | None", path: Path
) -> StrPath | None:
    """Returns a path for a table. A data frame is first written to `path`."""
    if isinstance(table, str | os.PathLike | None):
        return table
    pl.DataFrame(table).write_parquet(path)
    return path


def assignments(settings: Mapping[str, object] | None) -> list[str]:
    """Formats settings as the `KEY=VALUE` arguments of `--set`."""
    return [f"{key}={toml(value)}" for key, value in (settings or {}).items()]

"""Reads an experiment's findings, as `populace show` computes them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from populace._binary import BadInput, call_json
from populace._run import Run
from populace._tables import StrPath

TEXT = pl.String()
NUMBER = pl.Float64()
COUNT = pl.Int64()


class Findings:
    """The results of an experiment, as they stood when its folder was opened."""

    path: Path

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).expanduser().absolute()
        if not (self.path / "design.json").is_file():
            raise BadInput(f"{self.path} is not an experiment's folder: it has no design.json")
        self._findings = call_json("show", self.path)

    @property
    def status(self) -> str:
        """The status is `complete`, `failed` if any run failed, or else `interrupted`."""
        return str(self._findings["status"])

    @property
    def warnings(self) -> list[str]:
        """The warnings say what to know before you trust the results."""
        return list(self._findings["warnings"])

    @property
    def effects(self) -> pl.DataFrame:
        """This table has each arm's `effect` on each outcome.

        Its 95% interval, from `low` to `high`, is over seeds and students. `bias` is the part of
        the effect that comes from the students' errors, from `bias_low` to `bias_high`.
        """
        schema = {"outcome": TEXT, "arm": TEXT, "label": TEXT, "baseline": TEXT, "seeds": COUNT}
        schema |= dict.fromkeys(["mean", "effect", "low", "high"], NUMBER)
        schema |= dict.fromkeys(["bias", "bias_low", "bias_high"], NUMBER)
        errors = {"label": TEXT, "audits": COUNT, "student_error": NUMBER, "average_error": NUMBER}
        effects = self._frame("effects", schema)
        arms = self._frame("arms", errors)
        return effects.join(arms, on="label", maintain_order="left")

    @property
    def outcomes(self) -> pl.DataFrame:
        """This table has a row for each run and outcome, and a column for each grid key."""
        table = self.path / "outcomes.parquet"
        if not table.is_file():
            raise BadInput(f"{table} is written once the experiment has run")
        return pl.read_parquet(table.read_bytes())

    @property
    def runs(self) -> pl.DataFrame:
        """This table has a row for each run, with its `status` and the cause of any failure."""
        schema = {"arm": TEXT, "label": TEXT, "seed": COUNT} | dict.fromkeys(
            ["status", "error", "digest", "run"], TEXT
        )
        return self._frame("runs", schema)

    def run(self, label: str, seed: int) -> Run:
        """Opens one of the runs. With no grid, an arm's `label` is its name."""
        for entry in self._findings["runs"]:
            if (entry["label"], entry["seed"]) == (label, seed):
                return Run(self.path / entry["run"])
        raise BadInput(f"there is no arm {label!r} with the seed {seed!r}; see `runs`")

    def _frame(self, name: str, schema: Mapping[str, Any]) -> pl.DataFrame:
        rows = [[row[column] for column in schema] for row in self._findings[name]]
        return pl.DataFrame(rows, schema=dict(schema), orient="row")

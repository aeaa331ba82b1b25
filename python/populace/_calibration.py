"""Fits a world or a survey to people's choices, and holds its held-out scores."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from populace._binary import call_json, log
from populace._calibration_plot import draw_scores
from populace._drawing import require
from populace._run import Mind, as_file, assignments
from populace._tables import StrPath

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes

Row = dict[str, Any]
INTERVALS = ("log_loss", "difference", "calibration_error", "observed", "gap")


def flattened(row: Row) -> Row:
    """Gives each estimate in a row three columns: NAME, NAME_low and NAME_high."""
    flat: Row = {}
    for name, value in row.items():
        if isinstance(value, dict) or (value is None and name in INTERVALS):
            parts = {"": "value", "_low": "low", "_high": "high"}
            flat |= {name + ending: value and value[key] for ending, key in parts.items()}
        else:
            flat[name] = value
    return flat


class Calibration:
    """The held-out scores of some predictors of people's choices, and any fit to them."""

    def __init__(self, report: Row) -> None:
        self._questions: dict[str, Row] = {each["question"]: each for each in report["questions"]}
        self.path = report["out"] and Path(report["out"])
        self.model: str | None = report["model"]
        self.warnings: list[str] = report["warnings"]

    def _frame(self, rows: Mapping[str, Sequence[Row]]) -> pl.DataFrame:
        flat = [{"question": name} | flattened(row) for name in rows for row in rows[name]]
        return pl.DataFrame(flat, infer_schema_length=None)

    def _table(self, key: str) -> pl.DataFrame:
        return self._frame({name: each[key] for name, each in self._questions.items()})

    @property
    def verdicts(self) -> dict[str, str]:
        """For each question, what the scores show, in words."""
        return {name: each["verdict"] for name, each in self._questions.items()}

    @property
    def scores(self) -> pl.DataFrame:
        """Each predictor's log loss and calibration error."""
        return self._table("scores")

    @property
    def folds(self) -> pl.DataFrame:
        """Each predictor's log loss in each held-out part."""
        return self._table("fold_losses")

    @property
    def reliability(self) -> pl.DataFrame:
        """How often options were picked, by the probability that they were given."""
        return self._table("reliability")

    @property
    def gaps(self) -> pl.DataFrame:
        """Each predictor's gap from what people chose, in each subgroup."""

        def rows(subgroups: Sequence[Row]) -> list[Row]:
            keys = ("column", "value", "people", "option", "observed")
            return [{k: each[k] for k in keys} | gap for each in subgroups for gap in each["gaps"]]

        return self._frame({name: rows(own["subgroups"]) for name, own in self._questions.items()})

    @property
    def coefficients(self) -> pl.DataFrame:
        """The fit's coefficient for each term and option, without the model and with it."""

        def rows(question: Row) -> list[Row]:
            return [
                {"term": term["value"], "option": option}
                | {"logit": term["logits"].get(option, 0.0)}
                | {"with_model": term.get("with_model", term["logits"]).get(option, 0.0)}
                for term in (question["fit"]["terms"] if question["fit"] else [])
                for option in question["options"]
            ]

        return self._frame({name: rows(each) for name, each in self._questions.items()})

    def plot(self, question: str | None = None) -> list["Axes"]:
        """Plots a question's log losses, its calibration, and its gaps in subgroups."""
        name = question or next(iter(self._questions))
        require("question", [name], self._questions)
        frames = (self.scores, self.reliability, self.gaps)
        return draw_scores(
            name, *(own.filter(question=name) if len(own) else own for own in frames)
        )

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {verdict}" for name, verdict in self.verdicts.items())


def calibrate(
    world: StrPath,
    choices: "StrPath | pl.DataFrame | pandas.DataFrame",
    *,
    out: StrPath | None = None,
    survey: StrPath | None = None,
    question: str | None = None,
    terms: Sequence[str] = (),
    split: str | None = None,
    by: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    recode: Mapping[str, Mapping[object, object]] | None = None,
    missing: Sequence[object] = (),
    mind: Mind | None = None,
    model: StrPath | None = None,
    people: "StrPath | pl.DataFrame | pandas.DataFrame | None" = None,
    set: Mapping[str, object] | None = None,
    progress: bool = True,
    **flags: object,
) -> Calibration:
    """Scores predictors on held-out choices. With `out`, it also fits them, and writes that file.

    The arguments and any other `flags` are those of `populace calibrate --choices`.
    """

    def listed(values: Sequence[object]) -> list[str]:
        return [values] if isinstance(values, str) else [str(value) for value in values]

    changes = (recode or {}).items()
    flags |= {"term": listed(terms), "by": listed(by), "missing": listed(missing)}
    flags |= {"column": [f"{name}={header}" for name, header in (columns or {}).items()]}
    flags["recode"] = [
        f"{column}.{old}={'' if new is None else new}"
        for column, values in changes
        for old, new in values.items()
    ]
    flags |= {key: "false" for key in ("person", "weight") if flags.get(key) is False}
    flags |= {"out": out, "survey": survey, "question": question, "split": split}
    flags |= {"mind": mind, "model": model, "set": assignments(set)}
    with tempfile.TemporaryDirectory() as folder:
        flags["choices"] = as_file(choices, Path(folder, "choices.parquet"))
        flags["people"] = as_file(people, Path(folder, "people.parquet"))
        report = call_json("calibrate", os.path.expanduser(world), progress=progress, **flags)
    for warning in report["warnings"]:
        log.warning("%s", warning)
    return Calibration(report)

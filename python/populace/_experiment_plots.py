"""Draws an experiment's plots. Each returns its Matplotlib axes, to be changed or saved."""

from typing import TYPE_CHECKING

import polars as pl

from populace._binary import BadInput
from populace._drawing import new_axes, plot_label, require
from populace._findings import Findings

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ExperimentPlots:
    """The plots that `Experiment.plot` offers."""

    def __init__(self, experiment: Findings) -> None:
        self._experiment = experiment

    def effects(self, outcome: str, *, ax: "Axes | None" = None) -> "Axes":
        """Plots each arm's effect on an outcome, with its 95% interval."""
        effects = self._experiment.effects
        require("outcome", [outcome], effects["outcome"].unique(maintain_order=True))
        rows = effects.filter(outcome=outcome).drop_nulls("effect").reverse()
        if rows.is_empty():
            raise BadInput(f"no arm has an effect on `{outcome}` yet")
        axes = ax or new_axes()
        places = range(len(rows))
        axes.axvline(0, color="grey", linewidth=0.5)
        axes.hlines(places, rows["low"].to_numpy(), rows["high"].to_numpy())
        axes.plot(rows["effect"], places, "o")
        axes.set_yticks(places, [plot_label(label) for label in rows["label"]])
        axes.set(title=plot_label(outcome), xlabel="effect, with its 95% interval over seeds")
        return axes

    def metric(self, name: str, *, ax: "Axes | None" = None) -> "Axes":
        """Plots a metric over time: each arm's mean over its complete runs, and their range."""
        done = self._experiment.runs.filter(status="complete").select("label", "seed").rows()
        if not done:
            raise BadInput("none of its runs is complete")
        runs = [(label, self._experiment.run(label, seed).metrics) for label, seed in done]
        rows = pl.concat(
            [metrics.with_columns(label=pl.lit(label)) for label, metrics in runs]
        ).collect()
        require("metric", [name], rows["name"].unique(maintain_order=True))
        axes = ax or new_axes()
        value = pl.col("value")
        for (label,), arm in rows.filter(name=name).group_by("label", maintain_order=True):
            by_tick = arm.group_by("tick").agg(value.mean(), low=value.min(), high=value.max())
            tick, mean, low, high = (series.to_numpy() for series in by_tick.sort("tick"))
            axes.plot(tick, mean, label=plot_label(label))
            axes.fill_between(tick, low, high, alpha=0.15)
        axes.legend(frameon=False)
        axes.set(title=plot_label(name), xlabel="tick", ylabel="mean and range over seeds")
        return axes

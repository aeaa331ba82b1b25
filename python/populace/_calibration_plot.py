"""Draws the held-out scores of a fit to people's choices."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from populace._drawing import palette, plot_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Colours = Mapping[str, tuple[float, float, float, float]]
MAX_SUBGROUPS = 14


def draw_scores(
    question: str, scores: pl.DataFrame, bins: pl.DataFrame, gaps: pl.DataFrame
) -> list["Axes"]:
    """Draws three panels, in which each predictor has one colour."""
    from matplotlib import pyplot

    colours = dict(zip(scores["predictor"], palette(len(scores)), strict=True))
    figure = pyplot.figure(figsize=(13, 4.4), layout="constrained")
    figure.suptitle(plot_label(question))
    panels = [figure.add_subplot(1, 3, at) for at in (1, 2, 3)]
    draw_losses(panels[0], scores, colours)
    draw_reliability(panels[1], bins, colours)
    draw_gaps(panels[2], gaps, colours)
    return panels


def draw_losses(axes: "Axes", scores: pl.DataFrame, colours: Colours) -> None:
    for place, row in enumerate(scores.rows(named=True)):
        colour = colours[row["predictor"]]
        axes.plot([row["log_loss_low"], row["log_loss_high"]], [place, place], color=colour)
        axes.plot(row["log_loss"], place, "o", color=colour)
    axes.set_yticks(range(len(scores)), [name.replace("_", " ") for name in scores["predictor"]])
    axes.invert_yaxis()
    axes.set(title="Held-out log loss", xlabel="lower is better; 95% intervals")


def draw_reliability(axes: "Axes", bins: pl.DataFrame, colours: Colours) -> None:
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.5)
    for predictor, colour in colours.items() if len(bins) else ():
        rows = bins.filter(predictor=predictor)
        low, high = (rows[f"observed_{end}"].to_numpy().clip(0, 1) for end in ("low", "high"))
        axes.vlines(rows["predicted"], low, high, color=colour, alpha=0.5)
        axes.plot(rows["predicted"], rows["observed"], "o-", color=colour, markersize=4)
    axes.set(title="Calibration", xlabel="probability given", ylabel="share picked")


def draw_gaps(axes: "Axes", gaps: pl.DataFrame, colours: Colours) -> None:
    """Draws the subgroups in which the last predictor's gap is clearest."""
    axes.axvline(0, color="grey", linewidth=0.5)
    axes.set(title="The clearest gaps in subgroups", xlabel="predicted less observed")
    if gaps.is_empty():
        return
    parts = [pl.format("{}: {}", "column", "value")]
    parts += [pl.format("({})", "option")] if gaps["option"].n_unique() > 1 else []
    gaps = gaps.with_columns(label=pl.concat_str(parts, separator=" "))
    last = gaps.filter(predictor=list(colours)[-1])
    surprise = pl.col("gap").abs() / (pl.col("gap_high") - pl.col("gap") + 1e-9)
    labels = list(last.filter(surprise.rank("ordinal", descending=True) <= MAX_SUBGROUPS)["label"])
    for index, (predictor, colour) in enumerate(colours.items()):
        rows = gaps.filter(pl.col("label").is_in(labels), predictor=predictor)
        places = [at + 0.7 * ((index + 0.5) / len(colours) - 0.5) for at in range(len(rows))]
        axes.hlines(places, rows["gap_low"], rows["gap_high"], color=colour, linewidth=1)
        axes.plot(rows["gap"], places, "o", color=colour, markersize=3)
    axes.set_yticks(range(len(labels)), [plot_label(label) for label in labels], fontsize="small")
    axes.invert_yaxis()

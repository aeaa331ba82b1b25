"""Makes the Matplotlib figures, labels and colours for the plots of runs and experiments."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import polars as pl

from populace._binary import BadInput

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def require(what: str, names: Sequence[str], known: Iterable[str]) -> None:
    """Raises `BadInput` unless there is at least one name, and every name is known."""
    known = list(known)
    for name in names:
        if name not in known:
            raise BadInput(f"there is no {what} `{name}`; there are: {', '.join(known) or 'none'}")
    if not names:
        raise BadInput(f"the run has no {what}")


def plot_label(text: object) -> str:
    """Makes text safe as a label. Matplotlib would read text between dollar signs as a formula."""
    return "".join(char if char.isprintable() else " " for char in str(text)[:60]).replace(
        "$", r"\$"
    )


def line(axes: "Axes", ticks: pl.Series, values: pl.Series) -> None:
    axes.plot(ticks, values.cast(pl.Float64), marker="o" if len(ticks) < 3 else "")


def scatter(axes: "Axes", points: pl.DataFrame, values: pl.Series) -> None:
    """Draws a dot for each `x`, `y` and `size`, coloured by a number or by a category."""
    from matplotlib.colors import TABLEAU_COLORS

    title = plot_label(values.name)
    if values.dtype.is_numeric():
        x, y, size = points
        dots = axes.scatter(x, y, size, values.to_numpy(), lw=0, zorder=2, plotnonfinite=True)
        axes.figure.colorbar(dots, ax=axes, shrink=0.6, label=title)
        return
    common = [name for name, _ in Counter(values).most_common(9)]
    labels = pl.Series(plot_label(name) if name in common else "others" for name in values)
    are_colours = all(f"tab:{label}" in TABLEAU_COLORS for label in labels.unique())
    for label in labels.unique().sort():
        colour = f"tab:{label}" if are_colours else None
        x, y, size = points.filter(labels == label)
        axes.scatter(x, y, size, colour, lw=0, zorder=2, label=label)
    legend = axes.legend(title=title, loc="center left", bbox_to_anchor=(1, 0.5))
    for handle in legend.legend_handles:
        handle.set_sizes([36])  # type: ignore[union-attr]


def palette(count: int) -> list[tuple[float, float, float, float]]:
    from matplotlib import colormaps

    return [colormaps["tab10" if count <= 10 else "tab20"](at % 20) for at in range(count)]


def new_axes(size: tuple[float, float] = (6.4, 4)) -> "Axes":
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained").add_subplot()


def grid(titles: Sequence[str]) -> list["Axes"]:
    """Makes a figure with a panel for each title, three to a row."""
    from matplotlib import pyplot

    across = min(3, len(titles))
    down = -(-len(titles) // 3)
    figure = pyplot.figure(figsize=(3.6 * across, 0.4 + 2.3 * down), layout="constrained")
    figure.supxlabel("tick", fontsize="medium")
    places = enumerate(titles, 1)
    return [figure.add_subplot(down, across, at, title=plot_label(title)) for at, title in places]

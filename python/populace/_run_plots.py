"""Draws a run's plots. Each returns its Matplotlib axes, to be changed or saved."""

import json
import math
from itertools import islice
from typing import TYPE_CHECKING

import polars as pl

from populace._binary import BadInput, call_json
from populace._drawing import grid, line, new_axes, palette, plot_label, require, scatter
from populace._intervals import t_critical
from populace._tables import Agent, Tables

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A value is a column of `Run.people`, or an expression over those columns.
Value = str | pl.Expr
MAX_CATEGORIES = 25
MAX_NETWORK_PEOPLE = 400


class Plots:
    """The plots that `Run.plot` offers."""

    def __init__(self, run: Tables) -> None:
        self._run = run

    def metrics(self, *names: str) -> list["Axes"]:
        """Plots the named metrics over time, or by default all but the ledger's."""
        rows = self._run.metrics.collect()
        known = rows["name"].unique(maintain_order=True).to_list()
        names = names or tuple(name for name in known if name.split(".")[0] != "ledger")
        require("metric", names, known)
        panels = grid(names)
        for axes, name in zip(panels, names, strict=True):
            line(axes, *rows.filter(name=name).select("tick", "value"))
        return panels

    def by(
        self,
        value: Value,
        attribute: Value,
        *,
        at: int | None = None,
        groups: int = 5,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Plots the mean of `value` with its 95% interval, by `attribute`.

        People are grouped by category, or into `groups` quantiles if the attribute is a number.
        """
        people = self._run.people(at)
        x = column(people, attribute)
        y = numbers(column(people, value))
        group = pl.col("x")
        if x.dtype.is_numeric() and x.n_unique() > groups:
            group = ((group.rank() - 0.5) * groups / pl.len()).floor()
        means = (
            pl.DataFrame({"x": x, "y": y})
            .drop_nulls()
            .group_by(group=group)
            .agg(
                x=pl.col("x").mean() if x.dtype.is_numeric() else pl.col("x").first(),
                mean=pl.col("y").mean(),
                interval=t_critical(pl.len()) * pl.col("y").std() / pl.len().sqrt(),
                people=pl.len(),
            )
        )
        shown = (
            means.sort("people", "x", descending=True).head(max(MAX_CATEGORIES, groups)).sort("x")
        )
        axes = ax or new_axes()
        intervals = shown["interval"].fill_null(float("nan"))
        if x.dtype.is_numeric():
            axes.errorbar(shown["x"], shown["mean"], intervals, fmt="o-", capsize=3)
            axes.set(xlabel=plot_label(x.name), ylabel=plot_label(y.name))
        else:
            labels = [plot_label(category) for category in shown["x"]]
            axes.errorbar(shown["mean"], labels, xerr=intervals, fmt="o", capsize=3)
            axes.set(xlabel=plot_label(y.name), ylabel=plot_label(x.name))
        axes.set_title(
            f"Means and 95% intervals of {people_caption(shown['people'].sum(), people)}"
        )
        return axes

    def distribution(
        self, value: Value, *, at: int | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Plots a histogram of the living, or a bar for each of the commonest categories."""
        people = self._run.people(at)
        axes = ax or new_axes()
        values = column(people, value).drop_nulls()
        if values.dtype.is_numeric():
            low = min(values, default=0)
            high = max(values, default=0)
            is_counted = high - low <= 60 and (values % 1 == 0).all()
            edges = [count - 0.5 for count in range(int(low), int(high) + 2)] if is_counted else 30
            axes.hist(values, bins=edges)
            axes.set(xlabel=plot_label(values.name), ylabel="people")
            shown = len(values)
        else:
            counts = (
                values.alias("value").value_counts().sort("count", "value").tail(MAX_CATEGORIES)
            )
            axes.barh([plot_label(category) for category in counts["value"]], counts["count"])
            axes.set(xlabel="people", ylabel=plot_label(values.name))
            shown = int(counts["count"].sum())
        axes.set_title(people_caption(shown, people))
        return axes

    def network(
        self, colour: Value | None = None, *, at: int | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Plots the ties, with people coloured by a value.

        For a large network, only one neighbourhood is drawn.
        """
        import networkx

        people = self._run.people(at)
        whole = self._run.graph(at).to_undirected(as_view=True)
        near = (
            agent
            for part in networkx.connected_components(whole)
            for layer in networkx.bfs_layers(whole, min(part))
            for agent in layer
        )
        graph = whole.subgraph(islice(near, MAX_NETWORK_PEOPLE))
        drawn = people.filter(pl.col("agent").is_in(list(graph)))
        axes = ax or new_axes((7, 6))
        degrees = pl.Series("ties", [whole.degree[agent] for agent in drawn["agent"]])
        values = column(drawn, pl.lit(degrees) if colour is None else colour)
        places = networkx.spring_layout(graph, seed=0, weight=None)
        networkx.draw_networkx_edges(graph, places, ax=axes, alpha=0.15, width=0.6)
        x, y = ([places[agent][axis] for agent in drawn["agent"]] for axis in (0, 1))
        scatter(axes, pl.DataFrame({"x": x, "y": y, "size": 22.0}), values)
        axes.set_title(people_caption(len(drawn), people))
        axes.set_axis_off()
        return axes

    def map(
        self,
        colour: Value | None = None,
        *,
        anchor: str = "here",
        at: int | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Plots the places, coloured by their kind, by a column of theirs, or by their people.

        A place's people are those who have it as `anchor`. It shows their mean value, or their
        commonest category. A column that both the people and the places have is the people's.
        """
        from pyarrow import parquet

        places = self._run.places_at(at).drop("geometry")
        people = self._run.people(at)
        anchors = [name[6:] for name in people.columns if name.startswith("place_")]
        require("anchor", [anchor], anchors)
        own = column(people, f"place_{anchor}").alias("place")
        if isinstance(colour, str):
            require("column", [colour], dict.fromkeys(people.columns + places.columns))
        if colour is None or isinstance(colour, str) and colour not in people.columns:
            values = places[colour or "kind"]
        else:
            values = column(people, colour)
            value = pl.col("value")
            summary = value.drop_nulls().mode().min() if values.dtype == pl.String else value.mean()
            by_place = pl.DataFrame([own, values.alias("value")]).group_by("place").agg(summary)
            rows = places.select("place").join(by_place, "place", "left", maintain_order="left")
            values = rows["value"].alias(values.name)
        axes = ax or new_axes((7, 6))
        # A dot fills its share of the plot, and those of a rare kind, such as wards, are larger.
        rarity = pl.len() / pl.len().over("kind")
        size = (45_000 / pl.len()).clip(0.2, 400) * rarity.sqrt().clip(upper_bound=6)
        points = places.select("x", "y", size=size.clip(upper_bound=600))
        empty = points.filter(values.is_null())
        axes.scatter(empty["x"], empty["y"], s=empty["size"], c="0.92", linewidths=0)
        scatter(axes, points.filter(values.is_not_null()), values.drop_nulls())
        layer = json.loads(parquet.read_schema(self._run._parts("places")[0]).metadata[b"geo"])
        if "crs" in layer["columns"]["geometry"]:
            axes.set(aspect=1, xlabel="x", ylabel="y")
        else:
            stretch = 1 / max(math.cos(math.radians(places["y"].to_numpy().mean())), 0.1)
            axes.set(aspect=stretch, xlabel="longitude", ylabel="latitude")
        axes.set_title(f"{len(places):,} places at tick {people['tick'].max()!r}")
        return axes

    def life(self, agent: Agent, *columns: str) -> list["Axes"]:
        """Plots one person's columns of `states` over time, with a line at each milestone."""
        life = call_json("show", self._run.path, agent)
        states = self._run.states.filter(agent=life["agent"]).collect(engine="streaming")
        known = [
            series.name for series in states.drop("tick", "agent") if series.dtype.is_numeric()
        ]
        figures = [name for name in known if not name.startswith("place_")]
        columns = columns or tuple(figures[:5] + [name for name in figures[5:] if name == "money"])
        require("column of numbers", columns, known)
        panels = grid(columns)
        for axes, name in zip(panels, columns, strict=True):
            line(axes, states["tick"], states[name])
            for moment in life["story"]:
                if moment["sort"] == "milestone":
                    axes.axvline(moment["tick"], color="grey", linewidth=0.5, zorder=0)
        panels[0].figure.suptitle(plot_label(life["name"]))
        return panels

    def choices(self, question: str, *, periods: int = 50, ax: "Axes | None" = None) -> "Axes":
        """Plots each option's share of a question's decisions over time."""
        if periods < 1:
            raise BadInput("there must be at least one period")
        step = -(-max(self._run.tick, 1) // periods)
        decisions = self._run.decisions.filter(pl.col("candidates").is_null())
        counts = (
            decisions.group_by("question", "choice", tick=(pl.col("tick") - 1) // step * step + 1)
            .len()
            .collect(engine="streaming")
        )
        require("question with options", [question], counts["question"].unique().sort())
        share = pl.col("len") / pl.col("len").sum().over("tick")
        shares = counts.filter(question=question).with_columns(share).sort("tick", "choice")
        shares = shares.pivot("choice", index="tick", values="len").fill_null(0)
        axes = ax or new_axes()
        options = shares.drop("tick")
        labels = [plot_label(option) for option in options.columns]
        axes.stackplot(shares["tick"], *options, labels=labels, colors=palette(len(labels)))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), reverse=True, frameon=False)
        axes.set(title=plot_label(question), xlabel="tick", ylabel="share", ylim=(0, 1))
        axes.margins(x=0)
        return axes

    def student(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plots the student's error on each question, beside that of the model's mean answer."""
        audits = self._run.calls.filter(pl.col("student_error").is_not_null())
        errors = pl.col("student_error", "average_error")
        interval = (errors.std() * t_critical(pl.len()) / pl.len().sqrt()).name.suffix("_interval")
        means = audits.group_by("question").agg(errors.mean(), interval, pl.len())
        rows = means.sort("len", "question").collect().fill_null(float("nan"))
        if rows.is_empty():
            raise BadInput("the run has no audits; they are made under the `hybrid` mind")
        axes = ax or new_axes()
        places = pl.int_range(len(rows), eager=True)
        for shift, name, label in [
            (0.2, "student_error", "the student"),
            (-0.2, "average_error", "always the model's average"),
        ]:
            axes.barh(places + shift, rows[name], 0.4, xerr=rows[f"{name}_interval"], label=label)
        names = [f"{plot_label(name)} ({count})" for name, count in rows["question", "len"].rows()]
        axes.set_yticks(places, names)
        axes.set(
            xlabel="distance from the model, with its 95% interval", ylabel="question (audits)"
        )
        axes.set_xlim(left=0)
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        return axes


def column(people: pl.DataFrame, value: Value) -> pl.Series:
    if people.is_empty():
        raise BadInput("nobody is living at that tick")
    require("column", [value] if isinstance(value, str) else ["agent"], people.columns)
    return people.select(value).to_series()


def numbers(values: pl.Series) -> pl.Series:
    if not values.dtype.is_numeric() and values.dtype != pl.Boolean:
        raise BadInput(f"`{values.name}` is not a number")
    return values.cast(pl.Float64)


def people_caption(shown: object, people: pl.DataFrame) -> str:
    """Says how many of the people a plot shows, and at which tick."""
    some = "" if shown == len(people) else f"{shown:,} of "
    return f"{some}{len(people):,} people at tick {people['tick'].max()!r}"

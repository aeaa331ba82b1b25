"""Reads a run's tables as they stood at one of its checkpoints."""

import fcntl
import functools
import glob
import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from populace._binary import BadInput

if TYPE_CHECKING:
    import duckdb
    import networkx
    import pandas

FORMAT = 2
StrPath = str | os.PathLike[str]
# An agent is given by its id or its name.
Agent = int | str


class Table:
    """A descriptor that exposes one of a run's tables as an attribute."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, run: "Tables | None", owner: type) -> pl.LazyFrame:
        return self if run is None else run.table(self.name)  # type: ignore[return-value]


class Tables:
    """A run's tables.

    Only the parts that the manifest lists are read, so the tables agree with each other while the
    run continues.
    """

    path: Path
    manifest: dict[str, Any]

    agents = Table()
    decisions = Table()
    calls = Table()
    events = Table()
    transfers = Table()
    utterances = Table()
    states = Table()
    ties = Table()
    memories = Table()
    rewards = Table()
    metrics = Table()
    places = Table()
    place_states = Table()
    visits = Table()
    inventions = Table()
    voiced = Table()

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).expanduser().absolute()
        self.refresh()

    @property
    def tick(self) -> int:
        """This is the last tick in the tables."""
        return int(self.manifest["tick"])

    def refresh(self) -> None:
        """Moves to the latest checkpoint. Frames that were made earlier do not change."""
        self.manifest = read_manifest(self.path)
        is_idle = self.manifest["status"] == "running" and not is_locked(self.path)
        if is_idle:
            # The run may have finished just after the manifest was read.
            self.manifest = read_manifest(self.path)
        self._was_killed = is_idle and self.manifest["status"] == "running"

    def table(self, name: str) -> pl.LazyFrame:
        """Returns a table by its name. Nothing is read until the frame is collected."""
        return pl.scan_parquet(self._parts(name), glob=False, hive_partitioning=False)

    def pandas(self, name: str) -> "pandas.DataFrame":
        """Loads a whole table. To load less, filter its lazy frame and call `to_pandas`."""
        return self.table(name).collect().to_pandas()

    def duckdb(self) -> "duckdb.DuckDBPyConnection":
        """Returns a new DuckDB connection, with a view of each table."""
        import duckdb

        connection = duckdb.connect()
        for name in [*self.manifest["tables"], *["voiced"] * bool(self._voiced_parts())]:
            parts = [glob.escape(str(part)) for part in self._parts(name)]
            connection.read_parquet(parts, hive_partitioning=False).create_view(name)
        return connection

    def sampled_ticks(self) -> list[int]:
        """Returns the ticks for which `states` and `ties` have rows."""
        ticks = self.states.select("tick").unique().sort("tick")
        return ticks.collect(engine="streaming")["tick"].to_list()

    def people(self, at: int | None = None) -> pl.DataFrame:
        """Returns the attributes and stats of the agents alive at a sampled tick.

        The default is the last sampled tick.
        """
        tick = self._last_sample() if at is None else at
        now = self.states.filter(tick=tick).collect(engine="streaming")
        if now.is_empty() and tick != self._last_sample():
            ticks = self.sampled_ticks()
            near = [sample for sample in ticks if sample < tick][-1:] + [
                sample for sample in ticks if sample > tick
            ][:1]
            nearest = " and ".join(map(str, near))
            raise BadInput(f"the run has no sample of tick {tick}; the nearest: {nearest}")
        attributes = self.agents.drop(set(now.columns) - {"agent"}, strict=False).collect()
        return attributes.join(now, on="agent").sort("agent")

    def graph(self, at: int | None = None) -> "networkx.DiGraph[int]":
        """Returns the network at a sampled tick, with the columns of `people` and of `ties`."""
        import networkx

        tick = self._last_sample() if at is None else at
        people = self.people(tick)
        graph: networkx.DiGraph[int] = networkx.DiGraph(tick=tick)
        nodes = people.drop("tick").iter_rows(named=True)
        graph.add_nodes_from((row.pop("agent"), row) for row in nodes)
        ties = self.ties.filter(tick=tick).drop("tick")
        edges = ties.collect(engine="streaming").iter_rows(named=True)
        graph.add_edges_from((row.pop("agent"), row.pop("other"), row) for row in edges)
        return graph

    def places_at(self, at: int | None = None) -> pl.DataFrame:
        """Returns the places that exist at a sampled tick, with their attributes and stats."""
        tick = self._last_sample() if at is None else at
        places = self.places.filter(pl.col("tick") <= tick).drop("tick")
        stats = self.place_states.filter(tick=tick).drop("tick")
        return places.join(stats, on="place", how="left").sort("place").collect()

    def _last_sample(self) -> int:
        """Returns the last sampled tick. In a complete run it has no rows if nobody is left."""
        self._parts("states")
        last = self.manifest["tables"]["states"]["parts"][-1]
        return int((self.manifest if self.manifest["status"] == "complete" else last)["tick"])

    def _voiced_parts(self) -> list[Path]:
        """Returns the parts that `populace voice` has written, which no manifest lists."""
        return sorted((self.path / "voiced").glob("part-*.parquet"))

    def _parts(self, table: str) -> list[Path]:
        if table == "voiced":
            if not (parts := self._voiced_parts()):
                raise BadInput("the run has no table `voiced` yet; `populace voice` writes it")
            return parts
        tables = self.manifest["tables"]
        if not tables:
            raise BadInput(f"{self.path} has no rows yet; call refresh() later")
        if table not in tables:
            raise BadInput(f"there is no table `{table}`; the tables are {', '.join(tables)}")
        return [stable_path(self.path / table, part) for part in tables[table]["parts"]]


@functools.cache
def temporary_folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="populace-")


def stable_path(folder: Path, part: dict[str, Any]) -> Path:
    """Returns a path at which a part can still be read later.

    A resume replaces the last sample's part, so that part is copied to a temporary folder.
    """
    path = stable = folder / str(part["file"])
    if path.name == "part-last.parquet":
        stable = Path(
            temporary_folder().name, hashlib.sha256(repr((path, part)).encode()).hexdigest()
        )
        if stable.is_file():
            return stable
    if not path.is_file() or path.stat().st_size != part["bytes"]:
        hint = "" if stable == path else "; if the run has been resumed, call refresh()"
        raise BadInput(f"{path} is missing or altered{hint}")
    return (
        path
        if stable == path
        else Path(shutil.copyfile(path, stable.with_suffix(".new"))).replace(stable)
    )


def is_locked(run: Path) -> bool:
    """Returns whether a process is writing the run."""
    try:
        with (run / ".lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def read_manifest(run: Path) -> dict[str, Any]:
    path = run / "manifest.json"
    if not path.is_file():
        if (run / "design.json").is_file():
            raise BadInput(f"{run} is an experiment; open it with populace.Experiment")
        raise BadInput(
            f"{run} is not a run: it has no manifest.json" if run.exists() else f"{run} is missing"
        )
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        version = manifest["format"]
        if version in range(1, FORMAT + 1):
            check_manifest(manifest)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BadInput(f"{path} is damaged: {type(error).__name__}: {error}") from None
    if version not in range(1, FORMAT + 1):
        raise BadInput(
            f"{path} has format {version!r}, and this populace reads format {FORMAT}; "
            "upgrade to open it"
        )
    return manifest


def check_manifest(manifest: dict[str, Any]) -> None:
    """Raises an error if a manifest lacks a key, or names a file outside the run."""
    if missing := {"world", "status", "tick", "ticks", "agents", "warnings"} - manifest.keys():
        raise KeyError(min(missing))
    for name, table in manifest["tables"].items():
        files = [part["file"] for part in table["parts"] if part["bytes"] >= 0 <= part["tick"]]
        if not (name.isidentifier() and files and all(Path(file).name == file for file in files)):
            raise ValueError(f"it does not list the parts of {name!r}")

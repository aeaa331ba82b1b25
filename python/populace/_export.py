"""Exports runs as training data."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from populace._binary import call_json
from populace._run import Run
from populace._tables import StrPath


def export(
    runs: StrPath | Run | Sequence[StrPath | Run],
    out: StrPath,
    *,
    format: str = "sft",
    reward: Mapping[str, float] | None = None,
    progress: bool = True,
    **flags: object,
) -> dict[str, Any]:
    """Writes a dataset, and returns its counts. `flags` are those of `populace export`."""
    runs = [runs] if isinstance(runs, str | os.PathLike | Run) else runs
    paths = [run.path if isinstance(run, Run) else Path(run).expanduser() for run in runs]
    terms = [f"{name}={weight}" for name, weight in (reward or {}).items()]
    flags = {
        name: list(value) if isinstance(value, tuple) else value for name, value in flags.items()
    }
    return call_json(
        "export", *paths, progress=progress, out=out, format=format, reward=terms, **flags
    )

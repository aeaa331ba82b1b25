"""Runs an experiment's runs as tasks on a Ray cluster."""

import contextlib
import fcntl
import math
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from populace import _run_transfer
from populace._binary import BAD_INPUT, BadInput, PopulaceError, log, progress_bar
from populace._run_transfer import Receiver, RunExit

# This many tasks are submitted beyond the cluster's capacity, so that an autoscaler adds nodes.
QUEUED = 16


@dataclass(frozen=True, kw_only=True)
class Ray:
    """The resources that each run reserves on a Ray cluster.

    The cluster is the one that `ray.init` joined, or else the one that runs on this machine.
    """

    cpus: float = 1
    gpus: float = 0
    # The memory is in bytes.
    memory: int | None = None
    resources: Mapping[str, float] = field(default_factory=dict)
    # A run that fails, or loses its worker, is resumed from its last checkpoint this many times.
    retries: int = 3

    def _connect(self) -> None:
        if self.cpus <= 0 or self.gpus < 0 or self.retries < 0:
            raise BadInput("`cpus` must be above 0, and `gpus` and `retries` at least 0")
        try:
            import ray
        except ImportError as error:
            raise PopulaceError("Ray is not installed: pip install ray") from error
        try:
            if not ray.is_initialized():
                ray.init(address="auto")
        except ConnectionError as error:
            raise PopulaceError("there is no Ray cluster; call ray.init first") from error

    def _run(
        self,
        prepared: Mapping[str, Any],
        flags: Mapping[str, Any],
        *,
        jobs: int | None,
        progress: bool,
    ) -> None:
        """Does the runs that `populace experiment --prepare` listed."""
        import ray

        folder = Path(prepared["out"])
        flags = {**flags, "threads": flags["threads"] or math.ceil(self.cpus)}
        task = ray.remote(_run_transfer.run_on_worker).options(
            num_cpus=self.cpus,
            num_gpus=self.gpus,
            memory=self.memory,
            resources=dict(self.resources),
            # Ray's own retry would start the run again from the beginning.
            max_retries=0,
        )
        bar = progress_bar(total=len(prepared["runs"]), unit="run", disable=not progress)
        with (folder / ".lock").open("a") as lock, bar:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise PopulaceError(f"another process is using {folder}") from error
            models = {entry["run"]: entry["model"] or flags["model"] for entry in prepared["runs"]}
            dispatcher = Dispatcher(folder, os.fstat(lock.fileno()), prepared["runs"], self.retries)
            try:
                while dispatcher.needs:
                    capacity = (
                        jobs or int(ray.cluster_resources().get("CPU", 0) / self.cpus) + QUEUED
                    )
                    for run in dispatcher.ready()[: max(0, capacity - len(dispatcher.busy))]:
                        stream = task.remote(
                            run,
                            dispatcher.input_files(run),
                            prepared["populace"],
                            flags | {"model": models[run]},
                        )
                        dispatcher.busy[stream] = (run, Receiver(folder / run))
                    dispatcher.poll()
                    bar.update(bar.total - len(dispatcher.needs) - bar.n)
            finally:
                for stream, (_, receiver) in dispatcher.busy.items():
                    if dispatcher.is_in_place():
                        receiver.close()
                    with contextlib.suppress(ray.exceptions.RayError):
                        ray.cancel(stream)


class Dispatcher:
    """Tracks, on the driver, which runs are waiting, running or due for a retry."""

    def __init__(
        self, folder: Path, lock: os.stat_result, runs: list[dict[str, Any]], retries: int
    ) -> None:
        self.folder = folder
        self.lock = lock
        self.retries = retries
        self.tries = Counter[str]()
        # This maps each unfinished run to the warm-up run that it continues, if any.
        self.needs: dict[str, str | None] = {entry["run"]: entry["needs"] for entry in runs}
        self.busy: dict[Any, tuple[str, Receiver]] = {}
        shared = ["design.json", "students.bin", "worlds/*", "inputs/*"]
        self.shared = self.put([file for pattern in shared for file in folder.glob(pattern)])
        self.warm_up: tuple[str | None, dict[str, Any]] = (None, {})

    def is_in_place(self) -> bool:
        """Returns whether the folder's path still leads to the folder that was locked."""
        try:
            return os.path.samestat(self.lock, (self.folder / ".lock").stat())
        except OSError:
            return False

    def check_in_place(self) -> None:
        if not self.is_in_place():
            raise PopulaceError(
                f"{self.folder} was moved or deleted, so the experiment has stopped"
            )

    def put(self, files: list[Path]) -> dict[str, Any]:
        """Puts files in Ray's object store, and returns their references by relative path."""
        import ray

        return {
            file.relative_to(self.folder).as_posix(): ray.put(file.read_bytes()) for file in files
        }

    def ready(self) -> list[str]:
        """Returns the runs that are not running, and whose warm-up has finished."""
        busy = {run for run, _ in self.busy.values()}
        return [
            run for run, needs in self.needs.items() if needs not in self.needs and run not in busy
        ]

    def input_files(self, run: str) -> dict[str, Any]:
        """Returns the experiment's files, with the run so far or else its warm-up."""
        self.check_in_place()
        (self.folder / f"{run}.error").unlink(missing_ok=True)
        needs = self.needs[run]
        own = self.put(_run_transfer.committed_files(self.folder / run))
        if own or not needs:
            return self.shared | own
        if self.warm_up[0] != needs:
            self.warm_up = (needs, self.put(_run_transfer.committed_files(self.folder / needs)))
        return self.shared | self.warm_up[1]

    def poll(self) -> None:
        """Waits for the next message from any worker, and handles it."""
        import ray

        for stream in ray.wait(list(self.busy), timeout=5)[0]:
            run, receiver = self.busy[stream]
            try:
                message = ray.get(next(stream))
            except (ray.exceptions.RayError, StopIteration) as error:
                message = RunExit(
                    1, f"its worker was lost: {str(error).strip() or 'it ended early'}"
                )
            self.check_in_place()
            if isinstance(message, RunExit):
                self.busy.pop(stream)[1].close()
                self.end(run, message)
            else:
                receiver.receive(*message)

    def end(self, run: str, result: RunExit) -> None:
        """Leaves a failed run to be retried, or else records that the run is over."""
        self.tries[run] += 1
        if result.status not in (0, BAD_INPUT) and self.tries[run] <= self.retries:
            log.warning("%s goes on from its last checkpoint, after this: %s", run, result.problem)
            return
        del self.needs[run]
        if result.status != 0:
            (self.folder / run).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / f"{run}.error").write_text(result.problem + "\n", encoding="utf-8")
            self.needs = {other: needs for other, needs in self.needs.items() if needs != run}

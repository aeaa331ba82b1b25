"""Drives a `populace play` process through its protocol of JSON lines."""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from populace._binary import failure, read_log, start
from populace._tables import StrPath


class Play:
    """A running `populace play` process.

    Without `out`, the run is written to a temporary folder, which `close` removes.
    """

    def __init__(self, world: StrPath, out: Path | None, flags: Mapping[str, object]) -> None:
        self._resources = contextlib.ExitStack()
        out = out or Path(self._resources.enter_context(tempfile.TemporaryDirectory()), "run")
        # A pipe that nobody reads would fill up, and stall the run.
        self._log = self._resources.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = start("play", [world], {**flags, "out": out}, **streams)

    def receive(self) -> dict[str, Any]:
        if self._process.stdout and (line := self._process.stdout.readline()):
            message: dict[str, Any] = json.loads(line)
            return message
        status = self._process.wait()
        raise failure("play", status, self.close())

    def send(self, picks: list[int | None]) -> None:
        # If the process has failed, the next `receive` reports why.
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(picks), file=self._process.stdin, flush=True)

    def close(self) -> str:
        """Stops the run, which keeps its finished ticks. Returns its error, if it had one."""
        if self._log.closed:
            return ""
        with self._resources:
            for pipe in filter(None, [self._process.stdin, self._process.stdout]):
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()
            self._process.wait()
            self._log.seek(0)
            return read_log(self._process, self._log, progress=False)

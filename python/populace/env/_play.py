"""Drives a `populace play` process through its protocol of JSON lines."""

import contextlib
import json
import subprocess
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from populace._binary import failure, read_log, start
from populace._tables import StrPath


class Play:
    """A running `populace play` process.

    Without `out`, the run makes no tables.
    """

    def __init__(self, world: StrPath, out: Path | None, flags: Mapping[str, object]) -> None:
        self._resources = contextlib.ExitStack()
        # This is a checksum of the questions and rewards so far.
        self.checksum = 0
        # A pipe that nobody reads would fill up, and stall the run.
        self._log = self._resources.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = start(
            "play", [world], {**flags, "out": out, "no_tables": out is None}, **streams
        )

    def receive(self) -> dict[str, Any]:
        if self._process.stdout and (line := self._process.stdout.readline()):
            self.checksum = zlib.crc32(line.encode(), self.checksum)
            message: dict[str, Any] = json.loads(line)
            return message
        status = self._process.wait()
        raise failure("play", status, self.close())

    def send(self, picks: list[Any]) -> None:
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

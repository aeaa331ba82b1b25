"""Copies a run from a Ray worker to the driver, so that they need no shared disk.

The worker sends each checkpoint's new files and then its manifest. The driver keeps them in a
staging folder until the manifest arrives, so its copy is always a whole run that can be resumed.
"""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from populace import _binary

MANIFEST = "manifest.json"
# No manifest lists these files, and they may change.
UNLISTED_FILES = ("world.toml", "students.bin")
POLL_SECONDS = 0.25

# An update holds a file's path within its run, and the file's contents.
FileUpdate = tuple[str, bytes]


@dataclass
class RunExit:
    """The exit status and the error message of a run's process."""

    status: int
    problem: str


def listed_files(manifest: bytes) -> dict[str, str]:
    """Returns each file that a manifest commits, with its checksum."""
    contents = json.loads(manifest)
    inputs = [
        file for leg in contents["legs"] for file in (leg["world"], leg["students"], *leg["files"])
    ]
    folders = {name: table["parts"] for name, table in contents["tables"].items()}
    folders |= {"inputs": [file for file in inputs if file], "snapshots": contents["snapshots"]}
    return {
        f"{name}/{file['file']}": file["xxh3"] for name, files in folders.items() for file in files
    }


def committed_files(run: Path) -> list[Path]:
    """Returns the files of a run's last checkpoint, or none if the run has not begun."""
    if not (run / MANIFEST).is_file():
        return []
    names = [*listed_files((run / MANIFEST).read_bytes()), *UNLISTED_FILES, MANIFEST]
    return [run / name for name in names if (run / name).is_file()]


class Sender:
    """Watches a run on the worker, and yields the files that the driver does not have yet."""

    def __init__(self, run: Path) -> None:
        self.run = run
        self.manifest = b""
        self.sent = dict[str, str]()
        if (run / MANIFEST).is_file():
            self.sent = listed_files((run / MANIFEST).read_bytes())

    def updates(self) -> Iterator[FileUpdate]:
        """Yields the new files of the latest checkpoint, with the manifest last."""
        try:
            manifest = (self.run / MANIFEST).read_bytes()
            if manifest == self.manifest:
                return
            files = listed_files(manifest)
            for name in files:
                if self.sent.get(name) != files[name]:
                    yield name, (self.run / name).read_bytes()
                    self.sent[name] = files[name]
        except FileNotFoundError:
            # The run has not begun, or it has deleted a snapshot and written a newer manifest.
            return
        for name in UNLISTED_FILES:
            if (self.run / name).is_file():
                yield name, (self.run / name).read_bytes()
        yield MANIFEST, manifest
        self.manifest = manifest
        self.sent = files


class Receiver:
    """Writes a worker's files on the driver, and commits them when the manifest arrives."""

    def __init__(self, run: Path) -> None:
        self.run = run
        self.staging = run.with_name(f".{run.name}.unfinished")
        shutil.rmtree(self.staging, ignore_errors=True)

    def receive(self, name: str, contents: bytes) -> None:
        (self.staging / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.staging / name).open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        if name != MANIFEST:
            return
        if not (self.run / MANIFEST).exists():
            # Whatever is there is the start of a run that was never committed.
            shutil.rmtree(self.run, ignore_errors=True)
            self.staging.rename(self.run)
            return
        old = listed_files((self.run / MANIFEST).read_bytes())
        new = listed_files(contents)
        for file_name in [*new, *UNLISTED_FILES, MANIFEST]:
            if (self.staging / file_name).exists():
                (self.run / file_name).parent.mkdir(exist_ok=True)
                (self.staging / file_name).replace(self.run / file_name)
        for file_name in old.keys() - new.keys():
            (self.run / file_name).unlink(missing_ok=True)
        shutil.rmtree(self.staging)

    def close(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)


def run_on_worker(
    run: str, files: Mapping[str, Any], version: str, flags: Mapping[str, object]
) -> Iterator[FileUpdate | RunExit]:
    """Does one run in a temporary folder, and yields its files and then its exit status.

    `files` maps each path in the experiment's folder to Ray's reference to its contents.
    """
    import ray

    try:
        found = subprocess.check_output([_binary.program(), "-V"], text=True).split()[-1]
    except (_binary.PopulaceError, OSError) as error:
        yield RunExit(_binary.BAD_INPUT, f"on the worker, {error}")
        return
    if found != version:
        yield RunExit(
            _binary.BAD_INPUT, f"the worker has populace {found}, and the driver {version}"
        )
        return
    with tempfile.TemporaryDirectory(prefix="populace-") as folder, ThreadPoolExecutor(1) as reader:
        for name, reference in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(ray.get(reference))
        sender = Sender(Path(folder, run))
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.PIPE,
        }
        with _binary.start("experiment", [folder], {**flags, "only": run}, **streams) as process:
            try:
                problem = reader.submit(_binary.read_log, process, process.stderr, False)
                while not wait([problem], POLL_SECONDS).done:
                    yield from sender.updates()
                status = process.wait()
            finally:
                process.kill()
        yield from sender.updates()
        yield RunExit(status, problem.result() or f"its process ended with status {status}")

"""Carries a run between a Ray worker and the driver, which need share no disk.

The worker sends each checkpoint's new files and then its manifest. The driver keeps them aside
until the manifest comes, so its copy is always a whole run that can be resumed.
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
# No manifest lists these, and they may change.
LOOSE = ("world.toml", "students.bin")
LOOK_EVERY = 0.25

# A file's place in its run, and its contents.
Parcel = tuple[str, bytes]


@dataclass
class Ending:
    status: int
    problem: str


def listed(manifest: bytes) -> dict[str, str]:
    """Each file that a manifest commits, with its checksum."""
    contents = json.loads(manifest)
    inputs = [
        file for leg in contents["legs"] for file in (leg["world"], leg["students"], *leg["files"])
    ]
    folders = {name: table["parts"] for name, table in contents["tables"].items()}
    folders |= {"inputs": [file for file in inputs if file], "snapshots": contents["snapshots"]}
    return {
        f"{name}/{file['file']}": file["xxh3"] for name, files in folders.items() for file in files
    }


def committed(run: Path) -> list[Path]:
    """The files of a run, if it has begun."""
    if not (run / MANIFEST).is_file():
        return []
    names = [*listed((run / MANIFEST).read_bytes()), *LOOSE, MANIFEST]
    return [run / name for name in names if (run / name).is_file()]


class Sender:
    def __init__(self, run: Path) -> None:
        self.run = run
        self.manifest = b""
        self.sent = dict[str, str]()
        if (run / MANIFEST).is_file():
            self.sent = listed((run / MANIFEST).read_bytes())

    def news(self) -> Iterator[Parcel]:
        try:
            manifest = (self.run / MANIFEST).read_bytes()
            if manifest == self.manifest:
                return
            files = listed(manifest)
            for name in files:
                if self.sent.get(name) != files[name]:
                    yield name, (self.run / name).read_bytes()
                    self.sent[name] = files[name]
        except FileNotFoundError:
            # It has not begun, or has dropped a snapshot and has a newer manifest.
            return
        for name in LOOSE:
            if (self.run / name).is_file():
                yield name, (self.run / name).read_bytes()
        yield MANIFEST, manifest
        self.manifest = manifest
        self.sent = files


class Receiver:
    def __init__(self, run: Path) -> None:
        self.run = run
        self.aside = run.with_name(f".{run.name}.unfinished")
        shutil.rmtree(self.aside, ignore_errors=True)

    def take(self, name: str, contents: bytes) -> None:
        (self.aside / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.aside / name).open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        if name != MANIFEST:
            return
        if not (self.run / MANIFEST).exists():
            # Whatever is there is the start of a run that was never committed.
            shutil.rmtree(self.run, ignore_errors=True)
            self.aside.rename(self.run)
            return
        old = listed((self.run / MANIFEST).read_bytes())
        new = listed(contents)
        for file_name in [*new, *LOOSE, MANIFEST]:
            if (self.aside / file_name).exists():
                (self.run / file_name).parent.mkdir(exist_ok=True)
                (self.aside / file_name).replace(self.run / file_name)
        for file_name in old.keys() - new.keys():
            (self.run / file_name).unlink(missing_ok=True)
        shutil.rmtree(self.aside)

    def close(self) -> None:
        shutil.rmtree(self.aside, ignore_errors=True)


def work(
    run: str, files: Mapping[str, Any], version: str, flags: Mapping[str, object]
) -> Iterator[Parcel | Ending]:
    """On a worker: does one run in a folder of its own. `files` are Ray's references, by place."""
    import ray

    try:
        found = subprocess.check_output([_binary.program(), "-V"], text=True).split()[-1]
    except (_binary.PopulaceError, OSError) as error:
        yield Ending(_binary.BAD_INPUT, f"on the worker, {error}")
        return
    if found != version:
        yield Ending(
            _binary.BAD_INPUT, f"the worker has populace {found}, and the driver {version}"
        )
        return
    with tempfile.TemporaryDirectory(prefix="populace-") as folder, ThreadPoolExecutor(1) as reader:
        for name, reference in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(ray.get(reference))
        sender = Sender(Path(folder, run))
        quiet = subprocess.DEVNULL
        streams = {"stdin": quiet, "stdout": quiet, "stderr": subprocess.PIPE}
        with _binary.start("experiment", [folder], {**flags, "only": run}, **streams) as process:
            try:
                problem = reader.submit(_binary.follow, process, process.stderr, False)
                while not wait([problem], LOOK_EVERY).done:
                    yield from sender.news()
                status = process.wait()
            finally:
                process.kill()
        yield from sender.news()
        yield Ending(status, problem.result() or f"its process ended with status {status}")

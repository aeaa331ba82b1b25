"""Runs llama.cpp as scripts/peers builds it, both as a peer and as a model server."""

import hashlib
import json
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.bench import ROOT, Figures

LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(name: str) -> Path:
    return Path(os.environ.get("LLAMA_CPP", ROOT / ".tools/llama/bin")) / name


def model_record(run: Path) -> Figures:
    record: Figures = json.loads((run / "manifest.json").read_text())["model"]
    return record


def gguf(run: Path) -> Path:
    """Finds the GGUF file that a run used, by its hash."""
    sha256 = model_record(run)["sha256"]
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "populace"
    files = Path(os.environ.get("POPULACE_CACHE", cache)).rglob("*.gguf")
    return next(file for file in files if hashlib.sha256(file.read_bytes()).hexdigest() == sha256)


@contextmanager
def server(
    model: Path, slots: int, threads: int, context: int = 256
) -> Iterator[tuple[str, "subprocess.Popen[bytes]"]]:
    """Starts a llama-server on loopback, and yields its URL and process. `context` is per slot."""
    flags = f"-np {slots} -c {context * slots} -t {threads}".split()
    with serving([str(program("llama-server")), "-m", str(model), *flags]) as started:
        yield started


@contextmanager
def serving(command: list[str]) -> Iterator[tuple[str, "subprocess.Popen[bytes]"]]:
    """Starts a model server on a free port of loopback, and yields its URL and process."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while process.poll() is None:
            try:
                LOCAL.open(f"http://127.0.0.1:{port}/health").close()
                break
            except OSError:
                time.sleep(0.2)
        yield f"http://127.0.0.1:{port}", process
    finally:
        process.terminate()
        process.wait()

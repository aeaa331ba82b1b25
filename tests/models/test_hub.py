"""Tests downloads against a stand-in for the Hugging Face Hub, which follows `huggingface_hub`."""

import hashlib
import json
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import POND, POPULACE, command
from test_model_families import write as write_gguf

from benchmarks import tiny_model

COMMIT = "c0" * 20
TOKEN = "hf_test"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub = self.server
        has_access = not hub.is_gated or self.headers["Authorization"] == f"Bearer {TOKEN}"
        name = self.path.partition(f"/resolve/{COMMIT}/")[2]
        if not self.path.removeprefix("/api/models").startswith("/some/model/"):
            self.reply(401, b"{}")
        elif "/revision/" in self.path:
            self.reply(200, json.dumps({"id": "some/model", "sha": COMMIT}).encode())
        elif "/tree/" in self.path:
            paths = [path for path in hub.files if "recursive=true" in self.path or "/" not in path]
            self.reply(200, json.dumps([hub.entry(path, has_access) for path in paths]).encode())
        elif not has_access:
            self.reply(401, b"", {"X-Error-Code": "GatedRepo"})
        else:
            entry = hub.entry(name, True)
            headers = {"ETag": f'"{entry.get("lfs", entry)["oid"]}"', "X-Repo-Commit": COMMIT}
            self.reply(200, hub.files[name], headers, name)

    do_HEAD = do_GET

    def reply(self, status, body, headers=None, name=None):
        hub = self.server
        self.send_response(status)
        for header, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(header, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        hub.sent += [name] if name else []
        fault = hub.faults.get(name)
        self.wfile.write({"damage": body[:-1] + b"?", None: body}.get(fault, body[:100]))
        if fault == "stall":
            hub.is_stalled.set()
            self.rfile.read(1)


class Hub(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        checkpoint = tiny_model.write(folder / "checkpoint")
        self.files = {file.name: file.read_bytes() for file in checkpoint.iterdir()}
        self.is_gated = False
        self.faults = {}
        self.sent = []
        self.is_stalled = threading.Event()
        self.environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(folder / "home"),
            "HF_HUB_CACHE": str(folder / "home/hub"),
            "HF_TOKEN": "",
            "POPULACE_CACHE": str(folder / "converted"),
        }
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def entry(self, path, has_access):
        data = self.files[path]
        git_hash = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
        entry = {"type": "file", "path": path, "size": len(data), "oid": git_hash}
        if path.endswith((".gguf", ".safetensors")):
            entry["lfs"] = {"oid": hashlib.sha256(data).hexdigest() if has_access else "*" * 64}
        return entry

    def words(self, model):
        return ["run", POND, "--mind=model", "--agents=2", "--ticks=1", "--model", model]

    def run(self, model="some/model:F16", **environment):
        return command(*self.words(model), cwd=self.folder, **self.environment | environment)


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path) as hub:
        yield hub
        hub.shutdown()


def test_a_download_is_used_again_offline(hub):
    assert "HF_HUB_OFFLINE is set" in hub.run(HF_HUB_OFFLINE="1").stderr and not hub.sent
    assert hub.run().returncode == 0 and sorted(hub.sent) == sorted(hub.files)
    assert hub.run(HF_HUB_OFFLINE="1").returncode == 0 and len(hub.sent) == len(hub.files)
    assert "check the name" in hub.run("some/other").stderr


@pytest.mark.parametrize(
    ("name", "fault", "cause"),
    [
        ("model.safetensors", "damage", "checksum of model.safetensors is wrong"),
        ("config.json", "damage", "checksum of config.json is wrong"),
        ("model.safetensors", "cut", "run again"),
    ],
)
def test_a_bad_download_is_never_used(name, fault, cause, hub):
    hub.faults[name] = fault
    done = hub.run()
    assert done.returncode == 1 and cause in done.stderr, done.stderr
    assert hub.sent.count(name) == (3 if fault == "cut" else 1)
    assert hub.run(f"some/model@{COMMIT}:F16", HF_HUB_OFFLINE="1").returncode == 1
    hub.faults.clear()
    assert hub.run().returncode == 0


def test_a_download_can_be_interrupted(hub):
    hub.faults["model.safetensors"] = "stall"
    line = [POPULACE, *hub.words("some/model:F16")]
    with subprocess.Popen(line, cwd=hub.folder, env=hub.environment) as process:
        assert hub.is_stalled.wait(30)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130
    hub.faults.clear()
    assert hub.run().returncode == 0


def test_a_gated_repository_says_that_it_needs_a_token(hub):
    hub.is_gated = True
    done = hub.run()
    assert done.returncode == 2 and "it is gated, so it needs a token" in done.stderr, done.stderr
    assert hub.run(HF_TOKEN=TOKEN).returncode == 0


@pytest.mark.parametrize(
    "change", [{"model_type": "gemma3"}, {"quantization_config": {"quant_method": "awq"}}]
)
def test_an_unsupported_checkpoint_is_refused_before_its_weights_are_downloaded(change, hub):
    hub.files["config.json"] = json.dumps(json.loads(hub.files["config.json"]) | change).encode()
    done = hub.run()
    assert done.returncode == 2 and "base_model:quantized:some/model" in done.stderr, done.stderr
    assert "config.json" in hub.sent and "model.safetensors" not in hub.sent


def test_only_the_model_is_taken_from_among_side_files_and_subfolders(hub):
    model = write_gguf("window", hub.folder / "model.gguf").read_bytes()
    sides = ["mmproj-Q8_0.gguf", "mtp-m-Q8_0.gguf", "imatrix.gguf", "../m-Q8_0.gguf"]
    hub.files = dict.fromkeys(sides, b"junk") | {"Q8_0/m-Q8_0-00001-of-00001.gguf": model}
    for offline in "01":
        done = hub.run("some/model", HF_HUB_OFFLINE=offline)
        assert done.returncode == 0 and hub.sent == list(hub.files)[-1:], done.stderr

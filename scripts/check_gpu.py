"""Builds populace for a GPU, and compares its scores and texts with the CPU's.

    python3 -m scripts.check_gpu cuda

`vulkan` needs the Vulkan headers, `glslc` and a driver. Debian 12's headers are too old: there,
install conda-forge's `libvulkan-headers` and put its `include` folder on CPLUS_INCLUDE_PATH. It can
be checked with no GPU, on Mesa's software driver:

    apt install libvulkan-dev glslc spirv-headers mesa-vulkan-drivers
    GGML_VK_VISIBLE_DEVICES=0 python3 -m scripts.check_gpu vulkan

ggml uses a software device only if that variable names it. On a real GPU, leave it out.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import tiny_model

ROOT = Path(__file__).resolve().parent.parent
RELEASE = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Each feature has the name that populace prints, and the variables that hide its devices.
FEATURES = {
    "cuda": ("CUDA", {"CUDA_VISIBLE_DEVICES": ""}),
    "vulkan": ("Vulkan", {"GGML_DISABLE_VULKAN": "1"}),
}
# Each type's mean total variation distance from the CPU's scores may be at most this.
TOLERANCE = {"F16": 0.01, "Q8_0": 0.05}
OPTIONS = [" work", " rest", " read", " go for a long walk"]
PROMPTS: list[dict[str, Any]] = [
    {"system": "Life in a small town.", "user": person, "begun": f"{cue}So today I will"}
    for person in ("You are Maya, a nurse.", "You are Omar, a farmer aged 20.", "You are a cook.")
    for cue in ("", "I am too tired to move. ", "I need to earn money. ", "I am curious. ")
]


def build(folder: Path, *features: str) -> Path:
    """Builds the programs and copies them into `folder`, since the next build replaces them."""
    targets = ["--workspace", "--bin=populace", "--example=inspect"]
    flags = [f"--features={feature}" for feature in features]
    subprocess.run(
        ["cargo", "build", "--release", "--locked", *targets, *flags], cwd=ROOT, check=True
    )
    folder.mkdir()
    for program in ("populace", "examples/inspect"):
        shutil.copy(RELEASE / program, folder)
    return folder


def run(*command: object, text: str = "", **variables: str) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    environment = os.environ | variables
    return subprocess.run(
        words, input=text, capture_output=True, text=True, check=True, env=environment
    )


def inspect(programs: Path, model: object, requests: list[Any]) -> list[Any]:
    printed = run(programs / "inspect", model, text=json.dumps(requests) + "\n").stdout
    return list(json.loads(printed))


def shares(result: Any) -> list[float]:
    odds = [math.exp(score) for score in result["logprobs"]]
    return [weight / sum(odds) for weight in odds]


def report(is_good: bool, finding: str) -> bool:
    print("ok" if is_good else "FAILED", finding, flush=True)
    return is_good


def check(feature: str, gpu: Path, cpu: Path, runs: Path) -> list[bool]:
    name, no_devices = FEATURES[feature]
    version = run(gpu / "populace", "--version").stdout.splitlines()[-1]
    checks = [report(f"GPU: {name} on" in version, version)]
    for kind, tolerance in TOLERANCE.items():
        requests = [{**prompt, "options": OPTIONS} for prompt in PROMPTS]
        pairs = list(
            zip(
                *(inspect(programs, f"{MODEL}:{kind}", requests) for programs in (gpu, cpu)),
                strict=True,
            )
        )
        gaps = [abs(x - y) for a, b in pairs for x, y in zip(shares(a), shares(b), strict=True)]
        distance = sum(gaps) / 2 / len(pairs)
        # Equal bits would mean that the CPU did the work.
        checks.append(report(0 < distance <= tolerance, f"{kind}: {distance:.4f} from the CPU"))

    # A software driver is too slow to generate with a real model.
    tiny = tiny_model.write(runs / "tiny")
    requests = [{**prompt, "seed": seed} for seed, prompt in enumerate(PROMPTS * 4)]
    found, expected = (inspect(programs, f"{tiny}:F16", requests) for programs in (gpu, cpu))
    equal = sum(a == b for a, b in zip(found, expected, strict=True))
    # Rounding changes an occasional draw, and with it the rest of a text. A fault changes them all.
    is_close = equal >= 0.75 * len(found)
    checks.append(report(is_close, f"{equal} of {len(found)} texts are the CPU's"))
    flags = "--mind model --agents 2 --ticks 1 --set mind.calibrate=false".split()
    line = ["run", "dictator", *flags, "--model", tiny]
    run(gpu / "populace", *line, "--out", runs / "gpu")
    model = json.loads((runs / "gpu/manifest.json").read_text())["model"]
    checks.append(report(model["weights"] == "F16", f"a run picks {model['weights']}"))
    log = run(gpu / "populace", *line, "--out", runs / "none", **no_devices).stderr
    checks.append(report(f"no {name} device was found" in log, "a run with no device says so"))
    return checks


def main() -> int:
    parser = argparse.ArgumentParser(description="Compares a GPU's scores with the CPU's.")
    parser.add_argument("feature", choices=FEATURES)
    feature = parser.parse_args().feature
    with tempfile.TemporaryDirectory() as scratch:
        gpu = build(Path(scratch, feature), f"sim-cli/{feature}")
        # This build is last, so the usual programs are back in their place.
        cpu = build(Path(scratch, "cpu"))
        return 0 if all(check(feature, gpu, cpu, Path(scratch))) else 1


if __name__ == "__main__":
    sys.exit(main())

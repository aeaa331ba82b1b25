"""Builds the Python package with maturin, and first fetches the tools that llama.cpp needs.

This lets `pip install` work with only Rust and a C++ compiler.
"""

import glob
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin

Settings = Mapping[str, Any] | None

# bindgen looks for libclang in these folders. It cannot use libclang-cpp.
LIBRARIES = [
    "/usr/lib/llvm*/lib",
    "/usr/lib",
    "/usr/lib64",
    "/usr/lib/*-linux-gnu",
    "/usr/local/lib",
]
NAMES = ["libclang.so*", "libclang-[0-9]*.so*"]
# llama.cpp leaves these instruction sets out of a reproducible build.
INSTRUCTIONS = ["SSE42", "AVX", "AVX2", "BMI2", "FMA", "F16C"]


def lacks_libclang() -> bool:
    """Returns whether libclang must be fetched. On macOS it comes with the compiler."""
    found = (glob.glob(f"{folder}/{name}") for folder in LIBRARIES for name in NAMES)
    return sys.platform == "linux" and "LIBCLANG_PATH" not in os.environ and not any(found)


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    lacks = {"cmake": not shutil.which(os.environ.get("CMAKE", "cmake"))}
    lacks["libclang"] = lacks_libclang()
    own = [name for name, is_missing in lacks.items() if is_missing]
    return [*maturin.get_requires_for_build_wheel(config_settings), *own]


def prepare() -> None:
    """Checks for a compiler, and sets the environment variables that the build needs."""
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    if not shutil.which(compiler[0]) or not shutil.which("make"):
        raise SystemExit("building populace needs a C++ compiler and make; install them first")
    if lacks_libclang() and (package := importlib.util.find_spec("clang")) and package.origin:
        os.environ["LIBCLANG_PATH"] = str(Path(package.origin).with_name("native"))
        # This libclang comes without the compiler's own headers, such as stdbool.h.
        headers = subprocess.check_output([*compiler, "-print-file-name=include"], text=True)
        os.environ.setdefault(
            "BINDGEN_EXTRA_CLANG_ARGS", f"-isystem {shlex.quote(headers.strip())}"
        )
    if "SOURCE_DATE_EPOCH" in os.environ and platform.machine() in ("x86_64", "AMD64"):
        for name in INSTRUCTIONS:
            os.environ.setdefault(f"GGML_{name}", "ON")


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    prepare()
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    prepare()
    return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))


get_requires_for_build_editable = get_requires_for_build_wheel
get_requires_for_build_sdist = maturin.get_requires_for_build_sdist
build_sdist = maturin.build_sdist
prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel

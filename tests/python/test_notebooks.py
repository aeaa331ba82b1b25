"""Executes the notebooks on small runs, and the README's from a wheel in a clean environment."""

import os
import re
import subprocess
import sys

import nbformat
import pytest
from conftest import MODEL, ROOT
from nbclient import NotebookClient

SMALL = f"""
AGENTS, TICKS, BUDGET, MODEL = 80, 200, 6000, {MODEL!r}
SETTINGS = {{"mind.speech": 0, "mind.panel": 4}}
"""


def pictures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not any("Warning:" in output.get("text", "") for output in outputs), outputs
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, as_version=4)
    (sizes,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    sizes.source += SMALL
    NotebookClient(notebook, timeout=900).execute(cwd=tmp_path)
    assert pictures(notebook) >= 2


@pytest.mark.alone
def test_the_wheel_alone_runs_the_readmes_five_lines(tmp_path):
    def run(*command, **options):
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    # The wheel is built for this machine alone, as pip would build it.
    local = ["--compatibility", "linux"] if sys.platform == "linux" else []
    run(sys.executable, "-m", "maturin", "build", "--release", *local, "--out", tmp_path, cwd=ROOT)
    run(sys.executable, "-m", "venv", tmp_path / "env")
    programs = tmp_path / "env/bin"
    run(
        programs / "pip",
        "install",
        "--no-compile",
        *tmp_path.glob("*.whl"),
        "nbclient",
        "ipykernel",
    )

    lines = re.search(r"```python\n(.*?)\n```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert len(lines.splitlines()) <= 5
    path = tmp_path / "five.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(lines)]), path)
    ours = ("POPULACE", "PYTHONPATH", "MPLBACKEND")
    clean = {name: value for name, value in os.environ.items() if name not in ours}
    run(programs / "jupyter-execute", "--inplace", path, cwd=tmp_path, env=clean)
    assert pictures(nbformat.read(path, as_version=4)) == 1
    run(programs / "populace", "replay", "runs/town-1", cwd=tmp_path, env=clean)

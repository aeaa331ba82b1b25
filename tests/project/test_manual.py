"""Runs every example in the manual's pages, and checks that they leave nothing out.

A block whose opening line has a file's name is added to that file. `sh fails` must exit with 2.
A plain `text` block is what the commands before it must print.
"""

import json
import re
import subprocess
import sys

import pytest
from conftest import POPULACE, ROOT
from freeze import expression_words

BLOCKS = [
    "worlds",
    "people",
    "ties",
    "peers",
    "places",
    "lives",
    "games",
    "spread",
    "actions",
    "experiments",
    "steering",
    "calibrating",
    "fitting",
]
WORLDS = sorted(f"worlds/{path.stem}" for path in ROOT.glob("docs/worlds/*.md"))
PAGES = [
    "installing",
    "tutorial",
    *BLOCKS,
    "inspecting",
    "screening",
    "python",
    "training",
    "exports",
    "environment",
    *WORLDS,
]
# The smallest model stands in for the default one.
SHELL = f"""set -e
populace() {{
  case "$*" in
    *"--mind rules"*|*--model*) "{POPULACE}" "$@" ;;
    run*|probe*|interview*|voice*|survey*|experiment*|screen*|steer*|calibrate*)
      "{POPULACE}" "$@" --model HuggingFaceTB/SmolLM2-135M-Instruct ;;
    *) "{POPULACE}" "$@" ;;
  esac
}}
python() {{
  small="--model HuggingFaceTB/SmolLM2-135M-Instruct --rows 2"
  case "$2 $3" in
    populace.train*) "{sys.executable}" "$@" $small --rounds 1 --trials 2 --set mind.budget=3000 ;;
    *train) "{sys.executable}" "$@" $small --seeds 2 --test-rows 10 ;;
    *) "{sys.executable}" "$@" ;;
  esac
}}
"""


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


@pytest.mark.parametrize("name", PAGES)
def test_the_examples_run(name, tmp_path, monkeypatch):
    if name in ("training", "exports"):
        # Each adapter would otherwise leave a converted model in the user's own cache.
        monkeypatch.setenv("POPULACE_CACHE", str(tmp_path / "cache"))

    def run(command, status=0):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    printed = None
    blocks = re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)
    assert blocks
    for language, label, text in blocks:
        if language == "sh":
            printed = run(["bash", "-c", SHELL + text], 2 if label == "fails" else 0)
        elif language == "python":
            run([sys.executable, "-c", text])
        elif language == "py":
            # This example needs a cluster, so it is only compiled.
            compile(text, name, "exec")
        elif label.startswith("extends="):
            (tmp_path / "part.toml").write_text(f"format = 1\nextends = '{label[8:]}'\n{text}")
            run([POPULACE, "check", "part.toml", "--agents", "50"])
        elif label:
            with (tmp_path / label).open("a") as file:
                file.write(text)
        else:
            assert language == "text", f"no test runs this:\n{text}"
            assert printed is None or text.strip() in printed
    others = {"questions", "closure", "layoffs", "windfall", "roles", "shares", "fitted-questions"}
    for world in (path for path in tmp_path.glob("*.toml") if path.stem not in others):
        assert "warning" not in run([POPULACE, "check", world, "--ticks", "30"]), world


def test_every_key_is_described_in_the_schema_and_in_the_manual():
    def keys(schema):
        for key, field in schema.get("properties", {}).items():
            yield key, field.get("description")
            yield from keys(field)
        for inner in (schema.get("additionalProperties"), schema.get("items")):
            if isinstance(inner, dict):
                yield from keys(inner)

    found = set(keys(json.loads(subprocess.check_output([POPULACE, "schema"]))))
    code = " ".join(
        re.findall(
            r"`([^`\n]+)`",
            "".join(map(page, [*BLOCKS, "inspecting", "environment", "minds", "extending"])),
        )
    )
    assert len(found) > 150 and [key for key, description in found if not description] == []
    written_by_runs = {"of", "similarities"}
    assert {key for key, _ in found} - written_by_runs - set(re.findall(r"\w+", code)) == set()


def test_every_function_effect_and_field_is_in_the_manual():
    # The search of the source also finds these words of error messages.
    names = set(expression_words()) - {"account", "function", "person", "stock", "work"}
    manual = "".join(map(page, BLOCKS))
    assert {"clamp", "share", "marry", "job.rank", "network.core"} < names
    assert [name for name in names if not re.search(rf'[`".]{name}[`(]', manual)] == []


def test_every_link_between_pages_leads_somewhere():
    def anchors(path):
        titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / (file or path.name)
            assert target.exists() and (not anchor or anchor in anchors(target)), (path, file)

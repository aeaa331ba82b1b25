"""Compares prompts with transformers' rendering, for every chat template that TRL ships."""

import datetime
import json
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import POPULACE
from jinja2 import TemplateError
from transformers.utils import chat_template_utils

from benchmarks import tiny_model

FOLDER = Path(find_spec("trl").origin).parent / "chat_templates"
# These are TRL's own variants, and templates for images that take no plain text.
LEFT_OUT = re.compile(r"_training$|^(idefics|llava|smolvlm$)")
TEMPLATES = {
    file.stem: file.read_text() for file in FOLDER.glob("*.jinja") if not LEFT_OUT.search(file.stem)
}
VARIABLES = {
    "eos_token": tiny_model.SPECIAL[1],
    "bos_token": tiny_model.SPECIAL[0],
    "enable_thinking": False,
    "thinking": False,
    "date_string": "01 Jan 2025",
}
# For each way in which transformers' text can end before the answer, this is what must follow.
CLOSINGS = {
    "<think>\n": "\n</think>\n\n",
    "<think>": "</think>",
    "<|start|>assistant": ("<|channel|>final<|message|>", " to=user<|message|>"),
    "<|message_model|>": "<|content_text|>",
}
SYSTEM = "Life in a small town."
USER = "What will you do?"


@pytest.fixture(autouse=True)
def fixed_date(monkeypatch):
    clock = SimpleNamespace(now=lambda: datetime.datetime(2025, 1, 1))
    monkeypatch.setattr(chat_template_utils, "datetime", clock)


def rendered(template, **turns):
    chat = [{"role": role, "content": text} for role, text in turns.items()]
    try:
        [text], _ = chat_template_utils.render_jinja_template(
            [chat], chat_template=template, add_generation_prompt=True, **VARIABLES
        )
    except TemplateError:
        return None
    return text if all(own in text for own in turns.values()) else None


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tiny_model.write(tmp_path_factory.mktemp("templates") / "model")
    tokens = {name: VARIABLES[name] for name in ("bos_token", "eos_token")}
    (folder / "tokenizer_config.json").write_text(json.dumps(tokens))
    config = json.loads((folder / "config.json").read_text()) | {"max_position_embeddings": 4096}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def prompts(checkpoint, template, systems):
    (checkpoint / "chat_template.jinja").write_text(template)
    requests = [{"system": own, "user": USER, "begun": "I", "options": [" go"]} for own in systems]
    done = subprocess.run(
        [POPULACE.parent / "examples/inspect", f"{checkpoint}:F16"],
        input=json.dumps(requests),
        env={"POPULACE_CACHE": str(checkpoint.parent / "cache")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return [result["text"] for result in json.loads(done.stdout)]


@pytest.mark.parametrize("name", sorted(TEMPLATES))
def test_a_prompt_is_transformers_own_with_any_thought_closed(name, checkpoint):
    template = TEMPLATES[name]
    alone = rendered(template, user=USER)
    # A template that has no system turn gets that text in the user's.
    joined = rendered(template, user=f"{SYSTEM}\n\n{USER}")
    expected = [alone, rendered(template, system=SYSTEM, user=USER) or joined]
    for prompt, start in zip(prompts(checkpoint, template, ["", SYSTEM]), expected, strict=True):
        closing = next((own for end, own in CLOSINGS.items() if start.endswith(end)), "")
        closings = closing if isinstance(closing, tuple) else (closing,)
        assert prompt in [f"{start}{own}I" for own in closings]


def test_the_templates_include_each_hard_kind():
    texts = [rendered(template, user=USER) or "" for template in TEMPLATES.values()]
    assert len(set(texts)) > 30
    assert all(any(text.endswith(ending) for text in texts) for ending in CLOSINGS)
    for feature in (r"\{%-? break", "tools is not none", "strftime_now"):
        assert any(re.search(feature, template) for template in TEMPLATES.values()), feature

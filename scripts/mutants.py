"""Breaks important behaviours on purpose, one at a time, and names a test that notices each.

    .tools/python/bin/python scripts/mutants.py [NAME...]

It builds a copy of the tracked files once, with every fault behind a switch. The released runs,
which would notice nearly anything, have no part in it.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
CARGO = ["cargo", "test", "--release", "--locked", "--workspace"]
SWITCH = (
    "({static IS_ON: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| "
    'std::env::var("MUTANT").is_ok_and(|name| name == "NAME")); *IS_ON})'
)


class Mutant(NamedTuple):
    file: str
    old: str
    # `ON` is the switch, and `OLD` the text above.
    new: str
    # Filters for cargo, or a file for pytest.
    tests: str


MUTANTS = {
    "calibration keeps the model's bias": Mutant(
        "sim-agents/src/calibration.rs",
        "f64::from(case.scores[option]) / kind.temperature",
        "if ON { 0.0 } else { OLD }",
        "model_and_hybrid::",
    ),
    "calibration ignores base rates": Mutant(
        "sim-agents/src/calibration.rs",
        "kind.options[option].base / total",
        "if ON { 1.0 / legal.iter().count() as f64 } else { OLD }",
        "model_and_hybrid::",
    ),
    "a payment makes money": Mutant(
        "sim-worlds/src/mechanisms/ledger/payments.rs",
        "*self.balance(to) += amount.0",
        "OLD + i64::from(ON)",
        "pays",
    ),
    "an agent pays more than it has": Mutant(
        "sim-worlds/src/mechanisms/ledger/payments.rs",
        "amount.0.min(funds)",
        "if ON { amount.0 } else { OLD }",
        "pays",
    ),
    "the manifest is written before the parts": Mutant(
        "sim-data/src/run/folder.rs",
        "self.publish(None)?;\n        self.manifest.write",
        "if ON { self.manifest.write(&self.path)?; } OLD",
        "tests/runs/test_faults.py",
    ),
    "a file is renamed before it is synced": Mutant(
        "sim-data/src/disk/held_folder.rs",
        "file.sync().map(|()| file)",
        "if ON { Ok(file) } else { OLD }",
        "tests/runs/test_faults.py",
    ),
    "a prompt has the other person's memories": Mutant(
        "sim-worlds/src/decision/observation.rs",
        "society.recall(agent, &query, recall)",
        "if ON && let Some(other) = situation.other "
        "{ society.recall(other, &RecallQuery { about: Some(agent), ..query }, recall) } "
        "else { OLD }",
        "prompt",
    ),
    "a user's text becomes control tokens": Mutant(
        "sim-llm/src/local/llama/tokenizer.rs",
        "match segment {",
        "match (match segment { PromptSegment::Text(text) if ON => PromptSegment::Markup(text), "
        "other => other }) {",
        "real_model::",
    ),
    "the student sees an audit before it is marked": Mutant(
        "sim-agents/src/distill/decision_batch.rs",
        "if purpose == CallPurpose::Audit {",
        "if ON && !self.context.settings.frozen { let example = question_model.example("
        "student_state, vectors, &prompt_builder, question.agent, &question.situations[0]); "
        "student_state.learn(&example, &scores[0]) } OLD",
        "model_and_hybrid::",
    ),
    "a frozen student learns": Mutant(
        "sim-agents/src/distill/decision_batch.rs",
        "if !self.context.settings.frozen",
        "OLD || ON",
        "model_and_hybrid:: student",
    ),
    "the budget is overspent": Mutant(
        "sim-agents/src/client/mod.rs", "if cost(trial)? <= limit", "OLD << u32::from(ON)", "budget"
    ),
    "the rules stand in for a failed model": Mutant(
        "sim-agents/src/minds/router.rs",
        "return answer(*mind, round, asked)",
        "return answer(*mind, round.part(None), asked)"
        ".or_else(|error| if ON { fallback(round) } else { Err(error) })",
        "model_and_hybrid:: resume::",
    ),
    "low ids win conflicts": Mutant(
        "sim-worlds/src/runtime/eval_context.rs", "if !is_contested", "OLD || ON", "scarce"
    ),
    "checksums are not checked": Mutant(
        "sim-data/src/disk/checksum.rs",
        "writer.check(&path, record)\n}",
        "if ON { return Ok(()) } OLD",
        "damage",
    ),
    "the digest misses a column": Mutant(
        "sim-data/src/tables/chunks.rs",
        "0..self.0[0].num_columns()",
        "OLD - usize::from(ON)",
        "digest",
    ),
    "a snapshot forgets when ties were touched": Mutant(
        "sim-core/src/components/ties.rs",
        "(AgentId(other), Tie {",
        "let touched = if ON { 0 } else { touched }; OLD",
        "built_in:: resume::",
    ),
    "an episode is in both splits": Mutant(
        "sim-training/src/credit/backward_pass.rs",
        "if turn.episode.is_some_and",
        "if !ON && turn.episode.is_some_and",
        "export::",
    ),
    "a stored run gets the user's key": Mutant(
        "sim-runner/src/minds/models.rs",
        "if !mind.is_model_from_flag",
        "OLD && !ON",
        "tests/models/test_servers.py -k key",
    ),
}


def plant(copy: Path) -> None:
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    # `scripts/setup` may have put an untracked file there.
    shutil.copytree(ROOT / ".cargo", copy / ".cargo", dirs_exist_ok=True)
    for name, (file, old, new, _) in MUTANTS.items():
        text = (copy / file).read_text()
        if text.count(old) != 1:
            raise SystemExit(f"{file} no longer has the one place for `{name}`")
        new = re.sub(r"\bON\b", SWITCH.replace("NAME", name), new).replace("OLD", old)
        (copy / file).write_text(text.replace(old, new))
    for root in copy.glob("sim-*/src/lib.rs"):
        root.write_text("#![allow(unused_parens)]\n" + root.read_text())


def failures(name: str, copy: Path) -> list[str]:
    tests = MUTANTS[name].tests.split()
    is_python = tests[0].endswith(".py")
    line = [sys.executable, "-m", "pytest", "-xq"] if is_python else [*CARGO, "--tests", "--"]
    switched = os.environ | {"MUTANT": name}
    done = subprocess.run([*line, *tests], cwd=copy, env=switched, capture_output=True, text=True)
    return [
        "".join(groups)
        for groups in re.findall(r"(?m)^test (\S+) ... FAILED|^FAILED (\S+)", done.stdout)
    ]


def main() -> None:
    # The copy shares the compiled libraries, llama.cpp among them.
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
    os.environ.update(CARGO_TARGET_DIR=str(target), POPULACE=str(target / "release/populace"))
    survivors = 0
    with tempfile.TemporaryDirectory() as folder:
        plant(copy := Path(folder))
        try:
            subprocess.run([*CARGO, "--no-run"], cwd=copy, check=True)
            for name in sys.argv[1:] or MUTANTS:
                found = failures(name, copy)
                survivors += not found
                print(f"{name}: {found[0] if found else 'NO TEST FAILS'}", flush=True)
        finally:
            # Cargo could take what was built for the real thing.
            crates = [f"--package={crate.name}" for crate in ROOT.glob("sim-*")]
            subprocess.run(["cargo", "clean", "--release", *crates], cwd=ROOT, check=True)
    raise SystemExit(survivors > 0)


if __name__ == "__main__":
    main()

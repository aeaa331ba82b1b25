"""Defines the settings of a training loop. Each is also a flag of its command."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from populace._binary import BadInput
from populace._files import replacing

# No training round reaches this seed, so models are evaluated on people that they have not seen.
FIRST_EVALUATION_SEED = 10**13
MAX_ROUNDS = 1000
METHODS = ("sft", "dpo", "grpo")


def setting(default: object, kind: type, help: str, low: float = 1, high: float = 10**9) -> Any:
    """Declares a numeric setting, with its help text and its allowed range."""
    return field(default=default, metadata={"type": kind, "help": help, "range": (low, high)})


def check_ranges(settings: Any) -> None:
    """Fails unless each numeric field of a dataclass is in the range that `setting` gave it."""
    for name, spec in settings.__dataclass_fields__.items():
        if spec.metadata and (value := getattr(settings, name)) is not None:
            low, high = spec.metadata["range"]
            kind = spec.metadata["type"]
            if not (isinstance(value, kind | int) and low <= value <= high):
                noun = "a whole number" if kind is int else "a number"
                raise BadInput(f"`{name}` must be {noun} from {low} to {high}, not {value!r}")


@dataclass(frozen=True)
class Settings:
    """The settings of a training loop.

    `model` is a Hugging Face repository or folder. `set` and `reward` are dictionaries. `method` is
    `sft`, `dpo` or `grpo`, and `report_to` is `tensorboard` or `wandb`.
    """

    world: str
    model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    set: Mapping[str, object] = field(default_factory=dict)
    reward: Mapping[str, float] = field(default_factory=dict)
    rounds: int = setting(2, int, "how often to simulate, select and fine-tune", 1, MAX_ROUNDS)
    agents: int | None = setting(None, int, "the population (default: the world's)")
    ticks: int | None = setting(None, int, "the length of each run (default: the world's)")
    players: int | None = setting(
        None, int, "how many the model answers in a round; the rules have the rest (default: all)"
    )
    top: float = setting(0.25, float, "for sft, the share of each period that is selected", 1e-6, 1)
    rows: int = setting(256, int, "the most rows to train on in a round")
    exit_reward: float | None = setting(
        None, float, "for dying or leaving (default: as in `populace export`)", -1e12, 1e12
    )
    epochs: float = setting(1, float, "passes over a round's rows", 1e-6)
    learning_rate: float = setting(5e-4, float, "AdamW's", 1e-12, 1)
    batch: int = setting(4, int, "the rows in a step")
    rank: int = setting(8, int, "LoRA's", 1, 4096)
    scored: int | None = setting(
        None, int, "how many the model answers in an evaluation (default: a quarter)"
    )
    trials: int = setting(5, int, "the fresh seeds that each model is evaluated on", 2)
    seed: int = setting(1, int, "for the rounds' runs and for training", 0)
    by_situation: bool = False
    control: bool = False
    method: str | None = None
    beta: float = setting(
        0.5, float, "for dpo and grpo, how close a round stays to the last model", 1e-6, 100
    )
    reward_model: str | None = None
    report_to: str | None = None

    def __post_init__(self) -> None:
        check_ranges(self)
        if self.method not in (None, *METHODS):
            raise BadInput(f"`method` must be one of {', '.join(METHODS)}, not {self.method!r}")

    def _selects(self) -> bool:
        """Returns whether the settings say how to select rows, which only SFT does."""
        return self.by_situation or self.top != Settings.top

    def _check_method(self) -> None:
        """Fails if a setting was changed that has no effect with the method."""
        uses = {
            "top": ["sft"],
            "by_situation": ["sft"],
            "beta": ["dpo", "grpo"],
            "reward_model": ["grpo"],
        }
        for name, methods in uses.items():
            if self.method not in methods and getattr(self, name) != getattr(Settings, name):
                raise BadInput(
                    f"`{name}` needs the method {' or '.join(methods)}, not {self.method}"
                )
        if self.reward_model and self.control:
            raise BadInput("a reward model has no labels to shuffle, so it can have no `control`")

    def _claim(self, out: Path, checksums: list[str]) -> None:
        """Writes the settings to `out`.

        Fails unless `out` is new, is empty, or was begun with these settings and this world.
        """
        path = out / "settings.json"
        own = json.loads(json.dumps(asdict(self), default=str))
        own["world"] = checksums
        try:
            if out.exists() and any(out.iterdir()):
                begun = json.loads(path.read_bytes())
                fixed = own.keys() - {"rounds", "trials", "report_to"}
                changed = [key for key in fixed if own[key] != begun.get(key)]
                if changed:
                    raise BadInput(
                        f"{out} was begun with another `{min(changed)}`; choose another --out"
                    )
            out.mkdir(parents=True, exist_ok=True)
            with replacing(path) as unfinished:
                unfinished.write_text(json.dumps(own, indent=2) + "\n")
        except BadInput:
            raise
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise BadInput(
                f"{out} is not new, empty or an earlier loop's folder: {error}"
            ) from None

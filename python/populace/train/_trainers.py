"""Has what every TRL trainer here needs: its libraries, its model and its common settings."""

import importlib.util
import os
from pathlib import Path
from typing import Any

from populace._binary import BadInput, PopulaceError

# Each of these names a service that a trainer can report to, and is also its library's name.
TRACKERS = ("tensorboard", "wandb")


def check(model: str, report_to: str | None) -> None:
    """Checks that the model can be trained, before any time is spent on simulation."""
    if missing := [name for name in ("torch", "trl", "peft") if not importlib.util.find_spec(name)]:
        raise PopulaceError(f"training needs {missing[0]}; install populace with its `train` extra")
    if report_to not in (None, *TRACKERS):
        raise BadInput(f"`report_to` must be {' or '.join(TRACKERS)}, not {report_to!r}")
    if report_to and not importlib.util.find_spec(report_to):
        raise PopulaceError(f"reporting to {report_to} needs `pip install {report_to}`")
    from transformers import AutoConfig

    try:
        if Path(model, "adapter_config.json").exists():
            raise ValueError("it is an adapter; merge it into its base first")
        AutoConfig.from_pretrained(model)
    except (OSError, ValueError) as error:
        message = f"`{model}` must be a Hugging Face repository or folder to be trained: {error}"
        raise BadInput(message) from None


def model_reference(model: str) -> str:
    """Makes a folder's path absolute, since an adapter stores it and must work from anywhere."""
    model = os.path.expanduser(model)
    return os.path.abspath(model) if os.path.isdir(model) else model


def weight_type() -> Any:
    """Returns bfloat16 where the hardware computes in it, which is several times faster."""
    import torch

    if torch.cuda.is_available():
        is_native = torch.cuda.is_bf16_supported()
    else:
        is_native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if is_native else torch.float32


def lora(rank: int, task: str) -> Any:
    import peft

    return peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type=task)


def common_settings(
    scratch: str, logs: Path, report_to: str | None, seed: int, progress: bool
) -> dict[str, Any]:
    """Seeds the libraries, and returns the settings that all trainers share.

    A tracker writes its files under `logs`, and names the training after that folder.
    """
    import torch
    import transformers

    transformers.set_seed(seed % 2**32)
    has_gpu = torch.cuda.is_available()
    if report_to:
        os.environ.update(TENSORBOARD_LOGGING_DIR=str(logs / "tensorboard"), WANDB_DIR=str(logs))
        os.environ.setdefault("WANDB_PROJECT", "populace")
    return {
        "output_dir": scratch,
        "seed": seed % 2**32,
        "bf16": weight_type() == torch.bfloat16,
        "use_cpu": not has_gpu,
        "activation_checkpointing": has_gpu,
        "save_strategy": "no",
        "logging_strategy": "steps" if report_to else "no",
        "logging_steps": 1,
        "report_to": report_to or "none",
        "run_name": logs.name,
        "disable_tqdm": not progress,
    }


def drop_end_tokens(trainer: Any) -> None:
    """Removes the end token that TRL puts after both options of a pair.

    A model could otherwise learn to tell them apart by that token, which populace never scores.
    """
    trainer.train_dataset = trainer.train_dataset.map(
        lambda row: {name: row[name][:-1] for name in ("chosen_ids", "rejected_ids")}
    )


def fit(trainer: Any) -> None:
    """Runs a trainer. Its steps go to its tracker, if it has one, and are not printed."""
    import transformers

    trainer.remove_callback(transformers.PrinterCallback)
    try:
        trainer.train()
    finally:
        if "wandb" in trainer.args.report_to:
            importlib.import_module("wandb").finish()

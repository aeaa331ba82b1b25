"""Has what every TRL trainer here needs: its libraries, its model and its common settings."""

import importlib.util
import os
from pathlib import Path
from typing import Any

import polars as pl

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


def batches(rows: int, sequences_a_row: int = 1) -> dict[str, int]:
    """Returns the settings for steps of this many rows.

    A CPU takes them one at a time, which spends nothing on padding and is twice as fast.
    """
    import torch

    together = rows if torch.cuda.is_available() else 1
    return {
        "per_device_train_batch_size": together * sequences_a_row,
        "gradient_accumulation_steps": rows // together,
    }


def dataset(rows: pl.DataFrame) -> Any:
    import datasets

    return datasets.Dataset.from_polars(rows)


def without_end_tokens(trainer: Any) -> Any:
    """Returns a kind of trainer for pairs that puts no end token after their options.

    A model could otherwise learn to tell them apart by that token, which populace never scores.
    """

    class Trainer(trainer):  # type: ignore[misc]
        def _prepare_dataset(self, *arguments: Any) -> Any:
            names = ("chosen_ids", "rejected_ids")
            prepared = super()._prepare_dataset(*arguments)
            return prepared.map(lambda row: {name: row[name][:-1] for name in names})

    return Trainer


def fit(trainer: Any) -> None:
    """Runs a trainer. Its steps go to its tracker, if it has one, and are not printed."""
    import transformers

    trainer.remove_callback(transformers.PrinterCallback)
    try:
        trainer.train()
    finally:
        if "wandb" in trainer.args.report_to:
            importlib.import_module("wandb").finish()

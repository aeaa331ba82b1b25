"""Fine-tunes a model for one round, with TRL and peft."""

import importlib.util
import tempfile
from pathlib import Path

from populace._binary import BadInput, PopulaceError
from populace.train._settings import Settings


def check(model: str) -> None:
    """Checks that the model can be trained, before any time is spent on simulation."""
    if missing := [name for name in ("torch", "trl", "peft") if not importlib.util.find_spec(name)]:
        raise PopulaceError(f"training needs {missing[0]}; install populace with its `train` extra")
    from transformers import AutoConfig

    try:
        if Path(model, "adapter_config.json").exists():
            raise ValueError("it is an adapter; merge it into its base first")
        AutoConfig.from_pretrained(model)
    except (OSError, ValueError) as error:
        message = f"`{model}` must be a Hugging Face repository or folder to be trained: {error}"
        raise BadInput(message) from None


def tune(
    settings: Settings, adapter: Path | None, data: Path, out: Path, seed: int, progress: bool
) -> None:
    """Trains `adapter`, or else a new one, on a dataset. `out` appears only when complete."""
    import datasets
    import peft
    import torch
    import transformers
    import trl

    transformers.set_seed(seed % 2**32)
    has_gpu = torch.cuda.is_available()
    is_half = has_gpu and torch.cuda.is_bf16_supported()
    model = transformers.AutoModelForCausalLM.from_pretrained(
        settings.model, dtype=torch.bfloat16 if is_half else torch.float32
    )
    lora = peft.LoraConfig(
        r=settings.rank,
        lora_alpha=2 * settings.rank,
        target_modules="all-linear",
        task_type="CAUSAL_LM",
    )
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".unfinished") as folder:
        config = trl.SFTConfig(
            output_dir=folder,
            num_train_epochs=settings.epochs,
            learning_rate=settings.learning_rate,
            per_device_train_batch_size=settings.batch,
            max_length=None,
            seed=seed % 2**32,
            bf16=is_half,
            use_cpu=not has_gpu,
            activation_checkpointing=has_gpu,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=not progress,
        )
        trainer = trl.SFTTrainer(
            model=peft.PeftModel.from_pretrained(model, adapter, is_trainable=True)
            if adapter
            else peft.get_peft_model(model, lora),
            args=config,
            train_dataset=datasets.Dataset.from_parquet(
                str(data / "train.parquet"), cache_dir=folder
            ),
        )
        trainer.train()
        trainer.model.save_pretrained(Path(folder, "adapter"))
        Path(folder, "adapter").rename(out)

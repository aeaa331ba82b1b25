"""Fine-tunes a model for one round, with TRL and peft."""

import os
import tempfile
from pathlib import Path
from typing import Any

import polars as pl

from populace import rewards
from populace.train import _trainers
from populace.train._settings import Settings

# GRPO compares this many answers to each prompt.
GENERATIONS = 4


def tune(
    settings: Settings, adapter: Path | None, rows: pl.DataFrame, out: Path, seed: int, progress: bool
) -> None:
    """Trains `adapter`, or else a new one, on `rows`. `out` appears only when complete."""
    import datasets
    import peft
    import transformers
    import trl

    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".unfinished") as folder:
        common = _trainers.common_settings(folder, out.parent, settings.report_to, seed, progress)
        common.update(num_train_epochs=settings.epochs, learning_rate=settings.learning_rate)
        model = transformers.AutoModelForCausalLM.from_pretrained(
            settings.model, dtype=_trainers.weight_type()
        )
        if adapter:
            model = peft.PeftModel.from_pretrained(model, adapter, is_trainable=True)
        else:
            model = peft.get_peft_model(model, _trainers.lora(settings.rank, "CAUSAL_LM"))
        given = {"model": model, "train_dataset": datasets.Dataset.from_polars(rows)}
        whole_rows = {"per_device_train_batch_size": settings.batch, "max_length": None}
        if settings.method == "sft":
            trainer = trl.SFTTrainer(args=trl.SFTConfig(**common, **whole_rows), **given)
        elif settings.method == "dpo":
            config = trl.DPOConfig(beta=settings.beta, **common, **whole_rows)
            trainer = trl.DPOTrainer(args=config, **given)
            _trainers.drop_end_tokens(trainer)
        else:
            os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
            config = trl.GRPOConfig(
                num_generations=GENERATIONS,
                per_device_train_batch_size=GENERATIONS * settings.batch,
                # Scaling each prompt's rewards would make a trifle count as much as a crisis.
                scale_rewards="batch",
                **common,
            )
            trainer = trl.GRPOTrainer(
                args=config,
                reward_funcs=settings.reward_model or rewards.payoff,
                rollout_func=OptionSampler(rows),
                **given,
            )
        _trainers.fit(trainer)
        trainer.model.save_pretrained(Path(folder, "adapter"), selected_adapters=["default"])
        Path(folder, "adapter").rename(out)


class OptionSampler:
    """Answers GRPO's prompts with their own options, drawn by the model's odds for them.

    Left to write freely, a small model seldom names an option, and would learn only to do that.
    """

    def __init__(self, rows: pl.DataFrame) -> None:
        self.texts: dict[str, list[str]] = dict(rows.select("prompt", "texts").iter_rows())

    def __call__(self, prompts: list[str], trainer: Any) -> dict[str, Any]:
        import torch

        tokenizer = trainer.processing_class
        choices = {}
        for prompt in dict.fromkeys(prompts):
            tokens = tokenizer.encode(prompt)
            options = tokenizer(self.texts[prompt], add_special_tokens=False)["input_ids"]
            with torch.no_grad():
                given = torch.tensor([tokens], device=trainer.model.device)
                logits = trainer.model(given, logits_to_keep=1).logits[0, -1].float()
            # An option's first token stands for it, so that one pass scores them all.
            choices[prompt] = tokens, options, logits[[option[0] for option in options]].softmax(0)
        drawn = [choices[prompt] for prompt in prompts]
        return {
            "prompt_ids": [tokens for tokens, _, _ in drawn],
            "completion_ids": [options[odds.multinomial(1).item()] for _, options, odds in drawn],
            "logprobs": None,
        }

"""Sets up TRL's trainer for each of the loop's methods."""

import os
from typing import Any

import polars as pl

from populace import rewards
from populace.train import _trainers
from populace.train._settings import Settings

# GRPO compares this many answers to each prompt.
GENERATIONS = 4


def sft(settings: Settings, model: Any, rows: pl.DataFrame, common: dict[str, Any]) -> Any:
    import trl

    if "rejected" in rows:
        return contrastive_sft(settings, model, rows, common)
    config = trl.SFTConfig(max_length=None, **_trainers.batches(settings.batch), **common)
    return trl.SFTTrainer(model=model, args=config, train_dataset=_trainers.dataset(rows))


def contrastive_sft(
    settings: Settings, model: Any, rows: pl.DataFrame, common: dict[str, Any]
) -> Any:
    """Learns how the selected choices differ from the odds that they were drawn from.

    Plain SFT would spend a few hundred rows on learning the odds themselves, and its errors would
    drown the selection. So each choice is told apart from another draw, by noise-contrastive
    estimation. With a beta of 1, that is DPO's usual loss.
    """
    import trl

    config = trl.DPOConfig(beta=1, **pair_settings(settings), **common)
    dataset = _trainers.dataset(rows.select("prompt", "rejected", chosen="completion"))
    trainer = _trainers.without_end_tokens(trl.DPOTrainer)
    return trainer(model=model, args=config, train_dataset=dataset)


def pair_settings(settings: Settings) -> dict[str, Any]:
    """Returns the settings for a `DPOTrainer` whose reference is the round's first model."""
    reference = {"precompute_ref_log_probs": True, "precompute_ref_batch_size": 2}
    return {"max_length": None, **reference, **_trainers.batches(settings.batch)}


def dpo(settings: Settings, model: Any, rows: pl.DataFrame, common: dict[str, Any]) -> Any:
    """Moves each option's log-probability by an amount in proportion to its advantage.

    DPO's usual loss pushes a pair apart without end, whatever its gap. In the town it teaches a
    model to socialise every day, even when it is broke or exhausted.
    """
    import trl

    # With so large a beta, this loss is the squared distance from the reference's
    # log-probabilities. Moving those then sets each row's targets.
    config = trl.DPOConfig(loss_type="sppo_hard", beta=1e9, **pair_settings(settings), **common)
    names = ("chosen", "rejected")
    step = settings.beta * pl.col("gap").mean()
    # Payoffs from the log are advantages already, and those of rollouts are returns.
    centre = pl.when(pl.col("rollouts") > 0).then(pl.col("payoffs").list.mean()).otherwise(0)
    moves = {f"{name}_move": (pl.col(f"{name}_payoff") - centre) / step for name in names}
    dataset = _trainers.dataset(rows.select("prompt", *names, **moves))
    trainer = _trainers.without_end_tokens(trl.DPOTrainer)(
        model=model, args=config, train_dataset=dataset
    )
    trainer.train_dataset = trainer.train_dataset.map(
        lambda row: {
            f"ref_{name}_logps": row[f"ref_{name}_logps"] + row[f"{name}_move"] for name in names
        }
    )
    return trainer


def grpo(settings: Settings, model: Any, rows: pl.DataFrame, common: dict[str, Any]) -> Any:
    import trl

    # The sampler is given a prompt alone, so that must tell which options are open.
    options = pl.col("texts").list.join("\n")
    rows = rows.filter(options == options.first().over("prompt"))
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    config = trl.GRPOConfig(
        num_generations=GENERATIONS,
        # Scaling each prompt's rewards would make a trifle count as much as a crisis.
        scale_rewards="batch",
        # This penalty for leaving the last model keeps it from giving one answer to everything.
        beta=settings.beta,
        **_trainers.batches(min(settings.batch, len(rows)), GENERATIONS),
        **common,
    )
    return trl.GRPOTrainer(
        model=model,
        args=config,
        train_dataset=_trainers.dataset(rows.select("prompt", "texts", "payoffs")),
        reward_funcs=settings.reward_model or rewards.payoff,
        rollout_func=OptionSampler(rows),
    )


TRAINERS = {"sft": sft, "dpo": dpo, "grpo": grpo}


class OptionSampler:
    """Answers GRPO's prompts with their own options, drawn by what the adapter has learned.

    Left to write freely, a small model seldom names an option, and would learn only to do that. Its
    own odds would not do either: until they are calibrated, they all but rule out some options.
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
            given = torch.tensor([tokens], device=trainer.model.device)
            with torch.no_grad():
                tuned = trainer.model(given, logits_to_keep=1).logits[0, -1].float()
                with trainer.model.disable_adapter():
                    learned = tuned - trainer.model(given, logits_to_keep=1).logits[0, -1]
            # An option's first token stands for it, so that one pass scores them all.
            choices[prompt] = tokens, options, learned[[ids[0] for ids in options]].softmax(0)
        drawn = [choices[prompt] for prompt in prompts]
        return {
            "prompt_ids": [tokens for tokens, _, _ in drawn],
            "completion_ids": [options[odds.multinomial(1).item()] for _, options, odds in drawn],
            "logprobs": None,
        }

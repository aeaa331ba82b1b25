"""Trains a reward model on a run's pairs, and tests it on agents and seeds that it has not seen."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from populace._binary import BadInput, log
from populace._export import export
from populace._run import Run, run
from populace._tables import StrPath
from populace.reward_model._scoring import FORMAT_KEY, score_texts
from populace.train import _trainers
from populace.train._rows import decisions_to_export, share_in_games, weighted_sample
from populace.train._scoring import margin
from populace.train._settings import FIRST_EVALUATION_SEED, check_ranges, setting

PAIR = ["chosen", "rejected"]
# This is the weight of a pair whose order never changes. A contested one has up to 0.5 more.
UNCONTESTED_WEIGHT = 0.15


@dataclass(frozen=True)
class Settings:
    """The settings of a reward model's training. `model` is a Hugging Face repository or folder."""

    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    reward: Mapping[str, float] = field(default_factory=dict)
    rows: int = setting(1500, int, "the most pairs to train on")
    test_rows: int = setting(500, int, "the most pairs in each test")
    seeds: int = setting(10, int, "how many fresh seeds of the first run's world to test on", 2)
    epochs: float = setting(1, float, "passes over the pairs", 1e-6)
    learning_rate: float = setting(5e-4, float, "AdamW's", 1e-12, 1)
    batch: int = setting(8, int, "the pairs in a step")
    rank: int = setting(16, int, "LoRA's", 1, 4096)
    seed: int = setting(1, int, "for drawing the pairs and for training", 0)
    report_to: str | None = None

    def __post_init__(self) -> None:
        check_ranges(self)


def train(
    runs: StrPath | Run | Sequence[StrPath | Run],
    out: StrPath,
    settings: Settings | None = None,
    *,
    progress: bool = True,
) -> dict[str, Any]:
    """Trains a reward model on `runs`, saves it in the folder `out`, and returns its accuracy."""
    settings = settings or Settings()
    base = _trainers.model_reference(settings.model)
    _trainers.check(base, settings.report_to)
    given = [runs] if isinstance(runs, str | os.PathLike | Run) else runs
    opened = [each if isinstance(each, Run) else Run(each) for each in given]
    out = Path(out).expanduser().absolute()
    try:
        if out.exists() and any(out.iterdir()):
            raise BadInput(f"{out} already exists and is not an empty folder; choose another --out")
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write to {out}: {error.strerror}") from None

    with tempfile.TemporaryDirectory(dir=out, prefix=".unfinished") as scratch:
        pairs, own_test = exported_pairs(opened, Path(scratch, "data"), base, settings, progress)
        if not pairs.select(contested().max()).item():
            log.warning(
                "warning: the same option wins each pair in every situation, so no model can beat "
                "the name-only rule; a larger run may show more"
            )
        tests = [own_test]
        for number in range(settings.seeds):
            log.info("simulating fresh seed %d of %d", number + 1, settings.seeds)
            fresh = rerun(opened[0], Path(scratch, f"run-{number}"), number, progress)
            folder = Path(scratch, f"data-{number}")
            tests.append(pl.concat(exported_pairs([fresh], folder, base, settings, progress)))
        rows = weighted_sample(pairs, training_weight(), settings.rows, settings.seed)
        log.info("training on %d pairs", len(rows))
        model, tokenizer = fit(rows, base, scratch, out, settings, progress)
        model.save_pretrained(Path(scratch, "model"))
        tokenizer.save_pretrained(Path(scratch, "model"))
        for file in Path(scratch, "model").iterdir():
            file.rename(out / file.name)

    log.info("testing")
    tests = [sample(test, settings.test_rows, settings.seed) for test in tests]
    agents, *seeds = [judged(test, pairs, model, tokenizer, progress) for test in tests]
    results = {
        "out": str(out),
        "rows": len(rows),
        "held_out_agents": accuracy(agents, "agent"),
        "held_out_seeds": accuracy(
            pl.concat(test.with_columns(seed=number) for number, test in enumerate(seeds)), "seed"
        ),
    }
    (out / "accuracy.json").write_text(json.dumps(results | {"out": out.name}, indent=2) + "\n")
    return results


def exported_pairs(
    runs: list[Run], out: Path, base: str, settings: Settings, progress: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Exports runs, and returns their pairs to train on and to test on."""
    limit = decisions_to_export(settings.rows, any(map(share_in_games, runs)))
    flags: dict[str, Any] = {"model": base, "limit": limit, "seed": settings.seed}
    export(runs, out, format="reward", reward=settings.reward, progress=progress, **flags)
    train, test = (
        pl.read_parquet(out / f"{name}.parquet", glob=False) for name in ("train", "test")
    )
    return train, test


def rerun(original: Run, out: Path, number: int, progress: bool) -> Run:
    """Runs a run's world on a fresh seed. Its students answer if it has any, or else the rules."""
    flags: dict[str, Any] = {"mind": "rules"}
    changes: dict[str, object] = {"mind.external": []}
    if (original.path / "students.bin").exists():
        flags = {"students": original, "budget": 0}
        changes["mind.frozen"] = True
    flags["set"] = changes
    seed = FIRST_EVALUATION_SEED + number
    ticks = original.manifest["tick"]
    return run(
        original.path / "world.toml", out=out, seed=seed, ticks=ticks, progress=progress, **flags
    )


def contested() -> pl.Expr:
    """Returns the share of pairs with the same two options in which the usual loser is better."""
    share = pl.len().over(PAIR) / pl.len().over(pl.min_horizontal(PAIR), pl.max_horizontal(PAIR))
    return pl.min_horizontal(share, 1 - share)


def training_weight() -> pl.Expr:
    """Returns how likely a pair is to be trained on.

    Contested pairs count more, since they need the situation to be read. Common ones count less,
    or they would leave too few rows for the model to learn the order of the rare ones.
    """
    return (contested() + UNCONTESTED_WEIGHT) / pl.len().over(PAIR).sqrt()


def sample(rows: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    return rows.sample(min(count, len(rows)), seed=seed, shuffle=True)


def fit(
    rows: pl.DataFrame, base: str, scratch: str, out: Path, settings: Settings, progress: bool
) -> tuple[Any, Any]:
    """Trains a LoRA adapter and a score on `base`. Returns one merged model, and its tokenizer."""
    import trl

    config = trl.RewardConfig(
        model_init_kwargs={"dtype": _trainers.weight_type()},
        num_train_epochs=settings.epochs,
        learning_rate=settings.learning_rate,
        warmup_steps=0.05,
        max_length=None,
        # This keeps each prompt's scores around zero, so that those of two prompts can be compared.
        center_rewards_coefficient=0.01,
        **_trainers.batches(settings.batch),
        **_trainers.common_settings(scratch, out, settings.report_to, settings.seed, progress),
    )
    trainer = _trainers.without_end_tokens(trl.RewardTrainer)(
        model=base,
        args=config,
        train_dataset=_trainers.dataset(rows.select("prompt", *PAIR)),
        peft_config=_trainers.lora(settings.rank, "SEQ_CLS"),
    )
    _trainers.fit(trainer)
    model = trainer.model.merge_and_unload()
    setattr(model.config, FORMAT_KEY, base)
    return model, trainer.processing_class


def judged(
    test: pl.DataFrame, seen: pl.DataFrame, model: Any, tokenizer: Any, progress: bool
) -> pl.DataFrame:
    """Marks whether the model, and the name-only rule, put each pair of `test` in its order.

    The rule takes the order that the same two names mostly have in `seen`. A tie counts as a half.
    """
    texts = [prompt + text for name in PAIR for prompt, text in test["prompt", name].iter_rows()]
    scores = pl.Series(score_texts(model, tokenizer, texts, progress), dtype=pl.Float64)
    wins = seen.group_by(PAIR).agg(wins=pl.len().cast(pl.Int64))
    losses = wins.select(chosen="rejected", rejected="chosen", losses="wins")
    rows = test.with_columns(lead=scores.head(len(test)) - scores.tail(len(test)))
    rows = rows.join(wins, PAIR, "left").join(losses, PAIR, "left").fill_null(0)
    leads = {"model": pl.col("lead"), "names": pl.col("wins") - pl.col("losses")}
    return rows.select("agent", **{name: (lead.sign() + 1) / 2 for name, lead in leads.items()})


def accuracy(rows: pl.DataFrame, unit: str) -> dict[str, Any]:
    """Returns both accuracies and their difference, with its interval, as means over `unit`."""
    means = rows.group_by(unit).agg(pl.col("model", "names").mean()).sort(unit)
    gains = means["model"] - means["names"]
    return {
        "pairs": len(rows),
        "units": len(means),
        "model": means["model"].mean(),
        "name_only": means["names"].mean(),
        "gain": gains.mean(),
        "gain_margin": margin(gains.to_list()),
    }

"""Scores texts and runs with a trained reward model."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from populace._binary import BadInput, progress_bar
from populace._export import export
from populace._run import Run
from populace._tables import StrPath
from populace.train import _trainers

BATCH = 16
# This key of a reward model's `config.json` names the model whose chat format it reads.
FORMAT_KEY = "populace_chat_format"
DEFAULT_LIMIT = 2000


def score_texts(model: Any, tokenizer: Any, texts: Sequence[str], progress: bool) -> list[float]:
    """Returns the score of each text, which is a prompt with its answer."""
    import torch

    # Texts of like length share a batch, which then has little padding.
    distinct = sorted(dict.fromkeys(texts), key=len)
    scores: dict[str, float] = {}
    model.eval()
    starts = range(0, len(distinct), BATCH)
    for start in progress_bar(iterable=starts, desc="scoring", disable=not progress):
        batch = distinct[start : start + BATCH]
        tokens = tokenizer(batch, padding=True, padding_side="right", return_tensors="pt")
        with torch.no_grad():
            logits = model(**tokens.to(model.device)).logits
        scores.update(zip(batch, logits[:, 0].tolist(), strict=True))
    return [scores[text] for text in texts]


def score(
    model: StrPath, run: StrPath | Run, *, limit: int = DEFAULT_LIMIT, progress: bool = True
) -> pl.DataFrame:
    """Scores the choice that was made in each of `limit` decisions, drawn at random from a run."""
    folder = _trainers.model_reference(str(model))
    _trainers.check(folder, None)
    import torch
    import transformers

    chat_format = getattr(transformers.AutoConfig.from_pretrained(folder), FORMAT_KEY, None)
    if chat_format is None:
        raise BadInput(f"{model} is not a reward model that populace trained")
    with tempfile.TemporaryDirectory() as scratch:
        flags: dict[str, Any] = {"limit": limit, "test_share": 0, "model": chat_format}
        export(run, Path(scratch, "data"), format="transitions", progress=progress, **flags)
        rows = pl.read_parquet(Path(scratch, "data/train.parquet"), glob=False)
    scorer = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder, dtype=_trainers.weight_type()
    ).to("cuda" if torch.cuda.is_available() else "cpu")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    texts = (rows["state"] + rows["action_text"]).to_list()
    scores = pl.Series(score_texts(scorer, tokenizer, texts, progress))
    rows = rows.select("decision", "tick", "agent", "question", "choice", "source", score=scores)
    return rows.sort("decision")

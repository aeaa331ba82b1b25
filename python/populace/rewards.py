"""Provides reward functions for the `grpo` and `verl` exports.

This file imports nothing from populace, so verl can load it by its path.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

__all__ = ["compute_score", "payoff"]


def payoff(
    completions: Sequence[str | Sequence[Mapping[str, str]]],
    texts: Sequence[Sequence[str]],
    payoffs: Sequence[Sequence[float]],
    **_: Any,
) -> list[float]:
    """Scores completions, as the `reward_funcs` of TRL's `GRPOTrainer`. They may be messages."""
    said = [reply if isinstance(reply, str) else reply[-1]["content"] for reply in completions]
    return [_score(*row) for row in zip(said, texts, payoffs, strict=True)]


def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: object = None, **_: Any
) -> float:
    """Scores one completion, as verl's `custom_reward_function`."""
    truth = json.loads(ground_truth)
    return _score(solution_str, truth["texts"], truth["payoffs"])


def _score(completion: str, texts: Sequence[str], payoffs: Sequence[float]) -> float:
    """Returns the payoff of the longest option that the completion starts with, after any thinking.

    A completion that starts with no option gets one less than the worst payoff.
    """
    # Some chat templates open the thinking block themselves, so only its end is sure to be there.
    said = _words(completion.rpartition("</think>")[2])
    named = [
        (len(words), value)
        for words, value in zip(map(_words, texts), payoffs, strict=True)
        if said[: len(words)] == words
    ]
    return float(max(named)[1] if named else min(payoffs) - 1)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+|[^\w\s\"'*`]", text.casefold())

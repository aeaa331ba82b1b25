"""Trains a text reward model on runs, and scores a run's decisions with one.

It needs `pip install '.[train]'`.
"""

from populace.reward_model._scoring import score
from populace.reward_model._training import Settings, train

__all__ = ["Settings", "score", "train"]

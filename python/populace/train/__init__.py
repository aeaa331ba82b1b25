"""Trains a model in rounds of simulation, selection, fine-tuning and evaluation.

It needs `pip install '.[train]'`.
"""

from populace.train._loop import train
from populace.train._settings import Settings

__all__ = ["Settings", "train"]

"""Turns the questions of `populace play` into vectors of numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Question = dict[str, Any]
# Every feature lies within this distance of zero.
BOUND = 10.0


class Observer:
    """Names a world's features, and computes them and the action mask for a question."""

    def __init__(self, world: dict[str, Any]) -> None:
        seats = range(max(world["longest_shortlist"], 1))
        shown = [f"cue.{cue}" for cue in world["cues"]]
        shown += [f"memory.{kind}" for kind in world["memories"]]
        flags = [
            *(f"question.{question['name']}" for question in world["questions"]),
            *dict.fromkeys(f"role.{name}" for name in world["roles"]),
            *(f"{seat}.{name}" for seat in seats for name in shown),
        ]
        numbers = [f"{seat}.number.{source}" for seat in seats for source in world["numbers"]]
        self.features = [*flags, *numbers, *(f"stat.{stat['name']}" for stat in world["stats"])]
        self.actions = max(len(seats), *(len(each["options"]) for each in world["questions"]))
        # The agent's stats are the features from this index on.
        self.first_stat = len(flags) + len(numbers)
        self._flag_index = {name: index for index, name in enumerate(flags)}
        self._first_numbers = [len(flags) + seat * len(world["numbers"]) for seat in seats]
        scales = [stat["scale"] for stat in world["stats"]]
        self._is_unscaled = np.array([scale is None for scale in scales], bool)
        self._centres = np.array([scale[0] if scale else 0 for scale in scales])
        self._spreads = np.array([scale and scale[1] or 1 for scale in scales])

    def vector_space(self) -> spaces.Box:
        return spaces.Box(-BOUND, BOUND, (len(self.features),), np.float32)

    def observe(
        self, questions: Sequence[Question]
    ) -> tuple[NDArray[np.float32], NDArray[np.int8]]:
        """Returns a row of features and an action mask for each question."""
        vectors = np.zeros((len(questions), len(self.features)), np.float32)
        masks = np.zeros((len(questions), self.actions), np.int8)
        for asked, vector, mask in zip(questions, vectors, masks, strict=True):
            for action in asked["legal"]:
                mask[action] = 1
            names = [f"{key}.{asked[key]}" for key in ("question", "role") if asked[key]]
            for seat, situation in enumerate(asked["situations"]):
                names += [f"{seat}.cue.{name}" for name in situation["cues"]]
                names += [f"{seat}.memory.{name}" for name in situation["memories"]]
                for number, value in situation["numbers"]:
                    vector[self._first_numbers[seat] + number] = compressed(value)
            for name in names:
                vector[self._flag_index[name]] = 1
        if questions:
            stats = np.array([asked["stats"] for asked in questions], np.float64)
            scaled = np.where(
                self._is_unscaled, compressed(stats), (stats - self._centres) / self._spreads
            )
            # A gap counts as the typical value.
            vectors[:, self.first_stat :] = np.where(np.isnan(stats), 0, scaled.clip(-BOUND, BOUND))
        return vectors, masks


def compressed(values: Any) -> Any:
    """Brings numbers of unknown size near zero. Small ones keep their proportions."""
    return np.minimum(np.maximum(np.arcsinh(values) / 3, -BOUND), BOUND)

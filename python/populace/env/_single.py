"""Offers one agent's life in a world as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from populace._binary import BadInput
from populace.env._base import Action, Info, LiveRun

# `reset` tries this many seeds to find a run in which the agent has something to decide.
MAX_SEEDS = 30


class GymEnvironment(LiveRun, gymnasium.Env[Any, Any]):
    """An environment in which a step is one decision of the one `external` agent."""

    def _make_spaces(self) -> None:
        if len(self._names) != 1:
            raise BadInput("a GymEnvironment has one agent; for more, use a TurnEnvironment")
        (self._agent,) = self._names
        self.observation_space = self._observer.vector_space()
        self.action_space = gymnasium.spaces.Discrete(self._observer.actions)

    def reset(
        self, seed: int | None = None, options: Any = None
    ) -> tuple[NDArray[np.float32], Info]:
        """Starts a new run, with `seed` or else one drawn from the last that was given.

        A run in which the agent is never asked anything, as a child may not be, is passed over.
        """
        if seed is None and self._np_random is None:
            seed = self._next_seed
        gymnasium.Env.reset(self, seed=seed)
        for _ in range(MAX_SEEDS):
            # Libraries give side-by-side environments consecutive seeds, so counting would repeat.
            self._start(int(self.np_random.integers(2**40)) if seed is None else seed)
            if self._asked:
                return self._vectors[self._agent], self._info(self._agent)
            seed = None
        self.close()
        raise BadInput(f"{self._agent} was asked nothing in {MAX_SEEDS} runs; choose another agent")

    def step(self, action: Action) -> tuple[NDArray[np.float32], float, bool, bool, Info]:
        """Makes one decision. At a run's end, the observation is that of the last decision."""
        self._running()
        self._steps.append(self._checked(self._agent, action))
        self._answer({self._agent: self._steps[-1]})
        is_gone = self._agent in self._gone
        is_over = not self._asked
        if is_over:
            self.close()
        reward = self._earned.pop(self._agent, 0.0)
        vector = self._vectors[self._agent]
        return vector, reward, is_gone, is_over and not is_gone, self._info(self._agent)

    def action_masks(self) -> NDArray[np.bool_]:
        """Says which actions are legal, as sb3-contrib's MaskablePPO asks."""
        self._running()
        return np.asarray(self._masks[self._agent], bool)

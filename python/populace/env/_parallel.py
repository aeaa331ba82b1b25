"""Offers a world as a PettingZoo parallel environment."""

from collections.abc import Mapping
from typing import Any

from pettingzoo import ParallelEnv

from populace._binary import BadInput
from populace.env._base import Action, Info, Observation, PettingZooRun


class Environment(PettingZooRun, ParallelEnv):  # type: ignore[misc]
    """An environment in which a step is one round of questions that includes an external agent."""

    _has_text = True

    def reset(
        self, seed: int | None = None, options: Any = None
    ) -> tuple[dict[str, Observation], dict[str, Info]]:
        """Starts a new run, with `seed` or else the last seed plus one."""
        self._start(seed)
        self.agents = list(self.possible_agents)
        return self._observe()

    def step(
        self, actions: Mapping[str, Action]
    ) -> tuple[
        dict[str, Observation], dict[str, float], dict[str, bool], dict[str, bool], dict[str, Info]
    ]:
        """Plays one round. Only the agents that were asked a question need an action."""
        self._running()
        if missing := [agent for agent in self._asked if agent not in actions]:
            raise BadInput(f"{missing[0]} was asked a question, and has no action")
        self._steps.append({agent: self._checked(agent, actions[agent]) for agent in self._asked})
        self._answer(self._steps[-1])
        observations, infos = self._observe()
        rewards = {agent: self._earned.pop(agent, 0.0) for agent in self.agents}
        ended = {agent: agent in self._gone for agent in self.agents}
        truncated = {agent: not self._asked and not ended[agent] for agent in self.agents}
        self.agents = [agent for agent in self.agents if not (ended[agent] or truncated[agent])]
        if not self.agents:
            self.close()
        return observations, rewards, ended, truncated, infos

    def _observe(self) -> tuple[dict[str, Observation], dict[str, Info]]:
        observations = {agent: self._observation(agent) for agent in self.agents}
        return observations, {agent: self._info(agent) for agent in self.agents}

"""Offers a world as a PettingZoo environment in which agents take turns."""

from collections import deque
from typing import Any

from pettingzoo import AECEnv

from populace.env._base import Action, Observation, PettingZooRun


class ByAgent(dict[str, Any]):
    """Has a value for each agent that is still in the run, and answers `gone` for any other.

    PettingZoo wants an agent's entries removed after its last turn, and TorchRL still reads them.
    """

    def __init__(self, entries: dict[str, Any], gone: Any) -> None:
        super().__init__(entries)
        self.gone = gone

    def __missing__(self, agent: str) -> Any:
        return self.gone


class TurnEnvironment(PettingZooRun, AECEnv):  # type: ignore[misc]
    """An environment in which a step is one decision, so that no turn is wasted.

    An agent also has one last turn when it has died or left, or the run has ended.
    """

    agent_selection: str

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        """Starts a new run, with `seed` or else the last seed plus one."""
        self._start(seed)
        self.agents = list(self.possible_agents)
        self.rewards = ByAgent(dict.fromkeys(self.agents, 0.0), gone=0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = ByAgent(dict.fromkeys(self.agents, False), gone=True)
        self.truncations = ByAgent(dict.fromkeys(self.agents, False), gone=False)
        self.infos = ByAgent({agent: {} for agent in self.agents}, gone={})
        self._paid: list[str] = []
        self._begin_round()

    def observe(self, agent: str) -> Observation:
        return self._observation(agent)

    def step(self, action: Any) -> None:
        """Takes the action of `agent_selection`. That of an agent's last turn is ignored."""
        self._running()
        agent = self.agent_selection
        is_last = agent not in self._asked
        self._steps.append(None if is_last else self._checked(agent, action))
        self.rewards.update((paid, 0.0) for paid in self._paid if paid in self.rewards)
        self._paid = []
        self._waiting.popleft()
        if is_last:
            self.agents.remove(agent)
            tables = self.rewards, self._cumulative_rewards, self.terminations, self.truncations
            for table in (*tables, self.infos):
                del table[agent]
        else:
            self._actions[agent] = self._steps[-1]
            self._cumulative_rewards[agent] = 0.0
            self.infos[agent] = {}
        if self._waiting:
            self.agent_selection = self._waiting[0]
        elif self._asked:
            self._answer(self._actions)
            self._begin_round()
        else:
            self.close()

    def _begin_round(self) -> None:
        """Hands out the rewards, and lines up the agents that have ended or were asked."""
        self._paid = list(self._earned)
        for agent in self._paid:
            self.rewards[agent] = self._earned.pop(agent)
            self._cumulative_rewards[agent] += self.rewards[agent]
        ended = sorted(self._gone & self.rewards.keys()) if self._asked else list(self.agents)
        for agent in ended:
            (self.terminations if agent in self._gone else self.truncations)[agent] = True
        self.infos.update((agent, self._info(agent)) for agent in self._asked)
        self._actions: dict[str, Action] = {}
        self._waiting = deque([*ended, *self._asked])
        self.agent_selection = self._waiting[0]

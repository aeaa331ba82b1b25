"""Wraps any world as a PettingZoo parallel environment. It needs `pip install '.[env]'`."""

import itertools
import operator
import os
import warnings
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from populace._binary import BadInput
from populace._play import Play
from populace._run import assignments
from populace._tables import Agent, StrPath

__all__ = ["Environment"]

Observation = dict[str, NDArray[np.int8]]
Info = dict[str, Any]


class Environment(ParallelEnv):  # type: ignore[misc]
    """An environment in which Python answers for the `external` agents.

    The world's mind answers for the rest. A step is one round of questions that includes an
    external agent. `reward` gives a weight to each of the world's rewards, by name. With `out`,
    each reset's run is kept in that folder. `flags` are those of `run`.
    """

    metadata = {"name": "populace_v0", "render_modes": []}
    render_mode = None
    # This is the folder of the latest reset's run, if runs are kept.
    path: Path | None = None
    # This names each element of an observation.
    features: list[str]
    questions: dict[str, Info]

    def __init__(
        self,
        world: StrPath,
        external: Iterable[Agent] = (0,),
        *,
        reward: Mapping[str, float] | None = None,
        out: StrPath | None = None,
        seed: int = 1,
        set: Mapping[str, object] | None = None,
        **flags: object,
    ) -> None:
        external = [external] if isinstance(external, str | int) else list(external)
        settings = assignments({**(set or {}), "mind.external": external})
        self._world = os.path.expanduser(world)
        self._flags = {**flags, "set": settings}
        self._out = Path(out).expanduser().absolute() if out else None
        self._seed = seed
        self._play: Play | None = None
        self._asked: dict[str, Info] = {}

        # A run of no ticks describes the world without loading a model.
        preview = Play(self._world, None, {**self._flags, "ticks": 0})
        description = preview.receive()["world"]
        preview.close()
        self._weights = dict(reward or dict.fromkeys(description["usual_rewards"], 1.0))
        raw = [
            f"{name}.raw"
            for name in description["rewards"]
            if name not in description["usual_rewards"]
        ]
        if not np.isfinite(list(self._weights.values())).all():
            raise BadInput("a reward's weight must be a finite number")
        if unknown := sorted(self._weights.keys() - {*description["rewards"], *raw}):
            raise BadInput(
                f"there is no reward `{unknown[0]}`; the world has {description['rewards']}"
            )
        self.questions = {question["name"]: question for question in description["questions"]}
        if not self.questions:
            raise BadInput(f"nobody is asked anything in the world `{description['name']}`")

        seats = range(max(description["longest_shortlist"], 1))
        shown = [f"cue.{cue}" for cue in description["cues"]] + [
            f"memory.{kind}" for kind in description["memories"]
        ]
        self.features = [
            *(f"question.{name}" for name in self.questions),
            *dict.fromkeys(f"role.{name}" for name in description["roles"]),
            *(f"{seat}.{name}" for seat in seats for name in shown),
        ]
        self._feature_index = {name: index for index, name in enumerate(self.features)}
        self._actions = max(
            len(seats), *(len(question["options"]) for question in description["questions"])
        )
        self.possible_agents = [f"agent_{agent}" for agent in description["agents"]]
        self.agents: list[str] = []
        sizes = {"observation": len(self.features), "action_mask": self._actions}
        self.action_spaces = {
            agent: spaces.Discrete(self._actions) for agent in self.possible_agents
        }
        self.observation_spaces = {
            agent: spaces.Dict({key: spaces.MultiBinary(size) for key, size in sizes.items()})
            for agent in self.possible_agents
        }

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Mapping[str, object] | None = None
    ) -> tuple[dict[str, Observation], dict[str, Info]]:
        """Starts a new run, with `seed` or else the last seed plus one."""
        self.close()
        seed = self._seed if seed is None else seed
        self._seed = seed + 1
        if self._out:
            folders = (self._out / f"run-{number}" for number in itertools.count(1))
            self.path = next(folder for folder in folders if not folder.exists())
        self._play = Play(self._world, self.path, {**self._flags, "seed": seed})
        self._stop = weakref.finalize(self, self._play.close)
        self.agents = list(self.possible_agents)
        self._rewards = dict.fromkeys(self.agents, 0.0)
        self._gone: set[str] = set()
        self._advance(self._play)
        return self._observe()

    def step(
        self, actions: Mapping[str, int]
    ) -> tuple[
        dict[str, Observation], dict[str, float], dict[str, bool], dict[str, bool], dict[str, Info]
    ]:
        """Plays one round. Only the agents that were asked a question need an action."""
        if not self.agents or self._play is None:
            raise BadInput("no run is under way; call reset()")
        if self._asked:
            self._play.send([self._pick(agent, actions) for agent in self._asked])
            self._advance(self._play)
        observations, infos = self._observe()
        rewards = {agent: self._rewards[agent] for agent in self.agents}
        ended = {agent: agent in self._gone for agent in self.agents}
        truncated = {agent: not self._asked and not ended[agent] for agent in self.agents}
        self.agents = [agent for agent in self.agents if not (ended[agent] or truncated[agent])]
        self._rewards = dict.fromkeys(self.agents, 0.0)
        if not self.agents:
            self.close()
        return observations, rewards, ended, truncated, infos

    def close(self) -> None:
        if self._play is not None:
            self._stop()
        self._play = None
        self._asked = {}
        self.agents = []

    def _pick(self, agent: str, actions: Mapping[str, int]) -> int | None:
        """Returns an agent's action if it is legal, or None to let the rules answer."""
        if agent not in actions:
            raise BadInput(f"{agent} was asked a question, and has no action")
        if not self.action_spaces[agent].contains(actions[agent]):
            raise BadInput(f"{agent}'s action {actions[agent]!r} is not in its action space")
        if (action := operator.index(actions[agent])) in self._asked[agent]["legal"]:
            return action
        warnings.warn("an action was outside its mask, so the rules answered", stacklevel=4)
        return None

    def _advance(self, play: Play) -> None:
        """Runs until the next questions. There are none if the run ends or all are gone."""
        self._asked = {}
        while not self._asked and not self._gone.issuperset(self.agents):
            message = play.receive()
            if "summary" in message:
                break
            self._asked = {f"agent_{asked['agent']}": asked for asked in message.get("asked", [])}
            ended = message.get("ended", {"rewards": [], "gone": []})
            for reward in ended["rewards"]:
                terms = {
                    reward["name"]: reward["value"] or 0,
                    reward["name"] + ".raw": reward["raw"] or 0,
                }
                weighed = (self._weights.get(name, 0) * value for name, value in terms.items())
                self._rewards[f"agent_{reward['agent']}"] += sum(weighed)
            self._gone.update(f"agent_{agent}" for agent in ended["gone"])

    def _observe(self) -> tuple[dict[str, Observation], dict[str, Info]]:
        infos = {agent: self._asked.get(agent, {}) for agent in self.agents}
        return {agent: self._observation(asked) for agent, asked in infos.items()}, infos

    def _observation(self, asked: Info) -> Observation:
        seen = np.zeros(len(self.features), np.int8)
        mask = np.zeros(self._actions, np.int8)
        mask[asked.get("legal", [0])] = 1
        names = [f"{key}.{asked[key]}" for key in ("question", "role") if asked.get(key)]
        for seat, situation in enumerate(asked.get("situations", [])):
            names += [f"{seat}.cue.{name}" for name in situation["cues"]]
            names += [f"{seat}.memory.{name}" for name in situation["memories"]]
        seen[[self._feature_index[name] for name in names]] = 1
        return {"observation": seen, "action_mask": mask}

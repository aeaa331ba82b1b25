"""Has what the environments share: the run that they drive, its rewards, and saving it."""

import abc
import copy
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

from populace._binary import BadInput
from populace._run import assignments
from populace._tables import Agent, StrPath
from populace.env._observations import Observer, Question
from populace.env._play import Play

Observation = dict[str, NDArray[Any]]
Info = dict[str, Any]
# This is the lowest life reward that a year can have.
EXIT_REWARD = -3.0
MAX_WORDS_LENGTH = 500
# An action is a number, or a number with the words for it.
Action = int | tuple[int, str]


class LiveRun(abc.ABC):
    """Drives runs of a world in which Python answers for the `external` agents.

    The world's mind answers for the rest. `reward` gives a weight to each of the world's rewards,
    by name, and `exit_reward` is what dying or leaving earns. With `out`, each reset's run is kept
    in that folder. With `text`, an agent's info is its question, with the prompt. `flags` are those
    of `run`.
    """

    metadata: dict[str, Any] = {"name": "populace_v0", "render_modes": []}
    render_mode: str | None = None
    # This is the folder of the latest reset's run, if runs are kept.
    path: Path | None = None
    # This names each element of an observation.
    features: list[str]
    questions: dict[str, Info]
    # This is the default of `text`.
    _has_text = False

    def __init__(
        self,
        world: StrPath,
        external: Agent | Iterable[Agent] = (0,),
        *,
        reward: Mapping[str, float] | None = None,
        exit_reward: float | None = None,
        text: bool | None = None,
        out: StrPath | None = None,
        seed: int = 1,
        set: Mapping[str, object] | None = None,
        **flags: object,
    ) -> None:
        agents = [external] if isinstance(external, str | int | np.integer) else list(external)
        self._has_text = self._has_text if text is None else text
        self._world = os.path.expanduser(world)
        settings = assignments({**(set or {}), "mind.external": agents})
        self._flags = {**flags, "set": settings, "no_prompts": not self._has_text}
        self._out = Path(out).expanduser().absolute() if out else None
        self._next_seed = seed
        self._exit_reward = exit_reward
        self._play: Play | None = None
        self._asked: dict[str, Question] = {}
        self._steps: list[Any] = []

        # A run of no ticks describes the world without loading a model.
        preview = Play(self._world, None, {**self._flags, "ticks": 0})
        description = preview.receive()["world"]
        preview.close()
        self._weights = dict(reward or dict.fromkeys(description["usual_rewards"], 1.0))
        if not np.isfinite([exit_reward or 0, *self._weights.values()]).all():
            raise BadInput("a reward's weight and `exit_reward` must be finite numbers")
        raw = [f"{name}.raw" for name in description["raw_rewards"]]
        if unknown := sorted(self._weights.keys() - {*description["rewards"], *raw}):
            raise BadInput(
                f"there is no reward `{unknown[0]}`; the world has {description['rewards']}"
            )
        self.questions = {question["name"]: question for question in description["questions"]}
        if not self.questions:
            raise BadInput(f"nobody is asked anything in the world `{description['name']}`")
        self._observer = Observer(description)
        self.features = self._observer.features
        self._names = [f"agent_{agent}" for agent in description["agents"]]
        self._make_spaces()

    @abc.abstractmethod
    def _make_spaces(self) -> None:
        """Sets the attributes that the environment's library looks for."""

    @abc.abstractmethod
    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        """Starts a new run."""

    @abc.abstractmethod
    def step(self, action: Any) -> Any:
        """Answers what has been asked. It must add its argument to `_steps`, for `save`."""

    def close(self) -> None:
        """Stops the run. A kept run has the ticks that have finished."""
        if self._play is not None:
            self._stop()
        self._play = None
        self._asked = {}

    def save(self) -> dict[str, Any]:
        """Returns the run's seed and the actions so far, which `restore` and JSON can both take."""
        checksum = self._running().checksum
        return {"seed": self._seed, "steps": list(self._steps), "checksum": checksum}

    def restore(self, saved: Mapping[str, Any]) -> Any:
        """Plays a run again up to where it was saved. Returns what the last call returned then."""
        if not isinstance(saved, Mapping) or saved.keys() != {"seed", "steps", "checksum"}:
            raise BadInput("`restore` takes what `save` returned")
        problem = "this environment does not lead to the saved state; its world or settings differ"
        # Later runs must not all start from the saved one's seed.
        seeding = {name: vars(self).get(name) for name in ("_np_random", "_next_seed")}
        try:
            result = self.reset(seed=saved["seed"])
            for action in saved["steps"]:
                result = self.step(action)
            is_same = self._running().checksum == saved["checksum"]
        except BadInput as error:
            self.close()
            raise BadInput(f"{problem}: {error}") from None
        finally:
            vars(self).update(seeding)
        if not is_same:
            self.close()
            raise BadInput(problem)
        return result

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """Lets `pickle` and `copy` take an environment, without its process."""
        own = self.__dict__ | {"_play": None, "_stop": None}
        return own, self.save() if self._play else None

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any] | None]) -> None:
        own, saved = state
        self.__dict__.update(copy.deepcopy(own))
        if saved:
            self.restore(saved)

    def _running(self) -> Play:
        if self._play is None:
            raise BadInput("no run is under way; call reset()")
        return self._play

    def _start(self, seed: int | None) -> None:
        """Starts a new run, with `seed` or else the last seed plus one."""
        self.close()
        self._seed = self._next_seed if seed is None else operator.index(seed)
        self._next_seed = self._seed + 1
        if self._out:
            folders = (self._out / f"run-{number}" for number in itertools.count(1))
            self.path = next(folder for folder in folders if not folder.exists())
        self._play = Play(self._world, self.path, {**self._flags, "seed": self._seed})
        self._stop = weakref.finalize(self, self._play.close)
        self._ticks: int = self._play.receive()["world"]["ticks"]
        self._steps = []
        self._gone: set[str] = set()
        # These are the rewards since they were last handed out, and those of the whole run.
        self._earned: dict[str, float] = {}
        self._totals: dict[int, float] = {}
        # Each agent's features as they were at its latest question.
        self._vectors = dict.fromkeys(self._names, np.zeros(len(self.features), np.float32))
        self._advance()

    def _answer(self, actions: Mapping[str, Action]) -> None:
        """Sends an action for each agent that was asked, and runs until the next questions."""
        picks: list[Any] = []
        for agent, asked in self._asked.items():
            action = actions[agent]
            if isinstance(action, tuple):
                picks.append({"action": action[0], "text": action[1]})
                continue
            is_legal = action in asked["legal"]
            if not is_legal:
                warnings.warn("an action was outside its mask, so the rules answered", stacklevel=3)
            picks.append(action if is_legal else None)
        if picks:
            self._running().send(picks)
            self._advance()

    def _checked(self, agent: str, action: Any) -> Action:
        """Returns an action as a number, with any words. Fails if it is not in the action space."""
        if isinstance(action, tuple | list) and len(action) == 2 and isinstance(action[1], str):
            number, text = self._number(agent, action[0]), action[1]
            if number not in (speaks := self._asked[agent]["speaks"]):
                raise BadInput(f"{agent}'s action {number} takes no words; these do: {speaks}")
            if len(text) > MAX_WORDS_LENGTH:
                raise BadInput(f"{agent}'s words have over {MAX_WORDS_LENGTH} characters")
            return number, text
        return self._number(agent, action)

    def _number(self, agent: str, action: Any) -> int:
        try:
            if 0 <= (number := operator.index(action)) < self._observer.actions:
                return number
        except TypeError:
            pass
        raise BadInput(f"{agent}'s action {action!r} is not in its action space")

    def _advance(self) -> None:
        """Runs until the next questions. There are none if the run ends or all are gone."""
        self._asked = {}
        while not self._asked and len(self._gone) < len(self._names):
            message = self._running().receive()
            if "summary" in message:
                break
            self._asked = {f"agent_{asked['agent']}": asked for asked in message.get("asked", [])}
            if ended := message.get("ended"):
                self._end_tick(ended)
        vectors, masks = self._observer.observe(list(self._asked.values()))
        self._vectors.update(zip(self._asked, vectors, strict=True))
        self._masks = dict(zip(self._asked, masks, strict=True))

    def _end_tick(self, ended: dict[str, Any]) -> None:
        for reward in ended["rewards"]:
            for name, value in ((reward["name"], "value"), (reward["name"] + ".raw", "raw")):
                self._pay(reward["agent"], self._weights.get(name, 0) * (reward[value] or 0))
        for agent in {*ended["gone"]} - {*ended["completed"]}:
            self._pay(agent, self._exit_price(agent, ended["tick"]))
        self._gone.update(f"agent_{agent}" for agent in ended["gone"])

    def _pay(self, agent: int, amount: float) -> None:
        self._earned[f"agent_{agent}"] = self._earned.get(f"agent_{agent}", 0.0) + amount
        self._totals[agent] = self._totals.get(agent, 0.0) + amount

    def _exit_price(self, agent: int, tick: int) -> float:
        """Returns what an agent earns for dying or leaving at `tick`.

        By default one who has been losing also pays for the rest of the run at the same rate, so
        that an exit is no escape from a reward that is mostly a cost.
        """
        if self._exit_reward is not None:
            return self._exit_reward
        losses_to_come = min(self._totals.get(agent, 0.0), 0) / max(tick, 1) * (self._ticks - tick)
        return EXIT_REWARD * max(map(abs, self._weights.values()), default=1) + losses_to_come

    def _info(self, agent: str) -> Info:
        return self._asked.get(agent, {}) if self._has_text else {}


class PettingZooRun(LiveRun):
    """Has what PettingZoo's two kinds of environment share."""

    def _make_spaces(self) -> None:
        self.possible_agents = self._names
        self.agents: list[str] = []
        actions = self._observer.actions
        self.action_spaces = {agent: spaces.Discrete(actions) for agent in self._names}
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=self._observer.vector_space(), action_mask=spaces.MultiBinary(actions)
            )
            for agent in self._names
        }

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def close(self) -> None:
        super().close()
        self.agents = []

    def _observation(self, agent: str) -> Observation:
        """An agent that was not asked sees only its last stats, and its one action does nothing."""
        if agent in self._asked:
            return {"observation": self._vectors[agent], "action_mask": self._masks[agent]}
        vector = self._vectors[agent].copy()
        vector[: self._observer.first_stat] = 0
        mask = np.zeros(self._observer.actions, np.int8)
        mask[0] = 1
        return {"observation": vector, "action_mask": mask}

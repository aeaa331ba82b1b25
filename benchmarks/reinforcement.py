"""Trains standard reinforcement-learning libraries in the environments, and times those."""

import time
import warnings
from typing import Any

import numpy as np
import polars as pl
import populace
from populace.env import Environment, GymEnvironment, TurnEnvironment
from populace.env._base import EXIT_REWARD

from benchmarks.bench import Bench, Figures
from benchmarks.known import interval

SMALL_TOWN: dict[str, Any] = {"mind": "rules", "agents": 40, "threads": 1}
# Agent 0 is an adult in every run, so that it always has a year to live.
ADULT = {"population.cast.Ada": {"age": 35}}
FRESH_SEEDS = range(1001, 1061)


def maskable_ppo(steps: int) -> Any:
    """Trains sb3-contrib's MaskablePPO to live one life in a small town."""
    from sb3_contrib import MaskablePPO

    env = GymEnvironment("town", 0, set=ADULT, **SMALL_TOWN)
    model = MaskablePPO("MlpPolicy", env, batch_size=256, seed=1, device="cpu").learn(steps)
    env.close()
    return model


def single_agent(bench: Bench) -> Figures:
    """Compares the trained agent's life reward with that of the same agent under the rules."""
    start = time.perf_counter()
    model = maskable_ppo(200_000)
    seconds = time.perf_counter() - start
    env = GymEnvironment("town", 0, set=ADULT, **SMALL_TOWN)
    trained, ruled = [], []
    for seed in FRESH_SEEDS:
        observation, _ = env.reset(seed=seed)
        total, is_over = 0.0, False
        while not is_over:
            action, _ = model.predict(observation, action_masks=env.action_masks())
            observation, reward, *ends, _ = env.step(action)
            total, is_over = total + float(reward), any(ends)
        trained.append(total)
        run = populace.run(
            "town", out=bench.new_path(), seed=seed, set=ADULT, progress=False, **SMALL_TOWN
        )
        own = run.rewards.filter(agent=0, name="life.increment")
        exits = run.events.filter(pl.col("kind").is_in(["death", "departure"]), actor=0).collect()
        ruled.append(own.select(pl.col("value").sum()).collect().item() + EXIT_REWARD * len(exits))
    gain = interval(np.subtract(trained, ruled))
    return {
        "seconds": seconds,
        "trained": interval(trained),
        "rules": interval(ruled),
        "gain": gain,
    }


def torchrl_ppo(env: Any, batches: int, steps: int) -> list[float]:
    """Trains one policy for all of `env`'s agents, with TorchRL's own wrapper and PPO loss.

    Returns each batch's mean reward for an agent's step.
    """
    import torch
    from tensordict.nn import TensorDictModule
    from torchrl.envs import ExplorationType, PettingZooWrapper, set_exploration_type
    from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor
    from torchrl.objectives import ClipPPOLoss, ValueEstimators

    torch.manual_seed(1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PettingZoo in TorchRL is tested")
        wrapped = PettingZooWrapper(
            env, use_mask=True, done_on_any=False, group_map={"agent": env.possible_agents}
        )
    keys = {name: ("agent", name) for name in ("action", "reward", "done", "terminated", "value")}

    def network(outputs: int, key: tuple[str, str]) -> Any:
        layers = MLP(len(env.features), outputs, num_cells=[64])
        return TensorDictModule(layers, [("agent", "observation", "observation")], [key])

    policy = ProbabilisticActor(
        network(int(env.action_space("agent_0").n), ("agent", "logits")),
        in_keys={"logits": ("agent", "logits"), "mask": ("agent", "action_mask")},
        out_keys=[keys["action"]],
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )
    loss = ClipPPOLoss(policy, network(1, keys["value"]))
    loss.set_keys(**keys)
    loss.make_value_estimator(ValueEstimators.GAE, gamma=0.9, lmbda=0.8)
    optimiser = torch.optim.Adam(loss.parameters(), 0.01)
    rewards = []
    for _ in range(batches):
        with torch.no_grad(), set_exploration_type(ExplorationType.RANDOM):
            batch = wrapped.rollout(steps, policy, break_when_any_done=False)
            loss.value_estimator(batch)
        for _ in range(4):
            terms = loss(batch)
            optimiser.zero_grad()
            (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
            optimiser.step()
        rewards.append(batch["next", "agent", "reward"].mean().item())
    wrapped.close()
    return rewards


def many_agents(_: Bench) -> Figures:
    env = Environment("kuhn", range(10), text=False, mind="rules", agents=200, ticks=200)
    rewards = torchrl_ppo(env, 20, 200)
    return {"first_batch": rewards[0], "last_batches": interval(rewards[-5:])}


def decisions_a_second(env: Any, years: int) -> float:
    """Plays whole runs with the first legal action, and counts resets in the time."""
    decisions = 0
    start = time.perf_counter()
    for seed in range(years):
        if isinstance(env, GymEnvironment):
            env.reset(seed=seed)
            decisions += 1
            while not any(env.step(int(env.action_masks().argmax()))[2:4]):
                decisions += 1
            continue
        env.reset(seed=seed)
        for _ in env.agent_iter():
            observation, _, *ends, _ = env.last()
            decisions += not any(ends)
            env.step(observation["action_mask"].argmax())
    return decisions / (time.perf_counter() - start)


def speed(_: Bench) -> Figures:
    one: dict[str, Any] = {"set": ADULT, "mind": "rules"}
    return {
        "one of 40": decisions_a_second(GymEnvironment("town", 0, set=ADULT, **SMALL_TOWN), 20),
        "one of 1000": decisions_a_second(GymEnvironment("town", 0, **one), 3),
        "all 200": decisions_a_second(
            TurnEnvironment("town", range(200), mind="rules", agents=200), 2
        ),
    }

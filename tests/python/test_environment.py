"""Tests the live environment, and the protocol under it."""

import copy
import json
import pickle
import subprocess
import warnings

import numpy as np
import polars as pl
import populace
import pytest
from conftest import MODEL, POPULACE
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec
from populace.env import Environment, GymEnvironment, TurnEnvironment

from benchmarks import reinforcement

WORLDS = ["kuhn", "town", "campus", "house", "office", "fishery", "rumour", "feed", "trust"]
WORLDS += ["commons", "avalon", "werewolf", "scenes", "village"]


def play(env, choose, seed=1):
    """Plays a whole run. Returns each agent's total reward, and the last step's terminations."""
    observations, infos = env.reset(seed=seed)
    totals = dict.fromkeys(env.agents, 0.0)
    while env.agents:
        assert all(
            env.observation_space(agent).contains(observations[agent]) for agent in env.agents
        )
        actions = {agent: choose(infos[agent]) for agent in env.agents if infos[agent]}
        observations, rewards, ended, _, infos = env.step(actions)
        totals.update({agent: totals[agent] + reward for agent, reward in rewards.items()})
    return totals, ended


def replays(path):
    return (
        subprocess.run([POPULACE, "replay", path], capture_output=True, check=False).returncode == 0
    )


@pytest.mark.parametrize("world", WORLDS)
def test_pettingzoos_own_tests_pass(world):
    def make():
        return Environment(world, [0, 3, 7], mind="rules", agents=12, ticks=20)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        parallel_api_test(make(), num_cycles=300)
        # The seed test ignores masks.
        warnings.filterwarnings("ignore", "an action was outside its mask")
        parallel_seed_test(make)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_passes_as_a_turn_based_environment_too():
    api_test(parallel_to_aec(Environment("kuhn", [0, 1], mind="rules", agents=2, ticks=20)))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("world", ["kuhn", "town", "werewolf"])
def test_the_other_two_environments_pass_their_libraries_tests(world):
    flags = {"mind": "rules", "agents": 12, "ticks": 20}
    api_test(TurnEnvironment(world, [0, 3, 7], **flags), num_cycles=200)
    check_env(GymEnvironment(world, 3, **flags), skip_render_check=True)


def take_turns(env, count=2**31):
    """Plays the first legal action. Returns each turn's agent, observation, reward and ending."""
    turns = []
    for agent in env.agent_iter(count):
        observation, reward, ended, truncated, _ = env.last()
        turns.append((agent, observation["observation"].tolist(), reward, ended, truncated))
        env.step(np.flatnonzero(observation["action_mask"])[0])
    return turns


@pytest.mark.parametrize("weight", [None, 52, -1])
def test_every_turn_is_a_decision_and_rewards_add_up_with_a_price_for_death(tmp_path, weight):
    old = {"population.attributes.age": {"min": 92, "max": 99, "integer": True}}
    flags = {"mind": "rules", "agents": 20, "reward": weight and {"life.increment": weight}}
    env = TurnEnvironment("town", range(12), set=old, out=tmp_path, **flags)
    env.reset()
    turns = take_turns(env)
    run = populace.open(env.path)
    dead = {agent for agent, *_, ended, _ in turns if ended}
    assert 0 < len(dead) < 12
    assert len(turns) - 12 == len(run.decisions.filter(source="external").collect())
    for number, agent in enumerate(env.possible_agents):
        paid = run.rewards.filter(agent=number, name="life.increment").collect()["value"].sum()
        earned = sum(turn[2] for turn in turns if turn[0] == agent)
        expected = paid * (weight or 1)
        if agent in dead:
            died = run.events.filter(kind="death", actor=number).collect()["tick"][0]
            # A losing life counts as if it had gone on for the whole year.
            expected = min(expected, expected * 365 / died) - 3 * abs(weight or 1)
        assert earned == pytest.approx(expected)


def test_an_observation_has_the_agents_own_stats_and_the_numbers_in_its_prompt():
    changes = {
        "stats.energy.start": 75,
        "events.illness.when": False,
        "choices.plan.ask": "With {energy} energy, what matters?",
    }
    env = GymEnvironment("town", "Ada", mind="rules", agents=20, set=reinforcement.ADULT | changes)
    observation, info = env.reset(seed=1)
    seen = dict(zip(env.features, observation.tolist(), strict=True))
    assert seen["question.plan"] == seen["stat.energy"] == 1 and seen["stat.money"] > 0 and not info
    assert seen["0.number.energy"] == pytest.approx(np.arcsinh(75) / 3)
    env.close()


def test_a_saved_or_copied_environment_goes_on_as_the_original_does():
    flags = {"mind": "rules", "agents": 20, "ticks": 12}
    env = TurnEnvironment("town", range(8), **flags)
    env.reset(seed=5)
    take_turns(env, 41)
    saved = json.loads(json.dumps(env.save()))
    copies = [pickle.loads(pickle.dumps(env)), copy.deepcopy(env)]
    rest = take_turns(env)
    env.restore(saved)
    assert len(rest) > 50 and all(take_turns(each) == rest for each in [env, *copies])

    other = TurnEnvironment("town", range(8), set={"stats.skill.start": 11}, **flags)
    for wrong, message in [(saved, "does not lead to the saved state"), ({}, "what `save`")]:
        with pytest.raises(populace.BadInput, match=message):
            other.restore(wrong)
    with pytest.raises(populace.BadInput, match="no run is under way"):
        other.save()


def test_runs_after_a_restore_are_still_new():
    env = GymEnvironment("kuhn", np.int64(0), mind="rules", agents=2, ticks=3)
    env.reset(seed=1)
    saved = env.save()
    seeds = set()
    for _ in range(3):
        env.restore(saved)
        env.reset()
        seeds.add(env.save()["seed"])
    env.close()
    assert len(seeds) == 3


def test_sb3_and_torchrl_train_with_no_wrapper_of_ours():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "an action was outside its mask")
        assert reinforcement.maskable_ppo(1).ep_info_buffer
        old = {"population.attributes.age": {"min": 130, "max": 145, "integer": True}}
        flags = {
            "text": False,
            "mind": "rules",
            "agents": 12,
            "ticks": 28,
            "set": old,
            "exit_reward": -999,
        }
        for kind in (Environment, TurnEnvironment):
            rewards = reinforcement.torchrl_ppo(kind("town", range(4), **flags), 2, 150)
            # The agents that died were paid their price, and the rest went on.
            assert all(reward < -0.1 for reward in rewards)


def test_outside_answers_are_logged_rewarded_replayed_and_exported(tmp_path):
    env = Environment(
        "kuhn", [4], agents=10, ticks=30, model=MODEL, out=tmp_path, checkpoint_every=7
    )
    totals, _ = play(env, lambda asked: int(asked["situations"][0]["cues"][-1] != "jack"))
    run = populace.open(env.path)
    own, others = (
        run.decisions.filter((pl.col("agent") == 4) == is_external).collect()
        for is_external in (True, False)
    )
    assert {*own["source"]} == {"external"} and {*others["source"]} == {"model"}
    assert (own["choice"].is_in(["bet", "call"]) == (own["cues"].list.last() != "jack")).all()
    assert totals == {"agent_4": run.rewards.filter(agent=4).collect()["value"].sum()}
    assert "rules  external" in subprocess.check_output([POPULACE, "show", run.path], text=True)
    assert run.status == "complete" and replays(run.path)
    made = populace.export(
        run, tmp_path / "d", format="grpo", source="external", test_share=0, progress=False
    )
    assert made["train"] == len(own)
    with pytest.raises(populace.BadInput, match="populace play"):
        run.resume(35)
    run.resume(35, set={"mind.external": []}, allow_changes=True, progress=False)
    assert replays(run.path)


def test_a_death_terminates_and_the_end_truncates():
    old = {"population.attributes.age": {"min": 95, "max": 99, "integer": True}}
    env = Environment("town", range(3), mind="rules", agents=20, ticks=5000, set=old)
    _, ended = play(env, lambda asked: asked["legal"][-1])
    assert all(ended.values())
    _, ended = play(
        Environment("town", mind="rules", agents=20, ticks=3), lambda asked: asked["legal"][0]
    )
    assert ended == {"agent_0": False}


def test_a_wrong_action_is_never_the_agents_decision(tmp_path):
    env = Environment("town", range(10), mind="rules", agents=20, ticks=9, out=tmp_path)
    env.reset()
    for actions in ({}, dict.fromkeys(env.agents, 99), dict.fromkeys(env.agents, "work")):
        with pytest.raises(populace.BadInput, match="action"):
            env.step(actions)
    env.close()
    assert populace.open(env.path).status == "interrupted"
    with pytest.warns(UserWarning, match="outside its mask"):
        play(env, lambda asked: env.action_space("agent_0").n - 1)
    sources = populace.open(env.path).decisions.filter(pl.col("agent") < 10).collect()["source"]
    assert "rules" in sources and replays(env.path)
    for wrong in ({"external": [99]}, {"external": []}, {"reward": {"life.raw": 1}}):
        with pytest.raises(populace.BadInput):
            Environment("town", mind="rules", agents=20, **wrong)


@pytest.mark.parametrize("reply", ["[2]", "[0, 0]", "yes", "[0.5]", "0" * 9999])
def test_a_bad_reply_stops_the_run_with_its_cause(tmp_path, reply):
    command = [
        POPULACE,
        "play",
        "kuhn",
        "--mind=rules",
        "--set=mind.external=[0]",
        "--out",
        tmp_path,
    ]
    done = subprocess.run(
        command, input=f"[1]\n{reply}\n", capture_output=True, text=True, check=False
    )
    assert done.returncode == 2 and "reply" in done.stderr
    assert sum("asked" in json.loads(line) for line in done.stdout.splitlines()) == 2
    assert populace.open(tmp_path).status == "failed"

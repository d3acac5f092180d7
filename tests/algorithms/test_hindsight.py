"""Hindsight replay, and goal environments."""

import math
import runpy
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces
from toys import KEY, LEVER, LEVER_SPEC, same_run, sight, steps

import quickstudy as qs
from quickstudy import memory, nets
from quickstudy.agent.symptoms import Symptoms
from quickstudy.core import Goal
from quickstudy.envs.copies import open_first
from quickstudy.saved.migrations import upgraded_arrays, upgraded_settings

EXAMPLE = Path(__file__).parents[2] / "examples" / "bit_flipping.py"
Bits = runpy.run_path(str(EXAMPLE))["BitFlipping"]


def judge(achieved, desired):
    reached = np.asarray(achieved == desired)[:, 0]
    return np.float32(reached) - 1, reached


SPEC = replace(LEVER_SPEC, goal=Goal(range(1), range(1, 2), 0, judge))


def variant(goals=None, action_space=None, **methods):
    env = type("Variant", (Bits,), methods)(3)
    env.action_space = action_space or env.action_space
    if goals is not None:
        env.observation_space = spaces.Dict(achieved_goal=goals, desired_goal=goals)
    return env


def spec_of(env, **more):
    simulators, codec = open_first(env, "auto", **more)
    for simulator in simulators:
        simulator.close()
    return codec.spec(1)


def test_a_goal_comes_from_later_in_the_episode_and_changes_only_its_part_of_the_reward_and_the_ending():
    # The first episode reaches its goal, 3, and ends. The second crashes.
    taken = steps([-1.25, -1.25, -0.25] + [-1.25] * 3, terminated=[2, 5], vectors=[[time, 3] for time in range(7)])
    slots = np.arange(400) % 6

    @jax.jit
    def read(goes_on):
        replay, goals = memory.Replay.empty(SPEC, 9, 6).add(taken), nets.Scaler.of(SPEC, True).goals
        goals = replace(goals, goes_on=goes_on)
        return memory.with_hindsight(replay.read(slots, 0.5, 2), replay, slots, KEY, goals, 0.75, 0.5)

    batch = jax.device_get(read(False))
    (_, goal), (achieved, next_goal) = batch.observation.vector.T, batch.next_observation.vector.T
    futures = [set(goal[:300][slots[:300] == slot]) for slot in range(6)]
    assert futures == [{1, 2, 3}, {2, 3}, {3}, {4, 5, 6}, {5, 6}, {6}]
    assert (goal == next_goal).all() and (goal[300:] == 3).all() and -1.875 in batch.reward[300:]
    reached = (achieved == goal)[:300]
    assert (batch.reward[:300] == np.where(reached, -0.25, -1.25)).all()
    assert (batch.discount[:300] == np.where(reached, 0, 0.5)).all()
    assert (read(True).discount[:300] == np.where(slots[:300] % 3 == 2, 0, 0.5)).all()


@pytest.mark.parametrize(("moves", "share"), [(1, 26 / 30), (0, 1 / 3)])
def test_steps_that_lead_to_a_movement_are_replayed_more_often(moves, share):
    # Of six steps, the second moves the achieved goal. So the first two weigh 1 + 1/12 each, and the rest 1/12.
    taken = steps([-1] * 6, vectors=[[moves * (time > 1), 3] for time in range(7)])
    replay, goals = memory.Replay.empty(SPEC, 9, 6).add(taken), nets.Scaler.of(SPEC, True).goals
    slots = jax.jit(lambda: memory.drawn(replay, KEY, 2_000, goals))()
    assert set(slots.tolist()) == set(range(6)) and np.mean(slots < 2) == pytest.approx(share, abs=0.03)


def test_a_goal_that_never_changes_is_still_seen_and_an_earlier_agent_reads_it_as_it_did():
    @jax.jit
    def shown(relative):
        scaler = nets.Scaler.of(SPEC, True).update(steps([-1, 0], vectors=[[0, 3], [2, 3], [3, 3]]))
        scaler = replace(scaler, goals=replace(scaler.goals, relative=relative))
        return scaler.observation(sight([2, 2], [2, 3])).vector[:, 1], scaler.goals.goes_on

    assert shown(True)[0].tolist() == pytest.approx([0, 1 / math.sqrt(5)]) and shown(True)[1]
    old = {"policy/scaler/features/count": np.float32(9)}
    relative = upgraded_arrays(old, old | {"policy/scaler/goals/relative": np.True_})["policy/scaler/goals/relative"]
    assert shown(bool(relative))[0].tolist() == [0, 0]
    assert [upgraded_settings(cls, {})["hindsight"] for cls in (qs.SAC, qs.TD3, qs.DQN)] == [0, 0, 0]


def test_it_is_on_only_where_the_environment_can_judge_other_goals():
    able = [
        Bits,
        variant(compute_reward=lambda self, a, b, info: -float(list(a) != list(b))),
        variant(spaces.MultiDiscrete([3, 4])),
        gym.vector.SyncVectorEnv([Bits]),
    ]
    unable = [variant(compute_reward=lambda self, a, b, info: info["paid"]), variant(compute_reward=lambda *_: -1.0)]
    assert [qs.DQN().resolve(spec_of(env)).hindsight for env in [*able, *unable]] == [0.8] * 4 + [0] * 2
    assert qs.DQN().resolve(spec_of(Bits, history=1)).hindsight == 0
    with pytest.raises(qs.Error, match="compute_reward"):
        qs.Agent(unable[0], qs.DQN(hindsight=0.5))
    unopened = spec_of(qs.Spaces(Bits().observation_space, Bits().action_space))
    assert qs.DQN(hindsight=0.5).resolve(unopened).hindsight == 0.5  # as in train --from
    lever = spec_of(variant(action_space=LEVER))
    algorithms = qs.SAC(), qs.TD3(), qs.MBPO(), qs.SAC(recurrent=True), qs.SAC(hindsight=0)
    assert [algorithm.resolve(lever).hindsight for algorithm in algorithms] == [0.8, 0.8, 0, 0, 0]
    for algorithm, spec in (qs.SAC(), LEVER_SPEC), (qs.MBPO(), lever), (qs.SAC(recurrent=True), lever):
        with pytest.raises(qs.Error, match="hindsight"):
            replace(algorithm, hindsight=0.5).resolve(spec)


def test_endings_are_the_environments_own_or_follow_from_a_reward_of_two_levels():
    def endings(**methods):
        goal = spec_of(variant(spaces.Box(-np.inf, np.inf, (2,)), **methods)).goal
        return goal.judge(np.float32([[0, 0], [9, 0]]), np.zeros((2, 2)))[1].tolist()

    def distance(a, b):
        return np.linalg.norm(a - b, axis=-1)

    assert endings(compute_reward=lambda self, a, b, info: distance(a, b) < 5) == [True, False]
    assert endings(compute_reward=lambda self, a, b, info: -distance(a, b)) == [False, False]
    assert endings(compute_terminated=lambda self, a, b, info: False) == [False, False]
    assert endings(compute_terminated=lambda self, a, b, info: np.linalg.norm(a - b) < 1) == [True, False]


def test_a_reward_that_compute_reward_does_not_give_is_named():
    with pytest.warns(UserWarning, match="A step paid -10, where compute_reward gives -1"):
        Symptoms(qs.SAC(hindsight=0.8), SPEC).note_goal(np.float32([0, 1]), -10)


def test_copies_in_workers_solve_ten_bits_and_a_saved_agent_goes_on_exactly(tmp_path):
    env = qs.Environment(f"{EXAMPLE}:BitFlipping", args={"count": 10})
    agent = qs.Agent(env, qs.DQN(replay_size=3_000, epsilon_steps=500), copies=2).learn(1_600)
    assert qs.evaluate(agent, env).success_rate >= 0.9  # random flips get 0.01
    agent.save(tmp_path / "agent")
    assert qs.load(tmp_path / "agent").predict(Bits(10).reset()[0])[0] in range(10)
    loaded = qs.load(tmp_path / "agent", replace(env, in_process=True))
    for copy in range(2):
        agent.session.abandon_episode(copy)
    assert same_run(loaded.learn(40), agent.learn(40))
    agent.close()

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

from quickstudy.errors import Error
from quickstudy.tasks.four_rooms import FourRooms


def solve(env):
    """Expected steps to the goal for each cell and action, by value iteration on the documented rules."""
    chances = np.zeros((104, 4, 104))
    for here, (row, column) in enumerate(env.cells):
        around = [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]
        free = [env.cells.index(cell) for cell in around if not env.walls[cell]]
        for action, cell in enumerate(around):
            if env.walls[cell]:
                chances[here, action, here] = 1
            else:
                chances[here, action, free] = 1 / 3 / len(free)
                chances[here, action, env.cells.index(cell)] += 2 / 3
    steps = np.zeros((104, 4))
    for _ in range(200):
        steps = 1 + chances @ steps.min(axis=1)
        steps[env.cells.index(env.goal)] = 0
    return steps


def walk(env, policy):
    here, _ = env.reset()
    rewards, terminated = [], False
    while not terminated:
        here, reward, terminated, _, _ = env.step(policy[here])
        rewards.append(reward)
    return env.cells[here], rewards


def test_the_best_policy_needs_12_1_steps():
    env = FourRooms()
    steps = solve(env)
    assert steps.min(axis=1).sum() / 103 == pytest.approx(12.1, abs=0.05)
    env.reset(seed=0)
    policy = steps.argmin(axis=1)
    assert np.mean([len(walk(env, policy)[1]) for _ in range(4000)]) == pytest.approx(12.1, abs=0.35)


def test_the_layout():
    env = FourRooms()
    assert env.walls.shape == (13, 13)
    assert len(env.cells) == env.observation_space.n == 104
    assert [row for row, column in env.cells if column == 6] == [3, 10]
    assert [cell for cell in env.cells if cell[0] == 6 and cell[1] < 6] == [(6, 2)]
    assert [cell for cell in env.cells if cell[0] == 7 and cell[1] > 6] == [(7, 9)]


def test_only_the_goal_pays_wherever_it_is():
    env = FourRooms(goal=[10, 10])
    env.reset(seed=0)
    end, rewards = walk(env, solve(env).argmin(axis=1))
    assert end == (10, 10)
    assert sum(rewards) == rewards[-1] == 1


def test_the_start_is_anywhere_but_the_goal():
    env = FourRooms()
    env.reset(seed=0)
    starts = Counter(env.cells[env.reset()[0]] for _ in range(10_300))
    assert set(starts) == set(env.cells) - {(7, 9)}
    assert 60 < min(starts.values()) <= max(starts.values()) < 140


def test_a_stuck_walker_is_cut_off_at_1000_steps():
    env = gym.make("quickstudy/FourRooms-v0", goal=(11, 11))
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(1000)] == [(False, False)] * 999 + [(False, True)]


@pytest.mark.parametrize("goal", [(0, 0), (1, 6), (20, 1), (-2, -2), (1, 1, 1), 5, "ab", None])
def test_a_goal_must_be_a_free_cell(goal):
    with pytest.raises(Error, match="not a free cell"):
        FourRooms(goal=goal)


@pytest.mark.parametrize("action", [-1, 4, 1.5, "up"])
def test_an_action_must_be_a_direction(action):
    env = FourRooms()
    env.reset(seed=0)
    with pytest.raises(Error, match="from 0 to 3"):
        env.step(action)

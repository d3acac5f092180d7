"""What every bundled task promises."""

import copy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from quickstudy.errors import Error
from quickstudy.tasks import TASKS

every_task = pytest.mark.parametrize("task", TASKS)
every_hybrid_task = pytest.mark.parametrize("task", [task for task in TASKS if "FourRooms" not in task])


def random_play(env, seed, steps):
    env.action_space.seed(seed)
    history = [env.reset(seed=seed)]
    for _ in range(steps):
        history.append(env.step(env.action_space.sample()))
        if any(history[-1][2:4]):
            history.append(env.reset())
    return history


def first_choice(env, value):
    return 0, tuple(np.full(box.shape, value, np.float32) for box in env.action_space[1])


def test_registering_loads_no_task():
    code = "import sys, quickstudy.tasks; print([name for name in sys.modules if name.startswith('quickstudy.tasks.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@every_task
@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_follows_the_gymnasium_interface(task):
    check_env(gym.make(task, render_mode="rgb_array").unwrapped)


@every_task
def test_observations_stay_in_their_space(task):
    env = gym.make(task)
    assert all(observation in env.observation_space for observation, *_ in random_play(env, 0, 300))


@every_task
def test_a_seed_repeats_exactly_whatever_came_before(task):
    env = gym.make(task)
    first, other, again = (random_play(env, seed, 60) for seed in (1, 2, 1))
    assert data_equivalence(first, again, exact=True)
    assert [np.sum(step[0]) for step in first] != [np.sum(step[0]) for step in other]


@every_task
def test_a_copy_carries_on_like_the_original(task):
    env = gym.make(task)
    env.reset(seed=0)
    twin, action = copy.deepcopy(env), env.action_space.sample()
    assert data_equivalence(env.step(action), twin.step(action), exact=True)


@every_task
def test_the_picture_follows_the_play(task):
    env = gym.make(task, render_mode="rgb_array")
    env.reset(seed=0)
    start = env.render()
    random_play(env, 1, 1)
    env.step(env.action_space.sample())
    assert start.dtype == np.uint8
    assert start.shape == env.render().shape
    assert (start != env.render()).any()


@every_task
@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_an_unknown_render_mode_is_refused(task):
    with pytest.raises(Error, match="rgb_array"):
        gym.make(task, render_mode="ansi")


@every_hybrid_task
@pytest.mark.parametrize(
    ("action", "message"),
    [
        (1, "not a hybrid action"),
        ((0, [1.0, 2.0, 3.0]), "not a hybrid action"),
        ((0, [[1.0]]), "not a hybrid action"),
        ((0, [[1.0] * 3] * 3), "of sizes"),
        ((3, [[1.0]] * 3), "from 0 to 2"),
        ((-1, [[1.0]] * 3), "from 0 to 2"),
        ((0.5, [[1.0]] * 3), "from 0 to 2"),
    ],
)
def test_a_malformed_action_is_refused(task, action, message):
    env = gym.make(task).unwrapped
    env.reset(seed=0)
    with pytest.raises(Error, match=message):
        env.step(action)


@every_hybrid_task
def test_nan_is_refused(task):
    env = gym.make(task)
    env.reset(seed=0)
    with pytest.raises(Error, match="NaN"):
        env.step(first_choice(env, np.nan))


@every_hybrid_task
def test_parameters_are_held_to_their_ranges(task):
    env = gym.make(task)
    env.reset(seed=0)
    too_far = env.step(first_choice(env, np.inf))
    env.reset(seed=0)
    assert data_equivalence(too_far, env.step((0, tuple(box.high for box in env.action_space[1]))), exact=True)

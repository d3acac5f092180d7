import gymnasium as gym
import numpy as np
import pytest

RUN, HOP, LEAP = range(3)


@pytest.fixture
def env():
    env = gym.make("quickstudy/Platform-v0")
    env.reset(seed=0)
    return env


def act(env, choice, power):
    return env.step((choice, [[power]] * 3))


def position(observation):
    return observation[0] * 1055 - 20


def scripted(observation):
    x, enemy, edge = position(observation), observation[2] * 1035, observation[7] * 1035 + observation[4] * 275
    if edge - x < 55:
        return HOP, 720
    if x < enemy:
        return HOP, 200 if x > 475 else 720
    return RUN, 30


def test_a_run_from_the_start_covers_67_5(env):
    observation, reward, *_ = act(env, RUN, 30)
    assert position(observation) == pytest.approx(67.5, abs=0.1)
    assert reward == pytest.approx(67.5 / 1035, abs=1e-4)
    assert observation[4:] == pytest.approx([250 / 275, 1, 225 / 235, 0, 0])


@pytest.mark.parametrize("seed", range(5))
def test_a_script_crosses_and_earns_1(env, seed):
    observation, _ = env.reset(seed=seed)
    total, terminated = 0, False
    while not terminated:
        observation, reward, terminated, truncated, info = act(env, *scripted(observation))
        assert observation in env.observation_space
        assert not truncated
        assert info["is_success"] == terminated
        total += reward
    assert total == pytest.approx(1)
    assert observation[4:] == pytest.approx([50 / 275, 0, 0, 985 / 1035, 0])


@pytest.mark.parametrize(
    ("moves", "end"),
    [([(RUN, 30)] * 3, 145), ([(RUN, 30), (HOP, 500)], 287), ([(HOP, 720), *[(RUN, 30)] * 3], 256)],
    ids=["into the enemy", "into the gap", "off the edge"],
)
def test_a_fatal_move_ends_the_episode_and_still_pays(env, moves, end):
    steps = [act(env, *move) for move in moves]
    assert [step[2] for step in steps] == [False] * (len(moves) - 1) + [True]
    assert sum(step[1] for step in steps) * 1035 == pytest.approx(end, abs=10)
    assert not steps[-1][4]["is_success"]


def test_random_play_earns_what_it_does_in_an_independent_build(env):
    rng, total = np.random.default_rng(0), 0
    for _ in range(500):
        env.reset()
        terminated = False
        while not terminated:
            choice = rng.integers(3)
            _, reward, terminated, *_ = act(env, choice, rng.uniform(0, (30, 720, 430)[choice]))
            total += reward
    assert total / 500 == pytest.approx(0.150, abs=0.015)

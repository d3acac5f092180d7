import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from quickstudy.errors import Error
from quickstudy.tasks.soccer import Soccer

BALL, GOAL, VELOCITY, IN_REACH, TEAMMATE = 0, 3, 12, 16, 17


def dash(power, degrees=0):
    return 0, ([power, degrees], [0], [0, 0])


def turn(degrees):
    return 1, ([0, 0], [degrees], [0, 0])


def kick(power, degrees):
    return 2, ([0, 0], [0], [power, degrees])


def distance(observation, thing):
    return 43 * float(observation[thing])


def bearing(observation, thing):
    return math.degrees(math.atan2(observation[thing + 1], observation[thing + 2]))


def chase(observation):
    return turn(bearing(observation, BALL)) if abs(bearing(observation, BALL)) > 15 else dash(100)


def scripted(observation):
    return kick(70, bearing(observation, GOAL)) if observation[IN_REACH] else chase(observation)


def play(policy, seed, **arguments):
    """The observations and rewards of an episode, and its last terminated, truncated and is_success."""
    env = gym.make("quickstudy/Soccer-v0", disable_env_checker=True, **arguments)
    observations, rewards = [env.reset(seed=seed)[0]], []
    while True:
        observation, reward, terminated, truncated, info = env.step(policy(observations[-1]))
        assert observation in env.observation_space
        observations.append(observation)
        rewards.append(reward)
        if terminated or truncated:
            return observations, rewards, (terminated, truncated, info["is_success"])


def test_a_script_scores_and_only_the_goal_pays():
    episodes = [play(scripted, seed, reward="goal") for seed in range(20)]
    assert sum(ending == (True, False, True) for *_, ending in episodes) >= 19
    assert all(sum(rewards) == rewards[-1] == ending[2] for _, rewards, ending in episodes)


def test_the_shaped_return_adds_up():
    (first, *_, last), rewards, (*_, scored) = play(scripted, 0)

    def from_player(observation, thing):
        return observation[thing] * complex(observation[thing + 2], observation[thing + 1])

    before, after = (abs(from_player(each, GOAL) - from_player(each, BALL)) for each in (first, last))
    assert scored
    assert sum(rewards) == pytest.approx(first[BALL] - last[BALL] + 1 + 3 * (before - after) + 5, abs=1e-4)


def test_a_ball_that_goes_out_terminates_without_a_goal():
    def clear(observation):
        return (
            kick(100, math.remainder(bearing(observation, GOAL) + 180, 360))
            if observation[IN_REACH]
            else chase(observation)
        )

    assert play(clear, 0)[2] == (True, False, False)


def test_a_kick_out_of_reach_does_nothing_and_idling_is_cut_at_100():
    _, rewards, ending = play(lambda _: kick(100, 0), 0)
    assert (rewards, ending) == ([0] * 100, (False, True, False))


def test_standing_by_the_ball_is_cut_at_500():
    _, rewards, ending = play(lambda observation: dash(0) if observation[IN_REACH] else chase(observation), 0)
    assert (len(rewards), ending) == (500, (False, True, False))


def test_the_player_starts_10_to_30_from_the_ball():
    env = Soccer()
    assert all(10 <= distance(env.reset(seed=seed)[0], BALL) <= 30 for seed in range(100))


@pytest.mark.parametrize(("degrees", "efficiency"), [(0, 1), (45, 0.7), (-90, 0.4), (135, 0.5), (180, 0.6)])
def test_a_dash_is_strongest_ahead(degrees, efficiency):
    env = Soccer()
    env.reset(seed=0)
    velocity = env.step(dash(100, degrees))[0][VELOCITY : VELOCITY + 2] * 1.05 / 0.4
    wanted = 0.6 * efficiency * np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))])
    assert math.dist(velocity, wanted) <= 0.06 * efficiency


def test_an_unknown_reward_is_refused():
    with pytest.raises(Error, match="'shaped' or reward='goal'"):
        Soccer(reward="sparse")


@pytest.fixture
def team():
    pytest.importorskip("pettingzoo")
    from quickstudy.tasks.team_soccer import TeamSoccer

    return TeamSoccer


def play_alone(env, seed):
    """The steps of an episode in which player_1 plays and player_0 watches."""
    steps = [env.reset(seed=seed)]
    while env.agents:
        steps.append(env.step({"player_0": dash(0), "player_1": scripted(steps[-1][0]["player_1"])}))
    return steps


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_team_follows_the_pettingzoo_interface(team):
    from pettingzoo.test import parallel_api_test

    env = team()
    env.reset(seed=0)
    parallel_api_test(env, num_cycles=120)


def test_the_team_repeats_under_a_seed_and_stays_in_its_spaces(team):
    env = team(render_mode="rgb_array")
    steps = play_alone(env, 0)
    assert data_equivalence(steps, play_alone(env, 0), exact=True)
    assert all(seen in env.observation_space(name) for step in steps for name, seen in step[0].items())
    assert all(step[0]["player_0"][TEAMMATE] == pytest.approx(step[0]["player_1"][TEAMMATE]) for step in steps)
    assert env.render().dtype == np.uint8


@pytest.mark.parametrize(("reward", "scorer_pay", "tolerance"), [("shaped", 5, 0.3), ("goal", 1, 0)])
def test_a_teammates_goal_pays_1(team, reward, scorer_pay, tolerance):
    _, rewards, terminated, truncated, infos = play_alone(team(reward=reward), 0)[-1]
    assert rewards == pytest.approx({"player_0": 1, "player_1": scorer_pay}, abs=tolerance)
    assert all(terminated[name] and not truncated[name] and infos[name]["is_success"] for name in rewards)


def test_the_team_needs_a_reset_and_an_action_for_each_player(team):
    env = team()
    with pytest.raises(Error, match="reset"):
        env.step({})
    env.reset(seed=0)
    with pytest.raises(Error, match="player_1"):
        env.step({"player_0": dash(0)})

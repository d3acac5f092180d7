import math

import gymnasium as gym
import pytest

from quickstudy.errors import Error
from quickstudy.tasks import goal
from quickstudy.tasks.goal import Goal


def kick(x, y):
    return 0, ([x, y], [0], [0])


def shoot(y, choice=1):
    return choice, ([0, 0], [y], [y])


def scripted(observation):
    """Draw the keeper out, step aside, and shoot once it cannot reach the ball's path in time."""
    features = observation.tolist()
    (x, y), keeper, ball = features[:2], complex(*features[5:7]), complex(*features[10:12])

    def clearance(aim):
        path = complex(20, aim) - ball
        along_path = (keeper - ball) / path * abs(path)
        return abs(along_path.imag) - 0.24 * along_path.real

    aim = max(-4.4, 4.4, key=clearance)
    if clearance(aim) > 1.75:
        return shoot(aim)
    if abs(keeper - ball) > 4:
        return kick(x + 0.6, 0.3 * y)
    return kick(x + 0.6, y + math.copysign(6, (ball - keeper).imag))


def test_a_script_scores():
    env, goals = gym.make("quickstudy/Goal-v0"), 0
    for seed in range(50):
        observation, _ = env.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, info = env.step(scripted(observation))
            assert reward == 0 or terminated or truncated
        assert info["is_success"] == (reward == 50)
        goals += info["is_success"]
    assert goals >= 45


def test_the_ball_and_keeper_start_between_player_and_goal():
    x, y, _, _, heading, keeper_x, keeper_y, _, _, _, ball_x, ball_y, _, _ = Goal().reset(seed=0)[0]
    assert (x, keeper_x) == (0, 14.5)
    assert math.hypot(ball_x, ball_y - y) == pytest.approx(1.6, abs=1e-4)
    assert [math.tan(heading), ball_y / (ball_x - 20), keeper_y / (keeper_x - 20)] == pytest.approx([-y / 20] * 3)


@pytest.mark.parametrize("choice", [1, 2])
def test_a_shot_at_the_keeper_is_caught_and_costs_the_distance_left(choice):
    env = Goal()
    env.reset(seed=0)
    observation, reward, terminated, truncated, info = env.step(shoot(0, choice))
    assert (terminated, truncated, info["is_success"]) == (True, False, False)
    assert math.dist(observation[5:7], observation[10:12]) <= 2
    assert reward == pytest.approx(observation[10] - 20)


def test_only_the_published_kick_ignores_y():
    def outcome(published, y):
        env = Goal(published=published)
        env.reset(seed=0)
        return env.step(kick(3, y))[0].tolist()

    assert outcome(True, -5) == outcome(True, 9) == outcome(False, 3) != outcome(False, 9)


def test_the_last_decision_truncates_and_costs_the_distance_left(monkeypatch):
    monkeypatch.setattr(goal, "MAX_DECISIONS", 2)
    env = Goal()
    y = env.reset(seed=0)[0][1]
    assert env.step(kick(0, y))[1:4] == (0, False, False)
    observation, reward, terminated, truncated, _ = env.step(kick(0, y))
    assert (terminated, truncated) == (False, True)
    assert reward == pytest.approx(observation[10] - 20)


def test_published_must_be_a_truth_value():
    with pytest.raises(Error, match="True or False"):
        Goal(published="no")

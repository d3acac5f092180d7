import warnings
from dataclasses import replace

import numpy as np
import pytest
from toys import ALGORITHMS, HERE, LEVER_SPEC, Drift, Toy, make

from quickstudy import MBPO
from quickstudy.agent.symptoms import Symptoms
from quickstudy.core import Limit

SAC = ALGORITHMS["sac"]


def said(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work()
    return [str(warning.message) for warning in caught]


class Paying(Toy):
    def __init__(self, action_space, pay, terminates=False):
        super().__init__(action_space)
        self.pay, self.terminates = pay, terminates

    def respond(self, action):
        return HERE, self.pay(action), self.terminates and self.time == 5, self.time == 5


class Noise(Toy):
    def respond(self, action):
        return self.np_random.normal(size=2).astype("float32") * 2**self.time, self.np_random.normal(), False, True


def test_a_healthy_run_is_silent():
    assert not said(lambda: make("mbpo", Drift).learn(1_000))


@pytest.mark.parametrize(("reward", "terminates", "count"), [(-1, False, 1), (0, True, 1), (1, True, 0)])
def test_a_reward_that_never_changes(reward, terminates, count):
    messages = said(lambda: make("dqn", Paying, pay=lambda _: reward, terminates=terminates).learn(2_000))
    assert len(messages) == count and all(f"reward has been {reward} at each of 1,000" in text for text in messages)


def test_saturated_actions():
    (message,) = said(lambda: make("td3", Paying, pay=lambda action: float(action[0])).learn(2_000))
    assert "Action 0 is saturated" in message and "-1 and 1" in message


def test_a_model_that_predicts_badly():
    (message,) = said(lambda: make("mbpo", Noise).learn(1_000))
    assert "model predicts badly" in message and "set history" in message


@pytest.mark.parametrize(
    ("scaled", "metrics", "count"),
    [
        (True, {"q": -90}, 0),
        (True, {"q": -900}, 1),
        (True, {"value_loss": 1e6}, 1),
        (True, {"critic_loss": np.nan}, 1),
        (False, {"q": 9_000}, 0),
        (False, {"q": 90_000}, 1),
    ],
)
def test_a_critic_beyond_what_the_rewards_can_add_up_to(scaled, metrics, count):
    symptoms = Symptoms(replace(SAC, auto_scale=scaled), LEVER_SPEC)
    for reward in range(1_000):
        symptoms.note([0], reward, False)
    messages = said(lambda: [symptoms.warn(metrics) for _ in range(2)])
    assert len(messages) == count and all("critic is diverging" in text for text in messages)


@pytest.mark.parametrize(("q", "multiplier", "count"), [(-1_200, 30, 0), (-1_200, 1, 1), (-12_000, 30, 1)])
def test_the_penalty_of_a_limit_counts_among_those_rewards(q, multiplier, count):
    symptoms = Symptoms(SAC, replace(LEVER_SPEC, limits=(Limit(0, -1, 1),)))
    for reward in range(1_000):
        symptoms.note([0], reward, False)
    assert len(said(lambda: symptoms.warn({"q": q, "multiplier": multiplier}))) == count


@pytest.mark.parametrize(
    ("trust", "of_reward", "reward_fn", "cause"),
    [
        (0.2, 0.3, None, None),
        (0, 0.01, None, "20% of the state's"),
        (0, 0.3, None, "30% of the reward's"),
        (0, 0.3, max, "20% of the state's"),
    ],
)
def test_a_model_that_is_not_trusted_is_reported_with_the_error_at_fault(trust, of_reward, reward_fn, cause):
    symptoms = Symptoms(MBPO(reward_fn=reward_fn), LEVER_SPEC)
    for reward in range(1_000):
        symptoms.note([0], reward, False)
    metrics = {"model_trust": trust, "model_error": 0.2, "model_error_reward": of_reward}
    messages = said(lambda: symptoms.warn(metrics))
    assert [f"goes unused: it misses {cause}" in text for text in messages] == [True] * bool(cause)

"""Every algorithm learns alike in any units, and past a rare huge reward."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from pytest import approx
from toys import ALGORITHMS, HERE, SWITCH, Drift, Toy, actions_for, chosen, make, push

import quickstudy as qs

pytestmark = [pytest.mark.filterwarnings("ignore:The options"), pytest.mark.usefixtures("optimised")]
BUDGETS = dict.fromkeys(ALGORITHMS, 600) | {"ppo": 3_000, "option-critic": 3_000}


class Odd(Drift):
    """The same task in other units, with other rewards at some steps."""

    def __init__(self, action_space, gain=1, shift=0, unit=1, offset=0, glitches=None):
        super().__init__(action_space)
        self.gain, self.shift, self.unit, self.offset, self.glitches = gain, shift, unit, offset, glitches or {}

    def look(self):
        return (self.gain * (super().look() + self.shift)).astype("float32")

    def respond(self, action):
        seen, reward, *flags = super().respond(action)
        return seen, self.glitches.get(self.steps, self.unit * (reward + self.offset)), *flags


def score(agent, name, gain=1, shift=0):
    """In the plain task's units, where random actions get about -6."""
    return qs.evaluate(agent, Odd(actions_for(name), gain, shift)).mean


@pytest.mark.parametrize("name", ALGORITHMS)
def test_any_units_and_offsets_of_features_and_rewards_are_learned(name):
    generator = np.random.default_rng(list(name.encode()))
    for sign in (-1, 1) if name in ("sac", "dqn") else generator.choice([-1, 1], 1):
        gain, unit = 10 ** generator.uniform(-8, 8, 2)
        shift, offset = sign * 10 ** generator.uniform(1, 3, 2)
        agent = make(name, Odd, gain=gain, shift=shift, unit=unit, offset=offset).learn(BUDGETS[name])
        assert score(agent, name, gain, shift) > -2, (gain, shift, unit, offset)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_rare_huge_reward_is_learned_past_and_named(name):
    agent = make(name, Odd, unit=1e-3, glitches={1: -1e9, 150: 100})
    with pytest.warns(UserWarning, match=r"rare reward of -1e\+09 .* counts it as -0\.0"):
        agent.learn(BUDGETS[name])
    assert score(agent, name) > -2


class Lottery(Toy):
    """The second action pays twice as much, and once in 50 times loses 10,000 times that."""

    def respond(self, action):
        reward = 0.5 if not chosen(action) else 1 if self.np_random.uniform() > 0.02 else -1e4
        return HERE, reward, False, self.time == 10


class Toll(Drift):
    """From the far end of the line on, each step costs a fortune. Just before it, a step pays best."""

    def respond(self, action):
        seen, _, *flags = super().respond(action)
        return seen, -1e3 if self.position > 1.5 else 1e-3 * self.position, *flags


@pytest.mark.filterwarnings("ignore:A rare reward")
@pytest.mark.parametrize("name", ["sac", "dqn", "ppo"])
def test_a_penalty_that_can_be_avoided_is_avoided(name):
    agent = make(name, Toll).learn(2 * BUDGETS[name])
    assert min(qs.evaluate(agent, Toll(actions_for(name)), 20).returns) > -1


@pytest.mark.filterwarnings("ignore:A rare reward")
def test_so_is_one_that_seldom_follows():
    """With the defaults: the toys' small batches and quick steps wander too much to value a chance of 1 in 50."""
    agent = qs.Agent(Lottery(SWITCH), qs.DQN()).learn(2_500)
    assert all(push(agent.learn(500).predict(HERE)[0]) < 0 for _ in range(3))


@pytest.mark.parametrize("name", ["sac", "ppo"])
def test_an_agent_of_the_release_keeps_its_unit_of_reward(name):
    path = Path(__file__).parents[1] / "compatibility" / "46d0425" / f"{name}.safetensors"
    saved = {key.removeprefix("policy/scaler/"): array for key, array in safetensors.numpy.load_file(path).items()}
    unit = np.sqrt(saved["rewards/mean"] ** 2 + saved["rewards/variance"])
    agent = qs.load(path, Drift(actions_for(name)))
    assert agent.state.policy.scaler.rewards.unit == approx(unit)
    assert agent.learn(7 if name == "sac" else 64).state.policy.scaler.rewards.unit == approx(unit, rel=0.25)

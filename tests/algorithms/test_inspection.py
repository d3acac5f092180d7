"""`values` and `probabilities`, on tasks whose true values are known."""

import numpy as np
import pytest
from gymnasium import spaces
from pytest import approx
from toys import ALGORITHMS, HERE, Drift, Loop, Toy, actions_for, make, push, sight

import quickstudy as qs

pytestmark = [pytest.mark.filterwarnings("ignore:The options"), pytest.mark.usefixtures("optimised")]


class Paid(Toy):
    """Pays 1,000, and up to 50 more or less with the push. Always pushing fully is worth 10,500 at gamma 0.9."""

    def respond(self, action):
        return HERE, 1_000 + 50 * push(action), False, self.time == 5


def test_dqn_values_each_action_in_the_rewards_own_units():
    class Dear(Loop):
        def respond(self, action):
            seen, reward, *flags = super().respond(action)
            return seen, 300 * reward, *flags

    agent = make("dqn", Dear).learn(4_000)
    assert agent.values(HERE) == approx([300, 600], rel=0.05)
    assert agent.values([HERE] * 3, [1, 0, 1]) == approx(agent.values(HERE)[[1, 0, 1]])
    assert isinstance(agent.values(HERE, 0), np.floating)


@pytest.mark.parametrize("name", ["sac", "td3", "paddpg", "ppo", "option-critic"])
def test_the_value_of_a_task_whose_rewards_have_an_offset(name):
    on_policy = name in ("ppo", "option-critic")
    agent = make(name, Paid).learn(5_000 if on_policy else 1_000)
    # At an entropy of -1, SAC's push falls short by exp(-2) on average, and its entropy term costs as much again.
    shortfall = 9 * 2 * 50 * np.exp(-2) if name == "sac" else 0
    assert agent.values(HERE) == approx(10_500 - shortfall, abs=100)  # random actions get 10,000
    if on_policy:
        with pytest.raises(qs.Error, match="value of a state"):
            agent.values(HERE, 1)
    else:
        full, none = ((1, ([0], [1])), (1, ([0], [-1]))) if name == "paddpg" else ([1], [0])
        assert agent.values(HERE, full) - agent.values(HERE, none) == approx(50, abs=20)


def test_mbpo_gives_its_inner_critics_values():
    agent = make("mbpo", Drift)
    assert agent.values(HERE, [1]) == approx(agent.state.learner.sac.critics(sight(HERE), np.ones((1, 1))).min().item())


def test_values_need_no_environment_and_undo_sacs_own_scale(tmp_path):
    plain, shaped = (
        qs.SAC(hidden=(), replay_size=9, gamma=0.9, **more) for more in ({}, dict(reward_offset=8, reward_scale=0.5))
    )
    qs.Agent(Drift(), shaped).save(tmp_path / "agent")
    assert qs.load(tmp_path / "agent").values(HERE) == approx(2 * qs.Agent(Drift(), plain).values(HERE) - 80)


@pytest.mark.parametrize("name", ["dqn", "ppo", "option-critic"])
def test_probabilities_are_those_of_exploring(name):
    agent, seen = make(name, Drift).learn(200 if name == "dqn" else 640), np.float32([0.8, 7])
    chances = agent.probabilities(seen)
    assert chances.sum() == approx(1) and abs(chances[0] - 0.5) > 0.05
    assert np.mean(agent.predict([seen] * 4_000, deterministic=False)[0]) == approx(chances[1], abs=0.025)
    assert agent.probabilities(seen, action_mask=[False, True]) == approx([0, 1])


def test_a_noisy_network_with_an_action_of_several_parts_and_a_bonus():
    dqn = qs.DQN(hidden=(4,), noisy=True, sigma=2, epsilon=0.2, replay_size=9)
    agent = qs.Agent(Toy(spaces.MultiDiscrete([3, 2])), qs.Curious(dqn))
    mask = [True, False, True, True, True]
    actions, _ = agent.predict([HERE] * 4, deterministic=False, action_mask=[mask] * 4)
    chances = agent.probabilities([HERE] * 4, action_mask=[mask] * 4)
    assert chances.shape == (4, 2, 3) and chances.sum(axis=2) == approx(1, abs=1e-4) and 1 not in actions[:, 0]
    assert chances[0, 0, 1] == chances[0, 1, 2] == 0 and 0.15 < chances[0, 0, 0] < 0.85  # epsilon alone gives 0.1
    assert agent.values(HERE)[2, 1] == approx(agent.values(HERE, [2, 1]))


@pytest.mark.parametrize(
    ("name", "ask", "cause"),
    [
        ("sac", lambda agent: agent.probabilities(HERE), "Only discrete actions"),
        ("sac", lambda agent: agent.values(HERE, [5]), "outside"),
        ("dqn", lambda agent: agent.values([HERE] * 2, 1), "needs as many actions"),
        ("dqn", lambda agent: agent.values([1, 2, 3]), "Cannot give values"),
    ],
)
def test_refusals(name, ask, cause):
    with pytest.raises(qs.Error, match=cause):
        ask(qs.Agent(Drift(actions_for(name)), ALGORITHMS[name]))

"""Discrete spaces and masks, for every algorithm that takes them."""

import numpy as np
import pytest
from gymnasium import spaces
from toys import ALGORITHMS, DISCRETE, HERE, SWITCH, Toy

import quickstudy as qs

pytestmark = pytest.mark.filterwarnings("ignore:The options")


class Match(Toy):
    def __init__(self, action_space, best):
        super().__init__(action_space)
        self.best = best

    def respond(self, action):
        return HERE, float(np.sum(action == self.best)), True, False


class Masked(Toy):
    """1 pays most, and is legal only where the observation says so."""

    def start(self):
        self.open = int(self.np_random.integers(2))
        return np.array([self.open, 0], "float32")

    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": np.array([1, self.open], "int8")}

    def step(self, action):
        assert action <= self.open, "an illegal action"
        return HERE, float(action), True, False, {"action_mask": np.zeros(2, "int8")}


@pytest.mark.parametrize("name", ["dqn", "ppo"])
@pytest.mark.parametrize(
    ("space", "best"),
    [
        (spaces.Discrete(3, start=-1), -1),
        (spaces.MultiDiscrete([[3, 2]], start=[[5, -1]]), [[7, -1]]),
        (spaces.MultiBinary(3), [1, 0, 1]),
    ],
)
def test_it_finds_the_best_action(name, space, best):
    action, _ = qs.Agent(Match(space, best), ALGORITHMS[name]).learn(1_000).predict(HERE)
    assert action in space and np.array_equal(action, best)


@pytest.mark.parametrize("name", DISCRETE)
def test_masks_hold_in_exploration_evaluation_and_prediction(name):
    agent = qs.Agent(Masked(SWITCH), ALGORITHMS[name]).learn(700)
    assert 0 < qs.evaluate(agent, Masked(SWITCH)).mean < 1
    assert agent.predict([1, 0])[0] == 1 and agent.predict([1, 0], action_mask=[1, 0])[0] == 0
    assert agent.predict([[1, 0]] * 3, action_mask=[[1, 0], [1, 1], [1, 0]])[0].tolist() == [0, 1, 0]
    with pytest.raises(qs.Error, match="no legal action"):
        agent.predict([1, 0], action_mask=[0, 0])


def test_a_mask_with_no_legal_action_names_the_step():
    class Cornered(Toy):
        def action_masks(self):
            return [self.steps < 7] * 2

        def respond(self, action):
            return HERE, 0.0, False, False

    agent = qs.Agent(Cornered(SWITCH), ALGORITHMS["dqn"])
    with pytest.raises(qs.Error, match="At step 7, the action mask leaves no legal action"):
        agent.learn(20)
    assert agent.steps == 6

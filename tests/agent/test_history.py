import numpy as np
import pytest
from gymnasium import spaces
from toys import ALGORITHMS, HERE, LEVER, MODES, PAIR, SWITCH, Toy, actions_for, chosen, same_run

import quickstudy as qs
from quickstudy.envs.codec import Codec

pytestmark = pytest.mark.filterwarnings("ignore:The options")


class Recall(Toy):
    """Shows a sign, hides it, and then pays for repeating it."""

    def start(self):
        self.side = int(self.np_random.integers(2))
        return np.array([2 * self.side - 1, 1], "float32")

    def respond(self, action):
        return HERE, float(self.time == 2 and chosen(action) == self.side), self.time == 2, False


@pytest.mark.parametrize(
    ("space", "actions", "shown"),
    [
        (MODES, [[-1, 0.2, 0.5, 2], [0.3, 0, 0, 0], [0] * 4], [[0, 1, 0.5, 1], [1, 0, 0, 0]]),
        (LEVER, [[0.5], [-3], [0]], [[0.5], [-1]]),
        (spaces.MultiDiscrete([2, 3]), [[1, 0], [0, 2], [0, 0]], [[0, 1, 1, 0, 0], [1, 0, 0, 0, 1]]),
    ],
)
def test_the_layout_step_by_step_and_for_a_whole_log(space, actions, shown):
    codec, actions, idle = Codec(PAIR, space, history=2), np.array(actions), [0] * len(shown[0])
    first = codec.encode([1, 2])
    second = codec.encode([3, 4], after=(first, actions[0]))
    third = codec.encode([5, 6], after=(second, actions[1]))
    expected = [
        [1, 2, 1, 2, *idle, 1, 2, *idle],
        [3, 4, 1, 2, *shown[0], 1, 2, *idle],
        [5, 6, 3, 4, *shown[1], 1, 2, *shown[0]],
    ]
    assert [seen.vector.tolist() for seen in (first, second, third)] == expected
    assert codec.spec(1).measured == (True, True, *(True, True, *map(bool, idle)) * 2)
    now, starts = np.array([[1, 2], [3, 4], [5, 6]] * 2, "float32"), np.array([True, False, False] * 2)
    assert codec.history.along(now, np.tile(actions, (2, 1)), starts).tolist() == expected * 2


@pytest.mark.parametrize(("name", "steps"), [("dqn", 400), ("option-critic", 1_500)])
def test_a_hidden_state_is_remembered_in_training_prediction_and_the_file(name, steps, tmp_path):
    def env():
        return Recall(actions_for(name))

    agent = qs.Agent(env, ALGORITHMS[name], history=1).learn(steps)
    agent.save(tmp_path / "agent")
    loaded = qs.load(tmp_path / "agent")
    assert qs.evaluate(loaded, env).mean == 1
    for side in (0, 1):
        _, state = loaded.predict([2 * side - 1, 1])
        assert chosen(loaded.predict(HERE, state)[0]) == side
        assert np.array_equal(loaded.predict(HERE, state, True)[1], loaded.predict(HERE)[1])
    assert same_run(qs.load(tmp_path / "agent", env).learn(70), agent.learn(70))


def test_a_rig_keeps_its_history():
    agent = qs.Agent(qs.Spaces(PAIR, SWITCH), ALGORITHMS["dqn"], history=1)
    for time in range(5):
        agent.act([time, 0])
        agent.observe([time, 0], 1, 0, [time + 1, 0], False, False)
    assert agent.state.memory.replay.rows.vector[4].tolist() == [4, 0, 3, 0, 0, 1]


@pytest.mark.parametrize(("history", "cause"), [(-1, "history=-1"), (1_001, "to 1,000"), (1_000, "limit is 1,000,000")])
def test_a_history_out_of_range_is_refused(history, cause):
    with pytest.raises(qs.Error, match=cause):
        qs.Agent(qs.Spaces(spaces.Box(0, 1, (2_000,)), LEVER), "sac", history=history)

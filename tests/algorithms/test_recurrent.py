"""PPO and SAC with recurrent=True."""

import dataclasses

import gymnasium as gym
import jax
import numpy as np
import pytest
from blocks import Block
from exports import C, Onnx, needs_compiler
from toys import ALGORITHMS, KEY, LEVER, LEVER_SPEC, SWITCH, Toy, chosen, same_run, started, steps

import quickstudy as qs
from quickstudy import memory
from quickstudy.agent import experience
from quickstudy.core import Image, Observation

RECURRENT = {name: dataclasses.replace(ALGORITHMS[name], recurrent=True) for name in ("ppo", "sac")}
ACTIONS, BUDGETS = {"ppo": SWITCH, "sac": LEVER}, {"ppo": 3_000, "sac": 900}
BLANK, ASKED = np.float32([0, 0]), np.float32([0, 1])


class Recall(Toy):
    """Shows a sign, and pays for naming it at the sixth step."""

    def start(self):
        self.sign = self.np_random.choice([-1, 1])
        return np.float32([self.sign, 0])

    def respond(self, action):
        over = self.time == 6
        return ASKED if self.time == 5 else BLANK, float(over and chosen(action) == (self.sign > 0)), over, False


def episode(sign):
    return [np.float32([sign, 0]), *[BLANK] * 4, ASKED]


def state_when_asked(agent, sign):
    state = None
    for observation in episode(sign)[:-1]:
        _, state = agent.predict(observation, state)
    return state


@pytest.fixture(scope="module", params=RECURRENT)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def agent(name):
    return qs.Agent(Recall(ACTIONS[name]), RECURRENT[name]).learn(BUDGETS[name])


def test_it_acts_on_what_it_saw_earlier(agent, name):
    assert qs.evaluate(agent, Recall(ACTIONS[name])).mean == 1
    assert [chosen(agent.predict(ASKED, state_when_asked(agent, sign))[0]) for sign in (-1, 1)] == [0, 1]


def test_it_learns_from_a_vector_environment(name):
    copies = gym.vector.SyncVectorEnv([lambda: Recall(ACTIONS[name])] * 2)
    assert qs.evaluate(qs.Agent(copies, RECURRENT[name]).learn(BUDGETS[name]), Recall(ACTIONS[name])).mean == 1


def test_the_recurrence_is_trained(agent, name):
    first = qs.Agent(Recall(ACTIONS[name]), RECURRENT[name]).state.policy.recurrence.layer.weight
    assert (abs(agent.state.policy.recurrence.layer.weight - first).max(axis=0) > 1e-3).all()


def test_values_and_probabilities_go_by_the_state(agent, name):
    for sign in (-1, 1):
        state = state_when_asked(agent, sign)
        assert agent.values(ASKED, state=state) == pytest.approx(1, abs=0.25)
        if name == "ppo":
            assert agent.probabilities(ASKED, state=state)[int(sign > 0)] > 0.8
        else:
            assert agent.values(ASKED, [-sign / 2], state=state) < 0.5


def test_resuming_is_exact(name, tmp_path):
    qs.Agent(Recall(ACTIONS[name]), RECURRENT[name]).learn(90).save(tmp_path / "agent")
    resumed = qs.load(tmp_path / "agent", Recall(ACTIONS[name])).learn(110)
    assert type(resumed.algorithm) is type(ALGORITHMS[name]) and resumed.algorithm.recurrent
    assert same_run(resumed, qs.Agent(Recall(ACTIONS[name]), RECURRENT[name]).learn(200))


def test_another_agent_is_given_its_steps_without_what_it_remembers():
    ours = qs.Agent(Recall(), RECURRENT["sac"]).learn(12).session
    given = experience.from_replay(ours.engine, ours.codec, ours.codec)
    np.testing.assert_array_equal(abs(given.observation.vector), episode(1) * 2)


@needs_compiler
def test_an_export_remembers_as_the_agent_does(agent, name, tmp_path):
    suffix, runner = {"ppo": ("onnx", Onnx), "sac": ("c", C)}[name]
    agent.export(tmp_path / f"policy.{suffix}")
    exported, ours, theirs = runner(tmp_path / f"policy.{suffix}"), None, None
    for observation in episode(1):
        (expected, ours), (action, theirs) = agent.predict(observation, ours), exported(observation[None], theirs)
        np.testing.assert_allclose(np.append(action, theirs), np.append(expected, ours), atol=1e-4)
    if name == "sac":  # the block remembers what was applied. The state ends with the last action and a 1
        block, (_, state) = Block(exported), agent.predict(ASKED)
        block(ASKED)
        state[-2] = 0.25
        block(BLANK, [0.25])
        np.testing.assert_allclose(block.state[: len(state)], agent.predict(BLANK, state)[1], atol=1e-4)


def test_a_loop_of_your_own_remembers_the_action_that_was_applied():
    agent = qs.Agent(qs.Spaces(Toy.observation_space, SWITCH), RECURRENT["ppo"])
    other = 1 - agent.act(BLANK)
    agent.observe(BLANK, other, 0, ASKED, False, False)
    assert agent.session.loop.episodes[0].carry[-2:].tolist() == [other, 1]


def test_steps_that_the_policy_did_not_take_are_stored_as_it_would_see_them():
    """And a window gives back the h that acting gave, across an episode's end and from its middle."""
    sac, state = started(qs.SAC(recurrent=True, hidden=(4,), auto_scale=False, replay_size=9), LEVER_SPEC)
    blank = np.zeros((8, sac.plan(LEVER_SPEC).carry), "float32")
    logged = steps([0] * 8, truncated=[4], actions=np.linspace(-1, 1, 8), carry=blank)
    observe = jax.jit(sac.observe)
    for part in (slice(4), slice(4, 8)):
        state = observe(state, jax.tree.map(lambda column, part=part: column[part], logged))
    act = jax.jit(lambda carry, vector: sac.act(state.policy, carry, Observation(vector), KEY, explore=False)[1])
    stored, carry = np.array(state.memory.rows.vector[:8]), blank[:1]
    for row in range(8):
        carry = act(carry * (row != 5), logged.observation.vector[row, None])
        np.testing.assert_allclose(stored[row], carry[0, :-2], atol=1e-6)
        carry = sac.applied(carry, logged.action[row, None])

    stale, linked = stored[2:].copy(), np.array([[False, True, True, False, True, True]])
    stale[1:, -16:] = 9
    along = jax.jit(lambda policy: policy.recurrence.along(policy.plain.scaler, Observation(stale), linked))
    np.testing.assert_allclose(along(state.policy).vector, stored[2:], atol=1e-5)


def test_windows_follow_each_copys_own_episodes():
    ahead = np.array([2, 2, 0, 2, 2, 0, 0, 0])  # the episodes are rows 0 2, 1 3 5, 4 6, and 7
    rows, linked = jax.jit(memory.windows_over, static_argnums=1)(ahead, 3, KEY)
    assert "".join(map(str, rows.ravel())) in "02135467" * 3 and rows.shape == (3, 3)

    def drawn():
        replay = dataclasses.replace(memory.Replay.empty(LEVER_SPEC, 8, 1), ahead=jax.numpy.array(ahead), size=8)
        return memory.windows_from(replay, 4, 20, 2, KEY)

    more = jax.jit(drawn)()
    assert (np.diff(more.rows) % 8 == 2).all()
    for windows in ((rows, linked), more):
        rows, linked = map(np.array, windows)
        assert not linked[:, 0].any() and (linked[:, 1:] == (ahead[rows[:, :-1]] > 0)).all()


def test_what_cannot_be_recurrent_is_refused():
    class Own(qs.PPO):
        def update(self, state, key):
            return super().update(state, key)

    with_image = dataclasses.replace(LEVER_SPEC, images=(Image((1, 8, 8), "uint8", 255),))
    for algorithm, spec, reason in [
        (qs.MBPO, LEVER_SPEC, "MBPO cannot be recurrent"),
        (Own, LEVER_SPEC, "its own update"),
        (qs.SAC, with_image, "no images"),
        (lambda **settings: qs.PPO(body=print, **settings), LEVER_SPEC, "no body"),
    ]:
        with pytest.raises(qs.Error, match=reason):
            algorithm(recurrent=True).resolve(spec)
    with pytest.raises(qs.Error, match="DQN has no setting 'recurrent'"):
        qs.DQN(recurrent=True)


def test_the_recurrence_learns_towards_the_same_hopeful_target_as_the_critics():
    def gradient(**settings):
        sac, state = started(dataclasses.replace(RECURRENT["sac"], **settings), LEVER_SPEC)
        taken = steps(np.arange(20) % 3)._replace(carry=np.zeros((20, sac.plan(LEVER_SPEC).carry), "float32"))
        learn = sac.plan(LEVER_SPEC).phases[-1].run
        after = jax.jit(lambda *both: learn(sac.observe(*both), KEY)[0].learner.optimiser.mean)(state, taken)
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(after)])

    hopeful = gradient(pessimism=1, hope=1)
    assert hopeful.any() and hopeful == pytest.approx(gradient(pessimism=0), rel=1e-3, abs=1e-7)

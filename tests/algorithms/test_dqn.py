from dataclasses import replace
from itertools import product

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from pytest import approx
from toys import ALGORITHMS, HERE, KEY, SWITCH, SWITCH_SPEC, Drift, Steady, Toy, make, same_tree, sight, started, steps

import quickstudy as qs
from quickstudy.core import Image

SMALL = ALGORITHMS["dqn"]
SWITCHES = ("double", "dueling", "prioritized", "noisy", "distributional")
RAINBOW = replace(SMALL, **dict.fromkeys(SWITCHES, True), epsilon=0)
PLAIN = replace(SMALL, **dict.fromkeys(SWITCHES, False), n_step=1)
BOTH = [True, True]


def values(agent, observation=HERE):
    policy = agent.state.policy
    scaled = policy.q.mean(policy.q(policy.scaler.observation(sight(observation))))[0]
    return np.asarray(scaled / policy.scaler.reward(1.0))


def test_every_combination_of_switches_makes_a_valid_update():
    for flags in product([False, True], repeat=5):
        dqn = replace(SMALL, **dict(zip(SWITCHES, flags, strict=True))).resolve(SWITCH_SPEC)
        before = jax.eval_shape(lambda key, dqn=dqn: dqn.init(SWITCH_SPEC, key), KEY)
        after, metrics = jax.eval_shape(dqn.update, before, KEY)
        assert jax.tree.structure(after) == jax.tree.structure(before) and ("sigma" in metrics) == dqn.noisy


# Between them, each pair of switches is tried on together, off together and apart.
@pytest.mark.parametrize("flags", ["11111", "00000", "11100", "10010", "01001", "00111"])
def test_combinations_of_switches_learn(flags):
    dqn = replace(SMALL, **{name: flag == "1" for name, flag in zip(SWITCHES, flags, strict=True)})
    assert qs.evaluate(qs.Agent(Drift(SWITCH), dqn).learn(800), Drift(SWITCH)).mean > -2


@pytest.mark.parametrize("dqn", [SMALL, RAINBOW], ids=["default", "rainbow"])
def test_n_step_returns_of_a_steady_reward_under_a_time_limit(dqn):
    assert values(qs.Agent(Steady(SWITCH), dqn).learn(1_500)).max() == approx(10, abs=0.5)


@pytest.mark.parametrize(
    ("settings", "lasting", "terminated", "span"),
    [
        (dict(gamma=0.99), 1, [], 1),
        (dict(gamma=0.99), 60, [], 3),
        (dict(gamma=0.99), 1, [599], 3),
        (dict(gamma=0.9), 1, [599], 1),
        (dict(gamma=0.9, n_step=2), 1, [], 2),
    ],
)
def test_a_return_is_long_where_the_reward_lasts_or_an_ending_may_lie_far_ahead(settings, lasting, terminated, span):
    class Probed(qs.DQN):
        def losses(self, q, state, batch, key):
            return (jnp.median(batch.discount, keepdims=True),) * 3

    dqn, state = started(Probed(hidden=(4,), auto_scale=False, replay_size=600, **settings), SWITCH_SPEC)
    state = jax.jit(dqn.observe)(state, steps(np.arange(600) // lasting, spec=SWITCH_SPEC, terminated=terminated))
    assert jax.jit(lambda: dqn.update(state, KEY)[1]["q"])() == approx(dqn.gamma**span)


def test_a_near_reward_beats_a_discounted_one_in_a_ring_that_wraps():
    class Patience(Toy):
        def respond(self, action):
            if self.time == 1 and action == 0:
                return HERE, 0.25, True, False
            return np.array([self.time, 1], "float32"), float(self.time == 4), self.time == 4, False

    agent = qs.Agent(Patience(SWITCH), replace(SMALL, gamma=0.5, replay_size=37, final_epsilon=0.5)).learn(1_500)
    assert values(agent) == approx([0.25, 0.125], abs=0.03)


def test_the_action_gap_widens_the_lead_and_leaves_the_best_value_alone():
    class Coin(Toy):
        def respond(self, action):
            return HERE, 1 - 0.25 * action, True, False

    agent = qs.Agent(Coin(SWITCH), replace(PLAIN, action_gap=0.5, final_epsilon=0.5)).learn(600)
    assert values(agent) == approx([1, 0.5], abs=0.03)  # the lag of 0.25 over 1 - action_gap


def test_predict_follows_the_average_of_the_weights_which_training_never_reads():
    averaging, latest = (qs.Agent(Drift(SWITCH), replace(PLAIN, averaging=span)).learn(200) for span in (500, 1))
    policy = averaging.state.policy
    assert same_tree(policy.q, latest.state.policy.q) and not same_tree(policy.q, policy.average)
    points = np.column_stack([np.linspace(-1, 1, 2_001), np.full(2_001, 7)])
    wanted = policy.average(policy.scaler.observation(sight(*points)))[..., 0].argmax(axis=1)
    assert averaging.predict(points)[0].tolist() == wanted.tolist() != latest.predict(points)[0].tolist()


BOARD = replace(SWITCH_SPEC, images=(Image((2, 10, 10), "bool", 1),))


@pytest.mark.parametrize(
    ("dqn", "spec", "annealing", "critic_decay"),
    [
        (qs.DQN(), BOARD, 0.5, 0.1),
        (qs.DQN(learning_rate=1e-3), BOARD, 0, 0.1),
        (qs.DQN(), replace(BOARD, game_length=42), 0, 0),
        (qs.DQN(), SWITCH_SPEC, 0, 0),
        (qs.DQN(**qs.DQN.recipes["paper"]), BOARD, 0, 0),
    ],
)
def test_only_the_defaults_for_a_board_anneal_and_decay(dqn, spec, annealing, critic_decay):
    resolved = dqn.resolve(spec)
    assert (resolved.annealing, resolved.critic_decay) == (annealing, critic_decay)


@pytest.mark.parametrize(("updates", "share"), [(10_000, 1), (40_000, 0.5)])
def test_the_weights_decay_and_ever_less_as_the_rate_anneals(updates, share):
    def weights(critic_decay):
        dqn, state = started(replace(PLAIN, learning_rate=0.01, annealing=0.5, critic_decay=critic_decay), SWITCH_SPEC)
        state = eqx.tree_at(lambda state: state.learner.optimiser.count, state, jnp.int32(updates - 1))
        after, _ = jax.jit(dqn.update)(dqn.observe(state, steps([1, 2], spec=SWITCH_SPEC)), KEY)
        return [part.policy.q.advantage.layers[0].weight for part in (state, after)]

    (first, free), (_, decayed) = weights(0), weights(10)
    np.testing.assert_allclose(free - decayed, 0.1 * share**2 * first, atol=1e-6)


def test_dueling_centres_each_row_by_itself():
    q = started(SMALL, SWITCH_SPEC)[1].policy.q
    together = q(sight([1, 2], [-30, 5]))
    assert np.asarray(together[0]) == approx(np.asarray(q(sight([1, 2]))[0]), abs=1e-6)
    assert np.asarray(together.mean(axis=1)) == approx(np.asarray(q.value(jnp.array([[1.0, 2], [-30, 5]]))), abs=1e-6)


def constant(q, outputs):
    last = q.advantage.layers[-1]
    return eqx.tree_at(
        lambda q: (q.advantage.layers[-1].weight, q.advantage.layers[-1].bias), q, (0 * last.weight, jnp.array(outputs))
    )


@pytest.mark.parametrize(
    ("double", "legal", "ahead"),
    [(False, BOTH, 30), (True, BOTH, 20), (True, [False, True], 30), (False, [True, False], 20)],
)
def test_the_target_with_and_without_double_and_a_mask(double, legal, ahead):
    dqn, state = started(PLAIN, SWITCH_SPEC)
    q, target = constant(state.policy.q, [2.0, 1.0]), constant(state.policy.q, [20.0, 30.0])
    state = state._replace(policy=state.policy._replace(q=q), learner=state.learner._replace(target=target))
    batch = state.memory.replay.add(steps([1], spec=SWITCH_SPEC)).read(jnp.array([0]), 0.9)
    batch = batch._replace(next_observation=sight([1, 0], legal=legal))
    loss, error, _ = replace(dqn, double=double).losses(q, state, batch, KEY)
    assert error[0] == approx(1 + 0.9 * ahead - 2) and loss[0] == approx(10 * (error[0] - 5))


def test_priorities_are_written_back_and_weigh_the_loss():
    dqn, state = started(
        replace(PLAIN, prioritized=True, priority_alpha=1, priority_beta=1, auto_scale=False, batch_size=4_000),
        SWITCH_SPEC,
    )
    state = state._replace(policy=state.policy._replace(q=constant(state.policy.q, [0.0, 0.0])))
    state, update = dqn.observe(state, steps([1, 3], spec=SWITCH_SPEC, terminated=[0, 1])), jax.jit(dqn.update)
    after, _ = update(state, KEY)
    assert np.asarray(after.memory.priorities.levels[0][0, :3]) == approx([1, 3, 0], abs=1e-4)
    # The second row now comes three times in four, and counts a third as much.
    _, metrics = update(state._replace(memory=after.memory), KEY)
    assert metrics["loss"] == approx(0.25 * 0.5 + 0.75 * 4.5 / 3, rel=0.03)


def test_noise_explores_but_never_in_evaluation():
    env = Steady(SWITCH)
    agent = qs.Agent(env, RAINBOW).learn(60)
    assert set(env.taken[20:]) == {0, 1} and agent.metrics["sigma"] > 0
    assert len({agent.predict(HERE)[0] for _ in range(20)}) == 1
    q, twice = agent.state.policy.q, sight([0, 1], [0, 1])
    assert not same_tree(q(twice, jax.random.key(1)), q(twice, jax.random.key(2)))


def test_each_forward_pass_of_an_update_has_its_own_noise(monkeypatch):
    dqn, state = started(RAINBOW, SWITCH_SPEC)
    keys, forward = [], type(state.policy.q).__call__
    monkeypatch.setattr(type(state.policy.q), "__call__", lambda q, seen, key: keys.append(key) or forward(q, seen))
    dqn.losses(state.policy.q, state, state.memory.replay.read(jnp.array([0]), 0.9), KEY)
    assert len({tuple(jax.random.key_data(key).tolist()) for key in keys}) == 3


def test_hard_target_updates_and_the_fall_of_epsilon():
    dqn, state = started(replace(PLAIN, tau=1, target_every=3, final_epsilon=0.1, epsilon_steps=100), SWITCH_SPEC)
    state, update, copied = dqn.observe(state, steps([1, 2], spec=SWITCH_SPEC)), jax.jit(dqn.update), []
    for _ in range(6):
        state, _ = update(state, KEY)
        copied.append(same_tree(state.learner.target, state.policy.q))
    assert copied == [False, False, True] * 2
    assert dqn.epsilon_at(100) == approx(0.1 + 0.9 / np.e)
    assert [float(replace(dqn, epsilon_decay="linear").epsilon_at(step)) for step in (50, 500)] == approx([0.55, 0.1])


def test_a_greedy_policy_that_loops_is_stopped_and_said_so():
    class Endless(Toy):
        def respond(self, action):
            return HERE, 1.0, False, False

    with pytest.warns(UserWarning, match="cap of 30,000"):
        result = qs.evaluate(make("dqn", Endless), Endless(SWITCH), episodes=1)
    assert (result.lengths, result.capped) == ([30_000], 1)


def own_body(spec, key):
    return eqx.nn.MLP(spec.features, 8, 16, 1, key=key)


def test_a_body_of_the_users_own(tmp_path):
    agent = qs.Agent(Drift(SWITCH), replace(SMALL, body=own_body)).learn(800)
    assert qs.evaluate(agent, Drift(SWITCH)).mean > -2
    agent.save(tmp_path / "agent")
    with pytest.raises(qs.Error, match=r"your own body.*algorithm="):
        qs.load(tmp_path / "agent")
    assert same_tree(qs.load(tmp_path / "agent", algorithm=qs.DQN(body=own_body)).state.policy, agent.state.policy)


def test_too_many_combinations_are_refused():
    with pytest.raises(qs.Error, match=r"over 4,096.*option-critic, ppo"):
        qs.Agent(Toy(spaces.MultiBinary(40)), "dqn")


def test_values_beyond_the_atoms_are_named():
    bounded = qs.DQN(distributional=True, value_limit=10)
    assert [len(list(bounded.diagnose({"q": q}))) for q in (5, -9.9)] == [0, 1]
    assert not list(qs.DQN(distributional=False, value_limit=10).diagnose({"q": 99}))

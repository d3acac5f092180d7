"""PPO and Option-Critic."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx
from toys import ALGORITHMS, HERE, KEY, LEVER, SWITCH, SWITCH_SPEC, Drift, Steady, make, sight, started, steps

import quickstudy as qs
from quickstudy import memory
from quickstudy.core import Spec

pytestmark = pytest.mark.filterwarnings("ignore:The options")
BARE = qs.OptionCritic(
    options=2, hidden=(), rollout=4, gamma=0.5, gae_lambda=0, auto_scale=False, inner="gradient", termination_entropy=0
)


def rigged(algorithm=BARE, *, q, beta=(0.3, 0.3)):
    """Options whose values and chances of ending are the same everywhere, and whose two actions are equally likely."""
    algorithm, state = started(algorithm, SWITCH_SPEC)
    options, beta = jax.tree.map(jnp.zeros_like, state.policy.options), jnp.array(beta)
    biases = jnp.array(q, "float32").ravel(), jnp.log(beta / (1 - beta))
    options = eqx.tree_at(
        lambda o: (o.critic.heads.layers[0].bias, o.termination.heads.layers[0].bias), options, biases
    )
    return algorithm, state._replace(policy=state.policy._replace(options=options))


def examples(algorithm, state, rewards, option=0, **more):
    taken = steps(rewards, spec=SWITCH_SPEC, carry=[[option, 1, 1]] * len(rewards), **more)
    rollout, _ = memory.drain(algorithm.observe(state, taken).memory, algorithm.gamma)
    return jax.jit(algorithm.examples)(state.policy, rollout)


def termination_gradient(algorithm, state, batch):
    gradient, _ = jax.jit(jax.grad(algorithm.loss, has_aux=True))(state.policy.options, batch)
    return np.asarray(gradient.termination.heads.layers[0].bias)


def test_the_target_is_the_value_on_arrival_and_only_termination_cuts_it():
    algorithm, state = rigged(replace(BARE, deliberation_cost=1), q=[2, 6])
    batch, arrival = examples(algorithm, state, [1, 1, 1], truncated=[1], terminated=[2]), 0.7 * 2 + 0.3 * (6 - 1)
    assert np.asarray(batch.target[:3]) == approx([1 + 0.5 * arrival, 1 + 0.5 * arrival, 1])
    assert batch.live.tolist() == [1, 1, 1, 0]  # an episode's last steps are all there


def test_a_critic_that_is_right_still_gives_an_advantage():
    algorithm, state = rigged(replace(BARE, action_critic=True), q=[[0, 4], [0, 0]])
    batch = examples(algorithm, state, [0, 4], actions=[0, 1], terminated=[0, 1])
    assert np.asarray(batch.advantage[:2]) == approx([-2, 2])


@pytest.mark.parametrize(
    ("margin", "cost", "gap", "ends_more"),
    [(0.1, 0, 0, False), (0, 0.1, 0, False), (0.1, 0.1, 0.15, False), (0.1, 0.1, 0.25, True)],
)
def test_an_option_is_kept_unless_another_is_better_by_the_margin_and_the_cost(margin, cost, gap, ends_more):
    algorithm, state = rigged(replace(BARE, margin=margin, deliberation_cost=cost), q=[1, 1 + gap])
    gradient = termination_gradient(algorithm, state, examples(algorithm, state, [0]))
    assert gradient == approx([0.3 * 0.7 * (margin + cost - gap), 0], abs=1e-6) and (gradient[0] < 0) == ends_more


def test_termination_is_not_trained_where_the_episode_terminated():
    algorithm, state = rigged(q=[0, 5])
    assert not termination_gradient(algorithm, state, examples(algorithm, state, [0], terminated=[0])).any()
    assert termination_gradient(algorithm, state, examples(algorithm, state, [0], truncated=[0]))[0] < 0


def test_an_option_runs_until_it_ends_even_if_another_is_better():
    algorithm, state = rigged(replace(BARE, epsilon=0), q=[0, 5])
    act, seen = jax.jit(algorithm.act, static_argnames="explore"), sight(*[HERE] * 2_000, legal=[True, True])
    running = np.tile(np.float32([0, 1, 1]), (2_000, 1))
    assert act(state.policy, running, seen, KEY, explore=True)[1][:, 0].mean() == approx(0.3, abs=0.03)

    carry, options = running, []
    for _ in range(3):  # it survives with chance 0.7, then 0.49
        carry = act(state.policy, carry, seen, KEY, explore=False)[1]
        options.append(int(carry[0, 0]))
    assert options == [0, 1, 1]


def test_predict_carries_the_option_and_forgets_it_at_an_episodes_start():
    agent = make("option-critic", Drift)
    _, fresh = agent.predict(HERE)
    other = np.float32([1 - fresh[0], 1, 1e9])
    assert agent.predict(HERE, other)[1][:2].tolist() == [other[0], 2]
    assert agent.predict(HERE, other, episode_start=True)[1].tolist() == fresh.tolist()
    assert agent.predict([HERE] * 3, [other] * 3, np.array([False, True, False]))[1][:, 1].tolist() == [2, 1, 2]


def test_the_textbook_updates_and_lowers_epsilon_by_episodes():
    textbook = qs.OptionCritic(**{**qs.OptionCritic.recipes["textbook"], "episodes_per_update": 2})
    agent = qs.Agent(Drift(SWITCH), textbook)
    assert [int(agent.learn(more).state.learner.count) for more in (19, 1, 19, 1)] == [0, 1, 1, 2]
    assert agent.state.policy.epsilon == approx(0.995**4)
    assert agent.state.policy.options.actor.network.heads.layers[0].weight.shape == (6, 2, 128)


def test_diversity_moves_the_running_option_away_from_the_other_and_leaves_that_one_alone():
    def pull(diversity):
        algorithm, state = rigged(replace(BARE, diversity=diversity, deliberation_cost=0), q=[0, 0])
        other_leans_to_the_first_action = jnp.log(jnp.array([0.5, 0.5, 0.64, 0.36]))
        options = eqx.tree_at(
            lambda o: o.actor.network.heads.layers[0].bias, state.policy.options, other_leans_to_the_first_action
        )
        gradient, _ = jax.grad(algorithm.loss, has_aux=True)(options, examples(algorithm, state, [0]))
        return np.asarray(gradient.actor.network.heads.layers[0].bias)

    slope = 0.5**0.5 * (0.8 - 0.6) / 4  # of sqrt(0.64 p) + sqrt(0.36 (1 - p)), by a logit, at p = 1/2
    assert pull(2) - pull(0) == approx([2 * slope, -2 * slope, 0, 0], abs=1e-6)


def test_switches_are_cheaper_where_options_are_kept_distinct():
    asked = [{}, {"diversity": 0}, {"inner": "gradient"}, {"margin": 1}]
    resolved = [qs.OptionCritic(**settings).resolve(SWITCH_SPEC) for settings in asked]
    prices = [(one.diversity, one.margin, one.deliberation_cost) for one in resolved]
    assert prices == [(0.5, 0, 0.01), (0, 0.01, 0.02), (0, 0.01, 0.02), (0.5, 1, 0.01)]


def test_the_logs_measure_length_usage_and_divergence():
    algorithm, state = rigged(q=[0, 0])
    actor = eqx.tree_at(
        lambda a: a.network.heads.layers[0].bias, state.policy.options.actor, jnp.array([0, -99.0, 0, 0])
    )
    state = state._replace(policy=state.policy._replace(options=state.policy.options._replace(actor=actor)))
    taken = steps([0] * 4, spec=SWITCH_SPEC, carry=[[0, 1, 1], [0, 2, 1], [0, 3, 1], [1, 1, 1]])
    _, metrics = jax.jit(algorithm.update)(algorithm.observe(state, taken), KEY)
    assert (metrics["option_length"], metrics["option_usage_0"], metrics["option_usage_1"]) == (2, 0.75, 0.25)
    assert metrics["option_divergence"] == approx((1 - 0.5**0.5) ** 0.5)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, None),
        ({"option_length": 1.1}, "single steps"),
        ({"option_usage_0": 0.99}, "into one"),
        ({"option_divergence": 0}, "copies"),
    ],
)
def test_each_kind_of_collapse_is_named(change, said):
    healthy = {"option_length": 5, "option_usage_0": 0.5, "option_usage_1": 0.5, "option_divergence": 0.3}
    assert [said in message for message in BARE.diagnose(healthy | change)] == ([True] if said else [])


def test_options_without_a_margin_or_a_cost_collapse_and_a_warning_says_so():
    reckless = replace(
        ALGORITHMS["option-critic"],
        options=8,
        margin=0,
        deliberation_cost=0,
        termination_entropy=0,
        epsilon=1,
        final_epsilon=1,
    )
    with pytest.warns(UserWarning, match="collapsed to single steps"):
        qs.Agent(Drift(SWITCH), reckless).learn(2_000)


@pytest.mark.parametrize("name", ["ppo", "option-critic"])
def test_continuous_actions_are_learned(name):
    assert qs.evaluate(qs.Agent(Drift(LEVER), ALGORITHMS[name]).learn(4_000), Drift(LEVER)).mean > -2


def test_plain_gradient_learns():
    agent = qs.Agent(Drift(SWITCH), replace(ALGORITHMS["option-critic"], inner="gradient")).learn(8_000)
    assert agent.state.learner.count == 8_000 // 64 and qs.evaluate(agent, Drift(SWITCH)).mean > -2


def test_ppos_value_of_a_steady_reward_under_a_time_limit():
    policy, learner, _ = make("ppo", Steady).learn(10_000).state
    assert learner.critic(sight(HERE)).item() / policy.scaler.reward(1.0) == approx(10, abs=0.3)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: qs.OptionCritic(options=0), "options=0"),
        (lambda: qs.OptionCritic(rollout=32, batch_size=64), "batch_size=64 is larger than rollout=32"),
        (lambda: qs.PPO(rollout=32, batch_size=64), "batch_size=64 is larger than rollout=32"),
    ],
)
def test_refusals(build, cause):
    with pytest.raises(qs.Error, match=cause):
        build()


@pytest.mark.parametrize(
    "algorithm",
    [
        qs.PPO(hidden=(8,), rollout=32, batch_size=32, epochs=1, learning_rate=0.1),
        qs.OptionCritic(hidden=(8,), rollout=32, options=1, inner="gradient", episodes_per_update=2, learning_rate=0.1),
    ],
    ids=["ppo", "option-critic"],
)
def test_an_update_starts_from_the_very_policy_that_gathered_its_rollout(algorithm):
    class Noting(type(algorithm)):
        def loss(self, networks, batch):
            loss, metrics = super().loss(networks, batch)
            return loss, metrics | {"old": jnp.sum(batch.live * batch.log_probability)}

    spec, vectors = Spec((True, True), choices=(2,)), np.random.default_rng(0).normal(size=(3, 33, 2))
    algorithm, state = started(Noting(**vars(algorithm)), spec)
    observe, update = jax.jit(algorithm.observe), jax.jit(algorithm.plan(spec).phases[0].run)
    for rollout in range(3):  # each lies somewhere else
        carry = [[0, 1, 1]] * 32 if isinstance(algorithm, qs.OptionCritic) else None
        taken = steps(range(32), spec=spec, vectors=vectors[rollout] + 5 * rollout, actions=[0, 1] * 16, carry=carry)
        actor = state.policy.actor if carry is None else state.policy.options.actor
        acted = actor(state.policy.scaler.observation(taken.observation)).log_probability(taken.action[:, None])
        state, metrics = update(observe(state, taken), KEY)
        assert metrics["old"] == approx(float(acted.sum()), rel=1e-5)
    assert state.policy.scaler.features.mean.min() > 3


@pytest.mark.parametrize("cls", [qs.PPO, qs.OptionCritic])
def test_the_paper_recipes_scale_observations_and_not_rewards(cls):
    algorithm, state = started(cls(**cls.recipes["paper"] | dict(rollout=2, batch_size=2, hidden=())), SWITCH_SPEC)
    carry = [[0, 1, 1]] * 2 if cls is qs.OptionCritic else None
    scaler = algorithm.observe(state, steps([50, 70], spec=SWITCH_SPEC, carry=carry)).policy.scaler
    assert scaler.observation(sight([1, 0])).vector[0, 0] == 1 and scaler.reward(50.0) == 50

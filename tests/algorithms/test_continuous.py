"""SAC and TD3, and what they share with MBPO."""

from dataclasses import replace
from functools import partial

import equinox as eqx
import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces
from pytest import approx
from toys import (
    ALGORITHMS,
    CONTINUOUS,
    HERE,
    KEY,
    LEVER,
    LEVER_SPEC,
    Drift,
    Loop,
    Steady,
    Target,
    jitted,
    make,
    same_tree,
    sight,
    started,
    steps,
)

import quickstudy as qs
from quickstudy.algorithms.sac import soft_target
from quickstudy.algorithms.targets import with_hope, with_optimism
from quickstudy.algorithms.td3 import clipped_double_q_target, smoothed
from quickstudy.core import Observation, Spec

pytestmark = pytest.mark.usefixtures("optimised")

LOPSIDED = spaces.Box(np.array([5, -0.01, 2]), np.array([35, 0.03, 2]), dtype=np.float64)

DENSE_SAC = partial(qs.SAC, sparse_targets=False)
LARGE_SPEC = Spec((True,) * 17, low=(-1.0,) * 6, high=(1.0,) * 6)


@pytest.mark.parametrize("name", [*CONTINUOUS, "ppo"])
def test_any_number_of_dimensions_with_any_bounds(name):
    env = Target(LOPSIDED)
    action, _ = qs.Agent(env, ALGORITHMS[name]).learn(3_000 if name == "ppo" else 1_200).predict(HERE)
    assert action in LOPSIDED and abs(env.distance(action)).max() < 0.1


def test_actions_of_several_axes():
    env = Target(spaces.Box(0, 1, (2, 3)))
    action, _ = qs.Agent(env, ALGORITHMS["sac"]).learn(1_000).predict(HERE)
    assert action.shape == (2, 3) and np.mean(env.distance(action) ** 2) < 0.02  # the middle is 0.0625 away


@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_steady_reward_is_worth_one_over_one_less_gamma(name):
    metrics = make(name, Steady).learn(1_500).metrics
    entropy_bonus = 9 * metrics.get("temperature", 0) * metrics.get("entropy", 0)
    assert metrics["q"] == approx(10 + entropy_bonus, abs=0.3)


@pytest.mark.parametrize(("offset", "gain", "unit"), [(1e5, 100, 1e-4), (0, 1e-6, 1e4)])
@pytest.mark.parametrize("name", ["sac", "mbpo"])
def test_units_do_not_matter(name, offset, gain, unit):
    env = gym.wrappers.TransformObservation(Drift(), lambda x: offset + gain * x.astype(float), Drift.observation_space)
    env = gym.wrappers.TransformReward(env, lambda reward: reward * unit)
    score = qs.evaluate(qs.Agent(env, ALGORITHMS[name]).learn(600), env).mean / unit
    assert score == approx(qs.evaluate(make(name, Drift).learn(600), Drift()).mean, abs=0.25)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_the_warmup_is_uniform_and_seeded_whatever_the_actor(name):
    first, second, other = Drift(), Drift(), Drift()
    qs.Agent(first, ALGORITHMS[name], seed=1).learn(20)
    qs.Agent(second, ALGORITHMS["td3" if name == "sac" else "sac"], seed=1).learn(20)
    qs.Agent(other, ALGORITHMS[name], seed=2).learn(20)
    assert np.array_equal(first.taken, second.taken) and not np.array_equal(first.taken, other.taken)
    assert np.ptp(first.taken) > 1.5


def test_rewards_are_shifted_only_on_request():
    textbook = qs.SAC(**qs.SAC.recipes["textbook"])
    for sac, stored in [(textbook, -16), (replace(textbook, reward_offset=8, reward_scale=0.125), -1)]:
        sac, state = started(sac, LEVER_SPEC)
        assert sac.observe(state, steps([-16])).memory.rows.reward[0] == stored


def test_the_temperature_brings_the_entropy_to_its_target():
    agent = make("sac", Drift).learn(2_000)
    assert np.mean([agent.learn(5).metrics["entropy"] for _ in range(20)]) == approx(-1, abs=0.25)


def test_sacs_actor_temperature_and_targets_wait_for_the_delay():
    sac, state = started(qs.SAC(delay=3, replay_size=9), LEVER_SPEC)
    state, update, moved = sac.observe(state, steps([1, 2, 3])), jitted(sac, "update"), []
    for _ in range(6):
        before, (state, _) = state, update(state, KEY)
        parts = [
            (s.learner.critics, s.policy.actor, s.policy.average, s.learner.log_temperature, s.learner.target_critics)
            for s in (before, state)
        ]
        moved.append(sum(not same_tree(a, b) for a, b in zip(*parts, strict=True)))
    assert moved == [1, 1, 5, 1, 1, 5]


@pytest.mark.parametrize(("pessimism", "value"), [(1, 2), (0.5, 3), (0, 4)])
def test_pessimism_goes_from_the_twins_mean_to_the_lesser(pessimism, value):
    assert qs.SAC(pessimism=pessimism).min_q(np.array([[6.0], [2.0]])) == approx([value])


def test_td3_predicts_with_the_moving_average_of_its_actors_and_explores_with_the_latest():
    td3, (policy, _, _) = started(qs.TD3(hidden=(4,), exploration_noise=0, replay_size=9), LEVER_SPEC)
    ones, blank = (jax.tree.map(fill, policy.actor) for fill in (np.ones_like, np.zeros_like))
    policy = policy.settled(ones).moved(blank, 1_000, span=4).moved(blank, 1_001, span=4)
    assert {float(weight) for weights in jax.tree.leaves(policy.average) for weight in weights.ravel()} == {0.75**2}
    seen = Observation(HERE[None])
    assert [bool(td3.act(policy, None, seen, KEY, explore=explore)[0].any()) for explore in (False, True)] == [
        True,
        False,
    ]


def test_sac_predicts_with_its_averaged_actor_and_explores_with_the_latest():
    sac, (policy, *_) = started(qs.SAC(auto_scale=False, replay_size=9), LEVER_SPEC)
    blank = policy._replace(average=jax.tree.map(np.zeros_like, policy.actor))
    for explore in (False, True):
        usual, other = (sac.act(either, None, sight(HERE), KEY, explore=explore)[0] for either in (policy, blank))
        assert usual != 0 and other == (usual if explore else 0)


@pytest.mark.parametrize(("features", "actions", "width"), [(10, 2, 64), (9, 3, 96), (11, 3, 112), (100, 2, 128)])
def test_networks_grow_where_there_is_much_to_see_and_to_move(features, actions, width):
    spec = Spec((True,) * features, low=(-1.0,) * actions, high=(1.0,) * actions)
    assert [cls().resolve(spec).hidden[0] for cls in (qs.SAC, qs.MBPO, qs.TD3)] == [width] * 3


@pytest.mark.parametrize(
    ("features", "actions", "rate", "gain"),
    [(10, 2, 3e-3, 1), (11, 3, 2.3e-3, 1.4), (25, 6, 2e-3, 1.5), (50, 6, 1.5e-3, 2.2), (100, 6, 1e-3, 3)],
)
def test_sac_slows_down_and_magnifies_actions_as_features_grow(features, actions, rate, gain):
    sac = qs.SAC().resolve(Spec((True,) * features, low=(-1.0,) * actions, high=(1.0,) * actions))
    assert (sac.learning_rate, sac.action_gain) == (rate, gain)


@pytest.mark.parametrize(
    ("features", "actions", "decays"),
    [(10, 2, [0, 0]), (11, 3, [0.01, 0]), (17, 6, [0.02, 0]), (105, 8, [0.1, 0.08]), (348, 17, [0.1, 0.1])],
)
def test_only_the_critics_of_larger_tasks_decay_and_less_beside_a_model(features, actions, decays):
    spec = Spec((True,) * features, low=(-1.0,) * actions, high=(1.0,) * actions)
    assert [cls().resolve(spec).critic_decay for cls in (qs.SAC, qs.MBPO)] == decays
    assert qs.MBPO(critic_decay=0.5).resolve(spec).critic_decay == 0.5


@pytest.mark.parametrize("terminated", [False, True])
def test_spared_decay_is_waived_until_an_episode_has_terminated(terminated):
    def critics(**settings):
        sac, state = started(qs.SAC(replay_size=9, **settings), LEVER_SPEC)
        state = sac.observe(state, steps([1, 2, 3])._replace(terminated=np.array([False, False, terminated])))
        return np.asarray(jitted(sac, "update")(state, KEY)[0].learner.critics.heads[0].layers[0].weight)

    spared = critics(critic_decay=30, spared_decay=20)
    assert [spared == approx(critics(critic_decay=decay)) for decay in (10, 30)] == [not terminated, terminated]


@pytest.mark.parametrize(
    ("algorithm", "spec", "annealing"),
    [
        (qs.SAC(), LARGE_SPEC, 0.5),
        (qs.SAC(), LEVER_SPEC, 0),
        (qs.SAC(learning_rate=1e-3), LARGE_SPEC, 0),
        (qs.SAC(critic_learning_rate=1e-3), LARGE_SPEC, 0),
        (qs.SAC(learning_rate=qs.Linear(1e-3, 1e-4, 100)), LARGE_SPEC, 0),
        (qs.SAC(learning_rate=1e-3, annealing=1), LEVER_SPEC, 1),
        (qs.MBPO(), LARGE_SPEC, 0),
        (qs.TD3(), LARGE_SPEC, 0.5),
        (qs.TD3(), LEVER_SPEC, 0),
        (qs.TD3(critic_learning_rate=1e-3), LARGE_SPEC, 0),
    ],
)
def test_rates_anneal_on_larger_tasks_unless_the_user_sets_one(algorithm, spec, annealing):
    assert algorithm.resolve(spec).annealing == annealing


@pytest.mark.parametrize("cls", [qs.SAC, qs.TD3])
@pytest.mark.parametrize(("updates", "share"), [(1_000, 1), (40_000, 1), (160_000, 0.5), (10**8, 0.1)])
def test_the_actor_and_the_critics_anneal_together_down_to_a_floor(cls, updates, share):
    _, (_, learner, _) = started(cls(learning_rate=0.1, annealing=0.5, delay=2), LEVER_SPEC)
    weights = np.ones((1, 1), "float32")
    settled = dict(mean=weights, square=weights)  # so that a gradient of 1 gives a direction near 1
    actor = replace(learner.actor_optimiser, count=np.int32(updates // 2 - 1), **settled)
    critic = replace(learner.critic_optimiser, count=np.int32(updates - 1), **settled)
    for adam, decay in ((actor, 0), (critic, 2)):
        direction = (1 - 0.999 ** int(adam.count + 1)) ** 0.5
        assert 1 - adam.step(weights, weights, decay)[0].item() == approx(
            0.1 * share * (direction + share * decay), rel=1e-3
        )


@pytest.mark.parametrize(
    ("cls", "own"), [(qs.SAC, ["hope", "prediction_weight"]), (qs.MBPO, ["pessimism"]), (qs.TD3, ["tau"])]
)
def test_one_more_feature_moves_no_default_far(cls, own):
    sized = [cls().resolve(Spec((True,) * features, low=(-1.0,), high=(1.0,))) for features in range(15, 45)]
    for name in ["learning_rate", "batch_size", "warmup", *own]:
        values = np.array([getattr(algorithm, name) for algorithm in sized])
        assert 0 < abs(np.diff(values)).max() <= np.ptp(values) / 4, name


@pytest.mark.parametrize("recipe", ["textbook", "paper"])
@pytest.mark.parametrize("cls", [qs.SAC, qs.MBPO])
def test_a_recipe_is_the_published_algorithm_at_any_size(cls, recipe):
    small, sized = (cls(**cls.recipes[recipe]).resolve(spec) for spec in (LEVER_SPEC, LARGE_SPEC))
    assert replace(small, target_entropy=-6) == sized
    assert (sized.delay, sized.averaging, sized.pessimism, sized.n_step) == (1, 1, 1, 1)


@pytest.mark.parametrize("recipe", ["textbook", "paper"])
def test_so_is_one_of_td3(recipe):
    td3 = qs.TD3(**qs.TD3.recipes[recipe])
    assert td3.resolve(LEVER_SPEC) == td3.resolve(Spec((True,) * 105, low=(-1.0,) * 8, high=(1.0,) * 8))


def test_replay_holds_actions_as_the_networks_give_them():
    env = Target(LOPSIDED)
    stored = np.array(qs.Agent(env, ALGORITHMS["td3"]).learn(50).state.memory.rows.action[:50])
    assert stored[:, 0] == approx((np.array(env.taken)[:, 0] - 20) / 15, abs=1e-6)


def test_td3_leaves_a_flat_local_optimum():
    agents = (qs.Agent(Loop(LEVER), qs.TD3(gamma=0.9), seed=seed).learn(1_500) for seed in range(3))
    assert all(agent.predict(HERE)[0] > 0 for agent in agents)


def test_td3_tests_without_noise():
    agent = make("td3", Drift)
    assert len({agent.predict(HERE)[0].item() for _ in range(5)}) == 1
    assert np.std([agent.predict(HERE, deterministic=False)[0] for _ in range(300)]) == approx(0.2, abs=0.03)


def test_td3_delays_by_updates_and_sizes_its_networks_apart():
    td3, state = started(
        qs.TD3(delay=3, hidden=(5,), critic_hidden=(7, 6), critic_learning_rate=0.01, replay_size=9), LEVER_SPEC
    )
    assert [layer.bias.size for layer in state.policy.actor.head.layers] == [5, 1]
    assert [layer.bias.size for layer in state.learner.critics.heads[1].layers] == [7, 6, 1]
    assert (state.learner.actor_optimiser.rate, state.learner.critic_optimiser.rate) == (3e-3, 0.01)

    state, update, moved = td3.observe(state, steps([1, 2, 3])), jitted(td3, "update"), []
    for _ in range(6):
        before, (state, _) = state, update(state, KEY)
        parts = [(s.policy.actor, s.learner.target_actor, s.learner.target_critics) for s in (before, state)]
        moved.append(sum(not same_tree(a, b) for a, b in zip(*parts, strict=True)))
    assert moved == [0, 0, 3, 0, 0, 3]


def test_td3s_target_is_the_lesser_twin_at_a_smoothed_action():
    td3, state = started(
        qs.TD3(gamma=0.5, target_noise=1e6, target_noise_clip=0.25, batch_size=1, auto_scale=False, replay_size=9),
        LEVER_SPEC,
    )
    _, metrics = jitted(td3, "update")(td3.observe(state, steps([3])), KEY)
    after = sight([1, 0])
    action = np.tanh(state.learner.target_actor(after))
    targets = [3 + 0.5 * state.learner.target_critics(after, action + shift).min() for shift in (-0.25, 0.25)]
    assert min(abs(metrics["q"] - target) for target in targets) < 1e-6


@pytest.mark.parametrize(
    ("settings", "ending", "first_return"),
    [
        ({}, "terminated", 3),
        ({}, "truncated", 1),
        ({"n_step": 2}, "truncated", 2),
        ({"sparse_targets": True}, "truncated", 4),
    ],
)
def test_long_returns_wait_for_a_termination_unless_asked_for_or_rewards_are_rare(settings, ending, first_return):
    sac, state = started(qs.SAC(replay_size=20, gamma=1, **{"sparse_targets": False} | settings), LARGE_SPEC)
    chunk = partial(steps, [1] * 4, spec=LARGE_SPEC, actions=np.zeros((4, 6)), vectors=np.zeros((5, 17)))
    observe = jitted(sac, "observe")
    state = observe(observe(state, chunk(**{ending: [3]})), chunk())
    assert jitted(sac, "replayed")(state.memory, state.policy, KEY).reward.max() == first_return
    assert state.memory.ahead[:8].tolist() == [1, 1, 1, 0, 1, 1, 1, 0]  # whoever reads them later finds whole episodes


def having_seen(rewards, terminated=(), cls=DENSE_SAC, **settings):
    sac, state = started(cls(replay_size=99, gamma=0.5, **settings), LARGE_SPEC)
    blank = dict(actions=np.zeros((len(rewards), 6)), vectors=np.zeros((len(rewards) + 1, 17)))
    return sac, jitted(sac, "observe")(state, steps(rewards, spec=LARGE_SPEC, terminated=terminated, **blank))


TIME = np.arange(60)
FROM_THE_START = {"n_step_if_terminal": False, "n_step_if_steady": True}


@pytest.mark.parametrize(
    ("rewards", "terminated", "settings", "span"),
    [
        (np.sin(TIME / 9), (), FROM_THE_START, 3),
        (0 * TIME + 1.0, (), FROM_THE_START, 3),
        (9.0 + TIME % 2, (), FROM_THE_START, 1),
        (1.0 - TIME % 2, [59], {}, 1),
        (9.0 + TIME % 2, [59], {}, 3),  # where episodes end, what counts is to stay alive
        (9.0 + TIME % 2, (), {"n_step": 2}, 2),
    ],
)
def test_a_return_spans_the_steps_over_which_the_reward_is_steady(rewards, terminated, settings, span):
    sac, state = having_seen(rewards, terminated, **settings)
    assert np.median(jitted(sac, "replayed")(state.memory, state.policy, KEY).discount) == 0.5**span


@pytest.mark.parametrize(
    ("rewards", "terminated", "settings", "span"),
    [
        (np.sin(TIME / 9), (), {}, 3),
        (9.0 + TIME % 2, (), {}, 1),
        (9.0 + TIME % 2, [59], {}, 3),
        (9.0 + TIME % 2, (), {"n_step": 2}, 2),
        (np.sin(TIME / 9), (), {"n_step": 1}, 1),
    ],
)
def test_td3s_do_so_without_waiting_for_a_termination(rewards, terminated, settings, span):
    td3, state = having_seen(rewards, terminated, qs.TD3, **settings)
    assert np.median(jitted(td3, "replayed")(state.memory, state.policy.scaler, KEY).discount) == 0.5**span


def test_td3s_critics_learn_to_predict_and_decay():
    def critics_after(**settings):
        td3, state = having_seen(np.sin(TIME), cls=qs.TD3, hidden=(8,), learning_rate=0.01, **settings)
        return state.learner.critics, jitted(td3, "update")(state, KEY)[0].learner.critics

    (first, free), (_, decayed) = critics_after(critic_decay=0), critics_after(critic_decay=10)
    assert not same_tree(first.predictors, free.predictors) and first.action_gain == 3
    was, now, shrunk = (critics.heads[0].layers[0].weight for critics in (first, free, decayed))
    np.testing.assert_allclose(now - shrunk, 0.1 * was, atol=1e-6)


@pytest.mark.parametrize(("terminated", "settings", "due"), [((), {}, 0), ([59], {}, 1), ((), {"pessimism": 0.6}, 0.6)])
def test_a_large_task_has_no_pessimism_until_an_episode_terminates(terminated, settings, due):
    sac, state = having_seen(np.sin(TIME), terminated, **settings)
    assert with_hope(sac, state.policy).min_q(np.array([[6.0], [2.0]])) == approx([4 - 2 * due])


@pytest.mark.parametrize(("terminated", "optimism", "value"), [((), 1, 4), ([59], 1, 6), ([59], 0.5, 4), ([59], 0, 2)])
def test_after_a_termination_the_actor_values_by_the_greater_twin(terminated, optimism, value):
    sac, state = having_seen(np.sin(TIME), terminated, optimism=optimism)
    actors = with_optimism(with_hope(sac, state.policy), state.policy)
    assert actors.min_q(np.array([[6.0], [2.0]])) == approx([value])


def test_optimism_changes_the_actors_step_and_not_the_critics():
    runs = [having_seen(np.sin(TIME), [59], optimism=optimism, delay=1) for optimism in (0, 1)]
    wary, bold = (jitted(sac, "update")(state, KEY)[0] for sac, state in runs)
    assert all(jax.tree.leaves(jax.tree.map(np.allclose, wary.learner.critics, bold.learner.critics)))
    assert not all(jax.tree.leaves(jax.tree.map(np.allclose, wary.policy.actor, bold.policy.actor)))


@pytest.mark.parametrize(
    ("settings", "optimism"), [({}, 1), ({"pessimism": 1}, 0), (qs.SAC.recipes["paper"], 0), ({"optimism": 0.5}, 0.5)]
)
def test_optimism_is_a_default_only_where_the_twins_are_left_to_us(settings, optimism):
    assert qs.SAC(**settings).resolve(LEVER_SPEC).optimism == optimism


@pytest.mark.parametrize(
    ("rewards", "terminated", "share"),
    [
        (np.where(TIME % 3, -1, 1) * (2 + np.sin(TIME)), [59], 0.3),
        (np.where(TIME % 3, -1, 1) * (2 + np.sin(TIME)), (), 0),
        (np.sin(TIME) + 0.1, [59], 0),
        (np.sin(TIME) - 1.1, [59], 0),  # a plant with only costs
        (np.where(TIME == 59, -100, 1 + np.sin(TIME) / 9), [59], 0),  # one that is paid to run, and fined for a trip
        (np.where(TIME == 59, -100, np.where(TIME % 3, 1, -1)), [59], 0),  # even if some of its steps cost
    ],
)
def test_actions_stray_where_episodes_end_and_steps_gain_but_lose_more(rewards, terminated, share):
    (plain, _), (sac, state) = (having_seen(rewards, terminated, stray=stray) for stray in (0, 0.3))
    seen = Observation(np.zeros((2_000, 17), "float32"))
    for explore in (False, True):
        usual, action = (each.act(state.policy, None, seen, KEY, explore=explore)[0] for each in (plain, sac))
        strays = action[(action != usual).any(axis=1)]
        assert len(strays) / len(action) == approx(share * explore, rel=0.1)
    if share:
        assert np.quantile(strays, [0, 0.25, 0.5, 1]) == approx([-1, -0.5, 0, 1], abs=0.05)


@pytest.mark.parametrize("cls", [qs.SAC, qs.MBPO])
def test_strays_are_a_default_only_on_a_small_free_task(cls):
    others = cls(auto_scale=False), *(cls(**recipe) for recipe in cls.recipes.values())
    assert cls().resolve(LEVER_SPEC).stray == 0.1
    assert [each.resolve(LEVER_SPEC).stray for each in others] == [0] * len(others)
    assert cls().resolve(LARGE_SPEC).stray == 0


@pytest.mark.parametrize(("features", "actions", "optimism"), [(8, 2, 1), (12, 2, 1), (11, 3, 0), (17, 6, 0)])
def test_optimism_is_whole_on_small_tasks_and_off_on_larger_ones(features, actions, optimism):
    spec = Spec((True,) * features, low=(-1.0,) * actions, high=(1.0,) * actions)
    assert [cls().resolve(spec).optimism for cls in (qs.SAC, qs.MBPO)] == [optimism] * 2


@pytest.mark.parametrize("cls", [qs.SAC, qs.MBPO, qs.TD3])
def test_only_a_default_warmup_on_a_large_task_waits_for_episodes(cls):
    cases = [(cls(), LARGE_SPEC), (cls(), LEVER_SPEC), (cls(warmup=500), LARGE_SPEC)]
    assert [algorithm.resolve(spec).plan(spec).warmup_episodes for algorithm, spec in cases] == [5, 0, 0]


def test_the_model_grows_with_the_task_unless_its_size_is_set():
    def weights(mbpo):
        _, state = started(replace(mbpo, replay_size=100), LARGE_SPEC)
        return sum(leaf.size for leaf in jax.tree.leaves(state.learner.model.members))

    small = qs.MBPO().resolve(LEVER_SPEC).model_hidden
    assert weights(qs.MBPO()) > 2 * weights(qs.MBPO(model_hidden=small))


def test_sacs_target_is_as_worked_by_hand():
    # 1 + 0.9 (10 - 0.2 * -1.5) = 10.27, and -2 + 0.81 (-4 - 0.2 * 3) = -5.726. A termination leaves the reward alone.
    reward, discount, next_q, log_density = np.array([[1, -2, 5], [0.9, 0.81, 0], [10, -4, 99], [-1.5, 3, 7]])
    assert soft_target(reward, discount, next_q, log_density, 0.2) == approx([10.27, -5.726, 5])


def constant(network, outputs):
    """The same MLP, giving these outputs whatever it sees."""
    blank = jax.tree.map(np.zeros_like, network)
    return eqx.tree_at(lambda mlp: mlp.layers[-1].bias, blank, np.array(outputs, "float32"))


def test_sacs_update_values_the_next_state_by_the_lesser_target_twin_and_the_entropy():
    sac, state = started(qs.SAC(gamma=0.5, temperature=0.25, auto_scale=False, replay_size=9), LEVER_SPEC)
    targets = state.learner.target_critics
    targets = eqx.tree_at(lambda twins: twins.heads, targets, tuple(map(constant, targets.heads, ([6], [4]))))
    state = sac.observe(state._replace(learner=state.learner._replace(target_critics=targets)), steps([3]))
    _, metrics = jitted(sac, "update")(state, KEY)
    assert metrics["q"] == approx(3 + 0.5 * (4 + 0.25 * metrics["entropy"]))


def test_td3s_target_is_as_worked_by_hand():
    # The noise 0.9 is clipped to 0.5, and 0.8 + 0.3 stops at the bound.
    assert smoothed(np.array([0.1, 0.8, -0.2]), np.array([0.9, 0.3, -0.1]), 0.5) == approx([0.6, 1, -0.3])
    # 1 + 0.9 min(10, 8) = 8.2, and -2 + 0.5 min(-4, 6) = -4
    twins = np.array([[10, -4, 99], [8, 6, 99]])
    assert clipped_double_q_target(np.array([1, -2, 5]), np.array([0.9, 0.5, 0]), twins) == approx([8.2, -4, 5])

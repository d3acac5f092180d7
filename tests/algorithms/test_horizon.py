"""SAC, TD3 and DQN look ahead by a share of the time limit that their steps show."""

from copy import deepcopy
from dataclasses import replace

import jax
import numpy as np
import pytest
from pytest import approx
from toys import HERE, KEY, LEVER_SPEC, SWITCH, SWITCH_SPEC, Toy, jitted, push, started, steps

import quickstudy as qs
from quickstudy.algorithms import horizon
from quickstudy.nets import TimeLimit

pytestmark = pytest.mark.usefixtures("optimised")
TIME = np.arange(600)
DENSE = np.sin(TIME)


@pytest.mark.parametrize(
    ("endings", "limit"),
    [
        (dict(truncated=range(49, 600, 50)), 50),
        (dict(truncated=[9, 209, 419], terminated=[219]), 200),  # a fall, and a gap in a log
        (dict(truncated=[29]), np.inf),  # a crash, in an episode without end
        (dict(truncated=[19], terminated=range(119, 600, 100)), np.inf),
        (dict(truncated=range(49, 600, 50), terminated=range(49, 600, 50)), np.inf),
        (dict(), np.inf),
    ],
)
def test_the_time_limit_is_the_length_of_the_longest_episodes_if_they_are_truncated(endings, limit):
    assert TimeLimit.empty(LEVER_SPEC).update(steps(DENSE, **endings)).steps == limit


@pytest.mark.parametrize(("copies", "recorded_with"), [(3, 3), (5, 1), (4, 1), (1, 3), (2, 3)])
def test_an_episode_has_its_own_length_whatever_rows_lie_between(copies, recorded_with):
    one = steps(DENSE[:100], truncated=[24, 49, 74, 99])
    rows = jax.tree.map(lambda column: np.repeat(column, recorded_with, axis=0), one)
    rows = rows._replace(follows=rows.follows * recorded_with)
    seen, update = TimeLimit.empty(replace(LEVER_SPEC, copies=copies)), jax.jit(TimeLimit.update)
    for start in range(0, len(rows.reward), 5):
        seen = update(seen, jax.tree.map(lambda column, start=start: column[start : start + 5], rows))
    assert seen.steps == 25


def test_prefilled_steps_do_not_hide_the_time_limit_from_several_copies():
    earlier, agent = (qs.Agent("Pendulum-v1", qs.SAC(warmup=1_000), copies=copies) for copies in (1, 4))
    agent.prefill(earlier.learn(400))
    assert agent.state.policy.time_limit.steps == 200


def shown(sac, rewards, limit):
    sac, state = started(replace(sac, replay_size=600), LEVER_SPEC)
    return sac, jitted(sac, "observe")(state, steps(rewards, truncated=TIME[limit - 1 :: limit]))


@pytest.mark.parametrize(
    ("sac", "rewards", "limit", "gamma"),
    [
        (qs.SAC(), DENSE, 200, 0.975),
        (qs.SAC(), DENSE, 50, 0.95),
        (qs.SAC(), DENSE, 600, 0.99),
        (qs.SAC(), TIME % 100 == 99, 100, 0.99),  # a batch, whose yield is paid at its end
        (qs.SAC(gamma=0.99), DENSE, 50, 0.99),
        (qs.SAC(gamma=0.9, horizon_share=0.5), DENSE, 200, 0.9),
        (qs.TD3(), DENSE, 200, 0.975),
        (qs.TD3(), TIME % 100 == 99, 100, 0.99),
        (qs.TD3(gamma=0.99), DENSE, 50, 0.99),
    ],
)
def test_gamma_falls_for_short_episodes_unless_rewards_are_rare_or_it_was_set(sac, rewards, limit, gamma):
    sac, state = shown(sac, rewards, limit)
    assert horizon.gamma(sac, state.policy) == approx(gamma)


@pytest.mark.parametrize("n_step", [1, 3])
def test_a_batch_is_as_if_it_had_been_read_with_the_lower_gamma(n_step):
    sac, state = shown(qs.SAC(n_step=n_step), 2 + np.sin(TIME / 30), 50)
    slots = state.memory.draw(KEY, 64)
    _, lowered = horizon.shortened(sac, state.policy, state.memory.read(slots, 0.99, n_step))
    exact = state.memory.read(slots, 0.95, n_step)
    assert np.asarray(lowered.discount) == approx(np.asarray(exact.discount), rel=1e-4)
    assert np.asarray(lowered.reward) == approx(np.asarray(exact.reward), rel=2e-3)


def test_recipes_and_learners_with_a_bonus_keep_their_gamma():
    keeping = [cls(**recipe) for cls in (qs.SAC, qs.MBPO, qs.TD3) for recipe in cls.recipes.values()]
    keeping += [qs.Curious(qs.SAC()), qs.Curious(qs.TD3())]
    assert {algorithm.resolve(LEVER_SPEC).horizon_share for algorithm in keeping} == {0} and qs.SAC().gamma == 0.99


def test_the_default_gamma_stays_unset_in_a_copy_and_another_algorithms_counts_as_set():
    given = deepcopy(qs.SAC.gamma), None, qs.DQN.gamma
    assert [qs.MBPO(gamma=gamma).resolve(LEVER_SPEC).horizon_share for gamma in given] == [0.2, 0.2, 0]


class Paid(Toy):
    """Pays about 1,000, which a horizon of 20 steps makes 20,000."""

    def respond(self, action):
        return HERE, 1_000 + 5 * push(action), False, self.time == 5


@pytest.mark.parametrize("cls", [qs.SAC, qs.TD3])
def test_values_and_metrics_follow_it_until_a_gamma_is_set(cls):
    agent = qs.Agent(Paid, cls(hidden=(16,), replay_size=500)).learn(500)
    assert agent.metrics["gamma"] == approx(0.95) and agent.values(HERE) == approx(20_000, rel=0.01)
    agent.algorithm = replace(agent.algorithm, gamma=0.995)
    assert agent.values(HERE) == approx(200_000, rel=0.01) and agent.algorithm.horizon_share == 0
    agent.algorithm = cls(hidden=(16,), replay_size=500, gamma=0.999, horizon_share=0.2)
    assert agent.values(HERE) == approx(20_000, rel=0.01)


def test_dqn_does_the_same_except_in_a_game_or_a_recipe():
    agent = qs.Agent(Paid(SWITCH), qs.DQN(hidden=(16,), warmup=100, replay_size=500)).learn(500)
    assert agent.metrics["gamma"] == approx(0.95) and agent.values(HERE) == approx([20_000] * 2, rel=0.01)
    keeping = [qs.DQN(**recipe).resolve(SWITCH_SPEC) for recipe in qs.DQN.recipes.values()]
    keeping.append(qs.DQN().resolve(replace(SWITCH_SPEC, game_length=20)))
    assert {(dqn.horizon_share, dqn.n_step_if_steady) for dqn in keeping} == {(0, False)}


def test_a_subclass_with_its_own_update_is_valued_by_the_gamma_that_it_used_and_acts_on_what_it_learned():
    class Own(qs.TD3):
        def update(self, state, key):
            policy, learner, replay = state
            batch = replay.sample(key, 8, self.gamma).scaled(policy.scaler)
            learner, metrics = self.update_critic(learner, batch, key)
            actor = jax.tree.map(lambda weights: weights * 0, policy.actor)
            return state._replace(policy=policy._replace(actor=actor), learner=learner), metrics

    agent = qs.Agent(Paid, Own(hidden=(4,), warmup=100, replay_size=500)).learn(110)
    assert agent.values(HERE) == approx(100_000, rel=0.01) and push(agent.predict(HERE)[0]) == approx(0, abs=1e-6)

import math

import jax
import jax.numpy as jnp
import numpy as np
from pytest import approx
from scipy import stats
from toys import KEY

from quickstudy import maths


def test_squashing_corrects_once_and_sums_over_dimensions():
    mean, deviation, noise = np.array([0.5, -1.0]), np.array([1.0, 0.5]), np.array([0.3, -0.8])
    raw = mean + deviation * noise
    action, log_density = maths.squashed_gaussian(mean, np.log(deviation), noise)
    assert np.asarray(action) == approx(np.tanh(raw))
    assert log_density == approx(np.sum(stats.norm.logpdf(raw, mean, deviation) - np.log(1 - np.tanh(raw) ** 2)), 1e-5)


def test_squashing_stays_finite_where_tanh_saturates():
    _, log_density = maths.squashed_gaussian(np.array([50.0]), np.zeros(1), np.zeros(1))
    assert log_density == approx(-0.5 * math.log(2 * math.pi) + 100 - math.log(4))


def test_gaussian_agrees_with_scipy():
    gaussian = maths.Gaussian(jnp.array([1.0, -2.0]), jnp.log(jnp.array([0.5, 2.0])))
    reference = stats.multivariate_normal([1, -2], np.diag([0.25, 4]))
    assert gaussian.log_probability(jnp.zeros(2)) == approx(reference.logpdf([0, 0]), 1e-5)
    assert gaussian.entropy() == approx(reference.entropy(), 1e-5)
    assert gaussian.overlap(gaussian._replace(mean=jnp.array([2.0, -2.0]))) == approx(math.exp(-0.5))


def test_categorical_parts_of_unequal_size_with_a_mask():
    legal = np.array([1, 1, 1, 0, 1], bool)
    choice = maths.Categorical.of(jnp.log(jnp.array([1.0, 3, 1, 100, 1])), legal, (2, 3))
    assert choice.log_probability(jnp.array([1, 2])) == approx(math.log(0.75 * 0.5))
    assert choice.entropy() == approx(stats.entropy([1, 3]) + math.log(2))
    draws = np.asarray(jax.vmap(choice.sample)(jax.random.split(KEY, 500)))
    assert set(draws[:, 0]) == {0, 1} and set(draws[:, 1]) == {0, 2}


def test_extreme_logits_give_no_nan():
    def loss(logits):
        choice = maths.Categorical.of(logits, np.array([1, 1, 0], bool), (3,))
        return choice.entropy() + choice.log_probability(jnp.array([1]))

    value, gradient = jax.value_and_grad(loss)(jnp.array([500.0, -500.0, 0.0]))
    assert value == approx(-1000) and np.asarray(gradient) == approx([-1, 1, 0])


def test_advantages_follow_each_episode_among_interleaved_copies():
    errors, ahead = jnp.array([1.0, 10, 2, 20, 4, 40]), jnp.array([2, 2, 2, 0, 0, 0])
    assert np.asarray(maths.advantages(errors, jnp.full(6, 0.5), ahead)) == approx([3, 20, 4, 20, 4, 40])


def test_the_surrogate_clips_gains_but_not_losses():
    ratio, advantage = jnp.array([1.5, 1.5, 0.5, 0.5]), jnp.array([1.0, -1, 1, -1])
    assert np.asarray(maths.clipped_surrogate(jnp.log(ratio), advantage, 0.2)) == approx([1.2, -1.5, 0.5, -0.8])


def test_standardising_ignores_padding():
    assert np.asarray(maths.standardised(jnp.array([1.0, 3, 99]), jnp.array([1.0, 1, 0])))[:2] == approx([-1, 1])


def test_projection_shares_mass_between_neighbours_and_stops_at_the_ends():
    projected = maths.project(jnp.array([0.25, 2.0, 9.0]), jnp.array([0.4, 0.4, 0.2]), jnp.array([0.0, 1, 3]))
    assert np.asarray(projected) == approx([0.3, 0.3, 0.4])


def test_the_default_support_covers_a_steady_reward():
    atoms = maths.support(51, None, 0.99)
    assert atoms[25] == approx(0) and atoms[-1] > 100 and atoms[0] == approx(-atoms[-1])


def test_epsilon_greedy_keeps_to_legal_actions():
    values, legal = jnp.tile(jnp.array([0.0, 1, 9]), (4_000, 1)), np.array([1, 1, 0], bool)
    shares = np.bincount(maths.epsilon_greedy(values, 0.4, KEY, legal), minlength=3) / 4_000
    assert shares == approx([0.2, 0.8, 0], abs=0.02) and shares[2] == 0


def test_polyak():
    assert maths.polyak({"w": 1.0}, {"w": 3.0}, 0.25) == {"w": 1.5}

"""Advantages, and the objective that PPO climbs."""

import jax
import jax.numpy as jnp
from jax import Array


def advantages(errors: Array, decay: Array, ahead: Array) -> Array:
    """Generalised advantage estimation: A[t] = error[t] + decay[t] * A[t + ahead[t]], ending where ahead is 0."""

    def back(count: Array, result: Array) -> Array:
        row = len(errors) - 1 - count
        return result.at[row].add(jnp.where(ahead[row] > 0, decay[row] * result[row + ahead[row]], 0))

    return jax.lax.fori_loop(0, len(errors), back, errors)


def mean_over(values: Array, weights: Array) -> Array:
    return jnp.sum(values * weights) / jnp.maximum(weights.sum(), 1)


def standardised(values: Array, weights: Array) -> Array:
    centred = values - mean_over(values, weights)
    return centred / (jnp.sqrt(mean_over(centred**2, weights)) + 1e-8)


def clipped_surrogate(log_ratio: Array, advantage: Array, clip: float) -> Array:
    """Gains nothing from moving an action's probability by more than `clip` (Schulman et al. 2017)."""
    ratio = jnp.exp(jnp.minimum(log_ratio, 20))
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)

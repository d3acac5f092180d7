"""Distributions over actions."""

import math

import jax
import jax.numpy as jnp
from jax import Array


def gaussian_log_density(value: Array, mean: Array, log_deviation: Array) -> Array:
    """Of a diagonal Gaussian over the last axis."""
    noise = (value - mean) * jnp.exp(-log_deviation)
    return jnp.sum(-0.5 * noise**2 - log_deviation - 0.5 * math.log(2 * math.pi), axis=-1)


def squashed_gaussian(mean: Array, log_deviation: Array, noise: Array) -> tuple[Array, Array]:
    """tanh(mean + deviation * noise), and the log of its density."""
    raw = mean + jnp.exp(log_deviation) * noise
    # log(1 - tanh(raw)^2), in a form that stays finite where tanh rounds to 1.
    log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))
    log_density = -0.5 * noise**2 - log_deviation - 0.5 * math.log(2 * math.pi) - log_slope
    return jnp.tanh(raw), log_density.sum(axis=-1)

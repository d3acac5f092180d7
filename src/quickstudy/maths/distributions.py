"""Distributions over actions. The last axis is the action's; any before it are batches."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
ILLEGAL = -1e9  # a logit; minus infinity would make NaN of 0 * log 0


def squashed_gaussian(mean: Array, log_deviation: Array, noise: Array) -> tuple[Array, Array]:
    """tanh(mean + deviation * noise), and the log of its density."""
    raw = mean + jnp.exp(log_deviation) * noise
    # log(1 - tanh(raw)^2), in a form that stays finite where tanh rounds to 1.
    log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))
    return jnp.tanh(raw), jnp.sum(-0.5 * noise**2 - log_deviation - HALF_LOG_TWO_PI - log_slope, axis=-1)


class Gaussian(NamedTuple):
    mean: Array
    log_deviation: Array

    def mode(self) -> Array:
        return self.mean

    def sample(self, key: Array) -> Array:
        return self.mean + jnp.exp(self.log_deviation) * jax.random.normal(key, self.mean.shape)

    def log_probability(self, action: Array) -> Array:
        noise = (action - self.mean) * jnp.exp(-self.log_deviation)
        return jnp.sum(-0.5 * noise**2 - self.log_deviation - HALF_LOG_TWO_PI, axis=-1)

    def entropy(self) -> Array:
        return jnp.sum(self.log_deviation + 0.5 + HALF_LOG_TWO_PI, axis=-1)

    def overlap(self, other: "Gaussian") -> Array:
        """Bhattacharyya's coefficient: 1 for the same distribution, 0 for ones that share nothing."""
        a, b = jnp.exp(self.log_deviation), jnp.exp(other.log_deviation)
        spread = a**2 + b**2
        return jnp.prod(
            jnp.sqrt(2 * a * b / spread) * jnp.exp(-((self.mean - other.mean) ** 2) / (4 * spread)), axis=-1
        )


class Categorical(NamedTuple):
    """Independent choices, one for each part of an action."""

    log_probabilities: Array  # [..., part, value], padded to the widest part

    @classmethod
    def of(cls, logits: Array, legal: Array, choices: tuple[int, ...]) -> Self:
        """From logits and a mask that list the values part after part."""
        logits = jnp.where(legal, logits, ILLEGAL)
        if len(set(choices)) == 1:
            return cls(jax.nn.log_softmax(logits.reshape(*logits.shape[:-1], len(choices), -1)))
        sizes, values = np.array(choices)[:, None], np.arange(max(choices))
        columns = sizes.cumsum(axis=0) - sizes + np.minimum(values, sizes - 1)
        return cls(jax.nn.log_softmax(jnp.where(values < sizes, logits[..., columns], ILLEGAL)))

    def mode(self) -> Array:
        return self.log_probabilities.argmax(axis=-1)

    def sample(self, key: Array) -> Array:
        return jax.random.categorical(key, self.log_probabilities)

    def log_probability(self, action: Array) -> Array:
        taken = action[..., None] == jnp.arange(self.log_probabilities.shape[-1])
        return jnp.where(taken, self.log_probabilities, 0).sum(axis=(-2, -1))

    def entropy(self) -> Array:
        return -jnp.sum(jnp.exp(self.log_probabilities) * self.log_probabilities, axis=(-2, -1))

    def overlap(self, other: "Categorical") -> Array:
        return jnp.exp((self.log_probabilities + other.log_probabilities) / 2).sum(axis=-1).prod(axis=-1)

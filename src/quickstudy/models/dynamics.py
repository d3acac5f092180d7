"""An ensemble of Gaussian networks that predicts the change of state, the reward and termination."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array

from quickstudy.core import Spec, Steps
from quickstudy.memory import Batch
from quickstudy.nets import MLP, Linear, Moments
from quickstudy.nets.scaling import LIMIT

BOUND_PENALTY = 0.01


def truncated_normal(key: Array, shape: tuple[int, int]) -> Array:
    return jax.random.truncated_normal(key, -2, 2, shape) / (2 * shape[0] ** 0.5)


class Examples(NamedTuple):
    inputs: Array
    targets: Array  # the change of each feature, then the reward; each standardised by itself
    terminated: Array


class Prediction(NamedTuple):
    next_vector: Array
    reward: Array
    terminated: Array


class Member(eqx.Module):
    network: MLP
    max_log_variance: Array
    min_log_variance: Array

    def __init__(self, inputs: int, hidden: Sequence[int], targets: int, key: Array):
        widths = (inputs, *hidden, 2 * targets + 1)
        self.network = MLP(widths, key, layer=partial(Linear, initialiser=truncated_normal), activation=jax.nn.swish)
        self.max_log_variance = jnp.full(targets, 0.5, "float32")
        self.min_log_variance = jnp.full(targets, -10, "float32")

    def __call__(self, inputs: Array) -> tuple[Array, Array, Array]:
        """The targets' mean and log-variance, and the log-odds of termination."""
        outputs = self.network(inputs)
        mean, log_variance = jnp.split(outputs[:, :-1], 2, axis=-1)
        log_variance = self.max_log_variance - jax.nn.softplus(self.max_log_variance - log_variance)
        log_variance = self.min_log_variance + jax.nn.softplus(log_variance - self.min_log_variance)
        return mean, log_variance, outputs[:, -1]

    def loss(self, examples: Examples, beta: float) -> Array:
        """With beta 0, plain likelihood, the targets that fit well drown out the rest (Seitzer et al. 2022)."""
        mean, log_variance, log_odds = self(examples.inputs)
        weight = jax.lax.stop_gradient(jnp.exp(beta * log_variance))
        misfit = jnp.mean(weight * ((mean - examples.targets) ** 2 * jnp.exp(-log_variance) + log_variance))
        ending = optax.sigmoid_binary_cross_entropy(log_odds, examples.terminated).mean()
        looseness = jnp.sum(weight.mean(axis=0) * (self.max_log_variance - self.min_log_variance))
        return misfit + ending + BOUND_PENALTY * looseness

    def errors(self, examples: Examples) -> Array:
        """Mean squared error of each target, then of the chance of termination."""
        mean, _, log_odds = self(examples.inputs)
        misses = jnp.column_stack([mean - examples.targets, jax.nn.sigmoid(log_odds) - examples.terminated])
        return jnp.mean(misses**2, axis=0)


def _inputs(vector: Array, action: Array) -> Array:
    return jnp.column_stack([vector, action])


def _targets(real: Batch | Steps) -> Array:
    return jnp.column_stack([real.next_observation.vector - real.observation.vector, real.reward])


class Dynamics(eqx.Module):
    """Takes and gives raw units. It standardises for itself, whether or not the policy does."""

    members: Member  # each array has a first axis over the members
    elites: Array
    inputs: Moments
    targets: Moments

    @classmethod
    def of(cls, spec: Spec, hidden: Sequence[int], members: int, elites: int, key: Array) -> Self:
        inputs, targets = spec.features + spec.action_size, spec.features + 1
        stacked = jax.vmap(lambda key: Member(inputs, hidden, targets, key))(jax.random.split(key, members))
        return cls(stacked, jnp.arange(elites), Moments.empty(inputs), Moments.empty(targets))

    def observe(self, steps: Steps) -> Self:
        inputs = self.inputs.update(_inputs(steps.observation.vector, steps.action))
        return replace(self, inputs=inputs, targets=self.targets.update(_targets(steps)))

    def examples(self, real: Batch) -> Examples:
        """From one-step transitions, read with a discount above zero."""
        inputs = self._standard_inputs(real.observation.vector, real.action)
        return Examples(inputs, self.targets.standardise(_targets(real)), (real.discount == 0).astype("float32"))

    def predict(self, vector: Array, action: Array, key: Array) -> Prediction:
        """A sample for each row, from a random elite."""
        elite_key, noise_key = jax.random.split(key)
        mean, log_variance, log_odds = self._by_elites(vector, action, elite_key)
        targets = self.targets.restore(mean + jnp.exp(log_variance / 2) * jax.random.normal(noise_key, mean.shape))
        return Prediction(vector + targets[:, :-1], targets[:, -1], log_odds > 0)

    def predict_beside(self, vector: Array, action: Array, key: Array, real: Batch, known: Array) -> Prediction:
        """The mean, plus what the same elite misses of a real step, where one is `known` (Fröhlich et al. 2022).

        So the model says only what another action would have changed, and the noise is the plant's own.
        """
        mean, _, log_odds = self._by_elites(vector, action, key)
        real_mean, _, real_log_odds = self._by_elites(real.observation.vector, real.action, key)
        targets = self.targets.restore(mean) + known[:, None] * (_targets(real) - self.targets.restore(real_mean))
        chance = jax.nn.sigmoid(log_odds) + known * ((real.discount == 0) - jax.nn.sigmoid(real_log_odds))
        return Prediction(vector + targets[:, :-1], targets[:, -1], chance > 0.5)

    def _by_elites(self, vector: Array, action: Array, key: Array) -> list[Array]:
        """A member's outputs for each row. Dealing the rows out costs one's arithmetic, not the whole ensemble's."""
        rows, elites = len(vector), len(self.elites)
        order = jax.random.permutation(key, rows + -rows % elites)
        dealt = self._standard_inputs(vector, action)[order % rows].reshape(elites, -1, self.inputs.mean.size)
        outputs = jax.vmap(Member.__call__)(jax.tree.map(lambda array: array[self.elites], self.members), dealt)
        back = jnp.zeros_like(order).at[order].set(jnp.arange(len(order)))[:rows]
        return [output.reshape(len(order), *output.shape[2:])[back] for output in outputs]

    def _standard_inputs(self, vector: Array, action: Array) -> Array:
        return jnp.clip(self.inputs.standardise(_inputs(vector, action)), -LIMIT, LIMIT)

"""Whether rewards are rare, and a bonus for seldom seen observations that lasts until they have been found.

A find is a change of the reward that no charge for effort explains, or a termination that pays or costs. Most dense
rewards show enough of them before the first update, and then nothing here has any effect.

The bonus is the distance to the nearest other observation in a batch, which estimates the entropy of the states (Liu
and Abbeel 2021). It needs no network, and is added as replay is read, so it fades from old steps too.
"""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from quickstudy.core import Spec, Steps

ENOUGH = 20  # finds, over which the bonus fades
PATIENCE = 6  # episodes, of at most LONG steps, before it begins: where a reward turns up anyway, it only distracts
LONG = 1_000
DENSE = 0.04  # finds a step. Once they have come this often, the reward counts as dense for good
LEAST_STEPS = 100  # that this share is taken of


def isolation(vectors: Array) -> Array:
    """How far each row lies from its nearest neighbour, standardised. A mean above zero would pay for not finishing."""
    lengths = jnp.sum(vectors**2, axis=1)
    squares = lengths[:, None] + lengths - 2 * vectors @ vectors.T
    nearest = jnp.where(np.eye(len(vectors), dtype=bool), squares.max(), squares).min(axis=1)
    distance = jnp.log1p(jnp.sqrt(jax.nn.relu(nearest)))
    return (distance - distance.mean()) / (distance.std() + 0.01)


def unexplained(reward: Array, effort: Array) -> Array:
    """Of three successive steps along the first axis: whether the last reward moved, and not in line with effort."""
    (earlier, change), (earlier_effort, effort_change) = jnp.diff(reward, axis=0), jnp.diff(effort, axis=0)
    rounding = 1e-4 * (abs(earlier) + abs(change)) + 1e-6 * abs(reward[-1])
    off_line = abs(change * earlier_effort - earlier * effort_change)
    return (abs(change) > rounding) & (off_line >= rounding * (abs(earlier_effort) + abs(effort_change)))


class Sparsity(eqx.Module):
    """It watches the first copy, which stands for all. So its arrays fit an agent that is loaded with other copies."""

    recent: Array  # the reward and the effort of its last two steps
    rows: Array  # of all copies
    endings: Array  # of all copies
    finds: Array
    dense: Array
    copies: int = eqx.field(static=True)
    low: tuple[float, ...] = eqx.field(static=True)
    high: tuple[float, ...] = eqx.field(static=True)

    @classmethod
    def empty(cls, spec: Spec) -> Self:
        counts = jnp.int32(0), jnp.int32(0), jnp.float32(0)
        return cls(jnp.zeros((2, 2)), *counts, jnp.bool(False), spec.copies, spec.low, spec.high)

    def update(self, steps: Steps) -> Self:
        count, (low, high) = len(steps.reward), np.array([self.low, self.high], "float32")
        action = steps.action[:, : len(low)]  # a choice takes no effort
        effort = jnp.sum(((high + low) / 2 + (high - low) / 2 * action) ** 2, axis=1)
        own = -self.rows % self.copies + np.arange(0, count, self.copies)  # the last may lie beyond these steps
        reward, effort, terminated = jnp.stack([steps.reward, effort, steps.terminated])[:, own]

        line = jnp.concatenate([self.recent, jnp.column_stack([reward, effort])])
        threes = jnp.stack([line[:-2], line[1:-1], line[2:]])
        changed = unexplained(threes[..., 0], threes[..., 1]) & (self.rows + own >= 2 * self.copies)
        finds = self.finds + jnp.sum((changed | (terminated * reward != 0)) & (own < count))
        dense = self.dense | (finds >= DENSE * jnp.maximum((self.rows + count) / self.copies, LEAST_STEPS))
        recent = jax.lax.dynamic_slice_in_dim(line, jnp.sum(own < count), 2)
        endings = self.endings + jnp.sum(steps.terminated | steps.truncated)
        return replace(self, recent=recent, rows=self.rows + count, endings=endings, finds=finds, dense=dense)

    @property
    def sparse(self) -> Array:
        """Not without evidence: a subclass of SAC with an `observe` of its own may never show it a step."""
        return ~self.dense & (self.rows > 0)

    @property
    def charged(self) -> Array:
        """Whether effort is paid for. Waiting is then no search, since all that it teaches is to keep still."""
        earlier, last = self.recent[:, 0]
        return (earlier != last) & (earlier != 0) & (last != 0)

    def bonus(self, vectors: Array) -> Array:
        """For a batch of standardised observations."""
        begun = self.charged | (jnp.maximum(self.endings, self.rows // LONG) >= PATIENCE)
        left = begun * self.sparse * jax.nn.relu(1 - self.finds * self.copies / ENOUGH) ** 3
        return jax.lax.cond(left > 0, lambda: left * isolation(vectors), lambda: jnp.zeros(len(vectors)))

"""Transitions that a model imagined."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from quickstudy.core import Observation, Spec
from quickstudy.memory.replay import Batch


class Imagined(eqx.Module):
    """The rows of the last few rounds of rollouts. A round's size varies, since rollouts end and grow longer."""

    rows: Batch
    cursor: Array
    round_sizes: Array  # the newest last

    @classmethod
    def empty(cls, spec: Spec, most_per_round: int, rounds: int) -> Self:
        def column(*shape: int) -> Array:
            return jnp.zeros((most_per_round * rounds, *shape))

        observation = Observation(column(spec.features))
        rows = Batch(observation, column(spec.action_size), column(), column(), observation)
        return cls(rows, jnp.int32(0), jnp.zeros(rounds, "int32"))

    @property
    def size(self) -> Array:
        return self.round_sizes.sum()

    def new_round(self) -> Self:
        """Forgets the oldest round."""
        return replace(self, round_sizes=jnp.append(self.round_sizes[1:], 0))

    def add(self, batch: Batch, keep: Array) -> Self:
        capacity = len(self.rows.reward)
        slots = jnp.where(keep, (self.cursor + jnp.cumsum(keep) - 1) % capacity, capacity)
        return replace(
            self,
            rows=jax.tree.map(lambda column, values: column.at[slots].set(values, mode="drop"), self.rows, batch),
            cursor=(self.cursor + keep.sum()) % capacity,
            round_sizes=self.round_sizes.at[-1].add(keep.sum()),
        )

    def sample(self, key: Array, count: int) -> Batch:
        slots = (self.cursor - 1 - jax.random.randint(key, (count,), 0, self.size)) % len(self.rows.reward)
        return jax.tree.map(lambda column: column[slots], self.rows)

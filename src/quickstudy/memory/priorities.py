"""Proportional priorities over a replay's slots (Schaul et al. 2016)."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from quickstudy.memory.replay import Replay

FAN = 16


class Priorities(eqx.Module):
    """A sum tree. A changed node is summed afresh from its children, so rounding errors never build up."""

    levels: tuple[Array, ...]  # the leaves first; each [nodes / FAN, FAN]
    highest: Array

    @classmethod
    def empty(cls, capacity: int) -> Self:
        groups = [-(-capacity // FAN)]
        while groups[-1] > 1:
            groups.append(-(-groups[-1] // FAN))
        return cls(tuple(jnp.zeros((count, FAN)) for count in groups), jnp.float32(1))

    def set(self, slots: Array, priorities: Array) -> Self:
        highest, levels = jnp.maximum(self.highest, priorities.max()), []
        for level in self.levels:
            slots, place = jnp.divmod(slots, FAN)
            levels.append(level.at[slots, place].set(priorities))
            priorities = levels[-1][slots].sum(axis=1)
        return replace(self, levels=tuple(levels), highest=highest)

    def follow(self, before: Replay, after: Replay, added: int) -> Self:
        """Rows that replay dropped lose their priority, and new rows get the highest yet."""
        # A row brings at most two frames, so it pushes out at most two rows.
        slots = jnp.append(before.slot(jnp.arange(2 * added)), before.slot(before.size + jnp.arange(added)))
        age = (after.cursor - 1 - slots) % after.capacity
        kept = self.levels[0][slots // FAN, slots % FAN]
        return self.set(slots, jnp.where(age < after.size, jnp.where(age < added, self.highest, kept), 0))

    def draw(self, key: Array, count: int, beta: Array) -> tuple[Array, Array]:
        """Slots in proportion to their priorities, and the weights that undo that bias, at most 1."""
        slots, rows = jnp.zeros(count, "int32"), jnp.arange(count)
        # A fresh draw at each level keeps small priorities within reach of 32-bit arithmetic.
        for level, draw in zip(self.levels[::-1], jax.random.uniform(key, (len(self.levels), count)), strict=True):
            children = level[slots]
            ends = children @ jnp.triu(jnp.ones((FAN, FAN)))
            passed = (ends >= draw[:, None] * ends[:, -1:] * (1 - 1e-6)) & (children > 0)
            place = passed.argmax(axis=1)
            slots, priority = slots * FAN + place, children[rows, place]
        return slots, (priority.min() / priority) ** beta

"""Monte Carlo returns over a replay's slots."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from quickstudy.core import Steps
from quickstudy.memory.replay import Batch, Replay


class Returns(eqx.Module):
    """For each row, the discounted rewards from there to its episode's end.

    Until that end comes, and for good if it never does, a row holds its own step alone.
    """

    total: Array
    discount: Array  # of the value after the last step summed; 0 if that step terminated
    last: Array  # the slot of that step
    behind: Array  # how many slots back the episode's previous step lies; 0 for its first

    @classmethod
    def empty(cls, capacity: int) -> Self:
        numbers, slots = jnp.zeros(capacity), jnp.zeros(capacity, "int32")
        return cls(numbers, numbers, slots, slots)

    def follow(self, replay: Replay, steps: Steps, gamma: float) -> Self:
        """Takes the steps that `replay` has just added, and fills in the episodes that they end."""
        count = len(steps.reward)
        slots = (replay.cursor - count + jnp.arange(count)) % replay.capacity
        new = type(self)(steps.reward, jnp.where(steps.terminated, 0, jnp.float32(gamma)), slots, steps.follows)
        ended = steps.terminated | steps.truncated

        def earlier_is_live(walk: tuple[Self, Array]) -> Array:
            returns, slot = walk
            age = (replay.cursor - 1 - slot) % replay.capacity
            return (returns.behind[slot] > 0) & (age + returns.behind[slot] < replay.size)

        def step_back(walk: tuple[Self, Array]) -> tuple[Self, Array]:
            returns, slot = walk
            earlier = (slot - returns.behind[slot]) % replay.capacity
            return replace(
                returns,
                total=returns.total.at[earlier].add(gamma * returns.total[slot]),
                discount=returns.discount.at[earlier].set(gamma * returns.discount[slot]),
                last=returns.last.at[earlier].set(returns.last[slot]),
            ), earlier

        def fill(row: Array, returns: Self) -> Self:
            return jax.lax.while_loop(
                lambda walk: ended[row] & earlier_is_live(walk), step_back, (returns, slots[row])
            )[0]

        return jax.lax.fori_loop(0, count, fill, jax.tree.map(lambda old, rows: old.at[slots].set(rows), self, new))

    def read(self, replay: Replay, slots: Array) -> Batch:
        """The transitions from these slots to their episodes' ends. One that a time limit cut still bootstraps."""
        end = replay.read(self.last[slots], gamma=1).next_observation
        batch = replay.read(slots, gamma=1)
        return batch._replace(reward=self.total[slots], discount=self.discount[slots], next_observation=end)

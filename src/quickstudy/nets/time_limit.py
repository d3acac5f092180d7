"""After how many steps a time limit ends an episode, as the steps themselves show it. Few simulators declare theirs."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from quickstudy.core import Spec, Steps


class TimeLimit(eqx.Module):
    """It watches one episode at a time. So its arrays fit an agent that is loaded with other copies."""

    turn: Array  # the rows of other episodes since that one's last
    length: Array  # of that one
    longest: Array
    longest_truncated: Array
    heeded: Array  # whether an update has gone by it
    copies: int = eqx.field(static=True)

    @classmethod
    def empty(cls, spec: Spec) -> Self:
        return cls(jnp.int32(spec.copies), jnp.int32(0), jnp.int32(0), jnp.int32(0), jnp.bool(False), spec.copies)

    def update(self, steps: Steps) -> Self:
        def count(seen: Self, row: tuple[Array, Array]) -> tuple[Self, None]:
            (follows, truncated), gap = row, seen.turn + 1
            own = jnp.where(follows, follows == gap, gap >= self.copies)  # a new one, once the old misses its turn
            length = jnp.where(own, jnp.where(follows, seen.length + 1, 1), seen.length)
            return replace(
                seen,
                turn=jnp.where(own, 0, gap),
                length=length,
                longest=jnp.maximum(seen.longest, length),
                longest_truncated=jnp.maximum(seen.longest_truncated, length * (own & truncated)),
            ), None

        return jax.lax.scan(count, self, (steps.follows, steps.truncated & ~steps.terminated))[0]

    @property
    def steps(self) -> Array:
        """Infinite while unknown. A crash or a gap in a log truncates too, which a far longer episode gives away."""
        return jnp.where(2 * self.longest_truncated > self.longest, self.longest, np.inf)

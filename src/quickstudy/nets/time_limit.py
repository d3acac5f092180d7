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
    """It watches the first copy, which stands for all. So its arrays fit an agent that is loaded with other copies."""

    turn: Array  # the copy whose row comes next
    length: Array  # of the episode under way
    longest: Array
    longest_truncated: Array
    copies: int = eqx.field(static=True)

    @classmethod
    def empty(cls, spec: Spec) -> Self:
        return cls(jnp.int32(0), jnp.int32(0), jnp.int32(0), jnp.int32(0), spec.copies)

    def update(self, steps: Steps) -> Self:
        def count(seen: Self, row: tuple[Array, Array]) -> tuple[Self, None]:
            (follows, truncated), own = row, seen.turn % self.copies == 0
            length = jnp.where(own, jnp.where(follows, seen.length + 1, 1), seen.length)
            return replace(
                seen,
                turn=(seen.turn + 1) % self.copies,
                length=length,
                longest=jnp.maximum(seen.longest, length),
                longest_truncated=jnp.maximum(seen.longest_truncated, length * (own & truncated)),
            ), None

        return jax.lax.scan(count, self, (steps.follows > 0, steps.truncated & ~steps.terminated))[0]

    @property
    def steps(self) -> Array:
        """Infinite while unknown. A crash or a gap in a log truncates too, which a far longer episode gives away."""
        return jnp.where(2 * self.longest_truncated > self.longest, self.longest, np.inf)

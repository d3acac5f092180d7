"""Limits on features, held by Lagrange multipliers.

    maximise the return of r - sum of lambda c(s'),  where c is the cost of being near or beyond a limit
    log lambda rises with each step that breaks its limit, and falls with each that does not, until ALLOWED do

The cost is taken off as replay is read, so a new multiplier reaches old steps too.
"""

import math
from dataclasses import replace
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from quickstudy.core import Limit, Metrics, Spec
from quickstudy.nets.moments import Moments

ALLOWED = 0.001  # of the exploring policy's steps
RISE = 0.03  # of a multiplier's logarithm, at a step that breaks the limit
LEAST, MOST = 0.1, 30.0  # in units of reward. Some violations cannot be helped, such as those that an episode starts in
MARGIN = (
    0.1  # in the feature's deviations: the cost sets in this far inside, since a policy comes to rest where it does
)
FARTHEST = 3.0  # in deviations beyond the limit: the cost grows no more
MOST_COST = 1 + FARTHEST
RECENT = 1_000  # steps that the logged share of violations is taken over


class Limits(eqx.Module):
    log_multipliers: Array
    violations: Array  # the recent share of steps
    values: Moments
    bounds: tuple[Limit, ...] = eqx.field(static=True)
    warmup: int = eqx.field(static=True)  # the multipliers wait this long, since they could not sway random actions

    @classmethod
    def of(cls, spec: Spec, warmup: int) -> Self | None:
        none = jnp.zeros(len(spec.limits))
        return cls(none, none, Moments.empty(len(spec.limits)), spec.limits, warmup) if spec.limits else None

    def _features(self, vector: Array) -> Array:
        return vector[:, np.array([limit.feature for limit in self.bounds])]

    def _excess(self, vector: Array) -> Array:
        """[row, limit], and below zero within it."""
        low, high = np.array([(limit.low, limit.high) for limit in self.bounds], "float32").T
        return jnp.maximum(low - self._features(vector), self._features(vector) - high)

    def update(self, next_vector: Array) -> Self:
        learning = self.values.count >= self.warmup
        broken, rows = jnp.mean(self._excess(next_vector) > 0, axis=0), len(next_vector)
        raised = self.log_multipliers + learning * RISE * rows * (broken - ALLOWED)
        return replace(
            self,
            log_multipliers=jnp.clip(raised, math.log(LEAST), math.log(MOST)),
            violations=self.violations + learning * min(rows / RECENT, 1) * (broken - self.violations),
            values=self.values.update(self._features(next_vector)),
        )

    def penalty(self, next_vector: Array) -> Array:
        """In units of reward. The cost rises to 1 across the margin, and by 1 for each deviation beyond the limit."""
        deviation = jnp.where(self.values.variance > 0, self.values.deviation, 1)
        widths = np.array([limit.high - limit.low for limit in self.bounds], "float32")
        excess, margin = self._excess(next_vector), MARGIN * jnp.minimum(deviation, widths)
        cost = jnp.clip(1 + excess / margin, 0, 1) + jnp.clip(excess / deviation, 0, FARTHEST)
        return jnp.sum(cost * jnp.exp(self.log_multipliers), axis=-1)

    def metrics(self) -> Metrics:
        return {"violations": self.violations.max(), "multiplier": jnp.exp(self.log_multipliers.max())}

"""The unit in which an algorithm sees its rewards.

It is the root mean square of the usual rewards, so a rare huge one does not set it. Such an outlier is still paid, up
to a limit. If outliers come at random, as a log's sentinels do, the limit is low and they add little noise. If they
depend on what the agent does, it is high enough that a penalty outweighs what could be gained by incurring it.

Rewards are tallied by their power of two, so one can turn out to be rare, or usual, long after it came.
"""

import math
from collections.abc import Callable, Iterator
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from quickstudy.core import Spec, Steps

RARE = 0.01  # of the rewards that are not zero
RARE_ENDING = 0.1  # of those on an episode's last step, where a rare reward is often the whole point
FLUKES = 2  # this many more count as rare, however few there are in all
HUGE = 10.0  # times the size that the usual rewards reach. It is also the low limit
HIGH_LIMIT = 1 / RARE  # times that size: a penalty with a chance of RARE then costs as much as any step pays
LARGEST = 10.0  # units. The unit grows so that no usual reward is more, such as a first success among zeros
MOST_OFFSET = 3.0  # deviations that the mean may lie from zero, where that makes no difference to the task
MEMORY = 1e6  # steps. Sums fade over about this many, before float32 would stop adding to them
MOST_COMPARED = 512  # rewards in a chunk, up to which each is simply compared with every power

POWERS = np.append(0, 2.0 ** np.arange(-126, 128)).astype("float32")  # for each exponent of a float32
NO_LIMIT = np.finfo("float32").max
CEILINGS = np.append(np.nextafter(POWERS[1:], 0), NO_LIMIT)
UNITS = np.clip(POWERS, POWERS[1], POWERS[-2])  # whose reciprocals float32 can hold


def _reduced(combine: Callable[[Array, Array], Array], *arrays: Array) -> list[Array]:
    """The sum, or the maximum from zero up, of each. XLA compiles this as one loop, and each `sum` as two."""
    zeros = (np.float32(0),) * len(arrays)
    return jax.lax.reduce(arrays, zeros, lambda some, others: tuple(map(combine, some, others)), [0])


def _faded(sums: Array, steps: Steps) -> Array:
    return sums * (1 - min(len(steps.reward) / MEMORY, 0.5))


class Tally(eqx.Module):
    """For each power of two, the rewards of that size."""

    origins: Array  # one of them. Sums are measured from it, in units of the power, so they neither cancel nor overflow
    sums: Array  # of 1, the difference and its square; how many are at least as large, and how many of those are last
    highest: Array
    lowest: Array

    @classmethod
    def empty(cls) -> Self:
        none = jnp.zeros(len(POWERS))
        return cls(none, jnp.zeros((5, len(POWERS))), none - NO_LIMIT, none + NO_LIMIT)

    def update(self, steps: Steps) -> Self:
        if len(steps.reward) > MOST_COMPARED:
            return self._update_by_exponent(steps)
        reward = jnp.asarray(steps.reward, "float32")[:, None]
        member, as_large = (abs(reward) >= POWERS) & (abs(reward) <= CEILINGS), (abs(reward) >= POWERS) & (reward != 0)
        highest = jnp.maximum(self.highest, jnp.where(member, reward, -NO_LIMIT).max(axis=0))
        lowest = jnp.minimum(self.lowest, jnp.where(member, reward, NO_LIMIT).min(axis=0))
        origins = jnp.where(self.highest < self.lowest, highest, self.origins)
        difference = jnp.where(member, reward / UNITS - origins / UNITS, 0)
        last = (steps.terminated | steps.truncated)[:, None]
        added = jnp.stack([member, difference, difference**2, as_large, as_large & last]).sum(axis=1)
        return type(self)(origins, _faded(self.sums, steps) + added, highest, lowest)

    def _update_by_exponent(self, steps: Steps) -> Self:
        """The same, with less work for each reward and more to compile."""
        reward = jnp.asarray(steps.reward, "float32")
        power = abs(reward).view("int32") >> 23
        highest, lowest = self.highest.at[power].max(reward), self.lowest.at[power].min(reward)
        origins, unit = jnp.where(self.highest < self.lowest, highest, self.origins), jnp.asarray(UNITS)[power]
        difference, paid = reward / unit - origins[power] / unit, reward != 0
        rows = jnp.ones_like(reward), difference, difference**2, paid, paid & (steps.terminated | steps.truncated)
        added = jax.ops.segment_sum(jnp.column_stack(rows), power, len(POWERS)).T
        added = added.at[3:].set(jax.lax.cumsum(added[3:], axis=1, reverse=True))
        return type(self)(origins, _faded(self.sums, steps) + added, highest, lowest)

    @property
    def sizes(self) -> Array:
        """Far below zero where there are none."""
        return jnp.maximum(self.highest, -self.lowest)

    @property
    def losing(self) -> Array:
        """Whether the rewards sum to a loss, even without the sizes that only ever pay or cost, such as a fine's."""
        count, differences = self.sums[:2]
        totals, two_sided = count * self.origins + differences * UNITS, (self.highest > 0) & (self.lowest < 0)
        return (totals.sum() < 0) & (totals.sum(where=two_sided) < 0)

    def reach(self) -> list[Array]:
        """The size that the frequent rewards reach, if there are any yet, and the size of the smallest."""
        *_, as_large, endings = self.sums
        frequent = (as_large > FLUKES + RARE * as_large[0]) | (endings > FLUKES + RARE_ENDING * endings[0])
        return _reduced(jnp.maximum, self.sizes * frequent, self.sizes * (as_large == as_large[0]))

    def mean_and_deviation(self, taken: Array, size: Array) -> tuple[Array, Array]:
        """Of the powers that are taken, none of which is far above `size`."""
        count, first, second = self.sums[:3] * taken
        size = jnp.maximum(size, POWERS[1])
        origins, units = self.origins * taken / size, UNITS * taken / size
        rows, total = _reduced(jnp.add, count, count * origins + first * units)
        mean = total / jnp.maximum(rows, 1)
        offsets = origins - mean
        squares = count * offsets**2 + 2 * offsets * first * units + second * units**2
        drift, spread = _reduced(jnp.add, count * offsets + first * units, squares)
        return mean * size, jnp.sqrt(
            jax.nn.relu(spread - drift**2 / jnp.maximum(rows, 1)) / jnp.maximum(rows, 1)
        ) * size


class Circumstances(eqx.Module):
    """Each number of the action, the next observation and termination: over all steps, and over those of outliers."""

    sums: Array  # [the two groups, its powers 0 to 2, number]

    @classmethod
    def empty(cls, spec: Spec) -> Self:
        return cls(jnp.zeros((2, 3, spec.action_size + spec.features + 1)))

    def update(self, steps: Steps, outlier: Array) -> Self:
        rows = jnp.column_stack([steps.action, steps.next_observation.vector, steps.terminated]).astype("float32")
        groups, powers = jnp.stack([jnp.ones_like(outlier), outlier]), jnp.stack([jnp.ones_like(rows), rows, rows**2])
        return type(self)(_faded(self.sums, steps) + jnp.sum(groups[:, None, :, None] * powers, axis=2))

    @property
    def differ(self) -> Array:
        """By more than chance would have it, in any one number. The distance is Wasserstein's, between Gaussians."""
        count = jnp.maximum(self.sums[:, 0], 1)
        mean = self.sums[:, 1] / count
        deviation = jnp.sqrt(jax.nn.relu(self.sums[:, 2] / count - mean**2) + 1e-4)
        distance = (mean[1] - mean[0]) ** 2 + (deviation[1] - deviation[0]) ** 2
        return jnp.any((count[1] > FLUKES) & (distance > (0.5 + 15 / count[1]) * deviation[0] ** 2))


class RewardScale(eqx.Module):
    tally: Tally
    circumstances: Circumstances
    once_usual: Array  # the largest size that was ever frequent. A penalty becomes rare by being avoided
    terminates: Array  # whether any episode has
    centre: Array
    unit: Array
    limit: Array  # on the distance from the centre

    @classmethod
    def empty(cls, spec: Spec) -> Self:
        zero, one, no_limit = map(jnp.float32, (0, 1, NO_LIMIT))
        return cls(Tally.empty(), Circumstances.empty(spec), zero, jnp.bool(False), zero, one, no_limit)

    def update(self, steps: Steps, *, may_centre: bool | Array) -> Self:
        """The steps' next observations must be standardised."""
        tally = self.tally.update(steps)
        frequent, smallest = tally.reach()
        reach, once_usual = jnp.maximum(frequent, smallest), jnp.maximum(self.once_usual, frequent)
        circumstances = self.circumstances.update(steps, abs(steps.reward) / HUGE > reach)
        usual = (tally.sizes >= 0) & (tally.sizes / HUGE <= reach)

        # An offset decides whether ending an episode pays. Where none can be ended, it only drowns out the rest.
        mean, deviation = tally.mean_and_deviation(usual, reach)
        centred = may_centre & ~self.terminates & (deviation > 1e-6 * abs(mean))
        left = jnp.where(centred, jnp.clip(mean, -MOST_OFFSET * deviation, MOST_OFFSET * deviation), mean)
        centre = mean - left

        distances = jnp.where(usual, jnp.maximum(tally.highest - centre, centre - tally.lowest), 0)
        farthest, largest = _reduced(jnp.maximum, distances, tally.sizes)
        unit = jnp.maximum(jnp.hypot(left, deviation), farthest / LARGEST)
        avoidable = circumstances.differ | (once_usual / HUGE > reach)
        limit = jnp.where(largest / HUGE > reach, jnp.where(avoidable, HIGH_LIMIT, HUGE) * farthest, NO_LIMIT)
        settled = centre, jnp.where(unit > 0, unit, 1), jnp.minimum(limit, NO_LIMIT)
        return type(self)(tally, circumstances, once_usual, self.terminates, *settled)


def outliers(policy: object) -> Iterator[tuple[float, float]]:
    """The farthest rewards that a policy's scales hold to their limit, and what is paid for each."""
    for scale in jax.tree.leaves(policy, is_leaf=lambda part: isinstance(part, RewardScale)):
        if isinstance(scale, RewardScale) and (limit := float(scale.limit)) < NO_LIMIT:
            centre, extremes = float(scale.centre), (float(scale.tally.lowest.min()), float(scale.tally.highest.max()))
            beyond = (reward for reward in extremes if abs(reward - centre) > limit)
            yield from ((reward, centre + math.copysign(limit, reward)) for reward in beyond)

"""Running statistics that put observations and rewards on the scale that networks expect."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from quickstudy.core import Observation, Spec, Steps

LIMIT = 10.0  # in deviations: how far out a value may lie before it is clipped


class Moments(eqx.Module):
    """The mean and variance of every row seen so far."""

    count: Array
    mean: Array
    variance: Array

    @classmethod
    def empty(cls, *shape: int) -> Self:
        return cls(jnp.zeros(()), jnp.zeros(shape), jnp.zeros(shape))

    def update(self, rows: Array) -> Self:
        count = self.count + len(rows)
        share = len(rows) / count
        # Measuring from the first row keeps a constant's variance at exactly zero.
        offsets = rows - rows[0]
        shift = (rows[0] - self.mean) + offsets.mean(axis=0)
        variance = (1 - share) * (self.variance + share * shift * shift) + share * offsets.var(axis=0)
        return replace(self, count=count, mean=self.mean + share * shift, variance=variance)

    @property
    def deviation(self) -> Array:
        return jnp.sqrt(self.variance)

    def standardise(self, rows: Array) -> Array:
        """Zero for a column that has never changed."""
        return (rows - self.mean) * jnp.where(self.variance > 0, 1 / self.deviation, 0)

    def restore(self, standardised: Array) -> Array:
        return self.mean + standardised * self.deviation


class Scaler(eqx.Module):
    """Memory keeps raw values and they are scaled as they are read, so the statistics can keep moving."""

    features: Moments
    brightest: tuple[Array, ...]  # per image
    backgrounds: tuple[Array | None, ...]  # per screen: each pixel's mean, which would drown out the few that move
    rewards: Moments
    largest_reward: Array
    measured: tuple[bool, ...] = eqx.field(static=True)
    enabled: bool = eqx.field(static=True)
    reward_size: float = eqx.field(static=True)

    @classmethod
    def of(cls, spec: Spec, enabled: bool, gamma: float = 0) -> Self:
        """With `gamma`, it is a discounted sum of rewards that comes out near 1, rather than a single one."""
        brightest = tuple(jnp.float32(0 if enabled else image.high) for image in spec.images)
        backgrounds = tuple(jnp.zeros(image.shape) if enabled and image.is_screen else None for image in spec.images)
        statistics = Moments.empty(spec.features), brightest, backgrounds, Moments.empty(), jnp.zeros(())
        return cls(*statistics, spec.measured, enabled, reward_size=max(1 - gamma, 1e-3) ** 0.5)

    def update(self, steps: Steps) -> Self:
        if not self.enabled:
            return self
        images = zip(self.brightest, steps.observation.images, steps.next_observation.images, strict=True)
        screens = zip(self.backgrounds, steps.observation.images, strict=True)
        share = len(steps.reward) / (self.rewards.count + len(steps.reward))
        return replace(
            self,
            backgrounds=tuple(None if old is None else old + share * (new.mean(axis=0) - old) for old, new in screens),
            features=self.features.update(steps.observation.vector),
            brightest=tuple(jnp.maximum(old, jnp.maximum(abs(a), abs(b)).max()) for old, a, b in images),
            rewards=self.rewards.update(steps.reward),
            largest_reward=jnp.maximum(self.largest_reward, abs(steps.reward).max()),
        )

    def observation(self, raw: Observation) -> Observation:
        vector = raw.vector
        if self.enabled and any(self.measured):
            standardised = jnp.clip(self.features.standardise(vector), -LIMIT, LIMIT)
            vector = jnp.where(np.array(self.measured), standardised, vector)
        centred = (
            image if mean is None else image - mean for image, mean in zip(raw.images, self.backgrounds, strict=True)
        )
        images = zip(centred, self.brightest, strict=True)
        return Observation(vector, tuple(image * (1 / jnp.where(top > 0, top, 1)) for image, top in images), raw.mask)

    def reward(self, raw: Array) -> Array:
        """Divides by the root mean square. Centring would change what ending an episode is worth."""
        if not self.enabled:
            return raw
        # The floor keeps a rare reward among zeros from becoming huge.
        unit = jnp.maximum(jnp.hypot(self.rewards.mean, self.rewards.deviation), self.largest_reward / LIMIT)
        return raw * (self.reward_size / jnp.where(unit > 0, unit, 1))

"""Running statistics that put observations and rewards on the scale that networks expect."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from quickstudy.core import Observation, Spec, Steps
from quickstudy.nets.goals import Goals
from quickstudy.nets.moments import Moments
from quickstudy.nets.rewards import RewardScale

LIMIT = 10.0  # in deviations: how far out a value may lie before it is clipped
GLITCH = 30.0  # in deviations: the farthest out that a value counts in the statistics
BACKGROUND_STEPS = 1e6  # a screen's background is the mean of about this many at most, so that it keeps moving


class Scaler(eqx.Module):
    """Memory keeps raw values and they are scaled as they are read, so the statistics can keep moving."""

    features: Moments
    brightest: tuple[Array, ...]  # per image
    backgrounds: tuple[Array | None, ...]  # per screen: each pixel's mean, which would drown out the few that move
    rewards: RewardScale
    measured: tuple[bool, ...] = eqx.field(static=True)
    enabled: bool = eqx.field(static=True)  # for observations
    reward_size: float | None = eqx.field(static=True)  # what a usual reward comes to. None: they are not scaled
    gamma: float = eqx.field(static=True)
    goals: Goals | None = None
    idle: Array | None = None  # per feature: the share of steps at which it was zero, if such features are damped

    @classmethod
    def of(
        cls,
        spec: Spec,
        enabled: bool,
        gamma: float | None = None,
        *,
        by_return: bool = True,
        observations: bool = False,
        damp_idle: bool = False,
    ) -> Self:
        """With `by_return`, it is a discounted sum of rewards that comes out near 1, rather than a single one.

        `observations` scales those even if it is not `enabled`. Without a `gamma`, rewards are never centred.
        """
        seeing = enabled or observations
        brightest = tuple(jnp.float32(0 if seeing else image.high) for image in spec.images)
        backgrounds = tuple(jnp.zeros(image.shape) if seeing and image.is_screen else None for image in spec.images)
        statistics = Moments.empty(spec.features), brightest, backgrounds, RewardScale.empty(spec)
        size = max(1 - gamma, 1e-3) ** 0.5 if by_return and gamma else 1.0
        facts = spec.measured, seeing, size if enabled else None, 1.0 if gamma is None else gamma
        return cls(*statistics, *facts, Goals.of(spec), jnp.zeros(spec.features) if damp_idle else None)

    def update(self, steps: Steps) -> Self:
        return self.update_observations(steps.observation, steps.next_observation).update_rewards(steps)

    def update_rewards(self, steps: Steps) -> Self:
        rewards = replace(self.rewards, terminates=self.rewards.terminates | steps.terminated.any())
        if self.reward_size:
            steps = steps._replace(next_observation=self.observation(steps.next_observation))
            # Hindsight earns rewards and endings that the stored steps may never show.
            rewards = rewards.update(
                steps, may_centre=self.gamma < 1 and (~self.goals.relative if self.goals else True)
            )
        return replace(self, rewards=rewards, goals=self.goals and self.goals.update(steps))

    def update_observations(self, seen: Observation, next_seen: Observation, counted: Array | None = None) -> Self:
        if not self.enabled:
            return self
        features = self.features.update(self._without_glitches(seen.vector), counted)
        images = zip(self.brightest, seen.images, next_seen.images, strict=True)
        screens = zip(self.backgrounds, seen.images, strict=True)
        rows = len(seen.vector) if counted is None else counted.sum()
        share = rows / jnp.clip(features.count, 1, BACKGROUND_STEPS + rows)
        return replace(
            self,
            features=features,
            idle=None if self.idle is None else self.idle + share * ((seen.vector == 0).mean(axis=0) - self.idle),
            backgrounds=tuple(None if old is None else old + share * (new.mean(axis=0) - old) for old, new in screens),
            brightest=tuple(jnp.maximum(old, jnp.maximum(abs(a), abs(b)).max()) for old, a, b in images),
        )

    def _without_glitches(self, vector: Array) -> Array:
        """One wild reading would flatten its feature for good. A lasting change still comes through, step by step."""
        mean, deviation = self.features.mean, self.features.deviation
        reach = jnp.where(deviation > 0, GLITCH * deviation + 1e-6 * abs(mean), jnp.inf)  # never lost in rounding
        return jnp.clip(vector, mean - reach, mean + reach)

    def _damping(self) -> Array | float:
        """Standardising magnifies a feature that is mostly zero. Dozens, such as contact forces, drown the rest."""
        if self.idle is None:
            return 1
        idle = self.idle * (np.array(self.measured) & (self.features.variance > 0))
        return 1 / jnp.sqrt(1 + idle * (idle.sum() - idle))

    def observation(self, raw: Observation) -> Observation:
        vector = raw.vector
        if self.enabled and any(self.measured):
            standardised = jnp.clip(self.features.standardise(vector), -LIMIT, LIMIT) * self._damping()
            vector = jnp.where(np.array(self.measured), standardised, vector)
        if self.enabled and self.goals:
            vector = self.goals.shown(raw.vector, vector, self.features, self.measured, LIMIT)
        centred = (
            image if mean is None else image - mean for image, mean in zip(raw.images, self.backgrounds, strict=True)
        )
        images = zip(centred, self.brightest, strict=True)
        return Observation(vector, tuple(image * (1 / jnp.where(top > 0, top, 1)) for image, top in images), raw.mask)

    def reward(self, raw: Array, discount: Array | None = None) -> Array:
        """Of one step, or a discounted sum that leaves `discount` for the value after it."""
        if not self.reward_size:
            return raw
        centre, limit = self.rewards.centre, self.rewards.limit
        if discount is not None and self.gamma < 1:
            centre *= (1 - discount) / (1 - np.float32(self.gamma))  # once for each step, discounted
        return jnp.clip(raw - centre, -limit, limit) * (self.reward_size / self.rewards.unit)

    def raw_value(self, value: Array, gamma: Array | None = None) -> Array:
        """A discounted sum of scaled rewards, back in their own units. Give `gamma` if it was lowered for that sum."""
        if not self.reward_size:
            return value
        offset = self.rewards.centre / (1 - (self.gamma if gamma is None else gamma)) if self.gamma < 1 else 0
        return value * (self.rewards.unit / self.reward_size) + offset

    def limited(self, raw: Array) -> Array:
        """One step's reward in its own units, held to what the algorithm is paid."""
        return jnp.clip(raw, self.rewards.centre - self.rewards.limit, self.rewards.centre + self.rewards.limit)

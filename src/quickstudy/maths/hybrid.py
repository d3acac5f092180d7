"""Hybrid actions as vectors: a score for each discrete value, part after part, then all parameters."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from quickstudy.core import EVERY_CHOICE, Spec


def inverted(gradient: Array, action: Array) -> Array:
    """Scales dQ/da by the room left towards the bound that it points at. Beyond that bound the room is negative."""
    return gradient * jnp.where(gradient > 0, 1 - action, 1 + action) / 2


@dataclass(frozen=True)
class Hybrid:
    """A move is one value for each discrete part."""

    choices: tuple[int, ...]
    owners: tuple[int, ...]  # per parameter: the value that uses it, or EVERY_CHOICE

    @classmethod
    def of(cls, spec: Spec, used_by: tuple[int, ...]) -> Self:
        groups = zip(spec.parameters, used_by, strict=True)
        return cls(spec.choices, tuple(choice for group, choice in groups for _ in range(group.size)))

    @property
    def scores(self) -> int:
        return sum(self.choices)

    @property
    def moves(self) -> np.ndarray:
        """[move, value]: whether the move holds that value."""
        parts = [np.eye(size, dtype=bool) for size in self.choices]
        return np.array([np.concatenate(rows) for rows in product(*parts)])

    def _uses(self, chosen: Array | np.ndarray) -> Array:
        """Which parameters count, given the values chosen."""
        owners, widest = np.array(self.owners), int(np.argmax(self.choices))
        return (owners == EVERY_CHOICE) | jnp.asarray(chosen)[..., sum(self.choices[:widest]) + np.maximum(owners, 0)]

    def _only(self, chosen: Array | np.ndarray, parameters: Array) -> Array:
        scores = jnp.broadcast_to(jnp.where(chosen, 1.0, -1.0), (*parameters.shape[:-1], self.scores))
        return jnp.concatenate([scores, jnp.where(self._uses(chosen), parameters, 0)], axis=-1)

    def candidates(self, parameters: Array) -> Array:
        """From [batch, move x parameter] to [move, batch, action]: each move with its own parameters and no others."""
        parameters = parameters.reshape(len(parameters), -1, len(self.owners)).swapaxes(0, 1)
        return self._only(self.moves[:, None], parameters)

    def as_played(self, action: Array) -> Array:
        """The candidate that has the same effect as this action."""
        *parts, parameters = jnp.split(action, np.cumsum(self.choices), axis=-1)
        chosen = [jax.nn.one_hot(part.argmax(axis=-1), part.shape[-1], dtype=bool) for part in parts]
        return self._only(jnp.concatenate(chosen, axis=-1), parameters)

    def legal_moves(self, mask: Any) -> Array:
        """[move, batch]"""
        return jnp.all(mask | ~self.moves[:, None], axis=-1)

    def masked(self, action: Array, mask: Any) -> Array:
        """With each illegal value's score put below all others."""
        scores, parameters = jnp.split(action, [self.scores], axis=-1)
        lowest = jax.lax.stop_gradient(jnp.minimum(scores.min(axis=-1, keepdims=True) - 0.01, -1))
        return jnp.concatenate([jnp.where(mask, scores, lowest), parameters], axis=-1)

    def perturbed(self, action: Array, noise: Array | float) -> Array:
        """With noise on its parameters, which are then held to their bounds."""
        return jnp.where(np.arange(action.shape[-1]) < self.scores, action, jnp.clip(action + noise, -1, 1))

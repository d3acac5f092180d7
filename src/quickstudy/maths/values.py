"""Choosing by value, and returns as distributions over atoms."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def greedy(values: Array, legal: Array | bool = True) -> Array:
    return jnp.argmax(jnp.where(legal, values, -jnp.inf), axis=-1)


def ramp(first: float, last: float, progress: Array) -> Array:
    """A straight line from `first` to `last`, which stays there once `progress` passes 1."""
    return last + (first - last) * jnp.maximum(1 - progress, 0)


def epsilon_greedy(values: Array, epsilon: Array | float, key: Array, legal: Array | bool = True) -> Array:
    """For each row the best legal column or, with chance epsilon, any legal one."""
    draws = jax.random.uniform(key, (len(values), 1 + values.shape[1]))
    return greedy(jnp.where(draws[:, :1] < epsilon, draws[:, 1:], values), legal)


def support(atoms: int, limit: float | None, gamma: float) -> tuple[float, ...]:
    """Evenly spaced within a limit; without one, fine near zero and coarse far out, to twice a steady return."""
    if limit is not None:
        return tuple(np.linspace(-limit, limit, atoms).tolist())
    reach = np.arcsinh(10 + 2 / max(1 - gamma, 1e-3))
    return tuple(np.sinh(np.linspace(-reach, reach, atoms)).tolist())


def project(points: Array, masses: Array, atoms: Array) -> Array:
    """Moves each point's mass onto the two atoms around it, keeping its mean. Beyond the ends it goes to the end."""
    offsets, closeness = jnp.clip(points, atoms[0], atoms[-1])[..., None] - atoms, 1 / jnp.diff(atoms)
    below, above = jnp.pad(closeness, (1, 0)), jnp.pad(closeness, (0, 1))
    shares = jax.nn.relu(1 - jnp.maximum(offsets * above, -offsets * below))
    return jnp.sum(masses[..., None] * shares, axis=-2)

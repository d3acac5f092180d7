"""Arithmetic on whole trees of arrays."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

Tree = TypeVar("Tree")


def polyak(target: Tree, source: Tree, tau: float | Array) -> Tree:
    """Moves the target a share `tau` of the way to the source."""
    return jax.tree.map(lambda old, new: (1 - tau) * old + tau * new, target, source)


def averaged(mean: Tree, latest: Tree, count: Array, span: int) -> Tree:
    """A moving average over about `span` updates, or over the last tenth of `count` while that is fewer."""
    return polyak(mean, latest, jnp.maximum(1 / span, 10 / (9 + count)))


def select(condition: Array, chosen: Tree, other: Tree) -> Tree:
    """`where` over trees. A condition with an axis picks along each leaf's first."""

    def pick(a: Array, b: Array) -> Array:
        return jnp.where(condition.reshape(condition.shape + (1,) * (a.ndim - condition.ndim)), a, b)

    return jax.tree.map(pick, chosen, other)


def pick(tree: Tree, index: Array) -> Tree:
    """From each row of each leaf, the entry that `index` names along the second axis."""
    return jax.tree.map(lambda leaf: leaf[jnp.arange(len(index)), index], tree)

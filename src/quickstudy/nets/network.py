"""Whole networks: a body with heads."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from quickstudy.core import Observation
from quickstudy.nets.body import Body
from quickstudy.nets.mlp import MLP


class Network(eqx.Module):
    """From observations to a vector each."""

    body: Body
    head: MLP

    def __init__(self, body: Body, hidden: Sequence[int], outputs: int, key: Array, **options: Any):
        self.body = body
        self.head = MLP((body.width, *hidden, outputs), key, **options)

    def __call__(self, observation: Observation) -> Array:
        return self.head(self.body(observation))


class Critics(eqx.Module):
    """Twin estimates of Q(observation, action), as [2, batch]."""

    body: Body
    heads: tuple[MLP, ...]

    def __init__(self, body: Body, hidden: Sequence[int], action_size: int, key: Array, **options: Any):
        self.body = body
        widths = (body.width + action_size, *hidden, 1)
        self.heads = tuple(MLP(widths, head_key, **options) for head_key in jax.random.split(key))

    def __call__(self, observation: Observation, action: Array) -> Array:
        inputs = jnp.concatenate([self.body(observation), action], axis=-1)
        return jnp.stack([head(inputs)[:, 0] for head in self.heads])

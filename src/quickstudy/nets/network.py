"""Whole networks: a body with heads."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from quickstudy.core import Observation
from quickstudy.maths import Hybrid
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


class HybridActor(eqx.Module):
    """From observations to hybrid actions as [candidate, batch, action]: one candidate, or one for each move."""

    network: Network
    hybrid: Hybrid = eqx.field(static=True)
    per_move: bool = eqx.field(static=True)

    def __init__(self, body: Body, hidden: Sequence[int], hybrid: Hybrid, per_move: bool, key: Array, **options: Any):
        outputs = len(hybrid.moves) * len(hybrid.owners) if per_move else hybrid.scores + len(hybrid.owners)
        self.network, self.hybrid, self.per_move = Network(body, hidden, outputs, key, **options), hybrid, per_move

    def __call__(self, observation: Observation) -> Array:
        outputs = self.network(observation)
        return self.hybrid.candidates(outputs) if self.per_move else self.hybrid.masked(outputs, observation.mask)[None]

    def legal(self, observation: Observation) -> Array:
        """[candidate, batch]"""
        return self.hybrid.legal_moves(observation.mask) if self.per_move else jnp.ones((1, 1), bool)


class Critics(eqx.Module):
    """Estimates of Q(observation, action), as [critic, batch]. Further axes of actions go before the batch's."""

    body: Body
    heads: tuple[MLP, ...]

    def __init__(self, body: Body, hidden: Sequence[int], action_size: int, key: Array, count: int = 2, **options: Any):
        self.body = body
        widths = (body.width + action_size, *hidden, 1)
        self.heads = tuple(MLP(widths, head_key, **options) for head_key in jax.random.split(key, count))

    def __call__(self, observation: Observation, action: Array) -> Array:
        features = jnp.broadcast_to(self.body(observation), (*action.shape[:-1], self.body.width))
        inputs = jnp.concatenate([features, action], axis=-1).reshape(-1, self.body.width + action.shape[-1])
        return jnp.stack([head(inputs).reshape(action.shape[:-1]) for head in self.heads])

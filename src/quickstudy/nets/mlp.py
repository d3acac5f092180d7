"""Dense layers."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array


def fan_in_uniform(key: Array, shape: tuple[int, int]) -> Array:
    return jax.random.uniform(key, shape, minval=-1, maxval=1) / max(shape[0], 1) ** 0.5


class Linear(eqx.Module):
    weight: Array
    bias: Array

    def __init__(self, inputs: int, outputs: int, key: Array, initialiser: Callable = fan_in_uniform, gain: float = 1):
        drawn = gain * initialiser(key, (inputs + 1, outputs))
        self.weight, self.bias = drawn[:-1], drawn[-1]

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias


def normalise(x: Array) -> Array:
    """Layer normalisation, without a gain and a bias of its own: the next layer has those."""
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=-1, keepdims=True) + 1e-5)


class MLP(eqx.Module):
    layers: tuple[Linear, ...]
    activation: Callable[[Array], Array] = eqx.field(static=True)
    layer_norm: bool = eqx.field(static=True)

    def __init__(
        self,
        widths: Sequence[int],
        key: Array,
        *,
        activation: Callable[[Array], Array] = jax.nn.relu,
        layer_norm: bool = False,
        last_gain: float = 1,
        **layer_options: Any,
    ):
        """`widths` runs from the input to the output. `last_gain` scales the last layer's first weights."""
        gains = [1] * (len(widths) - 2) + [last_gain]
        keys = jax.random.split(key, len(gains))
        self.layers = tuple(
            Linear(inputs, outputs, layer_key, gain=gain, **layer_options)
            for (inputs, outputs), layer_key, gain in zip(pairwise(widths), keys, gains, strict=True)
        )
        self.activation, self.layer_norm = activation, layer_norm

    def __call__(self, x: Array) -> Array:
        for layer in self.layers[:-1]:
            x = layer(x)
            x = self.activation(normalise(x) if self.layer_norm else x)
        return self.layers[-1](x)

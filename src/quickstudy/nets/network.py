"""Dense layers, and the networks that are made of them."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Protocol, TypedDict, Unpack

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from quickstudy.core import Observation


def fan_in_uniform(key: Array, shape: tuple[int, int]) -> Array:
    return jax.random.uniform(key, shape, minval=-1, maxval=1) / shape[0] ** 0.5


class Linear(eqx.Module):
    weight: Array
    bias: Array

    def __init__(self, inputs: int, outputs: int, key: Array, gain: float = 1, initialiser: Callable = fan_in_uniform):
        drawn = gain * initialiser(key, (inputs + 1, outputs))
        self.weight, self.bias = drawn[:-1], drawn[-1]

    def __call__(self, x: Array, key: Array | None = None) -> Array:
        return x @ self.weight + self.bias


def normalise(x: Array) -> Array:
    """Layer normalisation, without a gain and a bias of its own: the next layer has those."""
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=-1, keepdims=True) + 1e-5)


class LayerOptions(TypedDict, total=False):
    """What an `MLP` takes by name."""

    layer: Callable[[int, int, Array, float], eqx.Module]
    activation: Callable[[Array], Array]
    layer_norm: bool
    gain: float
    last_gain: float


class MLP(eqx.Module):
    layers: tuple[Any, ...]  # each a Linear, or called like one
    activation: Callable[[Array], Array] = eqx.field(static=True)
    layer_norm: bool = eqx.field(static=True)

    def __init__(
        self,
        widths: Sequence[int],
        key: Array,
        *,
        layer: Callable = Linear,
        activation: Callable[[Array], Array] = jax.nn.relu,
        layer_norm: bool = False,
        gain: float = 1,
        last_gain: float = 1,
    ):
        """`widths` runs from the input to the output. The gains scale the hidden and the last layer's first weights."""
        gains = [gain] * (len(widths) - 2) + [last_gain]
        parts = zip(pairwise(widths), jax.random.split(key, len(gains)), gains, strict=True)
        self.layers = tuple(layer(*shape, layer_key, layer_gain) for shape, layer_key, layer_gain in parts)
        self.activation, self.layer_norm = activation, layer_norm

    def activate(self, x: Array) -> Array:
        return self.activation(normalise(x) if self.layer_norm else x)

    def last_hidden(self, x: Array, key: Array | None = None) -> Array:
        for index, layer in enumerate(self.layers[:-1]):
            x = self.activate(layer(x, None if key is None else jax.random.fold_in(key, index)))
        return x

    def __call__(self, x: Array, key: Array | None = None) -> Array:
        last_key = None if key is None else jax.random.fold_in(key, len(self.layers) - 1)
        return self.layers[-1](self.last_hidden(x, key), last_key)


class Encoder(Protocol):
    """From observations to features, as a `Body` does. For a plain vector it changes nothing."""

    @property
    def width(self) -> int: ...

    def __call__(self, observation: Observation) -> Array: ...


class Network(eqx.Module):
    """From observations to a vector each."""

    body: Encoder
    head: MLP

    def __init__(self, body: Encoder, hidden: Sequence[int], outputs: int, key: Array, **options: Unpack[LayerOptions]):
        self.body = body
        self.head = MLP((body.width, *hidden, outputs), key, **options)

    def __call__(self, observation: Observation) -> Array:
        return self.head(self.body(observation))

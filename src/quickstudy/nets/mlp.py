"""Dense layers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array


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


class NoisyLinear(eqx.Module):
    """Factorised Gaussian noise on the weights (Fortunato et al. 2018). Without a key there is none."""

    mean: Linear
    sigma_weight: Array
    sigma_bias: Array

    def __init__(self, inputs: int, outputs: int, key: Array, gain: float = 1, *, sigma: float):
        self.mean = Linear(inputs, outputs, key, gain)
        self.sigma_weight = jnp.full((inputs, outputs), sigma / inputs**0.5, "float32")
        self.sigma_bias = jnp.full(outputs, sigma / inputs**0.5, "float32")

    def __call__(self, x: Array, key: Array | None = None) -> Array:
        if key is None:
            return self.mean(x)
        noise = jax.random.normal(key, (sum(self.sigma_weight.shape),))
        before, after = jnp.split(jnp.sign(noise) * jnp.sqrt(abs(noise)), [x.shape[-1]])
        return self.mean(x) + ((x * before) @ self.sigma_weight + self.sigma_bias) * after


def normalise(x: Array) -> Array:
    """Layer normalisation, without a gain and a bias of its own: the next layer has those."""
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=-1, keepdims=True) + 1e-5)


def layer_options(leak: float, weight_deviation: float | None) -> dict[str, Any]:
    """An MLP's options for a leaky ReLU, and for first weights that are normal."""
    options: dict[str, Any] = {"activation": partial(jax.nn.leaky_relu, negative_slope=leak)} if leak else {}
    if weight_deviation:
        options["layer"] = partial(Linear, initialiser=jax.nn.initializers.normal(weight_deviation))
    return options


class MLP(eqx.Module):
    layers: tuple[Any, ...]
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

    def __call__(self, x: Array, key: Array | None = None) -> Array:
        for index, layer in enumerate(self.layers):
            x = layer(self.activate(x) if index else x, None if key is None else jax.random.fold_in(key, index))
        return x

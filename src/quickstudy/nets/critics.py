"""Networks that value an action.

They may also predict what it does. A value is one number a row, and a step has many. With those to learn too, the
hidden layers find out sooner what an action changes (Ota et al. 2020; Fujimoto et al. 2025).
"""

from collections.abc import Callable, Sequence
from typing import Protocol, Unpack

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from quickstudy.core import Observation
from quickstudy.nets.network import MLP, Encoder, LayerOptions, Linear

FARTHEST = 4.0  # deviations, at which a change to be predicted is clipped


class Transitions(Protocol):
    @property
    def observation(self) -> Observation: ...

    @property
    def action(self) -> Array: ...

    @property
    def reward(self) -> Array: ...

    @property
    def next_observation(self) -> Observation: ...


class Critics(eqx.Module):
    """Estimates of Q(observation, action), as [critic, batch]. Further axes of actions go before the batch's."""

    body: Encoder
    heads: tuple[MLP, ...]
    predictors: tuple[Linear, ...]  # none, or one on each head's last hidden layer
    action_gain: float = eqx.field(static=True)

    def __init__(
        self,
        body: Encoder,
        hidden: Sequence[int],
        action_size: int,
        key: Array,
        count: int = 2,
        *,
        action_gain: float = 1,
        predicted: int = 0,
        **options: Unpack[LayerOptions],
    ):
        self.body, self.action_gain = body, action_gain
        widths, keys = (body.width + action_size, *hidden, 1), jax.random.split(key, count)
        self.heads = tuple(MLP(widths, key, **options) for key in keys)
        self.predictors = tuple(Linear(widths[-2], predicted, jax.random.fold_in(key, 99)) for key in keys if predicted)

    def inputs(self, observation: Observation, action: Array) -> Array:
        features = jnp.broadcast_to(self.body(observation), (*action.shape[:-1], self.body.width))
        joined = jnp.concatenate([features, self.action_gain * action], axis=-1)
        return joined.reshape(-1, joined.shape[-1])

    def __call__(self, observation: Observation, action: Array) -> Array:
        inputs = self.inputs(observation, action)
        return jnp.stack([head(inputs).reshape(action.shape[:-1]) for head in self.heads])


def outcomes(batch: Transitions) -> Array:
    """Each feature's change and the reward, standardised. A feature that is damped as an input is so here too."""
    now = batch.observation.vector
    rows = jnp.column_stack([batch.next_observation.vector - now, batch.reward])
    standardised = jnp.clip((rows - rows.mean(axis=0)) / (rows.std(axis=0) + 0.02), -FARTHEST, FARTHEST)
    return jax.lax.stop_gradient(standardised * jnp.append(jnp.minimum(now.std(axis=0), 1), 1))


def values_and_error(critics: Callable[[Observation, Array], Array], batch: Transitions) -> tuple[Array, Array | float]:
    """The critics' values of a scaled batch, and the mean squared error of their predictions, if they make any."""
    if not (isinstance(critics, Critics) and critics.predictors):
        return critics(batch.observation, batch.action), 0
    inputs = critics.inputs(batch.observation, batch.action)
    hidden = [head.last_hidden(inputs) for head in critics.heads]
    values = jnp.stack([head.layers[-1](x)[:, 0] for head, x in zip(critics.heads, hidden, strict=True)])
    predictions = jnp.stack([predict(x) for predict, x in zip(critics.predictors, hidden, strict=True)])
    return values, jnp.mean((predictions - outcomes(batch)) ** 2)

"""An optimiser together with its state."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from quickstudy.schedules import Linear

Weights = TypeVar("Weights")
LONGEST_ANNEALING = 100  # times the steady steps. After that the rate holds, so that a long run goes on learning
MOST_SORTED = 512  # rows, beyond which shuffling by a sort costs a CPU much of an update's time


def _shuffles(key: Array, times: int, count: int) -> Array:
    """As [time, row]."""

    def by_sorting(keys: Array) -> Array:
        return jax.vmap(lambda key: jax.random.permutation(key, count))(keys)

    def fisher_yates(key: Array) -> Array:
        rows = jnp.arange(count)
        places = (jax.random.bits(key, (count,)) % (rows + 1).astype("uint32")).astype("int32")

        def insert(row: Array, order: Array) -> Array:
            return order.at[row].set(order[places[row]]).at[places[row]].set(row)

        return jax.lax.fori_loop(0, count, insert, rows)

    keys = jax.random.split(key, times)
    if count <= MOST_SORTED:
        return by_sorting(keys)
    return jax.lax.platform_dependent(keys, cpu=lambda keys: jax.lax.map(fisher_yates, keys), default=by_sorting)


class Adam(eqx.Module):
    """Optax's Adam. The state has field names of our own because saved files name arrays by their path."""

    mean: optax.Updates
    square: optax.Updates
    count: Array
    rate: float | Linear = eqx.field(static=True)
    epsilon: float = eqx.field(static=True, default=1e-8)
    weight_decay: float = eqx.field(static=True, default=0.0)
    clip_value: float | None = eqx.field(static=True, default=None)
    clip_norm: float | None = eqx.field(static=True, default=None)
    scheduled_rate: Array | None = None  # the engine sets it while a phase runs, if `rate` is a schedule
    # After `steady_steps`, the rate and the decay fall with this power of `count`.
    annealing: float | None = eqx.field(static=True, default=None)
    steady_steps: float = eqx.field(static=True, default=1)

    @classmethod
    def of(cls, weights: object, rate: float | Linear, **options: Any) -> Self:
        fresh = optax.scale_by_adam().init(weights)
        return cls(fresh.mu, fresh.nu, fresh.count, rate, **options)

    def step(self, weights: Weights, gradient: optax.Updates, decay: ArrayLike | None = None) -> tuple[Weights, Self]:
        """`decay` is AdamW's, of matrices. `weight_decay` joins the gradient."""
        if self.clip_value is not None:
            gradient, _ = optax.clip(self.clip_value).update(gradient, optax.EmptyState())
        if self.clip_norm is not None:
            shrink = self.clip_norm / jnp.maximum(optax.tree.norm(gradient), self.clip_norm)
            gradient = optax.tree.scale(shrink, gradient)
        if self.weight_decay:
            gradient = optax.tree.add_scale(gradient, self.weight_decay, weights)
        before = optax.ScaleByAdamState(self.count, self.mean, self.square)
        direction, after = optax.scale_by_adam(eps=self.epsilon).update(gradient, before)
        share = (
            jnp.clip(after.count / self.steady_steps, 1, LONGEST_ANNEALING) ** -self.annealing if self.annealing else 1
        )
        if isinstance(decay, Array) or decay:  # a plain zero stays out of the program
            direction = jax.tree.map(
                lambda change, weight: change + share * decay * (weight.ndim > 1) * weight, direction, weights
            )
        rate: Any = self.scheduled_rate if isinstance(self.rate, Linear) else self.rate
        weights = jax.tree.map(lambda weight, change: weight - share * rate * change, weights, direction)
        return weights, replace(self, mean=after.mu, square=after.nu, count=after.count)

    def epochs(
        self, weights: Weights, loss: Callable, rows: object, key: Array, epochs: int, batch_size: int
    ) -> tuple[Weights, Self, dict[str, Array]]:
        """Passes over the rows in shuffled batches. `loss(weights, batch)` also gives metrics, which are averaged."""
        count = len(jax.tree.leaves(rows)[0])
        orders = _shuffles(key, epochs, count)

        def descend(learning: tuple[Weights, Self], batch: Array) -> tuple[tuple[Weights, Self], dict[str, Array]]:
            weights, adam = learning
            gradient, metrics = jax.grad(loss, has_aux=True)(weights, jax.tree.map(lambda column: column[batch], rows))
            return adam.step(weights, gradient), metrics

        batches = orders[:, : count - count % batch_size].reshape(-1, batch_size)
        (weights, adam), metrics = jax.lax.scan(descend, (weights, self), batches)
        return weights, adam, jax.tree.map(jnp.mean, metrics)

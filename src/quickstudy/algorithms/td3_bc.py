"""TD3+BC (Fujimoto and Gu 2021): TD3 on stored steps alone, with its actor held near the stored actions.

actor  minimises -Q1(s, pi(s)) + weight / 2 |(pi(s) - a) / scatter|^2

A critic can judge only actions like those that it has seen. So `scatter` is how far the stored actions lie from a clone
of them, and each row's weight is such that the actor leaves that clone by at most `leeway` scatters. The paper's weight
is a share of |Q| instead, which moves with an offset in the reward, and lets a log with no variety mislead the actor.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, Protocol, Self

from quickstudy.algorithms.parts import jax, jnp, maths, memory, nets
from quickstudy.core import Array, Metrics, Spec, State

ROUNDS = 20
UPDATES = 10_000, 300_000  # the least and the most, where there is one for each stored step
CLONING_RATE = 3e-3
LEAST_SCATTER = 1e-3  # where actions span -1 to 1
VARIED = 0.02  # the scatter below which a log shows too little of other actions
FADING = 2_000  # updates of the actor on new steps, over which the pull falls by a factor of e

Work = tuple[Callable[[State, Array], tuple[State, Metrics]], int]


class Anchor(NamedTuple):
    """What holds the actor near the stored actions."""

    pull: Array  # 0 until `fit` and 1 during it. It fades as the agent takes its own steps
    scatter: Array  # per action dimension

    @classmethod
    def slack(cls, spec: Spec) -> Self:
        return cls(jnp.float32(0), jnp.zeros(spec.action_size))

    def loss(self, actor: nets.Network, critics: nets.Critics, batch: memory.Batch, leeway: float) -> Array:
        action, scatter = jnp.tanh(actor(batch.observation)), jnp.maximum(self.scatter, LEAST_SCATTER)

        def weights(action: Array) -> Array:
            slope = abs(jax.grad(lambda action: critics(batch.observation, action)[0].sum())(action)) * scatter
            return self.pull * jnp.maximum(slope, slope.mean()) / leeway

        weight = jax.lax.cond(self.pull > 0, weights, jnp.zeros_like, jax.lax.stop_gradient(action))
        return jnp.mean(jnp.sum(weight / 2 * ((action - batch.action) / scatter) ** 2, axis=-1))

    def faded(self) -> Self:
        return self._replace(pull=self.pull * (1 - 1 / FADING))


class Fittable(Protocol):
    @property
    def fit_updates(self) -> int | None: ...

    def update(self, state: State, key: Array) -> tuple[State, Metrics]: ...


def phases(td3: Fittable) -> list[Work]:
    return [(partial(clone, td3), 1), *ROUNDS * [(partial(improve, td3), 1)]]


def clone(td3: Fittable, state: State, key: Array) -> tuple[State, Metrics]:
    """Behaviour cloning, which gives the first actor and the scatter."""
    policy, learner, _ = state
    updates = _updates(td3, state) // 2

    def errors(actor: nets.Network, key: Array, rows: int = 128) -> Array:
        batch = _sample(state, key, rows)
        return jnp.tanh(actor(batch.observation)) - batch.action

    def descend(index: Array, learning: tuple[nets.Network, nets.Adam]) -> tuple[nets.Network, nets.Adam]:
        actor, adam = learning
        gradient = jax.grad(lambda actor: jnp.mean(errors(actor, jax.random.fold_in(key, index)) ** 2))(actor)
        stepped, adam = adam.step(actor, gradient)
        return maths.polyak(actor, stepped, 1 - index / updates), adam  # ever shorter steps, so that it settles

    actor, _ = jax.lax.fori_loop(0, updates, descend, (policy.actor, nets.Adam.of(policy.actor, CLONING_RATE)))
    scatter = abs(errors(actor, key, 1_024)).mean(axis=0)
    learner = learner._replace(target_actor=actor, anchor=learner.anchor._replace(scatter=scatter))
    return state._replace(policy=policy.settled(actor), learner=learner), {"scatter": scatter.max()}


def improve(td3: Fittable, state: State, key: Array) -> tuple[State, Metrics]:
    """A round of TD3's own updates. It ends with the mean of its actors, which is steadier than the last."""

    def update(index: Array, running: tuple[State, nets.Network, Metrics]) -> tuple[State, nets.Network, Metrics]:
        state, mean, _ = running
        learner = state.learner._replace(anchor=state.learner.anchor._replace(pull=jnp.float32(1)))
        state, metrics = td3.update(state._replace(learner=learner), jax.random.fold_in(key, index))
        return state, maths.polyak(mean, state.policy.actor, 1 / (index + 1)), metrics

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(td3.update, state, key)[1])
    updates = jnp.maximum(_updates(td3, state) // ROUNDS, 1)
    state, mean, metrics = jax.lax.fori_loop(0, updates, update, (state, state.policy.actor, blank))
    return state._replace(policy=state.policy.settled(mean)), metrics


def _updates(td3: Fittable, state: State) -> Array:
    return td3.fit_updates or jnp.clip(state.memory.size, *UPDATES)


def _sample(state: State, key: Array, rows: int) -> memory.Batch:
    return state.memory.sample(key, rows, 1).scaled(state.policy.scaler)


def appraise(metrics: Mapping[str, float]) -> Iterator[str | Warning]:
    scatter = f"{metrics['scatter'] / 2:.1%} of their range"
    if metrics["scatter"] < VARIED:
        yield UserWarning(
            f"The policy is little more than a copy of the logged one: in like states the log's actions vary by only "
            f"{scatter}, so it cannot tell what others would do. Log with noise of about 10% added to the actions."
        )
    else:
        yield f"In like states the log's actions vary by up to {scatter}, and the policy keeps near them."
    yield "No step has confirmed that it is better. Evaluate it before it takes over."

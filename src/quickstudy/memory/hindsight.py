"""Hindsight replay (Andrychowicz et al. 2017): a step is read as if a goal that was reached later had been wanted."""

from typing import Protocol

import jax
import jax.numpy as jnp
from jax import Array

from quickstudy.core import Goal, Observation
from quickstudy.errors import Error
from quickstudy.memory.replay import Batch, Cost, Replay

FUTURE = 200  # steps ahead that a goal may come from
CANDIDATES = 4  # for each slot that `drawn` gives
STILL = 0.25  # the weight there of a step after which nothing moves, against the mean movement


class Goals(Protocol):
    @property
    def goal(self) -> Goal: ...

    @property
    def goes_on(self) -> Array: ...


def with_hindsight(
    batch: Batch,
    replay: Replay,
    slots: Array,
    key: Array,
    goals: Goals | None,
    share: float,
    gamma: float,
    *,
    cost: Cost | None = None,
    reward_scale: float = 1,
) -> Batch:
    """The batch that was read at these slots, with a share of its rows relabelled. Those span one step."""
    if not share:
        return batch
    if not (goals and goals.goal.judge):
        raise Error("hindsight asks the environment's compute_reward. Load the agent with it, or set hindsight=0.")
    slots = slots[: max(1, round(share * len(slots)))]
    steps, count = replay.read(slots, gamma, cost=cost), len(slots)
    achieved, desired = (slice(span.start, span.stop) for span in (goals.goal.achieved, goals.goal.desired))
    after = steps.next_observation.vector
    wanted = replay.rows.next_vector[later(replay, slots, jax.random.fold_in(key, 1)), achieved]

    pairs = jnp.tile(after[:, achieved], (2, 1)), jnp.vstack([wanted, after[:, desired]])
    shapes = tuple(jax.ShapeDtypeStruct((2 * count,), dtype) for dtype in ("float32", "bool"))
    rewards, endings = jax.pure_callback(goals.goal.judge, shapes, *pairs)
    (new_reward, old_reward), (ends, ended) = rewards.reshape(2, -1), endings.reshape(2, -1) & ~goals.goes_on

    def relabelled(seen: Observation) -> Observation:
        return seen._replace(vector=seen.vector.at[:, desired].set(wanted))

    # What does not depend on the goal stays: a cost of effort or a bonus, and an ending such as a crash.
    reward = steps.reward + reward_scale * (new_reward - old_reward)
    discount = jnp.where(ends, 0, jnp.where(ended, gamma, steps.discount))
    new = Batch(relabelled(steps.observation), steps.action, reward, discount, relabelled(steps.next_observation))
    return jax.tree.map(lambda rows, first: rows.at[:count].set(first), batch, new)


def drawn(replay: Replay, key: Array, count: int, goals: Goals | None) -> Array:
    """Slots. With goals, the likelier the further the achieved one goes on to move: a box at rest teaches nothing."""
    if not goals:
        return replay.draw(key, count)
    goal = goals.goal
    slots, achieved = replay.draw(key, CANDIDATES * count), slice(goal.achieved.start, goal.achieved.stop)
    ends, _ = _walk(replay, slots, jnp.int32(FUTURE))
    moved = jnp.linalg.norm(replay.rows.next_vector[ends, achieved] - replay.rows.vector[slots, achieved], axis=1)
    weights = moved + jnp.where(moved.any(), STILL * moved.mean(), 1)
    return jax.random.choice(jax.random.fold_in(key, 2), slots, (count,), p=weights / weights.sum())


def later(replay: Replay, slots: Array, key: Array) -> Array:
    """For each slot, itself or a later step of its episode, uniformly."""
    _, left = _walk(replay, slots, jnp.int32(FUTURE))
    return _walk(replay, slots, jax.random.randint(key, slots.shape, 0, left + 1))[0]


def _walk(replay: Replay, slots: Array, most: Array) -> tuple[Array, Array]:
    """Where each gets to along its episode in at most so many steps, and in how many."""

    def moving(at: tuple[Array, Array]) -> Array:
        return (replay.ahead[at[0]] > 0) & (at[1] < most)

    def advance(at: tuple[Array, Array]) -> tuple[Array, Array]:
        return (at[0] + replay.ahead[at[0]] * moving(at)) % replay.capacity, at[1] + moving(at)

    return jax.lax.while_loop(lambda at: moving(at).any(), advance, (slots, jnp.zeros_like(slots)))

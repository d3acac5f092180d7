"""How many steps a return should span, by what the replay shows of the reward."""

import jax.numpy as jnp
from jax import Array

from quickstudy.memory.replay import Replay

MOST_CHANGE = 0.25  # of the rewards' variance, that their changes may add up to over a return


def steady_steps(replay: Replay, slots: Array, offset_counts: Array) -> Array:
    """For how many steps the reward stays much the same. Beyond that, a return adds the noise of old actions."""
    following, linked = replay.successors(slots)
    rewards = replay.rows.reward
    within = linked & ~replay.rows.terminated[following]
    count = jnp.maximum(within.sum(), 1)
    now, then = rewards[slots] * within, rewards[following] * within
    centred = now - jnp.where(offset_counts, 0, now.sum() / count) * within
    change = jnp.sum((then - now) ** 2) / 2
    return jnp.where(change > 0, jnp.floor(MOST_CHANGE * jnp.sum(centred**2) / change), jnp.inf)


def unchanged_steps(replay: Replay, slots: Array) -> Array:
    """For how many whole steps the reward stays exactly the same."""
    following, linked = replay.successors(slots)
    changes = jnp.sum(replay.rows.reward[following] != replay.rows.reward[slots])
    return jnp.where(changes > 0, jnp.floor(linked.sum() / changes), jnp.inf)

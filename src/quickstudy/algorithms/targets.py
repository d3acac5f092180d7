"""How SAC follows what the task has shown: a return's span, pessimism, decay and the search."""

from __future__ import annotations

import copy
from typing import Any, TypeAlias

from quickstudy.algorithms.parts import jax, jnp, memory
from quickstudy.core import Array

SAC: TypeAlias = Any  # both are in sac.py, which imports this module
Policy: TypeAlias = Any
SPARSE_N_STEP = 4


def span(sac: SAC, policy: Policy, replay: memory.Replay, slots: Array) -> tuple[int, Array]:
    """The most steps that a return can span, and how many it does now."""
    longest, steps, terminates = sac.n_step, jnp.float32(sac.n_step), policy.scaler.rewards.terminates
    if sac.n_step_if_terminal:
        steps = jnp.where(terminates, steps, 1)
    if sac.n_step_if_steady and sac.n_step > 1:
        steps = jnp.minimum(steps, memory.steady_steps(replay, slots, terminates))
    if policy.sparsity and sac.sparse_targets:
        longest, steps = max(longest, SPARSE_N_STEP), jnp.where(policy.sparsity.sparse, SPARSE_N_STEP, steps)
    return longest, steps


def with_bonus(sac: SAC, policy: Policy, batch: memory.Batch) -> memory.Batch:
    """A scaled batch, paid for new states while rewards are rare."""
    if not (policy.sparsity and sac.novelty):
        return batch
    steps = SPARSE_N_STEP if sac.sparse_targets else sac.n_step
    return batch._replace(
        reward=batch.reward + sac.novelty * steps * policy.sparsity.bonus(batch.next_observation.vector)
    )


def with_strays(sac: SAC, policy: Policy, action: Array, key: Array) -> Array:
    """Where steps lose more than they gain, a good ending may lie beyond the policy's narrow noise.

    Where they only pay or only cost, the task is often to hold a plant, which random actions would keep tripping.
    """
    if not sac.stray:
        return action
    rewards = policy.scaler.rewards
    chance = sac.stray * (rewards.terminates & rewards.tally.losing)
    luck = jax.random.uniform(jax.random.fold_in(key, 1), (len(action), 1 + action.shape[1]))
    return jnp.where(luck[:, :1] < chance, 2 * luck[:, 1:] - 1, action)


def with_hope(sac: SAC, policy: Policy) -> SAC:
    """With the pessimism that is due. The lesser twin shuns what is little known, which pays where a plant can fall."""
    searching = policy.sparsity if sac.sparse_targets else None
    if not (sac.hope or searching):
        return sac
    hope = jnp.where(searching.sparse, 1, sac.hope or 0) if searching else sac.hope
    return _with_pessimism(sac, sac.pessimism * jnp.where(policy.scaler.rewards.terminates, 1, 1 - hope))


def with_optimism(sac: SAC, policy: Policy) -> SAC:
    """For the actor alone. Led by the lesser twin, it keeps away from wherever it once fell, and learns no better."""
    if not sac.optimism:
        return sac
    share, greater_twin = sac.optimism * policy.scaler.rewards.terminates, -1  # of two, 2 mean - min is the max
    return _with_pessimism(sac, (1 - share) * sac.pessimism + share * greater_twin)


def decay(sac: SAC, policy: Policy) -> Array | None:
    """Falls make the targets noisy. Without them, decay only keeps a critic with few features from fitting."""
    if not sac.critic_decay:
        return None
    until_then = max(sac.critic_decay - (sac.spared_decay or 0), 0)
    return jnp.where(policy.scaler.rewards.terminates, sac.critic_decay, until_then)


def _with_pessimism(sac: SAC, pessimism: Array) -> SAC:
    now = copy.copy(sac)  # not `replace`, whose checks want plain numbers
    vars(now)["pessimism"] = pessimism
    return now

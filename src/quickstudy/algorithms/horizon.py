"""How SAC, TD3 and DQN lower their discount where episodes are short."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, TypeAlias

from quickstudy.algorithms.parts import jnp, memory, nets
from quickstudy.core import Array, Spec, Steps

OffPolicy: TypeAlias = Any  # one of them, whose modules import this one
Policy: TypeAlias = Any
SHARE = 0.2  # of the time limit, by default
SHORTEST_HORIZON = 20  # steps
BENT_BY: dict[str, dict[str, object]] = {"gamma": dict(horizon_share=0.0)}  # one that the user gives is not lowered


def watching(algorithm: OffPolicy, policy: Policy, spec: Spec, *, needed: bool = False) -> Policy:
    """With the statistics that the rule goes by. `auto_scale` keeps them even unread, to go on with other settings."""
    if not (needed or algorithm.horizon_share or algorithm.auto_scale):
        return policy
    return policy._replace(sparsity=nets.Sparsity.empty(spec), time_limit=nets.TimeLimit.empty(spec))


def shown(policy: Policy, steps: Steps) -> Policy:
    """With these steps in them."""
    if not policy.time_limit:
        return policy
    return policy._replace(sparsity=policy.sparsity.update(steps), time_limit=policy.time_limit.update(steps))


def gamma(algorithm: OffPolicy, policy: Policy) -> Array:
    """Values beyond an episode's end only add errors. A rare reward, though, may lie a whole episode away."""
    if not _may_shorten(algorithm, policy):
        return algorithm.gamma
    horizon = jnp.maximum(algorithm.horizon_share * policy.time_limit.steps, SHORTEST_HORIZON)
    return jnp.where(policy.sparsity.sparse, algorithm.gamma, jnp.minimum(algorithm.gamma, 1 - 1 / horizon))


def learned_gamma(algorithm: OffPolicy, policy: Policy) -> Array:
    """That of the critics' values. A subclass with an update of its own may never have lowered it."""
    if not _may_shorten(algorithm, policy):
        return algorithm.gamma
    return jnp.where(policy.time_limit.heeded, gamma(algorithm, policy), algorithm.gamma)


def shortened(algorithm: OffPolicy, policy: Policy, batch: memory.Batch) -> tuple[Policy, memory.Batch]:
    """A scaled batch that was read with the set `gamma`, discounted anew. A return's rewards are taken to be alike."""
    if not _may_shorten(algorithm, policy):
        return policy, batch
    lower = gamma(algorithm, policy)
    due = (lower < algorithm.gamma) & (batch.discount > 0)
    discount = batch.discount ** (jnp.log(lower) / math.log(algorithm.gamma))
    weight = (1 - discount) / (1 - lower) * (1 - algorithm.gamma) / (1 - batch.discount)
    return policy._replace(time_limit=replace(policy.time_limit, heeded=jnp.bool(True))), batch._replace(
        reward=jnp.where(due, weight * batch.reward, batch.reward), discount=jnp.where(due, discount, batch.discount)
    )


def metrics(algorithm: OffPolicy, policy: Policy) -> dict[str, Array]:
    return {"gamma": gamma(algorithm, policy)} if algorithm.horizon_share else {}


def _may_shorten(algorithm: OffPolicy, policy: Policy) -> bool:
    return bool(algorithm.horizon_share and 0 < algorithm.gamma < 1 and policy.time_limit)

"""What SAC and TD3 build alike from their settings: an actor, twin critics, and an optimiser for each."""

from __future__ import annotations

from functools import partial
from typing import Any, TypeAlias

from quickstudy.algorithms import horizon
from quickstudy.algorithms.parts import jax, nets
from quickstudy.core import Array, Spec
from quickstudy.settings import STEADY_UPDATES

ActorCritic: TypeAlias = Any  # SAC or TD3, whose modules import this one

# A rate that the user gives is not annealed, nor such a warm-up lengthened.
BENT_BY: dict[str, dict[str, object]] = horizon.BENT_BY | {
    "learning_rate": dict(annealing=0),
    "critic_learning_rate": dict(annealing=0),
    "warmup": dict(warmup_episodes=0),
}


def networks(algorithm: ActorCritic, spec: Spec, key: Array, actor_outputs: int) -> tuple[nets.Network, nets.Critics]:
    keys = jax.random.split(key, 4)
    actor_body, critic_body = (nets.Body(spec, key, algorithm.body, algorithm.conv) for key in keys[:2])
    critics = nets.Critics(
        critic_body,
        algorithm.hidden if algorithm.critic_hidden is None else algorithm.critic_hidden,
        spec.action_size,
        keys[3],
        action_gain=algorithm.action_gain or 1,
        predicted=spec.features + 1 if algorithm.prediction_weight else 0,
        layer_norm=algorithm.layer_norm,
    )
    return nets.Network(actor_body, algorithm.hidden, actor_outputs, keys[2]), critics


def optimisers(algorithm: ActorCritic, actor: nets.Network, critics: nets.Critics) -> tuple[nets.Adam, nets.Adam]:
    """Both rates begin to fall at the same time, when the actor has made fewer steps by `delay`."""
    adam = partial(nets.Adam.of, annealing=algorithm.annealing)
    return (
        adam(actor, algorithm.learning_rate, steady_steps=STEADY_UPDATES / algorithm.delay),
        adam(critics, algorithm.critic_learning_rate or algorithm.learning_rate, steady_steps=STEADY_UPDATES),
    )

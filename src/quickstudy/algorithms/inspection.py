"""What a built-in algorithm has learned, to look at: its values in the reward's own units, and its probabilities.

Both are pure functions of the policy and the learner, and take raw observations.
"""

from __future__ import annotations

from quickstudy.algorithms import horizon
from quickstudy.algorithms.curious import Curious
from quickstudy.algorithms.dqn import DQN
from quickstudy.algorithms.mbpo import MBPO
from quickstudy.algorithms.option_critic import OptionCritic
from quickstudy.algorithms.paddpg import PADDPG
from quickstudy.algorithms.parts import jax, jnp, maths, nets
from quickstudy.algorithms.ppo import PPO
from quickstudy.algorithms.recurrent import variant_of
from quickstudy.algorithms.sac import SAC
from quickstudy.algorithms.td3 import TD3
from quickstudy.core import Algorithm, Array, Observation, State
from quickstudy.errors import Error

NOISE_DRAWS = 1_000  # over which a noisy network's choices are counted


def values(
    algorithm: Algorithm, state: State, carry: Array | None, observation: Observation, action: Array | None
) -> Array:
    """Q(s, a) for given actions. Otherwise DQN's Q for every action, or V."""
    if isinstance(algorithm, Curious):
        return values(algorithm.algorithm, state._replace(learner=state.learner.inner), carry, observation, action)
    if recurrent := variant_of(algorithm):
        seen = state.policy.extend(carry, observation)
        return values(recurrent.plain, recurrent.plain_state(state), None, seen, action)
    if not isinstance(algorithm, SAC | TD3 | DQN | PADDPG | PPO | OptionCritic):
        raise Error(f"{type(algorithm).__name__} has no critic that values could read. Its arrays are in agent.state.")
    if action is not None and isinstance(algorithm, PPO | OptionCritic):
        raise Error(f"{type(algorithm).__name__} learns the value of a state, not of an action. Leave the action out.")
    if action is None and isinstance(algorithm, SAC | TD3 | PADDPG):
        action, _ = algorithm.act(state.policy, None, observation, jax.random.key(0), explore=False)
    scaler: nets.Scaler = state.policy.scaler
    scaled = _scaled_values(algorithm, state, scaler.observation(observation), action)
    if not isinstance(algorithm, SAC | TD3 | DQN):
        return scaler.raw_value(scaled)
    gamma = horizon.learned_gamma(algorithm, state.policy)
    if not isinstance(algorithm, SAC):
        return scaler.raw_value(scaled, gamma)
    offset = algorithm.reward_offset / (1 - gamma) if algorithm.gamma < 1 else 0
    return scaler.raw_value(scaled, gamma) / algorithm.reward_scale - offset


def _scaled_values(algorithm: Algorithm, state: State, seen: Observation, action: Array | None) -> Array:
    policy, learner, _ = state
    match algorithm:
        case SAC():
            critics = (learner.sac if isinstance(algorithm, MBPO) else learner).critics
            return algorithm.min_q(critics(seen, action))
        case TD3():
            return learner.critics(seen, action).min(axis=0)
        case DQN():
            network = policy.average or policy.q
            q = network.mean(network(seen))
            return q.reshape(len(q), *network.choices) if action is None else maths.pick(q, network.index(action))
        case PADDPG():
            taken = policy.actor.hybrid.as_played(action) if algorithm.multi_pass else action
            baseline = learner.value.target(seen)[:, 0] if algorithm.dueling else 0
            return baseline + policy.critics(seen, taken).min(axis=0)
        case PPO():
            return learner.critic(seen)[:, 0, 0]
    return (policy.average or policy.options).values(seen).max(axis=1)


def probabilities(algorithm: Algorithm, state: State, carry: Array | None, observation: Observation) -> Array:
    """[batch, part, value]: the chance that exploration gives each part of the action that value."""
    if isinstance(algorithm, Curious):
        return probabilities(algorithm.algorithm, state, carry, observation)
    if recurrent := variant_of(algorithm):
        seen = state.policy.extend(carry, observation)
        return probabilities(recurrent.plain, recurrent.plain_state(state), None, seen)
    if not isinstance(algorithm, DQN | PPO | OptionCritic):
        raise Error(f"The probabilities of {type(algorithm).__name__} are not known. Count predict's actions instead.")
    policy = state.policy
    seen = policy.scaler.observation(observation)
    if isinstance(algorithm, PPO):
        return jnp.exp(policy.actor(seen).log_probabilities[:, 0])
    if isinstance(algorithm, OptionCritic):  # as at an episode's start, when an option is yet to be chosen
        q = policy.options.values(seen)
        options = _epsilon_greedy(q, policy.epsilon, jnp.ones(q.shape, bool))
        return jnp.einsum("bo,bopv->bpv", options, jnp.exp(policy.options.actor(seen).log_probabilities))

    q, epsilon = policy.q, algorithm.epsilon_at(policy.steps)

    def chances(noise_key: Array | None) -> Array:
        return _epsilon_greedy(q.mean(q(seen, noise_key)), epsilon, q.legal(seen.mask))

    draws = jax.random.split(jax.random.key(0), NOISE_DRAWS)
    joint = jax.lax.map(chances, draws).mean(axis=0) if algorithm.noisy else chances(None)
    return jnp.einsum("ba,apv->bpv", joint, jax.nn.one_hot(q.action(jnp.arange(joint.shape[1])), max(q.choices)))


def _epsilon_greedy(q: Array, epsilon: Array, legal: Array) -> Array:
    best = jax.nn.one_hot(maths.greedy(q, legal), q.shape[1])
    return (1 - epsilon) * best + epsilon * legal / legal.sum(axis=1, keepdims=True)

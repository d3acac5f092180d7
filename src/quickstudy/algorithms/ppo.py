"""Proximal Policy Optimisation (Schulman et al. 2017), with generalised advantage estimation."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple, Self

from quickstudy import settings as s
from quickstudy.algorithms.parts import jax, jnp, maths, memory, nets
from quickstudy.algorithms.sizing import filled, require, require_batch_within_rollout
from quickstudy.core import Array, Decision, Metrics, Observation, Phase, Plan, Spec, State, Steps
from quickstudy.settings import BY_SIGHT, settings


class Policy(NamedTuple):
    scaler: nets.Scaler
    actor: nets.Actor


class Learner(NamedTuple):
    critic: nets.PerOption
    optimiser: nets.Adam


class Example(NamedTuple):
    observation: Observation
    action: Array
    log_probability: Array
    advantage: Array
    target: Array
    live: Array


@settings
class PPO:
    """Proximal Policy Optimisation, for discrete or continuous actions."""

    gamma: s.Gamma = 0.99
    hidden: s.Hidden = BY_SIGHT
    learning_rate: s.LearningRate = BY_SIGHT
    rollout: s.Rollout = 512
    batch_size: s.BatchSize = BY_SIGHT
    epochs: s.Epochs = BY_SIGHT
    gae_lambda: s.GaeLambda = 0.95
    clip: s.Clip = 0.2
    entropy_weight: s.EntropyWeight = 0.01
    value_weight: s.ValueWeight = 0.5
    clip_norm: s.ClipNorm = 0.5
    deviation: s.Deviation = 0.6
    activation: s.Activation = "tanh"
    auto_scale: s.AutoScale = True
    body: s.Body = None
    conv: s.Conv = None

    defaults: ClassVar[s.Tables] = {
        "vector": dict(hidden=(64, 64), learning_rate=1e-3, batch_size=128, epochs=10),
        "board": dict(hidden=(64,), learning_rate=1e-3, batch_size=128, epochs=4),
        "screen": dict(hidden=(256,), learning_rate=2.5e-4, batch_size=128, epochs=4),
    }
    _published: ClassVar[dict[str, Any]] = dict(
        gamma=0.99, hidden=(64, 64), learning_rate=3e-4, rollout=2_048, batch_size=64, epochs=10, gae_lambda=0.95,
        clip=0.2, entropy_weight=0, value_weight=0.5, clip_norm=0.5, deviation=1, activation="tanh", auto_scale=False,
    )  # fmt: skip
    recipes: ClassVar[s.Tables] = {"textbook": _published, "paper": _published}

    def __post_init__(self) -> None:
        require_batch_within_rollout(self)

    def resolve(self, spec: Spec) -> Self:
        require(spec, "continuous", "discrete")
        return filled(self, spec)

    def plan(self, spec: Spec) -> Plan:
        return Plan((Phase(self.update, 1 / self.rollout, self.rollout),), chunk=self.rollout)

    def init(self, spec: Spec, key: Array) -> State:
        def network(outputs: int, key: Array, last_gain: float = 1) -> nets.PerOption:
            body = nets.Body(spec, jax.random.fold_in(key, 99), self.body, self.conv)
            return nets.PerOption(body, self.hidden, outputs, key, activation=self.activation, last_gain=last_gain)

        actor_key, critic_key = jax.random.split(key)
        actor, critic = nets.Actor(spec, network, actor_key, self.deviation), network(1, critic_key)
        optimiser = nets.Adam.of((actor, critic), self.learning_rate, epsilon=1e-5, clip_norm=self.clip_norm)
        policy = Policy(nets.Scaler.of(spec, self.auto_scale, self.gamma), actor)
        return State(policy, Learner(critic, optimiser), memory.rollout_store(spec, self.rollout, self.rollout))

    def act(self, policy: Policy, carry: Any, observation: Observation, key: Array, *, explore: bool) -> Decision:
        distribution = policy.actor(policy.scaler.observation(observation))
        return (distribution.sample(key) if explore else distribution.mode())[:, 0], None

    def observe(self, state: State, steps: Steps) -> State:
        policy = state.policy._replace(scaler=state.policy.scaler.update(steps))
        return State(policy, state.learner, state.memory.add(steps))

    def loss(self, networks: tuple[nets.Actor, nets.PerOption], batch: Example) -> tuple[Array, Metrics]:
        actor, critic = networks
        distribution = actor(batch.observation)
        log_ratio = distribution.log_probability(batch.action[:, None])[:, 0] - batch.log_probability
        terms = {
            "policy_loss": -maths.clipped_surrogate(log_ratio, batch.advantage, self.clip),
            "value_loss": (critic(batch.observation)[:, 0, 0] - batch.target) ** 2,
            "entropy": distribution.entropy()[:, 0],
            "kl": jnp.expm1(log_ratio) - log_ratio,
        }
        mean = {name: maths.mean_over(term, batch.live) for name, term in terms.items()}
        return mean["policy_loss"] + self.value_weight * mean["value_loss"] - self.entropy_weight * mean[
            "entropy"
        ], mean

    def update(self, state: State, key: Array) -> tuple[State, Metrics]:
        (scaler, actor), (critic, optimiser), store = state
        rollout, store = memory.drain(store, self.gamma)
        steps = rollout.batch.scaled(scaler)

        # delta = r + discount * V(s') - V(s), summed along the episode with weights (gamma * lambda)^k
        value, next_value = critic(steps.observation)[:, 0, 0], critic(steps.next_observation)[:, 0, 0]
        errors = steps.reward + steps.discount * next_value - value
        advantage = maths.advantages(errors, self.gae_lambda * steps.discount, rollout.ahead)

        examples = Example(
            observation=steps.observation,
            action=steps.action,
            log_probability=actor(steps.observation).log_probability(steps.action[:, None])[:, 0],
            advantage=maths.standardised(advantage, rollout.live),
            target=value + advantage,
            live=rollout.live,
        )
        networks, optimiser, metrics = optimiser.epochs(
            (actor, critic), self.loss, examples, key, self.epochs, self.batch_size
        )
        return State(Policy(scaler, networks[0]), Learner(networks[1], optimiser), store), metrics

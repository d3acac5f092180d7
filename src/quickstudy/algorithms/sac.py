"""Soft Actor-Critic (Haarnoja et al. 2018): maximise reward plus entropy, with a learned temperature."""

from __future__ import annotations

import math
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from quickstudy import settings as s
from quickstudy.algorithms.parts import jax, jnp, maths, memory, nets
from quickstudy.algorithms.sizing import filled, require
from quickstudy.core import MOST_WARMUPS, Array, Decision, Metrics, Observation, Phase, Plan, Spec, State, Steps
from quickstudy.settings import BY_SIGHT, doc, settings


class Policy(NamedTuple):
    scaler: nets.Scaler
    actor: nets.Network
    average: nets.Network | None  # acts when not exploring


class Learner(NamedTuple):
    critics: nets.Critics
    target_critics: nets.Critics
    log_temperature: Array
    actor_optimiser: nets.Adam
    critic_optimiser: nets.Adam
    temperature_optimiser: nets.Adam


@settings
class SAC:
    """Soft Actor-Critic, for continuous actions."""

    gamma: s.Gamma = 0.99
    hidden: s.Hidden = BY_SIGHT
    critic_hidden: s.CriticHidden = None
    learning_rate: s.LearningRate = BY_SIGHT
    critic_learning_rate: s.CriticLearningRate = None
    batch_size: s.BatchSize = BY_SIGHT
    updates_per_step: s.UpdatesPerStep = BY_SIGHT
    train_every: s.TrainEvery = 5
    warmup: s.Warmup = BY_SIGHT
    warmup_episodes: Annotated[
        s.Natural, doc(f"Episodes of random actions, up to {MOST_WARMUPS} warm-ups long. 0 if you set `warmup`.")
    ] = BY_SIGHT
    replay_size: s.ReplaySize = BY_SIGHT
    n_step: s.NStep = BY_SIGHT
    n_step_if_terminal: Annotated[
        bool | None, doc("Returns span one step unless replay holds a termination. None: yes, unless `n_step` is set.")
    ] = None
    tau: s.Tau = 0.02
    layer_norm: s.LayerNorm = True
    auto_scale: s.AutoScale = True
    body: s.Body = None
    conv: s.Conv = None
    delay: s.Delay = BY_SIGHT
    averaging: s.Averaging = BY_SIGHT
    pessimism: Annotated[s.Share, doc("1 values an action by the lesser twin critic, and 0 by their mean.")] = BY_SIGHT
    temperature: Annotated[s.Positive, doc("The first weight of entropy against reward.")] = 0.1
    temperature_learning_rate: Annotated[s.Positive | None, doc("If it differs from `learning_rate`.")] = None
    target_entropy: Annotated[float | None, doc("What the temperature aims at. None: -1 per action dimension.")] = None
    softplus: Annotated[bool, doc("The actor's deviation is a softplus, not an exponential.")] = False
    reward_offset: Annotated[float, doc("Added to each reward that the learner sees.")] = 0.0
    reward_scale: Annotated[s.Positive, doc("Multiplies them after that. `auto_scale` undoes it.")] = 1.0

    absent_means: ClassVar[dict[str, Any]] = dict(
        delay=1, averaging=1, pessimism=1, n_step_if_terminal=False, warmup_episodes=0
    )
    defaults: ClassVar[s.Tables] = {
        "vector": dict(
            hidden=(64, 64), learning_rate=3e-3, batch_size=64, updates_per_step=4, warmup=200, n_step=1, delay=1,
            averaging=500, pessimism=1, warmup_episodes=0,
        ),
        "large vector": dict(
            hidden=(128, 128), learning_rate=1e-3, batch_size=128, warmup=500, n_step=3, delay=2, pessimism=0.6,
            warmup_episodes=5,
        ),
        "board": dict(learning_rate=1e-3, batch_size=32, updates_per_step=1, averaging=1),
        "screen": dict(hidden=(128, 128), learning_rate=3e-4, batch_size=32, updates_per_step=0.5, averaging=1),
    }  # fmt: skip
    recipes: ClassVar[s.Tables] = {
        "textbook": dict(
            absent_means, gamma=0.98, hidden=(128,), learning_rate=5e-4, critic_learning_rate=5e-3,
            temperature_learning_rate=1e-3, batch_size=64, updates_per_step=10, train_every=1, warmup=200,
            replay_size=10_000, n_step=1, tau=0.005, layer_norm=False, auto_scale=False, temperature=0.01,
            softplus=True,
        ),
        "paper": dict(
            absent_means, gamma=0.99, hidden=(256, 256), learning_rate=3e-4, batch_size=256, updates_per_step=1,
            train_every=1, warmup=5_000, replay_size=1_000_000, n_step=1, tau=0.005, layer_norm=False, auto_scale=False,
            temperature=1,
        ),
    }  # fmt: skip

    def resolve(self, spec: Spec) -> Self:
        require(spec, "continuous")
        exact = {} if self.warmup is None else {"warmup_episodes": 0}
        return filled(self, spec, target_entropy=-spec.action_size, n_step_if_terminal=self.n_step is None, **exact)

    def plan(self, spec: Spec) -> Plan:
        phase = Phase(self.update, self.updates_per_step, self.warmup)
        return Plan((phase,), self.train_every, self.warmup, warmup_episodes=self.warmup_episodes)

    def init(self, spec: Spec, key: Array) -> State:
        keys = jax.random.split(key, 4)
        actor_body, critic_body = (nets.Body(spec, key, self.body, self.conv) for key in keys[:2])
        actor = nets.Network(actor_body, self.hidden, 2 * spec.action_size, keys[2])
        critic_hidden = self.critic_hidden or self.hidden
        critics = nets.Critics(critic_body, critic_hidden, spec.action_size, keys[3], layer_norm=self.layer_norm)
        log_temperature = jnp.float32(math.log(self.temperature))
        learner = Learner(
            critics=critics,
            target_critics=critics,
            log_temperature=log_temperature,
            actor_optimiser=nets.Adam.of(actor, self.learning_rate),
            critic_optimiser=nets.Adam.of(critics, self.critic_learning_rate or self.learning_rate),
            temperature_optimiser=nets.Adam.of(log_temperature, self.temperature_learning_rate or self.learning_rate),
        )
        policy = Policy(nets.Scaler.of(spec, self.auto_scale), actor, actor if self.averaging > 1 else None)
        return State(policy, learner, memory.Replay.empty(spec, self.replay_size, self.train_every))

    def act(self, policy: Policy, carry: Any, observation: Observation, key: Array, *, explore: bool) -> Decision:
        observation = policy.scaler.observation(observation)
        if explore:
            return self.sample(policy.actor, observation, key)[0], None
        mean, _ = jnp.split((policy.average or policy.actor)(observation), 2, axis=-1)
        return jnp.tanh(mean), None

    def sample(self, actor: nets.Network, observation: Observation, key: Array) -> tuple[Array, Array]:
        """a ~ pi(.|s), and log pi(a|s)."""
        mean, spread = jnp.split(actor(observation), 2, axis=-1)
        spread = jnp.maximum(spread, -20)
        log_deviation = jnp.log(jax.nn.softplus(spread)) if self.softplus else jnp.minimum(spread, 2)
        return maths.squashed_gaussian(mean, log_deviation, jax.random.normal(key, mean.shape))

    def shaped(self, reward: Array) -> Array:
        return (reward + self.reward_offset) * self.reward_scale

    def observe(self, state: State, steps: Steps) -> State:
        steps = steps._replace(reward=self.shaped(steps.reward))
        policy = state.policy._replace(scaler=state.policy.scaler.update(steps))
        # Long returns spread the news of a fall. Where nothing falls, they only add the noise of old actions.
        replay = state.memory.add(steps, link_if_terminal=self.n_step > 1 and bool(self.n_step_if_terminal))
        return State(policy, state.learner, replay)

    def update(self, state: State, key: Array) -> tuple[State, Metrics]:
        batch_key, key = jax.random.split(key)
        batch = state.memory.sample(batch_key, self.batch_size, self.gamma, self.n_step)
        policy, learner, metrics = self.improve(state.policy, state.learner, batch, key)
        return State(policy, learner, state.memory), metrics

    def cautious(self, twins: Array) -> Array:
        """From the twins' mean towards the lesser of them, which is the paper's choice."""
        return self.pessimism * twins.min(axis=0) + (1 - self.pessimism) * twins.mean(axis=0)

    def improve(self, policy: Policy, old: Learner, batch: memory.Batch, key: Array) -> tuple[Policy, Learner, Metrics]:
        """A gradient step for the critics and, once in `delay` of them, for the rest."""
        batch = batch.scaled(policy.scaler)
        next_key, actor_key = jax.random.split(key)
        temperature = jnp.exp(old.log_temperature)

        # y = r + discount * (Q'(s', a') - alpha log pi(a'|s')), with a' ~ pi(.|s') and Q' the cautious value
        next_action, next_log_density = self.sample(policy.actor, batch.next_observation, next_key)
        next_q = self.cautious(old.target_critics(batch.next_observation, next_action))
        target = batch.reward + batch.discount * (next_q - temperature * next_log_density)

        def critic_loss(critics: nets.Critics) -> Array:
            return jnp.mean((critics(batch.observation, batch.action) - target) ** 2)

        critic_error, gradient = jax.value_and_grad(critic_loss)(old.critics)
        critics, optimiser = old.critic_optimiser.step(old.critics, gradient)
        learner = old._replace(critics=critics, critic_optimiser=optimiser)

        follow = partial(self.follow, policy, learner, batch.observation, actor_key)
        due = optimiser.count % self.delay == 0
        policy, learner = follow() if self.delay == 1 else jax.lax.cond(due, follow, lambda: (policy, learner))
        metrics = {"critic_loss": critic_error, "q": target.mean(), "entropy": -next_log_density.mean()}
        return policy, learner, metrics | {"temperature": temperature}

    def follow(self, policy: Policy, old: Learner, observation: Observation, key: Array) -> tuple[Policy, Learner]:
        """Moves the actor, the temperature and the targets after the critics."""

        # The actor minimises alpha log pi(a|s) - Q(s, a), with a ~ pi(.|s)
        def actor_loss(actor: nets.Network) -> tuple[Array, Array]:
            action, log_density = self.sample(actor, observation, key)
            q = self.cautious(old.critics(observation, action))
            return jnp.mean(jnp.exp(old.log_temperature) * log_density - q), -log_density.mean()

        gradient, entropy = jax.grad(actor_loss, has_aux=True)(policy.actor)
        actor, actor_optimiser = old.actor_optimiser.step(policy.actor, gradient)
        average = policy.average and maths.averaged(policy.average, actor, actor_optimiser.count, self.averaging)

        # The temperature falls while the entropy is above its target, and rises while it is below.
        excess = entropy - self.target_entropy
        log_temperature, temperature_optimiser = old.temperature_optimiser.step(old.log_temperature, excess)

        return Policy(policy.scaler, actor, average), old._replace(
            target_critics=maths.polyak(old.target_critics, old.critics, self.tau),
            log_temperature=log_temperature,
            actor_optimiser=actor_optimiser,
            temperature_optimiser=temperature_optimiser,
        )

"""Soft Actor-Critic (Haarnoja et al. 2018): maximise reward plus entropy, with a learned temperature alpha.

critics      minimise (Q(s, a) - y)^2,  y = r + gamma (min Q'(s', a') - alpha log pi(a'|s')),  a' ~ pi(.|s')
actor        minimises alpha log pi(a|s) - min Q(s, a),  a ~ pi(.|s)
temperature  minimises log alpha (entropy - target entropy)
targets      Q' <- (1 - tau) Q' + tau Q

On larger tasks the critics also predict the step, and `targets.py` fits y and the min to the task. Recipes do neither.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple, Self

from quickstudy import settings as s
from quickstudy.algorithms import actor_critic, horizon, targets
from quickstudy.algorithms.parts import jax, jnp, maths, memory, nets
from quickstudy.algorithms.sizing import default_decay, filled, require
from quickstudy.algorithms.tables import tables
from quickstudy.core import Array, Decision, Metrics, Observation, Phase, Plan, Spec, State, Steps
from quickstudy.settings import BY_TASK, doc, settings

BENT_BY: dict[str, dict[str, object]] = actor_critic.BENT_BY | {
    "critic_decay": dict(spared_decay=0.0),
    "n_step": dict(n_step_if_steady=False, n_step_if_terminal=False, sparse_targets=False),
    "pessimism": dict(hope=0, optimism=0, sparse_targets=False),
    "entropy_per_action": dict(target_entropy=None),
}


def soft_target(reward: Array, discount: Array, next_q: Array, next_log_density: Array, temperature: Array) -> Array:
    """The critics' target y. The discount is gamma, or zero where the episode terminated."""
    return reward + discount * (next_q - temperature * next_log_density)


@settings
class SAC:
    """Soft Actor-Critic, for continuous actions."""

    gamma: s.Gamma = s.Usual(0.99)
    horizon_share: s.HorizonShare = None
    hidden: s.Hidden = BY_TASK
    critic_hidden: s.CriticHidden = None
    learning_rate: s.LearningRate = BY_TASK
    critic_learning_rate: s.CriticLearningRate = None
    annealing: s.Annealing = BY_TASK
    batch_size: s.BatchSize = BY_TASK
    updates_per_step: s.UpdatesPerStep = BY_TASK
    train_every: s.TrainEvery = 5
    warmup: s.Warmup = BY_TASK
    warmup_episodes: s.WarmupEpisodes = BY_TASK
    replay_size: s.ReplaySize = BY_TASK
    n_step: s.NStep = BY_TASK
    n_step_if_steady: s.NStepIfSteady = None
    n_step_if_terminal: Annotated[
        bool | None, doc("Returns span one step until an episode has terminated. None: yes, unless their span is set.")
    ] = None
    tau: s.Tau = 0.02
    layer_norm: s.LayerNorm = True
    auto_scale: s.AutoScale = True
    damp_idle: s.DampIdle = BY_TASK
    action_gain: s.ActionGain = BY_TASK
    prediction_weight: s.PredictionWeight = BY_TASK
    critic_decay: s.CriticDecay = None
    spared_decay: Annotated[
        s.NonNegative | None, doc("So much of that is waived until a termination. None: 0.025, or 0 if you set that.")
    ] = None
    body: s.Body = None
    conv: s.Conv = None
    hindsight: s.Hindsight = BY_TASK
    recurrent: s.Recurrent = False  # see recurrent_sac.py
    delay: s.Delay = BY_TASK
    averaging: s.Averaging = BY_TASK
    pessimism: Annotated[s.Share, doc("1 values an action by the lesser twin critic, and 0 by their mean.")] = BY_TASK
    hope: Annotated[s.Share, doc("The share of `pessimism` waived until a termination. 0 if you set that.")] = BY_TASK
    optimism: Annotated[
        s.Share, doc("After a termination, moves the actor's value to the greater twin. 0 if you set `pessimism`.")
    ] = BY_TASK
    stray: Annotated[
        s.Share, doc("The chance of a random action, while episodes terminate and steps gain, but lose more.")
    ] = BY_TASK
    novelty: Annotated[
        s.NonNegative | None, doc("A step's bonus for new states, until rare rewards are found. None: 3, or 0.")
    ] = None
    sparse_targets: Annotated[
        bool | None, doc("Longer returns and no pessimism where rewards are rare. None: yes, unless either is set.")
    ] = None
    temperature: Annotated[s.Positive, doc("The first weight of entropy against reward.")] = 0.1
    temperature_learning_rate: Annotated[s.NonNegative | None, doc("None: `learning_rate`. 0: it is fixed.")] = None
    target_entropy: Annotated[float | None, doc("What the temperature aims at. None: see the next.")] = None
    entropy_per_action: Annotated[float, doc("Times the action's dimensions, the default `target_entropy`.")] = BY_TASK
    softplus: Annotated[bool, doc("The actor's deviation is a softplus, not an exponential.")] = False
    reward_offset: Annotated[float, doc("Added to each reward that the learner sees.")] = 0.0
    reward_scale: Annotated[s.Positive, doc("Multiplies them after that. `auto_scale` undoes it.")] = 1.0

    defaults, recipes = tables("sac")
    bent_by = BENT_BY

    def critic_target(self, policy: Policy, learner: Learner, batch: memory.Batch, key: Array) -> tuple[Array, Array]:
        """y, and log pi(a'|s')."""
        next_action, log_density = self.sample(policy.actor, batch.next_observation, key)
        next_q = self.min_q(learner.target_critics(batch.next_observation, next_action))
        return soft_target(batch.reward, batch.discount, next_q, log_density, learner.temperature), log_density

    def critic_loss(self, critics: nets.Critics, batch: memory.Batch, target: Array) -> Array:
        q, prediction_error = nets.values_and_error(critics, batch)
        return jnp.mean((q - target) ** 2) + (self.prediction_weight or 0) * prediction_error

    def actor_loss(
        self, actor: nets.Network, learner: Learner, observation: Observation, key: Array
    ) -> tuple[Array, Array]:
        """The loss, and the policy's entropy."""
        action, log_density = self.sample(actor, observation, key)
        q = self.min_q(learner.critics(observation, action))
        return jnp.mean(learner.temperature * log_density - q), -log_density.mean()

    def min_q(self, twins: Array) -> Array:
        """The lesser of the twin critics' values, as in the paper. Less `pessimism` moves it towards their mean."""
        return self.pessimism * twins.min(axis=0) + (1 - self.pessimism) * twins.mean(axis=0)

    def sample(self, actor: nets.Network, observation: Observation, key: Array) -> tuple[Array, Array]:
        """a ~ pi(.|s), and log pi(a|s)."""
        mean, spread = jnp.split(actor(observation), 2, axis=-1)
        spread = jnp.maximum(spread, -20)
        log_deviation = jnp.log(jax.nn.softplus(spread)) if self.softplus else jnp.minimum(spread, 2)
        return maths.squashed_gaussian(mean, log_deviation, jax.random.normal(key, mean.shape))

    def update(self, state: State, key: Array) -> tuple[State, Metrics]:
        batch_key, key = jax.random.split(key)
        batch = self.replayed(state.memory, state.policy, batch_key)
        policy, learner, metrics = self.gradient_step(state.policy, state.learner, batch, key)
        return State(policy, learner, state.memory), metrics

    def gradient_step(
        self, policy: Policy, old: Learner, batch: memory.Batch, key: Array
    ) -> tuple[Policy, Learner, Metrics]:
        """One for the critics and, once in `delay` of them, for the rest."""
        now, (critic_key, actor_key) = targets.with_hope(self, policy), jax.random.split(key)
        policy, batch = horizon.shortened(self, policy, batch.scaled(policy.scaler))
        batch = targets.with_bonus(self, policy, batch)
        learner, metrics = now.update_critic(policy, old, batch, critic_key)
        bold = targets.with_optimism(now, policy)
        actor_step = partial(bold.update_actor, policy, learner, batch.observation, actor_key)
        due = learner.critic_optimiser.count % self.delay == 0
        policy, learner = actor_step() if self.delay == 1 else jax.lax.cond(due, actor_step, lambda: (policy, learner))
        metrics |= horizon.metrics(self, policy)
        return policy, learner, metrics | (policy.limits.metrics() if policy.limits else {})

    def update_critic(self, policy: Policy, old: Learner, batch: memory.Batch, key: Array) -> tuple[Learner, Metrics]:
        target, log_density = self.critic_target(policy, old, batch, key)
        loss, gradient = jax.value_and_grad(self.critic_loss)(old.critics, batch, target)
        critics, optimiser = old.critic_optimiser.step(old.critics, gradient, targets.decay(self, policy))
        metrics = dict(critic_loss=loss, q=target.mean(), entropy=-log_density.mean(), temperature=old.temperature)
        return old._replace(critics=critics, critic_optimiser=optimiser), metrics

    def update_actor(
        self, policy: Policy, old: Learner, observation: Observation, key: Array
    ) -> tuple[Policy, Learner]:
        """The temperature and the target critics move with it."""
        gradient, entropy = jax.grad(self.actor_loss, has_aux=True)(policy.actor, old, observation, key)
        actor, optimiser = old.actor_optimiser.step(policy.actor, gradient)
        average = policy.average and maths.averaged(policy.average, actor, optimiser.count, self.averaging)
        target_critics = maths.polyak(old.target_critics, old.critics, self.tau)
        learner = old._replace(actor_optimiser=optimiser, target_critics=target_critics)
        return policy._replace(actor=actor, average=average), self.update_temperature(learner, entropy)

    def update_temperature(self, old: Learner, entropy: Array) -> Learner:
        """It falls while the entropy is above its target, and rises while it is below."""
        log_temperature, optimiser = old.temperature_optimiser.step(old.log_temperature, entropy - self.target_entropy)
        return old._replace(log_temperature=log_temperature, temperature_optimiser=optimiser)

    def act(self, policy: Policy, carry: None, observation: Observation, key: Array, *, explore: bool) -> Decision:
        observation = policy.scaler.observation(observation)
        if explore:
            return targets.with_strays(self, policy, self.sample(policy.actor, observation, key)[0], key), None
        mean, _ = jnp.split((policy.average or policy.actor)(observation), 2, axis=-1)
        return jnp.tanh(mean), None

    def shaped(self, reward: Array) -> Array:
        return (reward + self.reward_offset) * self.reward_scale

    def observe(self, state: State, steps: Steps) -> State:
        steps = steps._replace(reward=self.shaped(steps.reward))
        return State(state.policy.shown(steps), state.learner, state.memory.add(steps))

    def replayed(self, replay: memory.Replay, policy: Policy, key: Array) -> memory.Batch:
        goals, cost = policy.scaler.goals, policy.penalty if policy.limits else None
        slots = memory.drawn(replay, key, self.batch_size, goals if self.hindsight else None)
        longest, span = targets.span(self, policy, replay, slots)
        batch = replay.read(slots, self.gamma, longest, span=span, cost=cost)
        relabelling = replay, slots, key, goals, self.hindsight, self.gamma
        return memory.with_hindsight(batch, *relabelling, cost=cost, reward_scale=self.reward_scale)

    def resolve(self, spec: Spec) -> Self:
        require(spec, "continuous")
        # A plant with setpoints or limits is not to be driven to extremes, and one with a goal has hindsight.
        free = self.auto_scale and not (spec.images or spec.setpoints or spec.limits or spec.goal)
        usual: dict[str, object] = dict(novelty=3.0 * free, sparse_targets=free)
        usual |= {} if free else dict(optimism=0, stray=0.0)
        usual |= dict(n_step_if_steady=self.n_step_if_terminal is None, n_step_if_terminal=True)
        usual |= dict(critic_decay=default_decay(spec), spared_decay=0.025, horizon_share=horizon.SHARE)
        sized = filled(self, spec, **usual)
        if sized.target_entropy is not None:
            return sized
        per_action = -1 if sized.entropy_per_action is None else sized.entropy_per_action  # a subclass's own table
        return replace(sized, target_entropy=per_action * spec.action_size)

    def plan(self, spec: Spec) -> Plan:
        phase = Phase(self.update, self.updates_per_step, self.warmup)
        return Plan((phase,), self.train_every, self.warmup, warmup_episodes=self.warmup_episodes, off_policy=True)

    def init(self, spec: Spec, key: Array) -> State:
        actor, critics = actor_critic.networks(self, spec, key, 2 * spec.action_size)
        actor_optimiser, critic_optimiser = actor_critic.optimisers(self, actor, critics)
        log_temperature = jnp.float32(math.log(self.temperature))
        temperature_rate = self.learning_rate if (own := self.temperature_learning_rate) is None else own
        learner = Learner(
            critics=critics,
            target_critics=critics,
            log_temperature=log_temperature,
            actor_optimiser=actor_optimiser,
            critic_optimiser=critic_optimiser,
            temperature_optimiser=nets.Adam.of(log_temperature, temperature_rate),
        )
        scaler = nets.Scaler.of(spec, self.auto_scale, self.gamma, by_return=False, damp_idle=self.damp_idle)
        policy = Policy(scaler, actor, actor if self.averaging > 1 else None, nets.Limits.of(spec, self.warmup))
        policy = horizon.watching(self, policy, spec, needed=bool(self.novelty or self.sparse_targets))
        return State(policy, learner, memory.Replay.empty(spec, self.replay_size, self.train_every))


class Policy(NamedTuple):
    scaler: nets.Scaler
    actor: nets.Network
    average: nets.Network | None  # acts when not exploring
    limits: nets.Limits | None = None
    sparsity: nets.Sparsity | None = None
    time_limit: nets.TimeLimit | None = None

    def shown(self, steps: Steps) -> Policy:
        """With these steps in its statistics."""
        limits = self.limits and self.limits.update(steps.next_observation.vector)
        return horizon.shown(self._replace(scaler=self.scaler.update(steps), limits=limits), steps)

    def penalty(self, next_vector: Array) -> Array:
        """For coming near the limits, in raw reward."""
        return self.scaler.rewards.unit * self.limits.penalty(next_vector) if self.limits else 0


class Learner(NamedTuple):
    critics: nets.Critics
    target_critics: nets.Critics
    log_temperature: Array
    actor_optimiser: nets.Adam
    critic_optimiser: nets.Adam
    temperature_optimiser: nets.Adam

    @property
    def temperature(self) -> Array:
        return jnp.exp(self.log_temperature)

"""Twin Delayed DDPG (Fujimoto et al. 2018): a deterministic actor, guarded against its critic's optimism.

critics  minimise (Q(s, a) - y)^2,  y = r + gamma min Q'(s', a'),  a' = pi'(s') + clipped noise
actor    maximises Q1(s, pi(s)), once in `delay` updates of the critics
targets  Q' <- (1 - tau) Q' + tau Q and likewise pi', when the actor moves

Short episodes lower gamma, and `predict` uses the actor's moving average. On larger tasks the critics also predict the
step, and r sums a few rewards where they are steady. Recipes do none of this.
`fit` adds a pull towards the stored actions, which makes it TD3+BC: see td3_bc.py.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, NamedTuple, Self

from quickstudy import settings as s
from quickstudy.algorithms import actor_critic, horizon, td3_bc
from quickstudy.algorithms.parts import jax, jnp, maths, memory, nets
from quickstudy.algorithms.sizing import SPARED_FEATURES, default_decay, filled, require
from quickstudy.algorithms.tables import tables
from quickstudy.core import Array, Decision, Metrics, Observation, Phase, Plan, Spec, State, Steps
from quickstudy.settings import BY_TASK, doc, settings

BENT_BY = actor_critic.BENT_BY | {"n_step": dict(n_step_if_steady=False)}


def smoothed(action: Array, noise: Array, clip: float) -> Array:
    """Target policy smoothing: the noise is clipped, and the action stays within its bounds."""
    return jnp.clip(action + jnp.clip(noise, -clip, clip), -1, 1)


def clipped_double_q_target(reward: Array, discount: Array, next_twins: Array) -> Array:
    """The critics' target y. The discount is gamma, or zero where the episode terminated."""
    return reward + discount * next_twins.min(axis=0)


@settings
class TD3:
    """Twin Delayed DDPG, for continuous actions."""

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
    warmup: s.Warmup = s.UsualCount(200)
    warmup_episodes: s.WarmupEpisodes = BY_TASK
    replay_size: s.ReplaySize = BY_TASK
    n_step: s.NStep = s.UsualCount(1)
    n_step_if_steady: s.NStepIfSteady = None
    tau: s.Tau = s.Usual(0.04)
    layer_norm: s.LayerNorm = True
    auto_scale: s.AutoScale = True
    damp_idle: s.DampIdle = BY_TASK
    action_gain: s.ActionGain = BY_TASK
    prediction_weight: s.PredictionWeight = BY_TASK
    critic_decay: s.CriticDecay = None
    body: s.Body = None
    conv: s.Conv = None
    hindsight: s.Hindsight = BY_TASK
    delay: s.Delay = 2
    averaging: s.Averaging = BY_TASK
    exploration_noise: s.ExplorationNoise = 0.2
    target_noise: s.TargetNoise = 0.2
    target_noise_clip: s.TargetNoiseClip = 0.5
    saturation_penalty: Annotated[s.NonNegative, doc("Keeps the actor out of the flat ends of its tanh.")] = 0.01
    imitation: Annotated[s.NonNegative, doc("Pulls the actor towards stored actions of higher value.")] = 4.0
    leeway: Annotated[s.Positive, doc("How far `fit` may leave the stored actions, in units of their scatter.")] = 1.0
    fit_updates: Annotated[s.Count | None, doc("Of `fit`. None: one a stored step, from 10,000 to 300,000.")] = None

    defaults, recipes = tables("td3")
    bent_by = BENT_BY
    ignores_limits = True

    def critic_target(self, learner: Learner, batch: memory.Batch, key: Array) -> Array:
        noise = self.target_noise * jax.random.normal(key, batch.action.shape)
        next_action = smoothed(jnp.tanh(learner.target_actor(batch.next_observation)), noise, self.target_noise_clip)
        next_twins = learner.target_critics(batch.next_observation, next_action)
        return clipped_double_q_target(batch.reward, batch.discount, next_twins)

    def critic_loss(self, critics: nets.Critics, batch: memory.Batch, target: Array) -> Array:
        q, prediction_error = nets.values_and_error(critics, batch)
        return jnp.mean((q - target) ** 2) + (self.prediction_weight or 0) * prediction_error

    def actor_loss(self, actor: nets.Network, critics: nets.Critics, batch: memory.Batch) -> Array:
        """The paper's is -q alone."""
        raw = actor(batch.observation)
        action = jnp.tanh(raw)
        q = critics(batch.observation, action)[0]
        loss = self.saturation_penalty * jnp.mean(jax.nn.relu(abs(raw) - 2) ** 2) - q.mean()
        if self.imitation:  # a slope sees only what is near, so also lean towards stored actions that are better
            lead = jax.lax.stop_gradient(jax.nn.relu(critics(batch.observation, batch.action).min(axis=0) - q))
            loss += self.imitation * jnp.mean(lead[:, None] * (action - batch.action) ** 2)
        return loss

    def update(self, state: State, key: Array) -> tuple[State, Metrics]:
        policy, learner, replay = state
        batch_key, key = jax.random.split(key)
        batch = self.replayed(replay, policy.scaler, batch_key).scaled(policy.scaler)
        policy, batch = horizon.shortened(self, policy, batch)
        learner, metrics = self.update_critic(learner, batch, key)
        due = learner.critic_optimiser.count % self.delay == 0
        moved = jax.lax.cond(due, lambda: self.update_actor(policy, learner, batch), lambda: (policy, learner))
        return state._replace(policy=moved[0], learner=moved[1]), metrics | horizon.metrics(self, policy)

    def update_critic(self, old: Learner, batch: memory.Batch, key: Array) -> tuple[Learner, Metrics]:
        target = self.critic_target(old, batch, key)
        loss, gradient = jax.value_and_grad(self.critic_loss)(old.critics, batch, target)
        critics, optimiser = old.critic_optimiser.step(old.critics, gradient, self.critic_decay)
        return old._replace(critics=critics, critic_optimiser=optimiser), {"critic_loss": loss, "q": target.mean()}

    def update_actor(self, policy: Policy, old: Learner, batch: memory.Batch) -> tuple[Policy, Learner]:
        """The targets move with it."""

        def loss(actor: nets.Network) -> Array:
            held = old.anchor.loss(actor, old.critics, batch, self.leeway) if old.anchor else 0
            return self.actor_loss(actor, old.critics, batch) + held

        actor, optimiser = old.actor_optimiser.step(policy.actor, jax.grad(loss)(policy.actor))
        return policy.moved(actor, optimiser.count, self.averaging), old._replace(
            actor_optimiser=optimiser,
            target_actor=maths.polyak(old.target_actor, actor, self.tau),
            target_critics=maths.polyak(old.target_critics, old.critics, self.tau),
            anchor=old.anchor and old.anchor.faded(),
        )

    def act(self, policy: Policy, carry: None, observation: Observation, key: Array, *, explore: bool) -> Decision:
        action = jnp.tanh((policy.actor if explore else policy.average)(policy.scaler.observation(observation)))
        if explore:
            action = jnp.clip(action + self.exploration_noise * jax.random.normal(key, action.shape), -1, 1)
        return action, None

    def observe(self, state: State, steps: Steps) -> State:
        policy = state.policy._replace(scaler=state.policy.scaler.update(steps))
        return State(horizon.shown(policy, steps), state.learner, state.memory.add(steps))

    def replayed(self, replay: memory.Replay, scaler: nets.Scaler, key: Array) -> memory.Batch:
        slots = memory.drawn(replay, key, self.batch_size, scaler.goals if self.hindsight else None)
        span = memory.steady_steps(replay, slots, scaler.rewards.terminates) if self.n_step_if_steady else None
        batch = replay.read(slots, self.gamma, self.n_step, span=span)
        return memory.with_hindsight(batch, replay, slots, key, scaler.goals, self.hindsight, self.gamma)

    def resolve(self, spec: Spec) -> Self:
        require(spec, "continuous")
        decay = default_decay(spec, spared=SPARED_FEATURES)
        return filled(self, spec, n_step_if_steady=True, critic_decay=decay, horizon_share=horizon.SHARE)

    def plan(self, spec: Spec) -> Plan:
        phase, episodes = Phase(self.update, self.updates_per_step, self.warmup), self.warmup_episodes or 0
        return Plan((phase,), self.train_every, self.warmup, warmup_episodes=episodes, off_policy=True)

    def offline(self, spec: Spec) -> Sequence[td3_bc.Work]:
        return td3_bc.phases(self)

    def appraise(self, spec: Spec, metrics: Mapping[str, float]) -> Iterator[str | Warning]:
        return td3_bc.appraise(metrics)

    def init(self, spec: Spec, key: Array) -> State:
        actor, critics = actor_critic.networks(self, spec, key, spec.action_size)
        actor_optimiser, critic_optimiser = actor_critic.optimisers(self, actor, critics)
        learner = Learner(
            critics=critics,
            target_critics=critics,
            target_actor=actor,
            actor_optimiser=actor_optimiser,
            critic_optimiser=critic_optimiser,
            anchor=td3_bc.Anchor.slack(spec),
        )
        scaler = nets.Scaler.of(spec, self.auto_scale, self.gamma, by_return=False, damp_idle=self.damp_idle)
        to_average = jax.tree.map(jnp.zeros_like, actor) if (self.averaging or 1) > 1 else None
        policy = horizon.watching(self, Policy(scaler, actor, to_average), spec)
        return State(policy, learner, memory.Replay.empty(spec, self.replay_size, self.train_every))


class Policy(NamedTuple):
    scaler: nets.Scaler
    actor: nets.Network
    to_average: nets.Network | None = None  # a difference, so that it stays zero if a subclass's update leaves it out
    sparsity: nets.Sparsity | None = None
    time_limit: nets.TimeLimit | None = None

    @property
    def average(self) -> nets.Network:
        """The actor's moving average, which acts when not exploring."""
        return jax.tree.map(jnp.add, self.actor, self.to_average) if self.to_average else self.actor

    def moved(self, actor: nets.Network, count: Array, span: int) -> Policy:
        """With the actor's `count`-th step."""
        if not self.to_average:
            return self._replace(actor=actor)
        average = maths.averaged(self.average, actor, count, span)
        return self._replace(actor=actor, to_average=jax.tree.map(jnp.subtract, average, actor))

    def settled(self, actor: nets.Network) -> Policy:
        """With an actor that is its own average."""
        return self._replace(actor=actor, to_average=jax.tree.map(jnp.zeros_like, self.to_average))


class Learner(NamedTuple):
    critics: nets.Critics
    target_critics: nets.Critics
    target_actor: nets.Network
    actor_optimiser: nets.Adam
    critic_optimiser: nets.Adam
    anchor: td3_bc.Anchor | None = None

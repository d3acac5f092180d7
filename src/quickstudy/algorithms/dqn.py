"""Deep Q-learning (Mnih et al. 2015), with each of Rainbow's six additions (Hessel et al. 2018) as a switch.

    Q       minimises huber(y - Q(s, a)),  y = r + gamma Q'(s', a')
    a'      is argmax Q'(s', .) among the legal actions, or with `double` argmax Q(s', .)
    target  Q' <- (1 - tau) Q' + tau Q, once in `target_every` updates

With `distributional`, Q is the mean of a distribution over atoms, and the loss is its divergence from y's.
By default, short episodes lower gamma, and r sums a few rewards only where they come late. Recipes do neither.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, NamedTuple, Self

from msgspec import Meta

from quickstudy import settings as s
from quickstudy.algorithms import horizon
from quickstudy.algorithms.parts import jax, jnp, maths, memory, nets, optax
from quickstudy.algorithms.sizing import filled, require
from quickstudy.algorithms.tables import tables
from quickstudy.core import Array, Decision, Metrics, Observation, Phase, Plan, Spec, State, Steps
from quickstudy.errors import Error
from quickstudy.settings import BY_TASK, doc, settings

MOST_ACTIONS = 4_096
STEADY_UPDATES = 10_000
LONG_HORIZON = 50  # steps
BENT_BY = horizon.BENT_BY | {"learning_rate": dict(annealing=0), "n_step": dict(n_step_if_steady=False)}


@settings
class DQN:
    """Deep Q-learning with Rainbow's additions, for discrete actions."""

    gamma: s.Gamma = s.Usual(0.99)
    horizon_share: s.HorizonShare = None
    hidden: s.Hidden = BY_TASK
    learning_rate: s.LearningRate = BY_TASK
    annealing: Annotated[
        s.Share, doc(f"After {STEADY_UPDATES:,} updates, it falls with this power of their count. 0 if you set it.")
    ] = BY_TASK
    critic_decay: Annotated[s.NonNegative, doc("AdamW's decay of the weights, against learning by heart.")] = BY_TASK
    batch_size: s.BatchSize = BY_TASK
    updates_per_step: s.UpdatesPerStep = BY_TASK
    train_every: s.TrainEvery = 8
    warmup: s.Warmup = BY_TASK
    replay_size: s.ReplaySize = BY_TASK
    n_step: s.NStep = BY_TASK
    n_step_if_steady: s.NStepIfSteady = None
    tau: s.Tau = BY_TASK
    target_every: Annotated[s.Count, doc("Updates between moves of the target. With tau=1 it is copied.")] = BY_TASK
    layer_norm: s.LayerNorm = True
    auto_scale: s.AutoScale = True
    body: s.Body = None
    conv: s.Conv = None
    hindsight: s.Hindsight = BY_TASK
    double: Annotated[bool, doc("The online network picks the next action, and the target values it.")] = True
    dueling: Annotated[bool, doc("Separate streams for the state's value and the actions' advantages.")] = BY_TASK
    prioritized: s.Prioritized = False
    noisy: Annotated[bool, doc("Explore by learned noise in the weights.")] = False
    distributional: Annotated[bool, doc("Learn the return's distribution over fixed atoms.")] = BY_TASK
    action_gap: Annotated[s.Share, doc("Lowers an action's target by this share of its lag behind the best.")] = BY_TASK
    averaging: s.Averaging = 500
    epsilon: s.Epsilon = 1.0
    final_epsilon: s.FinalEpsilon = BY_TASK
    epsilon_steps: Annotated[s.Count, doc("The time constant of that fall, or its length if linear.")] = BY_TASK
    epsilon_decay: Annotated[Literal["exponential", "linear"], doc("The shape of that fall.")] = "exponential"
    huber_delta: Annotated[s.Positive, doc("The error, in scaled rewards, beyond which the loss is linear.")] = 10.0
    clip_value: Annotated[s.Positive | None, doc("A limit on each entry of the gradient.")] = None
    clip_norm: s.ClipNorm = None
    clip_reward: Annotated[bool, doc("Learn from rewards held to -1..1. Scores stay raw.")] = False
    adam_epsilon: Annotated[s.Positive, doc("Adam's epsilon.")] = 1e-8
    priority_alpha: s.PriorityAlpha = 0.6
    priority_beta: s.PriorityBeta = 0.4
    priority_beta_steps: s.PriorityBetaSteps = 100_000
    sigma: Annotated[s.Positive, doc("The noisy layers' first noise.")] = 0.5
    atoms: Annotated[int, Meta(ge=2, le=1_001), doc("Atoms of the distributional head.")] = 25
    value_limit: Annotated[
        s.Positive | None, doc("Atoms lie evenly within this, in scaled rewards. None: they thin out far from zero.")
    ] = None

    defaults, recipes = tables("dqn")
    bent_by = BENT_BY
    ignores_limits = True

    def losses(self, q: nets.QNetwork, state: State, batch: memory.Batch, key: Array) -> tuple[Array, Array, Array]:
        """For each row: the loss, the error that sets its priority, and Q(s, a)."""
        keys = jax.random.split(key, 3)  # each pass of a noisy network has noise of its own
        next_q = state.learner.target(batch.next_observation, keys[0])
        chooser = state.policy.q(batch.next_observation, keys[1]) if self.double else next_q
        next_q = maths.pick(next_q, maths.greedy(q.mean(chooser), q.legal(batch.next_observation.mask)))

        outputs = q(batch.observation, keys[2])
        taken, reward = maths.pick(outputs, q.index(batch.action)), batch.reward
        if self.action_gap:
            best = q.mean(outputs).max(axis=1, where=q.legal(batch.observation.mask), initial=-jnp.inf)
            reward -= self.action_gap * jax.lax.stop_gradient(jnp.clip(best - q.mean(taken), 0, 1))

        if q.support is None:
            td_error = reward + batch.discount * q.mean(next_q) - q.mean(taken)
            return optax.huber_loss(td_error, delta=self.huber_delta), abs(td_error), q.mean(taken)
        # Each atom moves to r + discount * atom, and shares its mass between the two atoms around it.
        atoms = jnp.array(q.support)
        target = maths.project(reward[:, None] + batch.discount[:, None] * atoms, jax.nn.softmax(next_q), atoms)
        divergence = optax.losses.kl_divergence(jax.nn.log_softmax(taken), target)
        return divergence, abs(divergence), q.mean(taken)

    def update(self, state: State, key: Array) -> tuple[State, Metrics]:
        policy, learner, (replay, priorities) = state
        batch_key, key = jax.random.split(key)
        if priorities:
            beta = maths.ramp(self.priority_beta, 1, policy.steps / self.priority_beta_steps)
            slots, weights = priorities.draw(batch_key, self.batch_size, beta)
        else:
            slots, weights = replay.draw(batch_key, self.batch_size), 1
        span = self.span(policy, replay, slots) if self.n_step_if_steady else None
        batch = replay.read(slots, self.gamma, self.n_step, span=span)
        batch = memory.with_hindsight(batch, replay, slots, batch_key, policy.scaler.goals, self.hindsight, self.gamma)
        policy, batch = horizon.shortened(self, policy, batch.scaled(policy.scaler))

        def loss(q: nets.QNetwork) -> tuple[Array, tuple[Array, Array]]:
            losses, errors, value = self.losses(q, state, batch, key)
            return jnp.mean(weights * losses), (errors, value)

        (mean_loss, (errors, value)), gradient = jax.value_and_grad(loss, has_aux=True)(policy.q)
        q, optimiser = learner.optimiser.step(policy.q, gradient, self.critic_decay)
        due = optimiser.count % self.target_every == 0
        target = jax.lax.cond(due, lambda: maths.polyak(learner.target, q, self.tau), lambda: learner.target)
        if policy.average:
            policy = policy._replace(average=maths.averaged(policy.average, q, optimiser.count, self.averaging))
        if priorities:
            priorities = priorities.set(slots, (errors + 1e-6) ** self.priority_alpha)

        metrics = {"loss": mean_loss, "q": value.mean(), "epsilon": self.epsilon_at(policy.steps)}
        metrics |= horizon.metrics(self, policy) | ({"sigma": q.mean_sigma()} if self.noisy else {})
        return State(policy._replace(q=q), Learner(target, optimiser), Memory(replay, priorities)), metrics

    def span(self, policy: Policy, replay: memory.Replay, slots: Array) -> Array:
        """A reward that keeps changing tells of each action at once. An ending that may lie far ahead does not."""
        distant_ending = policy.scaler.rewards.terminates & (horizon.gamma(self, policy) > 1 - 1 / LONG_HORIZON)
        return jnp.where(distant_ending, self.n_step, memory.unchanged_steps(replay, slots))

    def epsilon_at(self, steps: Array) -> Array:
        age, final = steps / self.epsilon_steps, min(self.epsilon, self.final_epsilon)
        left = jnp.exp(-age) if self.epsilon_decay == "exponential" else jnp.maximum(1 - age, 0)
        return final + (self.epsilon - final) * left

    def act(self, policy: Policy, carry: None, observation: Observation, key: Array, *, explore: bool) -> Decision:
        q = policy.q if explore else policy.average or policy.q
        noise_key, key = jax.random.split(key)
        values = q.mean(q(policy.scaler.observation(observation), noise_key if explore else None))
        legal = q.legal(observation.mask)
        epsilon = self.epsilon_at(policy.steps)
        index = maths.epsilon_greedy(values, epsilon, key, legal) if explore else maths.greedy(values, legal)
        return q.action(index), None

    def observe(self, state: State, steps: Steps) -> State:
        policy, learner, (before, priorities) = state
        if self.clip_reward:
            steps = steps._replace(reward=jnp.clip(steps.reward, -1, 1))
        replay, count = before.add(steps), len(steps.reward)
        policy = horizon.shown(policy._replace(scaler=policy.scaler.update(steps), steps=policy.steps + count), steps)
        return State(policy, learner, Memory(replay, priorities and priorities.follow(before, replay, count)))

    def diagnose(self, metrics: Mapping[str, float]) -> Iterator[str]:
        reach = maths.support(self.atoms, self.value_limit, self.gamma)[-1]
        if self.distributional and abs(metrics.get("q", 0)) > 0.9 * reach:
            yield f"DQN's values are cut off at its outermost atom, {reach:.3g}. Raise value_limit."

    def resolve(self, spec: Spec) -> Self:
        require(spec, "discrete")
        if len(spec.choices) > 1 and math.prod(spec.choices) > MOST_ACTIONS:
            raise Error(f"it values every combination of the action's parts, and there are over {MOST_ACTIONS:,}")
        vector = not (spec.images or spec.game_length)
        return filled(self, spec, horizon_share=horizon.SHARE * vector, n_step_if_steady=vector)

    def plan(self, spec: Spec) -> Plan:
        phase = Phase(self.update, self.updates_per_step, self.warmup)
        return Plan((phase,), self.train_every, self.warmup, off_policy=True)

    def init(self, spec: Spec, key: Array) -> State:
        body_key, key = jax.random.split(key)
        q = nets.QNetwork(
            nets.Body(spec, body_key, self.body, self.conv),
            self.hidden,
            spec.choices,
            key,
            dueling=self.dueling,
            sigma=self.sigma if self.noisy else None,
            support=maths.support(self.atoms, self.value_limit, self.gamma) if self.distributional else None,
            layer_norm=self.layer_norm,
        )
        limits = dict(clip_value=self.clip_value, clip_norm=self.clip_norm)
        annealing = dict(annealing=self.annealing, steady_steps=STEADY_UPDATES)
        optimiser = nets.Adam.of(q, self.learning_rate, epsilon=self.adam_epsilon, **limits, **annealing)
        replay = memory.Replay.empty(spec, self.replay_size, self.train_every)
        priorities = memory.Priorities.empty(replay.capacity) if self.prioritized else None
        scaler = nets.Scaler.of(spec, self.auto_scale, self.gamma, by_return=False)
        policy = horizon.watching(self, Policy(scaler, q, q if self.averaging > 1 else None, jnp.int32(0)), spec)
        return State(policy, Learner(q, optimiser), Memory(replay, priorities))


class Policy(NamedTuple):
    scaler: nets.Scaler
    q: nets.QNetwork
    average: nets.QNetwork | None  # acts when not exploring
    steps: Array
    sparsity: nets.Sparsity | None = None
    time_limit: nets.TimeLimit | None = None


class Learner(NamedTuple):
    target: nets.QNetwork
    optimiser: nets.Adam


class Memory(NamedTuple):
    replay: memory.Replay
    priorities: memory.Priorities | None

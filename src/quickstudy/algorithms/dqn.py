"""Deep Q-learning (Mnih et al. 2015), with each of Rainbow's six additions (Hessel et al. 2018) as a switch."""

from __future__ import annotations

import math
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from msgspec import Meta

from quickstudy import settings as s
from quickstudy.algorithms.parts import jax, jnp, maths, memory, nets, optax
from quickstudy.algorithms.sizing import filled, require
from quickstudy.core import Array, Decision, Metrics, Observation, Phase, Plan, Spec, State, Steps
from quickstudy.errors import Error
from quickstudy.settings import BY_SIGHT, doc, settings

MOST_ACTIONS = 4_096


class Policy(NamedTuple):
    scaler: nets.Scaler
    q: nets.QNetwork
    average: nets.QNetwork | None  # acts when not exploring
    steps: Array


class Learner(NamedTuple):
    target: nets.QNetwork
    optimiser: nets.Adam


class Memory(NamedTuple):
    replay: memory.Replay
    priorities: memory.Priorities | None


@settings
class DQN:
    """Deep Q-learning with Rainbow's additions, for discrete actions."""

    gamma: s.Gamma = 0.99
    hidden: s.Hidden = BY_SIGHT
    learning_rate: s.LearningRate = BY_SIGHT
    batch_size: s.BatchSize = BY_SIGHT
    updates_per_step: s.UpdatesPerStep = BY_SIGHT
    train_every: s.TrainEvery = 8
    warmup: s.Warmup = BY_SIGHT
    replay_size: s.ReplaySize = BY_SIGHT
    n_step: s.NStep = BY_SIGHT
    tau: s.Tau = BY_SIGHT
    target_every: Annotated[s.Count, doc("Updates between moves of the target. With tau=1 it is copied.")] = BY_SIGHT
    layer_norm: s.LayerNorm = True
    auto_scale: s.AutoScale = True
    body: s.Body = None
    conv: s.Conv = None
    double: Annotated[bool, doc("The online network picks the next action, and the target values it.")] = True
    dueling: Annotated[bool, doc("Separate streams for the state's value and the actions' advantages.")] = BY_SIGHT
    prioritized: s.Prioritized = False
    noisy: Annotated[bool, doc("Explore by learned noise in the weights.")] = False
    distributional: Annotated[bool, doc("Learn the return's distribution over fixed atoms.")] = BY_SIGHT
    action_gap: Annotated[s.Share, doc("Lowers an action's target by this share of its lag behind the best.")] = (
        BY_SIGHT
    )
    averaging: s.Averaging = 500
    epsilon: s.Epsilon = 1.0
    final_epsilon: s.FinalEpsilon = BY_SIGHT
    epsilon_steps: Annotated[s.Count, doc("The time constant of that fall, or its length if linear.")] = BY_SIGHT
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

    defaults: ClassVar[s.Tables] = {
        "vector": dict(
            hidden=(64, 64), learning_rate=2e-3, batch_size=64, updates_per_step=1, warmup=500, n_step=3, tau=0.05,
            target_every=1, dueling=True, distributional=True, action_gap=0, final_epsilon=0.02, epsilon_steps=2_000,
        ),
        "board": dict(
            hidden=(128,), learning_rate=5e-4, batch_size=32, updates_per_step=0.25, warmup=2_000, n_step=3, tau=1,
            target_every=100, dueling=False, distributional=False, action_gap=0.7, final_epsilon=0.05,
            epsilon_steps=10_000, replay_size=100_000,
        ),
        "screen": dict(
            hidden=(256,), learning_rate=2e-4, batch_size=32, updates_per_step=0.25, warmup=5_000, n_step=5, tau=1,
            target_every=250, dueling=True, distributional=False, action_gap=0, final_epsilon=0.01,
            epsilon_steps=20_000,
        ),
    }  # fmt: skip
    _published: ClassVar[dict[str, Any]] = dict(
        gamma=0.99, hidden=(512,), batch_size=32, n_step=3, tau=1, layer_norm=False, auto_scale=False, double=True,
        dueling=True, action_gap=0, averaging=1, huber_delta=1, sigma=0.5, priority_beta=0.4, atoms=51,
    )  # fmt: skip
    recipes: ClassVar[s.Tables] = {
        "textbook": dict(
            _published, learning_rate=1e-4, updates_per_step=1, train_every=1, warmup=10_000, replay_size=100_000,
            target_every=1_000, epsilon=1, final_epsilon=0.01, epsilon_steps=30_000, epsilon_decay="exponential",
            distributional=False, clip_value=1, priority_alpha=0.6, priority_beta_steps=100_000,
        ),
        "paper": dict(
            _published, learning_rate=6.25e-5, adam_epsilon=1.5e-4, updates_per_step=0.25, train_every=4,
            warmup=20_000, replay_size=1_000_000, target_every=2_000, epsilon=0, clip_norm=10, clip_reward=True,
            prioritized=True, priority_alpha=0.5, priority_beta_steps=50_000_000, noisy=True, distributional=True,
            value_limit=10,
        ),
    }  # fmt: skip

    def resolve(self, spec: Spec) -> Self:
        require(spec, "discrete")
        if len(spec.choices) > 1 and math.prod(spec.choices) > MOST_ACTIONS:
            raise Error(f"it values every combination of the action's parts, and there are over {MOST_ACTIONS:,}")
        return filled(self, spec)

    def plan(self, spec: Spec) -> Plan:
        return Plan((Phase(self.update, self.updates_per_step, self.warmup),), self.train_every, self.warmup)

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
        optimiser = nets.Adam.of(q, self.learning_rate, epsilon=self.adam_epsilon, **limits)
        replay = memory.Replay.empty(spec, self.replay_size, self.train_every)
        priorities = memory.Priorities.empty(replay.capacity) if self.prioritized else None
        policy = Policy(nets.Scaler.of(spec, self.auto_scale), q, q if self.averaging > 1 else None, jnp.int32(0))
        return State(policy, Learner(q, optimiser), Memory(replay, priorities))

    def epsilon_at(self, steps: Array) -> Array:
        age, final = steps / self.epsilon_steps, min(self.epsilon, self.final_epsilon)
        left = jnp.exp(-age) if self.epsilon_decay == "exponential" else jnp.maximum(1 - age, 0)
        return final + (self.epsilon - final) * left

    def act(self, policy: Policy, carry: Any, observation: Observation, key: Array, *, explore: bool) -> Decision:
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
        policy = policy._replace(scaler=policy.scaler.update(steps), steps=policy.steps + count)
        return State(policy, learner, Memory(replay, priorities and priorities.follow(before, replay, count)))

    def losses(self, q: nets.QNetwork, state: State, batch: memory.Batch, key: Array) -> tuple[Array, Array, Array]:
        """For each row: the loss, how surprising the row was, and Q(s, a)."""
        keys, rows = jax.random.split(key, 3), jnp.arange(len(batch.reward))  # each pass has noise of its own

        # a' = argmax Q(s', .) among the legal actions, valued by the target network
        ahead = state.learner.target(batch.next_observation, keys[0])
        chooser = state.policy.q(batch.next_observation, keys[1]) if self.double else ahead
        ahead = ahead[rows, maths.greedy(q.mean(chooser), q.legal(batch.next_observation.mask))]
        outputs = q(batch.observation, keys[2])
        here, reward = outputs[rows, q.index(batch.action)], batch.reward
        if self.action_gap:
            best = q.mean(outputs).max(axis=1, where=q.legal(batch.observation.mask), initial=-jnp.inf)
            reward -= self.action_gap * jax.lax.stop_gradient(jnp.clip(best - q.mean(here), 0, 1))

        if q.support is None:
            error = reward + batch.discount * q.mean(ahead) - q.mean(here)
            return optax.huber_loss(error, delta=self.huber_delta), abs(error), q.mean(here)
        # Each atom moves to r + discount * atom, and shares its mass between the two atoms around it.
        atoms = jnp.array(q.support)
        target = maths.project(reward[:, None] + batch.discount[:, None] * atoms, jax.nn.softmax(ahead), atoms)
        divergence = optax.losses.kl_divergence(jax.nn.log_softmax(here), target)
        return divergence, abs(divergence), q.mean(here)

    def update(self, state: State, key: Array) -> tuple[State, Metrics]:
        policy, learner, (replay, priorities) = state
        batch_key, key = jax.random.split(key)
        if priorities:
            beta = maths.ramp(self.priority_beta, 1, policy.steps / self.priority_beta_steps)
            slots, weights = priorities.draw(batch_key, self.batch_size, beta)
        else:
            slots, weights = replay.draw(batch_key, self.batch_size), 1
        batch = replay.read(slots, self.gamma, self.n_step).scaled(policy.scaler)

        def loss(q: nets.QNetwork) -> tuple[Array, tuple[Array, Array]]:
            losses, surprise, value = self.losses(q, state, batch, key)
            return jnp.mean(weights * losses), (surprise, value)

        (mean_loss, (surprise, value)), gradient = jax.value_and_grad(loss, has_aux=True)(policy.q)
        q, optimiser = learner.optimiser.step(policy.q, gradient)
        due = optimiser.count % self.target_every == 0
        target = jax.lax.cond(due, lambda: maths.polyak(learner.target, q, self.tau), lambda: learner.target)
        if policy.average:
            policy = policy._replace(average=maths.averaged(policy.average, q, optimiser.count, self.averaging))
        if priorities:
            priorities = priorities.set(slots, (surprise + 1e-6) ** self.priority_alpha)

        metrics = {"loss": mean_loss, "q": value.mean(), "epsilon": self.epsilon_at(policy.steps)}
        metrics |= {"sigma": q.mean_sigma()} if self.noisy else {}
        return State(policy._replace(q=q), Learner(target, optimiser), Memory(replay, priorities)), metrics

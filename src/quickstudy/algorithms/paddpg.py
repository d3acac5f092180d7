"""DDPG for parameterised actions (Hausknecht and Stone 2016), with TD3's and MP-DQN's remedies as settings.

An action is a discrete choice together with continuous parameters. The paper's actor emits a score for each choice
and all parameters, and the top score is played. With `multi_pass` (Bester et al. 2019) it emits parameters for each
choice instead, the critic values each choice with only its own, and the best is played.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from msgspec import Meta

from quickstudy import settings as s
from quickstudy.algorithms import pairing
from quickstudy.algorithms.parts import jax, jnp, maths, memory, nets
from quickstudy.algorithms.sizing import filled, require
from quickstudy.core import Array, Decision, Metrics, Observation, Phase, Plan, Spec, State, Steps
from quickstudy.errors import Error
from quickstudy.settings import BY_SIGHT, doc, settings

MOST_MOVES = 32  # each costs a pass of the critic


class Policy(NamedTuple):
    scaler: nets.Scaler
    actor: nets.HybridActor
    critics: nets.Critics
    steps: Array


class Learner(NamedTuple):
    target_actor: nets.HybridActor
    target_critics: nets.Critics
    actor_optimiser: nets.Adam
    critic_optimiser: nets.Adam


class Memory(NamedTuple):
    replay: memory.Replay
    returns: memory.Returns | None


@settings
class PADDPG:
    """DDPG for hybrid actions: a choice, and its parameters."""

    gamma: s.Gamma = 0.99
    hidden: s.Hidden = BY_SIGHT
    critic_hidden: s.CriticHidden = None
    learning_rate: s.LearningRate = BY_SIGHT
    critic_learning_rate: s.CriticLearningRate = None
    batch_size: s.BatchSize = BY_SIGHT
    updates_per_step: s.UpdatesPerStep = BY_SIGHT
    train_every: s.TrainEvery = 10
    warmup: s.Warmup = 500
    replay_size: s.ReplaySize = BY_SIGHT
    n_step: s.NStep = 1
    tau: s.Tau = 0.02
    layer_norm: s.LayerNorm = True
    auto_scale: s.AutoScale = True
    body: s.Body = None
    conv: s.Conv = None
    clip_norm: s.ClipNorm = None
    used_by: Annotated[
        tuple[Annotated[int, Meta(ge=-1)], ...] | None,
        doc("For each group of parameters, the choice that uses it, or -1 for all. None: read from the space."),
    ] = None
    multi_pass: Annotated[
        bool | None, doc(f"Value each choice with only its own parameters. None: if there are at most {MOST_MOVES}.")
    ] = None
    twin: Annotated[bool, doc("The target takes the lower of two critics.")] = True
    delay: s.Delay = 2
    target_noise: s.TargetNoise = 0.05
    target_noise_clip: s.TargetNoiseClip = 0.5
    exploration_noise: s.ExplorationNoise = 0.1
    monte_carlo: Annotated[s.Share, doc("The share of the episode's own return in the critic's target.")] = 0.0
    epsilon: s.Epsilon = 1.0
    final_epsilon: s.FinalEpsilon = 0.05
    epsilon_steps: Annotated[s.Count, doc("The length of that fall, which is linear.")] = 5_000
    leak: Annotated[s.Share, doc("The slope of the hidden layers' ReLU below zero.")] = 0.0
    weight_deviation: Annotated[s.Positive | None, doc("Of the first weights. None: by each layer's inputs.")] = None

    defaults: ClassVar[s.Tables] = {
        "vector": dict(hidden=(64, 64), learning_rate=1e-3, batch_size=64, updates_per_step=1),
        "board": dict(hidden=(64, 64), learning_rate=1e-3, batch_size=32, updates_per_step=0.5),
        "screen": dict(hidden=(128, 128), learning_rate=3e-4, batch_size=32, updates_per_step=0.25),
    }
    _published: ClassVar[dict[str, Any]] = dict(
        gamma=0.99, hidden=(1024, 512, 256, 128), leak=0.01, weight_deviation=0.01, learning_rate=1e-3, tau=1e-4,
        clip_norm=10, replay_size=500_000, warmup=1_000, updates_per_step=0.1, train_every=10, n_step=1, epsilon=1,
        final_epsilon=0.1, epsilon_steps=100_000, layer_norm=False, auto_scale=False, multi_pass=False, twin=False,
        delay=1, target_noise=0, exploration_noise=0,
    )  # fmt: skip
    recipes: ClassVar[s.Tables] = {
        "textbook": dict(_published, batch_size=64, monte_carlo=0.2),
        "paper": dict(_published, batch_size=32, monte_carlo=0),
    }

    def resolve(self, spec: Spec) -> Self:
        require(spec, "hybrid")
        few = math.prod(spec.choices) <= MOST_MOVES
        if self.multi_pass and not few:
            raise Error(f"multi_pass values every combination of the discrete parts, and there are over {MOST_MOVES}")
        return filled(replace(self, used_by=pairing.pairing(spec, self.used_by)), spec, multi_pass=few)

    def readings(self, spec: Spec) -> Iterator[str]:
        return pairing.readings(spec, self.used_by or ())

    def plan(self, spec: Spec) -> Plan:
        return Plan((Phase(self.update, self.updates_per_step, self.warmup),), self.train_every, self.warmup)

    def init(self, spec: Spec, key: Array) -> State:
        keys = jax.random.split(key, 4)
        actor_body, critic_body = (nets.Body(spec, key, self.body, self.conv) for key in keys[:2])
        options = nets.layer_options(self.leak, self.weight_deviation)
        hybrid = maths.Hybrid.of(spec, self.used_by or ())
        actor = nets.HybridActor(actor_body, self.hidden, hybrid, bool(self.multi_pass), keys[2], **options)
        options |= dict(count=1 + self.twin, layer_norm=self.layer_norm)
        critics = nets.Critics(critic_body, self.critic_hidden or self.hidden, spec.action_size, keys[3], **options)
        adam = partial(nets.Adam.of, clip_norm=self.clip_norm)
        optimisers = adam(actor, self.learning_rate), adam(critics, self.critic_learning_rate or self.learning_rate)
        replay = memory.Replay.empty(spec, self.replay_size, self.train_every)
        returns = memory.Returns.empty(replay.capacity) if self.monte_carlo else None
        policy = Policy(nets.Scaler.of(spec, self.auto_scale), actor, critics, jnp.int32(0))
        return State(policy, Learner(actor, critics, *optimisers), Memory(replay, returns))

    def epsilon_at(self, steps: Array) -> Array:
        final = min(self.epsilon, self.final_epsilon)
        return final + (self.epsilon - final) * jnp.maximum(1 - steps / self.epsilon_steps, 0)

    def act(self, policy: Policy, carry: Any, observation: Observation, key: Array, *, explore: bool) -> Decision:
        observation, hybrid = policy.scaler.observation(observation), policy.actor.hybrid
        candidates = hybrid.perturbed(policy.actor(observation), 0)
        action = candidates[0]
        if self.multi_pass:
            values = policy.critics(observation, candidates).mean(axis=0)
            action = maths.pick(candidates.swapaxes(0, 1), maths.greedy(values.T, policy.actor.legal(observation).T))
        if explore:
            keys = jax.random.split(key, 3)
            action = hybrid.perturbed(action, self.exploration_noise * jax.random.normal(keys[0], action.shape))
            at_random = jax.random.uniform(keys[1], (len(action), 1)) < self.epsilon_at(policy.steps)
            action = jnp.where(at_random, jax.random.uniform(keys[2], action.shape, minval=-1), action)
        return hybrid.masked(action, observation.mask), None

    def observe(self, state: State, steps: Steps) -> State:
        policy, learner, (replay, returns) = state
        policy = policy._replace(scaler=policy.scaler.update(steps), steps=policy.steps + len(steps.reward))
        replay = replay.add(steps)
        return State(policy, learner, Memory(replay, returns and returns.follow(replay, steps, self.gamma)))

    def target(self, learner: Learner, batch: memory.Batch, key: Array) -> Array:
        """r + discount * Q'(s', pi'(s')), where pi' plays the best of its legal candidates."""
        after, actor = batch.next_observation, learner.target_actor
        candidates = jnp.clip(actor(after), -1, 1)
        noise = self.target_noise * jax.random.normal(key, candidates.shape)
        noise = jnp.clip(noise, -self.target_noise_clip, self.target_noise_clip)
        values = learner.target_critics(after, actor.hybrid.perturbed(candidates, noise))
        return batch.reward + batch.discount * values.min(axis=0).max(
            axis=0, where=actor.legal(after), initial=-jnp.inf
        )

    def update(self, state: State, key: Array) -> tuple[State, Metrics]:
        policy, old, (replay, returns) = state
        keys = jax.random.split(key, 3)
        slots = replay.draw(keys[0], self.batch_size)
        batch = replay.read(slots, self.gamma, self.n_step).scaled(policy.scaler)

        # y = (1 - share) * (r + discount * Q') + share * the episode's return
        target = self.target(old, batch, keys[1])
        if returns:
            whole = self.target(old, returns.read(replay, slots).scaled(policy.scaler), keys[2])
            target += self.monte_carlo * (whole - target)
        taken = policy.actor.hybrid.as_played(batch.action) if self.multi_pass else jnp.clip(batch.action, -1, 1)

        def critic_loss(critics: nets.Critics) -> tuple[Array, Array]:
            q = critics(batch.observation, taken)
            return jnp.mean((q - target) ** 2), q.mean()

        (critic_error, q), gradient = jax.value_and_grad(critic_loss, has_aux=True)(policy.critics)
        critics, critic_optimiser = old.critic_optimiser.step(policy.critics, gradient)
        learner = old._replace(critic_optimiser=critic_optimiser)

        # The actor's outputs are not squashed. It is the inverted gradient that keeps them within their bounds.
        def improve_actor() -> tuple[nets.HybridActor, Learner]:
            candidates, backwards = jax.vjp(lambda actor: actor(batch.observation), policy.actor)
            slope = jax.grad(lambda action: critics(batch.observation, action)[0].mean())(candidates)
            actor, optimiser = old.actor_optimiser.step(policy.actor, *backwards(-maths.inverted(slope, candidates)))
            return actor, learner._replace(
                actor_optimiser=optimiser,
                target_actor=maths.polyak(old.target_actor, actor, self.tau),
                target_critics=maths.polyak(old.target_critics, critics, self.tau),
            )

        due = critic_optimiser.count % self.delay == 0
        actor, learner = jax.lax.cond(due, improve_actor, lambda: (policy.actor, learner))
        metrics = {
            "critic_loss": critic_error,
            "q": q,
            "target": target.mean(),
            "epsilon": self.epsilon_at(policy.steps),
        }
        return State(policy._replace(actor=actor, critics=critics), learner, state.memory), metrics

"""Twin Delayed DDPG (Fujimoto et al. 2018): a deterministic actor, guarded against its critic's optimism."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, NamedTuple, Self

from quickstudy import settings as s
from quickstudy.algorithms.parts import jax, jnp, maths, memory, nets
from quickstudy.algorithms.sizing import filled, require
from quickstudy.core import Array, Decision, Metrics, Observation, Phase, Plan, Spec, State, Steps
from quickstudy.settings import BY_SIGHT, doc, settings


class Policy(NamedTuple):
    scaler: nets.Scaler
    actor: nets.Network


class Learner(NamedTuple):
    critics: nets.Critics
    target_critics: nets.Critics
    target_actor: nets.Network
    actor_optimiser: nets.Adam
    critic_optimiser: nets.Adam


@settings
class TD3:
    """Twin Delayed DDPG, for continuous actions."""

    gamma: s.Gamma = 0.99
    hidden: s.Hidden = BY_SIGHT
    critic_hidden: s.CriticHidden = None
    learning_rate: s.LearningRate = BY_SIGHT
    critic_learning_rate: s.CriticLearningRate = None
    batch_size: s.BatchSize = BY_SIGHT
    updates_per_step: s.UpdatesPerStep = BY_SIGHT
    train_every: s.TrainEvery = 5
    warmup: s.Warmup = 200
    replay_size: s.ReplaySize = BY_SIGHT
    n_step: s.NStep = 1
    tau: s.Tau = 0.04
    layer_norm: s.LayerNorm = True
    auto_scale: s.AutoScale = True
    body: s.Body = None
    conv: s.Conv = None
    delay: s.Delay = 2
    exploration_noise: s.ExplorationNoise = 0.2
    target_noise: s.TargetNoise = 0.2
    target_noise_clip: s.TargetNoiseClip = 0.5
    saturation_penalty: Annotated[s.NonNegative, doc("Keeps the actor out of the flat ends of its tanh.")] = 0.01
    imitation: Annotated[s.NonNegative, doc("Pulls the actor towards stored actions of higher value.")] = 4.0

    defaults: ClassVar[s.Tables] = {
        "vector": dict(hidden=(64, 64), learning_rate=3e-3, batch_size=64, updates_per_step=4),
        "board": dict(hidden=(64, 64), learning_rate=1e-3, batch_size=32, updates_per_step=1),
        "screen": dict(hidden=(128, 128), learning_rate=3e-4, batch_size=32, updates_per_step=0.5),
    }
    _published: ClassVar[dict[str, Any]] = dict(
        gamma=0.99, hidden=(256, 256), updates_per_step=1, train_every=1, replay_size=1_000_000, n_step=1, tau=0.005,
        layer_norm=False, auto_scale=False, delay=2, exploration_noise=0.1, target_noise=0.2, target_noise_clip=0.5,
        saturation_penalty=0, imitation=0,
    )  # fmt: skip
    recipes: ClassVar[s.Tables] = {
        "textbook": dict(_published, learning_rate=1e-3, batch_size=100, warmup=1_000),
        "paper": dict(_published, learning_rate=3e-4, batch_size=256, warmup=25_000),
    }

    def resolve(self, spec: Spec) -> Self:
        require(spec, "continuous")
        return filled(self, spec)

    def plan(self, spec: Spec) -> Plan:
        return Plan((Phase(self.update, self.updates_per_step, self.warmup),), self.train_every, self.warmup)

    def init(self, spec: Spec, key: Array) -> State:
        keys = jax.random.split(key, 4)
        actor_body, critic_body = (nets.Body(spec, key, self.body, self.conv) for key in keys[:2])
        actor = nets.Network(actor_body, self.hidden, spec.action_size, keys[2])
        critic_hidden = self.critic_hidden or self.hidden
        critics = nets.Critics(critic_body, critic_hidden, spec.action_size, keys[3], layer_norm=self.layer_norm)
        learner = Learner(
            critics=critics,
            target_critics=critics,
            target_actor=actor,
            actor_optimiser=nets.Adam.of(actor, self.learning_rate),
            critic_optimiser=nets.Adam.of(critics, self.critic_learning_rate or self.learning_rate),
        )
        policy = Policy(nets.Scaler.of(spec, self.auto_scale), actor)
        return State(policy, learner, memory.Replay.empty(spec, self.replay_size, self.train_every))

    def act(self, policy: Policy, carry: Any, observation: Observation, key: Array, *, explore: bool) -> Decision:
        action = jnp.tanh(policy.actor(policy.scaler.observation(observation)))
        if explore:
            action = jnp.clip(action + self.exploration_noise * jax.random.normal(key, action.shape), -1, 1)
        return action, None

    def observe(self, state: State, steps: Steps) -> State:
        policy = state.policy._replace(scaler=state.policy.scaler.update(steps))
        return State(policy, state.learner, state.memory.add(steps))

    def update(self, state: State, key: Array) -> tuple[State, Metrics]:
        policy, old, replay = state
        batch_key, noise_key = jax.random.split(key)
        batch = replay.sample(batch_key, self.batch_size, self.gamma, self.n_step).scaled(policy.scaler)

        # y = r + discount * min Q'(s', pi'(s') + clipped noise)
        noise = self.target_noise * jax.random.normal(noise_key, batch.action.shape)
        noise = jnp.clip(noise, -self.target_noise_clip, self.target_noise_clip)
        next_action = jnp.clip(jnp.tanh(old.target_actor(batch.next_observation)) + noise, -1, 1)
        target = batch.reward + batch.discount * old.target_critics(batch.next_observation, next_action).min(axis=0)

        def critic_loss(critics: nets.Critics) -> Array:
            return jnp.mean((critics(batch.observation, batch.action) - target) ** 2)

        critic_error, gradient = jax.value_and_grad(critic_loss)(old.critics)
        critics, critic_optimiser = old.critic_optimiser.step(old.critics, gradient)
        learner = old._replace(critics=critics, critic_optimiser=critic_optimiser)

        # The actor climbs the first critic, and the targets follow, once in `delay` updates.
        def actor_loss(actor: nets.Network) -> Array:
            raw = actor(batch.observation)
            action = jnp.tanh(raw)
            q = critics(batch.observation, action)[0]
            loss = self.saturation_penalty * jnp.mean(jax.nn.relu(abs(raw) - 2) ** 2) - q.mean()
            if self.imitation:  # a slope sees only what is near, so also lean towards stored actions that are better
                lead = jax.lax.stop_gradient(jax.nn.relu(critics(batch.observation, batch.action).min(axis=0) - q))
                loss += self.imitation * jnp.mean(lead[:, None] * (action - batch.action) ** 2)
            return loss

        def improve_actor() -> tuple[nets.Network, Learner]:
            actor, optimiser = old.actor_optimiser.step(policy.actor, jax.grad(actor_loss)(policy.actor))
            return actor, learner._replace(
                actor_optimiser=optimiser,
                target_actor=maths.polyak(old.target_actor, actor, self.tau),
                target_critics=maths.polyak(old.target_critics, critics, self.tau),
            )

        due = critic_optimiser.count % self.delay == 0
        actor, learner = jax.lax.cond(due, improve_actor, lambda: (policy.actor, learner))
        return State(policy._replace(actor=actor), learner, replay), {"critic_loss": critic_error, "q": target.mean()}

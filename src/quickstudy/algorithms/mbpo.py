"""Model-Based Policy Optimisation (Janner et al. 2019): SAC, also trained on short rollouts of a learned model.

fit_model  an ensemble of Gaussians p(s' - s, r | s, a), by likelihood on the real steps
imagine    rollouts of a few steps in that model, by the current policy, from near real states. If `corrected`, each
           runs beside the real episode that it left:  s' = model(s, a) + real s' - model(real s, real a)
update     SAC's, on a batch that is `real_share` real and otherwise imagined
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

from msgspec import Meta

from quickstudy import settings as s
from quickstudy.algorithms import sac
from quickstudy.algorithms.parts import jax, jnp, maths, memory, models, nets
from quickstudy.algorithms.sizing import SPARED_FEATURES, default_decay
from quickstudy.algorithms.tables import tables
from quickstudy.core import Array, Metrics, Observation, Phase, Plan, Spec, State, Steps
from quickstudy.errors import Error
from quickstudy.settings import BY_TASK, doc, settings


class Learner(NamedTuple):
    sac: sac.Learner
    model: models.Dynamics
    model_optimiser: nets.Adam
    trust: Array  # from 0 to 1: how much of the imagined share of a batch is used
    steps: Array


class Memory(NamedTuple):
    real: memory.Replay
    imagined: memory.Imagined


class Rolling(NamedTuple):
    """Rollouts under way."""

    imagined: memory.Imagined
    observation: Observation
    alive: Array
    slots: Array  # of the real steps beside them
    beside: Array  # whether the real episode still goes on


@settings
class MBPO(sac.SAC):
    """Model-Based Policy Optimisation, for continuous actions."""

    real_share: Annotated[s.Share, doc("The share of each batch that is real.")] = 0.1
    members: Annotated[int, Meta(ge=1, le=100), doc("Networks in the model's ensemble.")] = 4
    elites: Annotated[s.Count, doc("How many of the best members imagine.")] = 3
    model_hidden: Annotated[s.Widths, doc("Each member's hidden widths.")] = BY_TASK
    model_learning_rate: Annotated[s.Positive, doc("Adam's step size for the model.")] = BY_TASK
    model_weight_decay: Annotated[s.NonNegative, doc("Weight decay for the model.")] = 0.0
    model_beta: Annotated[s.Share, doc("Weighs the likelihood by the variance to this power.")] = 0.5
    model_batch_size: Annotated[s.Count, doc("Rows per member in each step of a fit.")] = BY_TASK
    refit_every: Annotated[s.Count, doc("Steps between fits. New rollouts follow each.")] = BY_TASK
    epoch_batches: Annotated[s.Count | None, doc("Batches in an epoch. None: a pass over the replay.")] = 25
    max_epochs: Annotated[s.Count, doc("The most epochs in a fit.")] = 8
    patience: Annotated[s.Count, doc("Epochs without progress that end a fit.")] = 5
    improvement: Annotated[s.Share, doc("The relative fall in holdout error that counts as progress.")] = 0.05
    holdout_share: Annotated[float, Meta(ge=0.001, le=0.5), doc("The share of rows never trained on.")] = 0.1
    holdout_rows: Annotated[s.Count, doc("The most held-out rows that are scored.")] = 256
    max_model_error: Annotated[
        s.Positive | None, doc("Imagined rows fade out as the state's or the reward's holdout error nears this.")
    ] = 0.5
    terminal_caution: Annotated[s.Positive, doc("Divides `max_model_error` while replay holds a termination.")] = 1.0
    rollouts: Annotated[s.Count, doc("Rollouts started after each fit.")] = BY_TASK
    start_blend: Annotated[s.Share, doc("Moves each start by up to this share of the way to another.")] = BY_TASK
    rollout_length: Annotated[s.Count, doc("Steps in a rollout.")] = BY_TASK
    final_rollout_length: Annotated[s.Count | None, doc("The length to grow to. None: it stays.")] = None
    rollout_growth: Annotated[tuple[s.Natural, s.Natural], doc("The steps between which it grows.")] = (20_000, 100_000)
    corrected: Annotated[bool, doc("A rollout adds what the model misses of the real steps, and no noise.")] = True
    rollouts_kept: Annotated[s.Count, doc("How many fits' rollouts are kept.")] = 1
    reward_fn: Annotated[Any, s.CODE, doc("`(observation, action, next_observation) -> reward`. None: learned.")] = None
    termination_fn: Annotated[Any, s.CODE, doc("Likewise, whether the episode terminates. None: learned.")] = None

    defaults, recipes = tables("mbpo", over="sac")

    def __post_init__(self) -> None:
        if self.elites > self.members:
            raise Error(f"MBPO: elites={self.elites} is more than members={self.members}. Lower elites.")
        if self.rollout_growth[0] >= self.rollout_growth[1]:
            raise Error(f"MBPO: rollout_growth={self.rollout_growth} must be a first step and a later one.")
        if self.replay_size is not None and self.replay_size < self.holdout_period:
            raise Error(f"MBPO: replay_size={self.replay_size} leaves no holdout. Use {self.holdout_period} or more.")

    @property
    def holdout_period(self) -> int:
        return round(1 / self.holdout_share)

    def resolve(self, spec: Spec) -> Self:
        if spec.images:
            raise Error("its model cannot predict images")
        if self.hindsight:
            raise Error("its model cannot learn from hindsight")
        # Only if asked for, since imagined rows span one step.
        novelty, sparse_targets = self.novelty or 0.0, bool(self.sparse_targets)
        decay = default_decay(spec, spared=SPARED_FEATURES) if self.critic_decay is None else self.critic_decay
        resolved = replace(super().resolve(spec), critic_decay=decay, spared_decay=self.spared_decay or 0.0)
        return replace(resolved, novelty=novelty, sparse_targets=sparse_targets)

    def plan(self, spec: Spec) -> Plan:
        first_fit = max(self.warmup, self.holdout_period)
        phases = (
            Phase(self.fit_model, 1 / self.refit_every, first_fit),
            Phase(partial(self.imagine, spec), 1 / self.refit_every, first_fit),
            Phase(self.update, self.updates_per_step, self.warmup),
        )
        return super().plan(spec)._replace(phases=phases)

    def init(self, spec: Spec, key: Array) -> State:
        sac_key, model_key = jax.random.split(key)
        policy, learner, real = super().init(spec, sac_key)
        model = models.Dynamics.of(spec, self.model_hidden, self.members, self.elites, model_key)
        optimiser = nets.Adam.of(model.members, self.model_learning_rate, weight_decay=self.model_weight_decay)
        longest = max(self.rollout_length, self.final_rollout_length or 0)
        imagined = memory.Imagined.empty(spec, self.rollouts * longest, self.rollouts_kept)
        return State(policy, Learner(learner, model, optimiser, jnp.float32(0), jnp.int32(0)), Memory(real, imagined))

    def observe(self, state: State, steps: Steps) -> State:
        policy, learner, real = super().observe(state._replace(memory=state.memory.real), steps)
        model = learner.model.observe(steps._replace(reward=policy.scaler.limited(self.shaped(steps.reward))))
        learner = learner._replace(model=model, steps=learner.steps + len(steps.reward))
        return State(policy, learner, state.memory._replace(real=real))

    def fit_model(self, state: State, key: Array) -> tuple[State, Metrics]:
        how = models.Fitting(
            self.model_batch_size, self.epoch_batches, self.max_epochs, self.patience, self.improvement,
            self.holdout_period, self.holdout_rows, self.model_beta,
        )  # fmt: skip
        old = state.learner
        real, paid = state.memory.real, state.policy.scaler.limited
        model, optimiser, errors, epochs = models.fit(old.model, old.model_optimiser, real, how, key, paid)

        # Errors are shares of each target's variance: 0 is perfect, and 1 is no better than its mean.
        *by_feature, of_reward, of_termination = errors
        # One that cannot be predicted, such as a rare contact force, counts for no more than its share.
        error = jnp.minimum(errors[: -2 if self.reward_fn else -1], 1).mean()
        worst = error if self.reward_fn else jnp.maximum(error, of_reward)  # true states with wrong rewards mislead
        worst *= jnp.where(state.memory.real.holds_termination, self.terminal_caution, 1)
        trust = jnp.float32(1) if self.max_model_error is None else jnp.clip(1 - worst / self.max_model_error, 0, 1)
        metrics = {"model_error": error, "model_trust": trust, "model_epochs": epochs}
        metrics |= {"model_error_reward": of_reward, "model_error_termination": of_termination}
        metrics |= {f"model_error_obs_{index}": value for index, value in enumerate(by_feature)}
        return state._replace(learner=old._replace(model=model, model_optimiser=optimiser, trust=trust)), metrics

    def length_at(self, steps: Array) -> Array:
        lengths = self.rollout_length, self.final_rollout_length or self.rollout_length
        return jnp.interp(steps, jnp.array(self.rollout_growth), jnp.array(lengths)).astype("int32")

    def starts(self, replay: memory.Replay, slots: Array, key: Array) -> Observation:
        """A few episodes leave gaps between their states, which the model fills better than the critics do."""
        real = replay.read(slots, 1).observation
        if not self.start_blend:
            return real
        other_key, share_key = jax.random.split(key)
        other = replay.read(replay.draw(other_key, len(slots)), 1).observation
        share = jax.random.uniform(share_key, (len(slots), 1), maxval=self.start_blend)
        return Observation(real.vector + share * (other.vector - real.vector))

    def imagine(self, spec: Spec, state: State, key: Array) -> tuple[State, Metrics]:
        """Branches rollouts of the current policy from the real episodes."""
        (start_key, key, blend_key), replay = jax.random.split(key, 3), state.memory.real

        def step(index: Array, rolling: Rolling) -> Rolling:
            imagined, observation, alive, slots, beside = rolling
            action_key, model_key = jax.random.split(jax.random.fold_in(key, index))
            action, _ = self.act(state.policy, None, observation, action_key, explore=True)
            next_vector, reward, terminated = self.predicted(state, rolling, action, model_key)
            transition = observation.vector, action, next_vector
            if self.reward_fn:
                reward = self.shaped(models.KnownFunction(self.reward_fn, "reward_fn", spec)(*transition))
            if self.termination_fn:
                verdict = models.KnownFunction(self.termination_fn, "termination_fn", spec)(*transition)
                terminated, alive = verdict != 0, alive & jnp.isfinite(verdict)
            alive &= jnp.isfinite(reward)  # the user's functions may be undefined where the model strays
            rows = memory.Batch(observation, action, reward, self.gamma * ~terminated, Observation(next_vector))
            imagined, (slots, linked) = imagined.add(rows, keep=alive), replay.successors(slots)
            return Rolling(imagined, rows.next_observation, alive & ~terminated, slots, beside & linked)

        slots, every = replay.draw(start_key, self.rollouts), jnp.ones(self.rollouts, "bool")
        rolling = Rolling(state.memory.imagined.new_round(), self.starts(replay, slots, blend_key), every, slots, every)
        imagined, *_ = jax.lax.fori_loop(0, self.length_at(state.learner.steps), step, rolling)
        metrics = {"rollout_length": imagined.round_sizes[-1] / self.rollouts}
        return state._replace(memory=state.memory._replace(imagined=imagined)), metrics

    def predicted(self, state: State, rolling: Rolling, action: Array, key: Array) -> models.Prediction:
        model, vector = state.learner.model, rolling.observation.vector
        if not self.corrected:
            return model.predict(vector, action, key)
        real = state.memory.real.read(rolling.slots, gamma=1)
        real = real._replace(reward=state.policy.scaler.limited(real.reward))
        return model.predict_beside(vector, action, key, real, rolling.beside)

    def update(self, state: State, key: Array) -> tuple[State, Metrics]:
        """SAC's update, on a mix of real and imagined rows."""
        real_key, imagined_key, key = jax.random.split(key, 3)
        real = self.replayed(state.memory.real, state.policy, real_key)
        imagined = state.memory.imagined.sample(imagined_key, self.batch_size)
        imagined = imagined._replace(reward=imagined.reward - state.policy.penalty(imagined.next_observation.vector))
        imagined_share = (1 - self.real_share) * state.learner.trust * (state.memory.imagined.size > 0)
        batch = maths.select(jnp.arange(self.batch_size) + 0.5 < imagined_share * self.batch_size, imagined, real)
        policy, learner, metrics = self.gradient_step(state.policy, state.learner.sac, batch, key)
        return State(policy, state.learner._replace(sac=learner), state.memory), metrics

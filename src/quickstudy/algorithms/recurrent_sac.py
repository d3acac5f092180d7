"""SAC with `recurrent=True`: replay holds each step with its h, so SAC's own updates stay as cheap and as well mixed.

update             SAC's, on single steps with the h that they were stored with (Kapturowski et al. 2019)
update_recurrence  more rarely: the critics' loss along windows of successive steps, whose stored h is then renewed
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from quickstudy.algorithms import horizon, sac, targets
from quickstudy.algorithms.parts import jax, jnp, memory, nets
from quickstudy.algorithms.recurrent import Policy, Recurrent
from quickstudy.algorithms.sizing import default_replay_size
from quickstudy.core import Array, Metrics, Observation, Phase, Plan, Spec, State, Steps
from quickstudy.errors import Unclear

WINDOW, WINDOWS = 128, 4  # steps that a gradient reaches back at most, and windows in a batch
RARITY = 16  # SAC's updates for each of the recurrence
MOST_ROWS = 250_000  # by default. More would hold an h that is long out of date


class Learner(NamedTuple):
    plain: sac.Learner
    optimiser: nets.Adam  # the recurrence's


class RecurrentSAC(Recurrent[sac.SAC]):
    def update_recurrence(self, copies: int, state: State, key: Array) -> tuple[State, Metrics]:
        (policy, recurrence), (learner, optimiser), replay = state
        window_key, key = jax.random.split(key)
        slots, linked = memory.windows_from(replay, WINDOW, WINDOWS, copies, window_key)
        raw = replay.read(slots.ravel(), self.plain.gamma, cost=policy.penalty if policy.limits else None)
        _, batch = horizon.shortened(self.plain, policy, raw.scaled(policy.scaler))
        target, _ = targets.with_hope(self.plain, policy).critic_target(policy, learner, batch, key)

        def loss(recurrence: nets.Recurrence) -> tuple[Array, Observation]:
            seen = recurrence.along(policy.scaler, raw.observation, linked)
            rows = batch._replace(observation=policy.scaler.observation(seen))
            return self.plain.critic_loss(learner.critics, rows, target), seen

        gradient, seen = jax.grad(loss, has_aux=True)(recurrence)
        after = recurrence.following(policy.scaler, seen, raw.next_observation)
        replay = memory.rewritten(replay, slots.ravel(), seen.vector, after.vector)
        recurrence, optimiser = optimiser.step(recurrence, gradient)
        return State(Policy(policy, recurrence), Learner(learner, optimiser), replay), {}

    def observe(self, state: State, steps: Steps) -> State:
        """Goes by the stored steps and not the carry, since the policy took no part in a warm-up or a log."""
        policy: Policy = state.policy
        replay: memory.Replay = state.memory
        assert steps.carry is not None
        count, at_start = len(steps.reward), policy.extend(jnp.zeros_like(steps.carry), steps.observation).vector
        stored = replay.rows.next_vector[(replay.cursor + jnp.arange(count) - steps.follows) % replay.capacity]

        def extend(row: Array, vectors: tuple[Array, Array]) -> tuple[Array, Array]:
            (now, then), follows = vectors, steps.follows[row]
            seen = jnp.where((follows > 0) & (follows <= row), then[row - follows], now[row])
            carry = policy.recurrence.carry(seen[None], steps.action[row][None])
            after = policy.extend(carry, Observation(steps.next_observation.vector[row][None]))
            return now.at[row].set(seen), then.at[row].set(after.vector[0])

        known = jnp.where(steps.follows[:, None] > 0, stored, at_start)
        now, then = jax.lax.fori_loop(0, count, extend, (known, known))
        steps = steps._replace(observation=Observation(now), next_observation=Observation(then), carry=None)
        return self.with_plain_state(state, self.plain.observe(self.plain_state(state), steps))

    def resolve(self, spec: Spec) -> sac.SAC:
        if spec.images:
            raise Unclear("Recurrent SAC takes no images. Use ppo, or stack frames with FrameStackObservation.")
        if self.plain.hindsight:
            raise Unclear("Recurrent SAC takes no hindsight, since what it remembers depends on the old goal.")
        resolved = super().resolve(replace(spec, goal=None))
        rows = min(MOST_ROWS, default_replay_size(RecurrentSAC(resolved).extended(spec)))
        # Only if asked for: the recurrence learns from single steps, without the bonus, and would predict itself.
        # The rest have not been shown to help it.
        extras = "novelty", "prediction_weight", "optimism", "stray", "annealing", "horizon_share"
        asked: dict[str, Any] = {name: getattr(self.plain, name) or 0 for name in extras}
        asked["sparse_targets"] = bool(self.plain.sparse_targets)
        return replace(resolved, replay_size=self.plain.replay_size or rows, **asked)

    def plan(self, spec: Spec) -> Plan:
        plan = super().plan(spec)
        phases = [phase._replace(run=partial(self._within, phase.run)) for phase in plan.phases]
        own = Phase(partial(self.update_recurrence, spec.copies), self.plain.updates_per_step / RARITY, plan.warmup)
        return plan._replace(phases=(*phases, own))

    def init(self, spec: Spec, key: Array) -> State:
        policy, learner, replay = super().init(spec, key)
        optimiser = nets.Adam.of(policy.recurrence, self.plain.critic_learning_rate or self.plain.learning_rate)
        return State(policy, Learner(learner, optimiser), replay)

    def plain_state(self, state: State) -> State:
        return State(state.policy.plain, state.learner.plain, state.memory)

    def with_plain_state(self, state: State, plain: State) -> State:
        policy, learner = state.policy._replace(plain=plain.policy), state.learner._replace(plain=plain.learner)
        return State(policy, learner, plain.memory)

    def _within(
        self, run: Callable[[State, Array], tuple[State, Metrics]], state: State, key: Array
    ) -> tuple[State, Metrics]:
        plain, metrics = run(self.plain_state(state), key)
        return self.with_plain_state(state, plain), metrics

"""An exploration bonus around any off-policy algorithm."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, Self

from quickstudy import settings as s
from quickstudy.algorithms.parts import jax, jnp, memory, models, nets
from quickstudy.algorithms.sizing import default_replay_size
from quickstudy.algorithms.wrapping import Wrapper
from quickstudy.core import Array, Decision, Metrics, Observation, Phase, Plan, Spec, State, Steps, Supervised
from quickstudy.errors import Error
from quickstudy.settings import doc, settings

MOST_NOVELTY = 10.0  # times the usual error
BATCH = 32


class Learner(NamedTuple):
    inner: object
    model: models.Forward | models.Distillation
    optimiser: nets.Adam
    scaler: nets.Scaler
    errors: nets.Moments
    reward_sizes: nets.Moments
    bonus: Array  # a recent mean, for the logs


class Memory(NamedTuple):
    inner: object
    seen: memory.Replay  # with the task's own rewards


@settings
class Curious(Wrapper):
    """Pays an algorithm for reaching what a network fails to predict. Scores and logs keep the task's own reward."""

    algorithm: Annotated[Any, doc("Any off-policy algorithm.")]
    bonus: Annotated[
        Literal["curiosity", "rnd"], doc("curiosity: a forward model's error. rnd: random network distillation.")
    ] = "rnd"
    bonus_scale: Annotated[s.Positive, doc("The bonus for a usual error, in mean sizes of the task's reward.")] = 4.0
    bonus_hidden: Annotated[s.Widths, doc("The predictor's hidden widths.")] = (64, 64)
    bonus_learning_rate: Annotated[s.Positive, doc("Adam's step size for the predictor.")] = 1e-3
    bonus_updates_per_step: Annotated[s.UpdatesPerStep, doc("The predictor's updates per step.")] = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        if hasattr(self.algorithm, "learners"):
            raise Error("A bonus goes within a team: qs.Team(qs.Curious(algorithm)).")
        if hasattr(self.algorithm, "rollout"):
            name = type(self.algorithm).__name__
            raise Error(
                f"A bonus is for off-policy algorithms, which {name} is not. Use mbpo, sac, td3, dqn or paddpg."
            )

    def resolve(self, spec: Spec) -> Self:
        if isinstance(self.algorithm, Supervised):
            raise Error("it keeps to the ground that it knows, so it takes no bonus. Leave that out")
        inner: Any = self.algorithm
        if getattr(inner, "horizon_share", 0) is None:  # who asks for a bonus expects a reward that lies far ahead
            inner = replace(inner, horizon_share=0.0)
        return replace(self, algorithm=inner.resolve(spec))

    def plan(self, spec: Spec) -> Plan:
        plan = self.algorithm.plan(spec)
        phases = [phase._replace(run=partial(_within, phase.run)) for phase in plan.phases]
        return plan._replace(phases=(*phases, Phase(self.update, self.bonus_updates_per_step)))

    def init(self, spec: Spec, key: Array) -> State:
        policy, learner, remembered = self.algorithm.init(spec, key)
        kind = models.Distillation if self.bonus == "rnd" else models.Forward
        model = kind(spec, self.bonus_hidden, jax.random.fold_in(key, 1))
        optimiser, nothing = nets.Adam.of(model, self.bonus_learning_rate), nets.Moments.empty()
        learner = Learner(learner, model, optimiser, nets.Scaler.of(spec, True), nothing, nothing, jnp.float32(0))
        rows = min(getattr(self, "replay_size", s.MOST), default_replay_size(spec) // 10)
        return State(policy, learner, Memory(remembered, memory.Replay.empty(spec, rows, self.plan(spec).chunk)))

    def act(self, policy: object, carry: Array, observation: Observation, key: Array, *, explore: bool) -> Decision:
        return self.algorithm.act(policy, carry, observation, key, explore=explore)

    def bonus_for(self, learner: Learner, steps: Steps) -> Array:
        # Before any reward, a learner that scales its rewards can do with a tiny bonus, which the first will dwarf.
        usual = learner.reward_sizes.mean
        unit = jnp.where(usual > 0, usual, 1e-6 if getattr(self, "auto_scale", False) else 1e-2)
        novelty = _errors(learner, steps) / (learner.errors.mean + 1e-12)
        return self.bonus_scale * unit * jnp.minimum(novelty, MOST_NOVELTY)

    def observe(self, state: State, steps: Steps, bonus: Array | None = None) -> State:
        """The bonus joins the reward before it is stored, so every kind of target holds it. A team brings its own."""
        learner = state.learner._replace(scaler=state.learner.scaler.update(steps))
        errors = learner.errors.update(_errors(learner, steps))
        sizes = learner.reward_sizes.update(abs(learner.scaler.limited(steps.reward)))
        learner = learner._replace(errors=errors, reward_sizes=sizes)
        bonus = self.bonus_for(learner, steps) if bonus is None else bonus
        inner = self.algorithm.observe(_inner(state), steps._replace(reward=steps.reward + bonus))
        learner = learner._replace(inner=inner.learner, bonus=bonus.mean())
        policy = inner.policy
        if isinstance(getattr(policy, "sparsity", None), nets.Sparsity):
            # With the bonus, a rare reward would pass for a dense one.
            policy = policy._replace(sparsity=state.policy.sparsity.update(steps))
        return State(policy, learner, Memory(inner.memory, state.memory.seen.add(steps._replace(carry=None))))

    def update(self, state: State, key: Array) -> tuple[State, Metrics]:
        old = state.learner
        batch = state.memory.seen.sample(key, BATCH, gamma=1).scaled(old.scaler)
        loss, gradient = jax.value_and_grad(lambda model: model.errors(batch).mean())(old.model)
        model, optimiser = old.optimiser.step(old.model, gradient)
        learner = old._replace(model=model, optimiser=optimiser)
        return state._replace(learner=learner), {"bonus": old.bonus, "bonus_loss": loss}


def _errors(learner: Learner, steps: Steps) -> Array:
    batch = memory.Batch(steps.observation, steps.action, steps.reward, ~steps.terminated, steps.next_observation)
    return jnp.sqrt(learner.model.errors(batch.scaled(learner.scaler)))


def _inner(state: State) -> State:
    return State(state.policy, state.learner.inner, state.memory.inner)


def _within(run: Callable[[State, Array], tuple[State, Metrics]], state: State, key: Array) -> tuple[State, Metrics]:
    """Runs one of the inner algorithm's phases on its part of the state."""
    (policy, learner, remembered), metrics = run(_inner(state), key)
    return State(policy, state.learner._replace(inner=learner), state.memory._replace(inner=remembered)), metrics

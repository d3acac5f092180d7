"""An algorithm's state, and the bookkeeping that says which of its phases are due."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self

import jax
import numpy as np

from quickstudy.agent import seeds
from quickstudy.agent.capacity import require_room
from quickstudy.agent.programs import programs_for
from quickstudy.agent.seeds import Stream
from quickstudy.agent.trees import named_leaves, restored_leaves, without_blank_tail
from quickstudy.core import Algorithm, Metrics, Observation, Phase, Spec, State, Steps
from quickstudy.errors import Diverged


@dataclass
class Counters:
    steps: int = 0
    episodes: int = 0  # begun
    rows: int = 0  # steps since the memory was last empty
    endings: int = 0  # episodes finished since then


def runs_by(phase: Phase, count: int) -> int:
    """How often a phase has run in all, once `count` steps or episodes have been handed over."""
    if count < max(phase.start, 1):
        return 0
    return 1 + int((count - phase.start) * Fraction(phase.rate).limit_denominator(2**31))


def _blank_steps(spec: Spec, rows: int, carry: int) -> Steps:
    def column(*shape: int, dtype: str = "float32") -> np.ndarray:
        return np.zeros((rows, *shape), dtype)

    def observation() -> Observation:
        images = tuple(column(*image.shape, dtype=image.dtype) for image in spec.images)
        mask = column(sum(spec.choices), dtype="bool") if spec.choices else None
        return Observation(column(spec.features), images, mask)

    action, flags = column(spec.action_size, dtype=spec.action_dtype), (column(dtype="bool"), column(dtype="bool"))
    carried = column(carry) if carry else None
    return Steps(observation(), action, column(), observation(), *flags, column(dtype="int32"), carried)


def _write(columns: Any, row: int, values: Any) -> None:
    for column, value in zip(columns, values, strict=True):
        if isinstance(column, tuple):
            _write(column, row, value)
        elif column is not None:
            column[row] = value


class Engine:
    """Steps gather on the host and go over in whole chunks, so a run does not depend on how it is split."""

    def __init__(self, algorithm: Algorithm, spec: Spec, seed: int, device: str | None = None):
        self.spec, self.seed = spec, seed
        self.programs = programs_for(algorithm, spec, device)
        self.plan = self.programs.plan
        self.counters = Counters()
        self._pending = _blank_steps(spec, self.plan.chunk, self.plan.carry)
        self._reports: dict[int, Metrics] = {}
        self._leaves: list[Any] = []  # the policy's, the learner's and, once there is room for it, the memory's
        self._policy_count = self.programs.policy_structure.num_leaves
        self._memory_start = self._policy_count + len(jax.tree.leaves(self.programs.template.learner))

    def allocate(self) -> None:
        """Makes whatever part of the state is missing."""
        if len(self._leaves) < self.programs.structure.num_leaves:
            require_room(self.programs.template, self.programs.algorithm, self.programs.device)
            self._leaves += self.programs.init(seeds.key_data(self.seed, Stream.INIT))[len(self._leaves) :]

    @property
    def state(self) -> State:
        """Valid until the next chunk of steps, which reuses its arrays."""
        self.allocate()
        return self.programs.structure.unflatten(self._leaves)

    def act(self, observation: Observation, carry: Any, key: np.ndarray, *, explore: bool) -> tuple[np.ndarray, Any]:
        action, carry = self.programs.act(self._leaves[: self._policy_count], carry, observation, key, explore)
        action = np.asarray(action)
        if action.dtype.kind == "f" and not np.isfinite(action).all():
            raise self._diverged()
        return action, None if carry is None else np.array(carry)

    def record(self, step: Steps) -> None:
        """Takes one step, without a batch axis, and trains if that completes a chunk."""
        counters, chunk = self.counters, self.plan.chunk
        _write(self._pending, counters.rows % chunk, step)
        counters.steps += 1
        counters.rows += 1
        counters.endings += step.terminated or step.truncated
        if counters.rows % chunk == 0:
            self._advance()

    def _advance(self) -> None:
        # JAX may go on reading these arrays after the call returns, so the next chunk gets new ones.
        steps, self._pending = self._pending, _blank_steps(self.spec, self.plan.chunk, self.plan.carry)
        rows, endings = self.counters.rows, self.counters.endings
        spans = {
            False: (rows - self.plan.chunk, rows),
            True: (endings - int(sum(steps.terminated | steps.truncated)), endings),
        }
        due = [runs_by(p, spans[p.per_episode][1]) - runs_by(p, spans[p.per_episode][0]) for p in self.plan.phases]
        key = seeds.key_data(self.seed, Stream.TRAIN, self.counters.steps)
        self.allocate()
        self._leaves, reports = self.programs.advance(self._leaves, steps, np.array(due, "int32"), key)
        self._reports |= {index: report for index, report in enumerate(reports) if due[index]}

    def metrics(self) -> dict[str, float]:
        """The latest of each phase that has run since the agent was made or loaded."""
        return {name: float(value) for report in self._reports.values() for name, value in report.items()}

    def wait(self) -> None:
        jax.block_until_ready(self._leaves[:1])

    def _diverged(self) -> Diverged:
        return Diverged(
            f"Learning diverged by step {self.counters.steps}: the policy's weights are no longer numbers. "
            "Lower learning_rate, or turn auto_scale on."
        )

    def require_finite(self) -> None:
        if any(leaf.is_deleted() for leaf in self._leaves):
            raise Diverged("An update failed part way, and took the agent's state with it. Load its last saved file.")
        if not all(np.isfinite(np.asarray(leaf)).all() for leaf in self._leaves[: self._policy_count]):
            raise self._diverged()

    def without_memory(self) -> Self:
        """An independent copy of the networks and their optimisers."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), counters=replace(self.counters, rows=0, endings=0), _reports={})
        other._pending = _blank_steps(self.spec, self.plan.chunk, self.plan.carry)
        other._leaves = [self._put(np.asarray(leaf)) for leaf in self._leaves[: self._memory_start]]
        return other

    def _put(self, array: np.ndarray) -> jax.Array:
        # The copy is private, so it does not matter that JAX may share it and later write into it.
        return jax.device_put(np.array(array), self.programs.device)

    def arrays(self) -> dict[str, np.ndarray]:
        """The state by name, with only the filled part of the memory."""
        if self.counters.rows:
            self.allocate()
        names = named_leaves(self.programs.template)
        arrays = {name: np.asarray(leaf) for name, leaf in zip(names, self._leaves, strict=False)}
        arrays |= named_leaves({"pending": self._pending})
        return {
            name: without_blank_tail(array) if name.startswith(("memory", "pending")) else array
            for name, array in arrays.items()
            if self.counters.rows or not name.startswith(("memory", "pending"))
        }

    def restore(self, arrays: Mapping[str, np.ndarray], counts: Mapping[str, int]) -> None:
        counters = Counters(**counts)
        template = self.programs.template
        expected = named_leaves(template if counters.rows else template._replace(memory=None))
        held = len(expected)
        if counters.rows:
            require_room(template, None, self.programs.device, held=sum(array.nbytes for array in arrays.values()))
            expected |= named_leaves({"pending": self._pending})
        leaves = restored_leaves(expected, arrays, may_be_short=("memory", "pending"))
        self._leaves = [jax.device_put(leaf, self.programs.device) for leaf in leaves[:held]]
        if counters.rows:
            self._pending = jax.tree.unflatten(jax.tree.structure(self._pending), leaves[held:])
        self.counters = counters

"""An algorithm's state, and the steps on their way into it."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from quickstudy.core import Algorithm, Metrics, Observation, Spec, State, Steps
from quickstudy.engine import schedule, seeds
from quickstudy.engine.capacity import require_room
from quickstudy.engine.pending import blank_steps, copy_rows, padded, rows_of, write_row
from quickstudy.engine.programs import WHOLE, Programs, programs_for
from quickstudy.engine.schedule import Counters
from quickstudy.engine.seeds import Stream
from quickstudy.engine.trees import in_order, named_leaves, with_blank_tail, without_blank_tail
from quickstudy.errors import Diverged, Mismatch

BLOCK_BYTES = 2**20  # of prefilled steps, in one call
PIECE = 20  # updates in one call, with overlap. Where XLA has one thread, acting waits for the call under way.


class Lagging(NamedTuple):
    """The policy and the metrics as they were before the latest chunk."""

    policy: list[jax.Array]
    reports: Metrics


class Lesson(NamedTuple):
    """A chunk of steps, and what is to be done with it."""

    steps: Steps
    due: np.ndarray  # runs of each phase
    key: np.ndarray
    step: int


class Engine:
    """Steps gather on the host and go over in whole chunks, so a run does not depend on how it is split.

    With `overlap`, a chunk is learned from on another thread while the next is gathered. That next one is gathered
    by the policy from before, however soon the thread is done, so timing never changes a run.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        spec: Spec,
        seed: int,
        device: str | None = None,
        overlap: bool = False,
        programs: Programs | None = None,
    ):
        self.algorithm, self.spec, self.seed = algorithm, spec, seed
        self.programs = programs or programs_for(algorithm, spec, device)
        self.plan, self.device = self.programs.plan, self.programs.device.platform
        self.off_policy = self.plan.is_off_policy(algorithm)
        self.overlap = overlap and self.off_policy
        self.counters = Counters()
        self._seen = np.full((2, spec.features), [[np.inf], [-np.inf]], "float32")
        self._pending = self._blank(self.plan.chunk)
        self._reports: Metrics = {}
        self._leaves: list[jax.Array] = []  # the policy's, the learner's and, once there is room for it, the memory's
        self._saved_memory: list[ArrayLike] = []  # restored, and not yet needed
        self._policy_count = self.programs.policy_structure.num_leaves
        self._overflowed = False  # weights can be finite, and yet too large to compute with
        self._lagging: Lagging | None = None
        self._thread = ThreadPoolExecutor(1, "quickstudy-learning")  # it starts with its first job
        self._learning: Future | None = None
        self.lessons: list[Lesson] | None = None  # they wait here while the state is lent

    def _blank(self, rows: int) -> Steps:
        return blank_steps(self.spec, rows, self.plan.carry)

    def allocate(self) -> None:
        """Makes whatever part of the state is missing."""
        self._join()
        programs = self.programs
        if self._saved_memory:
            in_hand = [array for array in self._saved_memory if isinstance(array, np.ndarray)]
            require_room(programs.template, None, programs.device, held=sum(array.nbytes for array in in_hand))
            saved = zip(self._saved_memory, jax.tree.leaves(programs.template.memory), strict=True)
            self._leaves += [jax.device_put(with_blank_tail(array, to.shape), programs.device) for array, to in saved]
            self._saved_memory = []
        elif len(self._leaves) < programs.structure.num_leaves:
            require_room(programs.template, self.algorithm, programs.device)
            self._leaves += programs.init(seeds.key_data(self.seed, Stream.INIT))[len(self._leaves) :]

    @property
    def state(self) -> State:
        """Valid until the next chunk of steps, which reuses its arrays."""
        self.allocate()
        return self.programs.structure.unflatten(self._leaves)

    @property
    def warmup_left(self) -> int:
        return schedule.warmup_left(self.plan, self.counters, self.spec.copies)

    def host_policy(self) -> Any:
        """A copy. `state` would make room for a replay that a loaded agent may not have."""
        self.require_finite()
        return self.programs.policy_structure.unflatten([np.array(leaf) for leaf in self._policy()])

    def set_policy(self, policy: object) -> None:
        self._join()
        self._leaves[: self._policy_count] = map(self._put, self.programs.policy_structure.flatten_up_to(policy))

    def _policy(self) -> list[jax.Array]:
        self._join()
        return self._leaves[: self._policy_count]

    def acting_policy(self) -> list[jax.Array]:
        """The one that gathers steps."""
        return self._lagging.policy if self._lagging else self._policy()

    def overflow(self) -> Diverged:
        """For when that one has given an action that is not finite."""
        self._overflowed = True
        return self._diverged()

    def act(
        self,
        observation: Observation,
        carry: np.ndarray | None,
        key: np.ndarray,
        *,
        explore: bool,
        training: bool = False,
    ) -> tuple[np.ndarray, Any]:
        policy = self.acting_policy() if training else self._policy()
        action, carry = self.programs.act(policy, carry, observation, key, explore)
        action = np.asarray(action).copy()  # a view would keep JAX's buffer for as long as the action is kept
        if action.dtype.kind == "f" and not np.isfinite(action).all():
            raise self.overflow() if training else self._diverged()  # `predict` may have been given anything
        return action, None if carry is None else np.array(carry)

    def look(self, function: Callable, *arguments: object) -> np.ndarray:
        """A pure function of the algorithm and its networks, as `Programs.look` calls it."""
        self._join()
        networks = self._leaves[: len(jax.tree.leaves(self.programs.template._replace(memory=None)))]
        return np.array(self.programs.look(function, networks, *arguments))

    def record(self, step: Steps) -> None:
        """Takes one step, without a batch axis, and trains if that completes a chunk."""
        counters, chunk = self.counters, self.plan.chunk
        write_row(self._pending, counters.rows % chunk, step)
        counters.steps += 1
        counters.rows += 1
        counters.endings += step.terminated or step.truncated
        if not counters.masked and step.observation.mask is not None:
            counters.masked = b"\0" in step.observation.mask.tobytes()  # quicker than `all`
        if counters.rows % chunk == 0:
            self._advance()

    def record_rows(self, steps: Steps) -> None:
        """As `record` would take them, one after another."""
        counters, chunk, seen = self.counters, self.plan.chunk, steps.observation
        counters.masked = counters.masked or (seen.mask is not None and not seen.mask.all())
        start, ended = 0, steps.terminated | steps.truncated
        while start < len(ended):
            row = counters.rows % chunk
            count = min(chunk - row, len(ended) - start)
            rows = slice(start, start := start + count)
            copy_rows(self._pending, slice(row, row + count), steps, rows)
            counters.steps += count
            counters.rows += count
            counters.endings += int(np.count_nonzero(ended[rows]))
            if row + count == chunk:
                self._advance()

    @property
    def seen(self) -> np.ndarray:
        """Each feature's least and greatest."""
        self._widen_seen(self._pending.observation.vector[: self.counters.rows % self.plan.chunk])
        return self._seen

    def _widen_seen(self, vectors: np.ndarray) -> None:
        low, high = self._seen
        np.minimum(low, vectors.min(axis=0, initial=np.inf), out=low)
        np.maximum(high, vectors.max(axis=0, initial=-np.inf), out=high)

    def pending(self) -> Steps:
        return rows_of(self._pending, 0, self.counters.rows % self.plan.chunk)

    def prefill(self, steps: Steps) -> None:
        """Stores steps that were not this agent's. They earn no updates: the networks learn as new steps come."""
        counters, chunk, count = self.counters, self.plan.chunk, len(steps.reward)
        self._widen_seen(steps.observation.vector)
        steps = steps._replace(carry=np.zeros((count, self.plan.carry), "float32") if self.plan.carry else None)
        if counters.rows % chunk:
            steps = jax.tree.map(lambda *parts: np.concatenate(parts), self.pending(), steps)
        whole = len(steps.reward) // chunk * chunk
        self._store(rows_of(steps, 0, whole))
        self._pending = padded(rows_of(steps, whole, whole + chunk), self._blank(chunk))
        counters.rows += count
        counters.head_start += count
        counters.logged += count

    def _store(self, steps: Steps) -> None:
        """Hands over whole chunks, many to a call, and runs no phase."""
        self.allocate()
        chunk_bytes = sum(column.nbytes for column in jax.tree.leaves(self._pending))
        block = max(1, BLOCK_BYTES // chunk_bytes) * self.plan.chunk
        for start in range(0, len(steps.reward), block):
            part = rows_of(steps, start, start + block)
            chunks = np.int32(len(part.reward) // self.plan.chunk)
            self.programs.store(self._leaves, padded(part, self._blank(block)), chunks)

    def _advance(self) -> None:
        # JAX may go on reading these arrays after the call returns, so the next chunk gets new ones.
        steps, self._pending = self._pending, self._blank(self.plan.chunk)
        self._widen_seen(steps.observation.vector)
        due = schedule.due(self.plan, self.counters, int(np.count_nonzero(steps.terminated | steps.truncated)))
        key = seeds.key_data(self.seed, Stream.TRAIN, self.counters.steps + self.counters.head_start)
        lesson = Lesson(steps, np.array(due, "int32"), key, self.counters.steps)
        if self.lessons is not None:
            self.lessons.append(lesson)
            return
        self.allocate()
        if self.overlap:
            self._lagging = Lagging(self.programs.copy(self._policy()), self._reports)
        if self.overlap and self.programs.can_advance:  # compiling runs the user's code, which stays on their thread
            self._learning = self._thread.submit(self._learn, lesson)
        else:
            self._learn(lesson)

    def _learn(self, lesson: Lesson) -> None:
        self.note(lesson, self.programs.advance(self._leaves, *lesson, PIECE if self.overlap else WHOLE))

    def note(self, lesson: Lesson, reports: Sequence[Metrics]) -> None:
        for times, report in zip(lesson.due.tolist(), reports, strict=True):
            if times:
                self._reports = self._reports | report

    def lend(self) -> list[jax.Array]:
        """The state, for another to learn with until `take_back`."""
        self.allocate()
        self.lessons = []
        return self._leaves

    def take_back(self, leaves: list[jax.Array]) -> None:
        self._leaves, waiting, self.lessons = leaves, self.lessons or [], None
        for lesson in waiting:
            self._learn(lesson)

    def run_offline(self, phase: int) -> None:
        """Learns from what is stored, by one of the algorithm's offline phases."""
        self.allocate()
        key = seeds.key_data(self.seed, Stream.FIT, self.counters.steps + self.counters.head_start)
        report = self.programs.offline(self._leaves, phase, key, self.counters.steps)
        self._reports, self._lagging = self._reports | report, None

    def metrics(self, *, lagging: bool = False) -> dict[str, float]:
        """The latest of each phase that has run. Lagging ones never wait for the learning thread."""
        if not (earlier := self._lagging if lagging else None):
            self._join()
        return {name: float(value) for name, value in (earlier.reports if earlier else self._reports).items()}

    def _join(self) -> None:
        if self._learning:
            self._learning.exception()  # if this wait is interrupted, the job is still there to wait for
            done, self._learning = self._learning, None
            done.result()

    def wait(self) -> None:
        jax.block_until_ready(self._policy()[:1])

    def _diverged(self) -> Diverged:
        return Diverged(
            f"Learning diverged by step {self.counters.steps}: the policy no longer gives numbers. "
            "Lower learning_rate, or turn auto_scale on."
        )

    def require_finite(self) -> None:
        policy = self._policy()
        if any(leaf.is_deleted() for leaf in self._leaves):
            raise Diverged("An update failed part way, and took the agent's state with it. Load its last saved file.")
        if self._overflowed or not all(np.isfinite(np.asarray(leaf)).all() for leaf in policy):
            raise self._diverged()

    def without_memory(self) -> "Engine":
        """An independent copy of the networks and their optimisers."""
        other = Engine(self.algorithm, self.spec, self.seed, overlap=self.overlap, programs=self.programs)
        other.restore(self.networks() | {"seen": self.seen}, replace(self.counters, rows=0, endings=0))
        return other

    def networks(self) -> dict[str, np.ndarray]:
        """A copy of the policy and the learner, by name."""
        self._join()
        names = named_leaves(self.programs.template._replace(memory=None))
        return {name: np.array(leaf) for name, leaf in zip(names, self._leaves, strict=False)}

    def _put(self, array: np.ndarray) -> jax.Array:
        # The copy is private, so it does not matter that JAX may share it and later write into it.
        return jax.device_put(np.array(array), self.programs.device)

    def arrays(self) -> dict[str, np.ndarray]:
        """The state by name, with only the filled part of the memory."""
        self._join()
        if self.counters.rows:
            self.allocate()
        names = named_leaves(self.programs.template)
        arrays = {name: np.asarray(leaf) for name, leaf in zip(names, self._leaves, strict=False)}
        arrays |= named_leaves({"pending": self._pending, "seen": self.seen})
        if self._lagging:
            arrays |= zip(self._lagging_template(), map(np.asarray, self._lagging.policy), strict=True)
        return {
            name: without_blank_tail(array) if name.startswith(("memory", "pending")) else array
            for name, array in arrays.items()
            if self.counters.rows or not name.startswith(("memory", "pending"))
        }

    def _lagging_template(self) -> dict[str, jax.ShapeDtypeStruct]:
        return named_leaves({"lagging": self.programs.template.policy})

    def shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        """Of the state's arrays, by name."""
        return named_leaves(self.programs.template)

    def restore(self, arrays: Mapping[str, Any], counters: Counters, metrics: Sequence[Metrics] = ({}, {})) -> None:
        """Takes the arrays for its own, and converts the memory's to NumPy only when they are first needed.

        `metrics` are the latest, then the lagging ones.
        """

        def part(*prefixes: str) -> dict[str, Any]:
            return {name: array for name, array in arrays.items() if name.startswith(prefixes)}

        self._join()
        template = self.programs.template
        networks = in_order(named_leaves(template._replace(memory=None)), part("policy", "learner"))
        self._leaves = [jax.device_put(leaf, self.programs.device) for leaf in networks]
        if counters.rows:
            self._saved_memory = in_order(named_leaves({"memory": template.memory}), part("memory"), may_be_short=True)
            pending = in_order(named_leaves({"pending": self._pending}), part("pending"), may_be_short=True)
            padded(jax.tree.unflatten(jax.tree.structure(self._pending), pending), self._pending)
        self.counters, self._reports = counters, dict(metrics[0])
        if part("seen"):
            (self._seen[:],) = in_order({"seen": self._seen}, part("seen"))
        else:
            self._seen[:] = np.nan  # it stays unknown, whatever steps follow
        if part("lagging") and self.overlap:
            policy = in_order(self._lagging_template(), part("lagging"))
            self._lagging = Lagging(list(map(self._put, policy)), dict(metrics[1]))

    def copy(self) -> "Engine":
        """An independent one, with all of the state."""
        other = Engine(self.algorithm, self.spec, self.seed, overlap=self.overlap, programs=self.programs)
        arrays = {name: np.array(array) for name, array in self.arrays().items()}
        other.restore(arrays, replace(self.counters), (self.metrics(), self.metrics(lagging=True)))
        return other

    def change_algorithm(self, algorithm: Algorithm) -> None:
        """Goes on from the same state with other settings, or raises `Mismatch` if they could not take effect."""
        self._join()
        old, new = self.programs, programs_for(algorithm, self.spec, self.device)
        if (new.plan.chunk, new.plan.carry) != (old.plan.chunk, old.plan.carry):
            raise Mismatch("it gathers steps in chunks of another size, or remembers something else between them")
        if new.plan.is_off_policy(algorithm) != self.off_policy:
            raise Mismatch("only one of the two is off-policy")
        in_order(named_leaves(new.template), named_leaves(old.template))
        # A setting that only gives an array its first value comes too late, once that array has moved.
        key, networks = seeds.key_data(self.seed, Stream.INIT), self.networks()
        for name, was, first in zip(networks, old.init_networks(key), new.init_networks(key), strict=True):
            if not np.array_equal(was, first):
                if not np.array_equal(was, networks[name]):
                    raise Mismatch(f"the change is to the first value of {name}, which has been learned since")
                networks[name] = np.asarray(first)
        self._leaves[: len(networks)] = map(self._put, networks.values())
        self.algorithm, self.programs, self.plan = algorithm, new, new.plan

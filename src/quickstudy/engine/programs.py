"""An algorithm's pure functions as compiled programs."""

import functools
import os
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.stages import Compiled, Wrapped
from jax.tree_util import PyTreeDef
from numpy.typing import ArrayLike

from quickstudy.core import Algorithm, Decision, Metrics, Observation, Spec, State, Steps
from quickstudy.engine import annealing
from quickstudy.engine.cache import Effort, compiled
from quickstudy.engine.fingerprint import fingerprint, is_built_in
from quickstudy.engine.traces import cached_trace
from quickstudy.errors import Error

Work = Callable[[State, Array], tuple[State, Metrics]]
Changes = list[Array | None]  # a state's leaves, with None for each that stays as it was
WHOLE = 2**31 - 1  # runs of a phase in one call
FEW_ROWS = 16  # in a chunk, up to which storing it is so little work that optimising that would never pay

# Each call's result is needed at once, and handing a small program to another thread costs as much as running it.
if "JAX_CPU_ENABLE_ASYNC_DISPATCH" not in os.environ:
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def single_precision() -> AbstractContextManager[object]:
    """An algorithm computes in 32 bits even under JAX_ENABLE_X64, which the user's simulator may need."""
    return jax.enable_x64(False) if jax.config.jax_enable_x64 else nullcontext()  # type: ignore[attr-defined, unused-ignore]


def as_key(data: Array) -> Array:
    return jax.random.wrap_key_data(data, impl="threefry2x32")


def _changes(old: list[Array], new: list[Array]) -> Changes:
    return [None if after is before else after for before, after in zip(old, new, strict=True)]


def _merged(old: list[Array], changes: Changes) -> list[Array]:
    return [before if after is None else after for before, after in zip(old, changes, strict=True)]


def _repeat(work: Work, times: Array, state: State, key: Array, first: Array | int = 0) -> tuple[State, Metrics]:
    """Runs a phase in a compiled loop whose length is data, and averages its metrics. Its turns count from `first`."""
    leaves = jax.tree.leaves(state)
    structure: PyTreeDef = jax.tree.structure(state)

    @jax.jit  # so that asking for its shapes and calling it share one trace
    def run(leaves: list[Array], key: Array) -> tuple[Changes, Metrics]:
        after, metrics = work(structure.unflatten(leaves), key)
        return _changes(leaves, structure.flatten_up_to(after)), metrics

    def once(index: Array, running: tuple[Changes, Metrics]) -> tuple[Changes, Metrics]:
        changes, metrics = run(_merged(leaves, running[0]), jax.random.fold_in(key, first + index))
        return changes, {name: total + metrics[name] / times for name, total in running[1].items()}

    shapes, names = run.eval_shape(leaves, key)
    changing = [None if shape is None else leaf for leaf, shape in zip(leaves, shapes, strict=True)]
    changes, metrics = jax.lax.fori_loop(0, times, once, (changing, {name: jnp.zeros((), "float32") for name in names}))
    return structure.unflatten(_merged(leaves, changes)), metrics


class Programs:
    """Trees cross into a program as flat lists: walking one costs more than a small network's arithmetic.

    If they are `stacked`, every argument and result has a further first axis, over seeds.
    """

    def __init__(self, algorithm: Algorithm, spec: Spec, device: str | None, stacked: bool = False):
        self.algorithm, self.spec, self.plan, self.stacked = algorithm, spec, algorithm.plan(spec), stacked
        self._schedules = annealing.schedules_of(algorithm)
        try:
            self.device = jax.devices(device)[0]
        except RuntimeError:
            found = sorted({"cpu", jax.default_backend()})
            raise Error(f"JAX has no device {device!r} here. It has: {', '.join(found)}.") from None
        self._init = jax.jit(lambda key: algorithm.init(spec, as_key(key)))
        with single_precision():
            self.template: State = self._init.eval_shape(jax.ShapeDtypeStruct((2,), "uint32"))
        self.structure: PyTreeDef = jax.tree.structure(self.template)
        self.policy_structure: PyTreeDef = jax.tree.structure(self.template.policy)
        self._fingerprint = fingerprint(algorithm, spec) if self.device.platform == "cpu" else None
        self._compiled: dict[Hashable, Compiled] = {}
        self._learning: Effort = "lean" if self.plan.large else "full"
        self._observing: Effort = "least" if self.plan.chunk <= FEW_ROWS and not spec.images else "lean"
        self.can_advance = False  # without compiling

    def compiled(self, function: Wrapped, *arguments: object, effort: Effort = "full") -> Compiled:
        return compiled(function, *arguments, effort=effort, device=self.device.platform)

    def over_seeds(self, function: Callable) -> Callable:
        return jax.vmap(function, axis_name="seeds") if self.stacked else function

    def common(self, count: Array) -> Array:
        """A count that all seeds share, as one number. A loop whose count may differ copies all it holds each time."""
        return jax.lax.pmax(count, "seeds") if self.stacked else count

    def _traced(self, name: Hashable, function: Callable, *arguments: object) -> Callable:
        function = self.over_seeds(function)
        return cached_trace(function, arguments, (self._fingerprint, name)) if self._fingerprint else function

    def _call(self, name: Hashable, function: Callable, *arguments: object, effort: Effort = "full") -> Any:
        with single_precision():
            if name not in self._compiled:
                with jax.default_device(self.device):
                    jitted = jax.jit(self._traced(name, function, *arguments))
                    self._compiled[name] = self.compiled(jitted, *arguments, effort=effort)
            return self._compiled[name](*arguments)

    def _change(
        self, name: Hashable, work: Callable, state: list[Array], *arguments: object, effort: Effort
    ) -> Metrics:
        """Applies `work(state, *arguments) -> (state, metrics)` to the list, in place.

        Only the arrays that it changes come back, in their old buffers: each costs as much as a small layer.
        """

        def changes(state: list[Array], arguments: tuple) -> tuple[Changes, Metrics]:
            tree, metrics = work(self.structure.unflatten(state), *arguments)
            return _changes(state, jax.tree.leaves(tree)), metrics

        with single_precision():
            if name not in self._compiled:
                with jax.default_device(self.device):
                    traced = jax.jit(self._traced(name, changes, state, arguments))
                    shapes, _ = traced.eval_shape(state, arguments)
                    changed = [index for index, shape in enumerate(shapes) if shape is not None]
                    jitted = jax.jit(lambda *flat: traced(list(flat[:-1]), flat[-1]), donate_argnums=changed)
                    self._compiled[name] = self.compiled(jitted, *state, arguments, effort=effort)
            arrays, metrics = self._compiled[name](*state, arguments)
        state[:] = _merged(state, arrays)
        return metrics

    def init(self, key: np.ndarray) -> list[Array]:
        return self._call("init", lambda key: jax.tree.leaves(self._init(key)), key, effort="least")

    def init_networks(self, key: np.ndarray) -> list[Array]:
        def init(key: Array) -> list[Array]:
            return jax.tree.leaves(self._init(key)._replace(memory=None))

        return self._call("init networks", init, key, effort="least")

    def act(
        self, policy: list[Array], carry: np.ndarray | None, observation: Observation, key: np.ndarray, explore: bool
    ) -> Decision:
        def act(policy: list[Array], carry: Array | None, observation: Observation, key: Array) -> Decision:
            tree = self.policy_structure.unflatten(policy)
            return self.algorithm.act(tree, carry, observation, as_key(key), explore=explore)

        return self._call((explore, len(observation.vector)), act, policy, carry, observation, key)

    def advance(
        self,
        state: list[Array],
        steps: Steps,
        due: np.ndarray,
        key: np.ndarray,
        step: ArrayLike = 0,
        piece: int = WHOLE,
    ) -> list[Metrics]:
        """Hands over a chunk of steps and runs each phase `due` times. Like the next two, it changes `state` in place.

        Each phase is a program of its own: the compiler's memory grows with a program's size. One call runs it at most
        `piece` times, which changes nothing but the metrics: they are the last call's.
        """

        def observe(tree: State, steps: Steps) -> tuple[State, Metrics]:
            return self.algorithm.observe(tree, steps), {}

        def run(index: int, tree: State, due: Array, first: Array, key: Array, step: Array) -> tuple[State, Metrics]:
            key, times = jax.random.fold_in(as_key(key), index), due[index] if uneven else self.common(due[index])
            return self._run(lambda own: own.plan(self.spec).phases[index].run, times, tree, key, step, first)

        now = np.asarray(step, "float32") if self._schedules else None
        uneven = self.stacked and bool((due != due[0]).any())  # as where a phase counts episodes
        self._change("observe", observe, state, steps, effort=self._observing)
        reports: list[Metrics] = [{} for _ in self.plan.phases]
        for index in range(len(reports)):
            name, phase = ("phase", index, uneven), functools.partial(run, index)
            for first in range(0, max(int(due[..., index].max()), not self.can_advance), piece):
                turns = np.clip(due - first, 0, piece), np.full(due.shape[:-1], first, "int32")
                reports[index] = self._change(name, phase, state, *turns, key, now, effort=self._learning)
        self.can_advance = True
        return reports

    def offline(self, state: list[Array], index: int, key: np.ndarray, step: int) -> Metrics:
        """Runs one of the algorithm's offline phases. Those with the same function share a program."""
        works, counts = zip(*self.algorithm.offline(self.spec), strict=True)  # type: ignore[attr-defined]
        first = works.index(works[index])

        def run(tree: State, index: Array, times: Array, key: Array, step: Array) -> tuple[State, Metrics]:
            key = jax.random.fold_in(as_key(key), index)
            return self._run(lambda own: own.offline(self.spec)[first][0], times, tree, key, step)

        arguments = np.int32(index), np.int32(counts[index]), key, np.float32(step) if self._schedules else None
        return self._change(f"offline {first}", run, state, *arguments, effort=self._learning)

    def store(self, state: list[Array], steps: Steps, chunks: np.int32) -> None:
        """Hands over the first `chunks` chunks of these steps, one after another."""

        def store(tree: State, steps: Steps, chunks: Array) -> tuple[State, Metrics]:
            by_chunk = jax.tree.map(lambda rows: rows.reshape(len(rows) // size, size, *rows.shape[1:]), steps)

            def observe(index: Array, tree: State) -> State:
                return self.algorithm.observe(tree, jax.tree.map(lambda rows: rows[index], by_chunk))

            return jax.lax.fori_loop(0, chunks, observe, tree), {}

        size = self.plan.chunk
        self._change("store", store, state, steps, chunks, effort="lean")

    def _run(
        self,
        work_of: Callable[[Any], Work],
        times: Array,
        state: State,
        key: Array,
        step: Array,
        first: Array | int = 0,
    ) -> tuple[State, Metrics]:
        """`work_of` picks the function from the algorithm, whose schedules stand as they do at this step."""
        if not self._schedules:
            return _repeat(work_of(self.algorithm), times, state, key, first)
        work = work_of(annealing.settings_at(self.algorithm, step))
        state, metrics = _repeat(work, times, annealing.optimisers_at(state, step), key, first)
        values = {name: annealing.value_at(schedule, step) for name, schedule in self._schedules.items()}
        return annealing.optimisers_at(state, None), metrics | values

    def look(self, function: Callable, networks: list[Array], *arguments: object) -> Array:
        """`function(algorithm, state, *arguments)`, for a state without its memory."""

        def look(networks: list[Array], *arguments: object) -> Array:
            structure: PyTreeDef = jax.tree.structure(self.template._replace(memory=None))
            return function(self.algorithm, structure.unflatten(networks), *arguments)

        shapes = tuple(np.shape(leaf) for leaf in jax.tree.leaves(arguments))
        return self._call((function.__name__, shapes), look, networks, *arguments)

    def copy(self, policy: list[Array]) -> list[Array]:
        """One that outlives `advance`."""
        return self._call("copy", lambda leaves: list(map(jnp.copy, leaves)), policy)


_shared: Callable[..., Programs] = functools.lru_cache(maxsize=16)(Programs)


def programs_for(algorithm: Algorithm, spec: Spec, device: str | None) -> Programs:
    """Agents that differ only in their seed share their programs. The user's code may have read what has changed."""
    return (_shared if is_built_in(algorithm) else Programs)(algorithm, spec, device)

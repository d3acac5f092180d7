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
from jax.stages import Compiled
from jax.tree_util import PyTreeDef
from numpy.typing import ArrayLike

from quickstudy.core import Algorithm, Decision, Metrics, Observation, Spec, State, Steps
from quickstudy.engine import annealing
from quickstudy.engine.cache import compiled
from quickstudy.engine.fingerprint import fingerprint, is_built_in
from quickstudy.engine.traces import cached_trace
from quickstudy.errors import Error

Work = Callable[[State, Array], tuple[State, Metrics]]

# Each call's result is needed at once, and handing a small program to another thread costs as much as running it.
if "JAX_CPU_ENABLE_ASYNC_DISPATCH" not in os.environ:
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def single_precision() -> AbstractContextManager[object]:
    """An algorithm computes in 32 bits even under JAX_ENABLE_X64, which the user's simulator may need."""
    return jax.enable_x64(False) if jax.config.jax_enable_x64 else nullcontext()  # type: ignore[attr-defined]


def as_key(data: Array) -> Array:
    return jax.random.wrap_key_data(data, impl="threefry2x32")


def _repeat(work: Work, times: Array, state: State, key: Array) -> tuple[State, Metrics]:
    """Runs a phase in a compiled loop whose length is data, and averages its metrics."""
    run = jax.jit(work)  # so that asking for its shapes and calling it share one trace

    def once(index: Array, running: tuple[State, Metrics]) -> tuple[State, Metrics]:
        state, metrics = run(running[0], jax.random.fold_in(key, index))
        return state, {name: total + metrics[name] / times for name, total in running[1].items()}

    zeros = {name: jnp.zeros((), "float32") for name in run.eval_shape(state, key)[1]}
    return jax.lax.fori_loop(0, times, once, (state, zeros))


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
        self.can_advance = False  # without compiling

    def _call(self, name: Hashable, function: Callable, *arguments: object, in_place: bool = False) -> Any:
        """With `in_place`, the result reuses the first argument's buffers."""
        with single_precision():
            if name not in self._compiled:
                with jax.default_device(self.device):
                    function = jax.vmap(function) if self.stacked else function
                    if self._fingerprint:
                        function = cached_trace(function, arguments, (self._fingerprint, name))
                    jitted = jax.jit(function, donate_argnums=(0,) if in_place else ())
                    runs_once = name in ("init", "init networks")
                    self._compiled[name] = compiled(jitted, *arguments, runs_once=runs_once, large=self.plan.large)
            return self._compiled[name](*arguments)

    def init(self, key: np.ndarray) -> list[Array]:
        return self._call("init", lambda key: jax.tree.leaves(self._init(key)), key)

    def init_networks(self, key: np.ndarray) -> list[Array]:
        return self._call("init networks", lambda key: jax.tree.leaves(self._init(key)._replace(memory=None)), key)

    def act(
        self, policy: list[Array], carry: np.ndarray | None, observation: Observation, key: np.ndarray, explore: bool
    ) -> Decision:
        def act(policy: list[Array], carry: Array | None, observation: Observation, key: Array) -> Decision:
            tree = self.policy_structure.unflatten(policy)
            return self.algorithm.act(tree, carry, observation, as_key(key), explore=explore)

        return self._call((explore, len(observation.vector)), act, policy, carry, observation, key)

    def advance(
        self, state: list[Array], steps: Steps, due: np.ndarray, key: np.ndarray, step: ArrayLike = 0
    ) -> tuple[list[Array], list[Metrics]]:
        """Hands over a chunk of steps and runs each phase `due` times. The old state's buffers are reused.

        Each phase is a program of its own, the first with `observe`: the compiler's memory grows with a program's size.
        """

        def run(
            index: int, state: list[Array], steps: Steps, due: Array, key: Array, step: Array
        ) -> tuple[list[Array], Metrics]:
            tree, metrics = self.structure.unflatten(state), {}  # type: ignore[var-annotated]
            tree = tree if index else self.algorithm.observe(tree, steps)
            if self.plan.phases:
                key = jax.random.fold_in(as_key(key), index)
                tree, metrics = self._run(
                    lambda own: own.plan(self.spec).phases[index].run, due[index], tree, key, step
                )
            return jax.tree.leaves(tree), metrics

        now, phases = np.asarray(step, "float32") if self._schedules else None, len(self.plan.phases)
        reports: list[Metrics] = [{} for _ in range(max(phases, 1))]
        for index in range(len(reports)):
            if not (index and self.can_advance) or due[..., index].any():
                phase, arguments = functools.partial(run, index), (state, None if index else steps, due, key, now)
                state, reports[index] = self._call(f"phase {index}", phase, *arguments, in_place=True)
        self.can_advance = True
        return state, reports[:phases]

    def offline(self, state: list[Array], index: int, key: np.ndarray, step: int) -> tuple[list[Array], Metrics]:
        """Runs one of the algorithm's offline phases. Those with the same function share a program."""
        works, counts = zip(*self.algorithm.offline(self.spec), strict=True)  # type: ignore[attr-defined]
        first = works.index(works[index])

        def run(state: list[Array], index: Array, times: Array, key: Array, step: Array) -> tuple[list[Array], Metrics]:
            tree, key = self.structure.unflatten(state), jax.random.fold_in(as_key(key), index)
            tree, metrics = self._run(lambda own: own.offline(self.spec)[first][0], times, tree, key, step)
            return jax.tree.leaves(tree), metrics

        arguments = np.int32(index), np.int32(counts[index]), key, np.float32(step) if self._schedules else None
        return self._call(f"offline {first}", run, state, *arguments, in_place=True)

    def _run(
        self, work_of: Callable[[Any], Work], times: Array, state: State, key: Array, step: Array
    ) -> tuple[State, Metrics]:
        """`work_of` picks the function from the algorithm, whose schedules stand as they do at this step."""
        if not self._schedules:
            return _repeat(work_of(self.algorithm), times, state, key)
        work = work_of(annealing.settings_at(self.algorithm, step))
        state, metrics = _repeat(work, times, annealing.optimisers_at(state, step), key)
        values = {name: annealing.value_at(schedule, step) for name, schedule in self._schedules.items()}
        return annealing.optimisers_at(state, None), metrics | values

    def store(self, state: list[Array], steps: Steps, chunks: np.int32) -> list[Array]:
        """Hands over the first `chunks` chunks of these steps, one after another."""

        def store(state: list[Array], steps: Steps, chunks: Array) -> list[Array]:
            by_chunk = jax.tree.map(lambda rows: rows.reshape(len(rows) // size, size, *rows.shape[1:]), steps)

            def observe(index: Array, tree: State) -> State:
                return self.algorithm.observe(tree, jax.tree.map(lambda rows: rows[index], by_chunk))

            return jax.tree.leaves(jax.lax.fori_loop(0, chunks, observe, self.structure.unflatten(state)))

        size = self.plan.chunk
        return self._call("store", store, state, steps, chunks, in_place=True)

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

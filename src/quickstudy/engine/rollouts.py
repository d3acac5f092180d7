"""Acting and stepping in one compiled loop, for a simulator that comes as pure functions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.stages import Compiled

from quickstudy.core import Observation, Steps
from quickstudy.engine.programs import Programs, as_key, single_precision


class Stepped(NamedTuple):
    """All copies after a step. Those whose episode ended have been reset."""

    state: Any
    seen: Observation  # what to act on next
    after: Observation  # what the step led to
    reward: Array
    terminated: Array
    truncated: Array
    info: dict[str, Array]


class Dynamics(NamedTuple):
    """Of all copies at once, in an algorithm's terms. A key is its two words."""

    reset: Callable[[Array], tuple[Any, Observation]]
    step: Callable[[Array, Any, Array], Stepped]  # (key, state, actions)


class Position(NamedTuple):
    state: Any
    seen: Observation
    carry: Array | None
    fresh: Array  # where an episode is about to begin


class Request(NamedTuple):
    """For a rollout."""

    position: Position
    counts: Array | np.ndarray  # of rounds, and of the first rows that play `random`
    keys: Array | np.ndarray  # the first step's, for acting and for the simulator
    random: Array | np.ndarray


class Rollouts:
    """Up to a chunk of steps a call. How many rounds is data, so one program serves."""

    def __init__(self, programs: Programs, dynamics: Dynamics):
        self.programs, self._dynamics, self._copies = programs, dynamics, programs.spec.copies
        self.most_rounds = -(-programs.plan.chunk // self._copies)
        self._start: Compiled | None = None
        self._run: Compiled | None = None

    def start(self, key: np.ndarray) -> Position:
        def start(key: Array) -> Position:
            size, (state, seen) = self.programs.plan.carry, self._dynamics.reset(key)
            carry = jnp.zeros((self._copies, size), "float32") if size else None
            actions = jnp.zeros((self._copies, self.programs.spec.action_size), self.programs.spec.action_dtype)
            stepped = jax.eval_shape(
                self._dynamics.step, key, state, actions
            ).state  # a reset may give Python's numbers
            return Position(_typed_as(stepped, state), seen, carry, jnp.ones(self._copies, bool))

        with jax.default_device(self.programs.device):
            self._start = self._start or self.programs.compiled(jax.jit(start), key, effort="least")
        return self._start(key)

    def run(self, policy: list[Array], request: Request) -> tuple[Position, tuple[Steps, dict[str, np.ndarray]]]:
        """Rows beyond the rounds that were asked for are blank."""
        if not self._run:
            with jax.default_device(self.programs.device):
                self._run = self.programs.compiled(jax.jit(self.programs.over_seeds(self._rounds)), policy, request)
        position, rows = self._run(policy, request)
        return position, jax.tree.map(np.asarray, rows)

    def _rounds(self, policy: list[Array], request: Request) -> tuple[Position, object]:
        position, (rounds, warming), keys, random = jax.tree.map(jnp.asarray, request)
        programs, copies = self.programs, self._copies

        @jax.jit  # so that asking for its shapes and calling it share one trace
        def once(index: Array, now: Position) -> tuple[Position, object]:
            act_key, step_key = keys.at[:, 1].add((index * copies).astype("uint32"))
            with single_precision():
                tree, key = programs.policy_structure.unflatten(policy), as_key(act_key)
                action, carry = programs.algorithm.act(tree, now.carry, now.seen, key, explore=True)
            is_random = (index * copies + jnp.arange(copies) < warming)[:, None]
            action = jnp.where(is_random, random[index], action).astype(random.dtype)
            carry = None if now.carry is None or carry is None else jnp.where(is_random, now.carry, carry)
            state, seen, after, reward, terminated, truncated, info = self._dynamics.step(step_key, now.state, action)
            follows, ended = jnp.where(now.fresh, 0, copies).astype("int32"), terminated | truncated
            steps = Steps(now.seen, action, reward, after, terminated, truncated, follows, carry)
            carry = None if carry is None else jnp.where(ended[:, None], 0, carry)
            return _typed_as(now, Position(state, seen, carry, ended)), (steps, info)

        def write(index: Array, running: tuple[Position, object]) -> tuple[Position, object]:
            position, rows = once(index, running[0])
            return position, jax.tree.map(lambda all_, new: all_.at[index].set(new), running[1], rows)

        shapes = once.eval_shape(rounds, position)[1]
        blank = jax.tree.map(lambda row: jnp.zeros((self.most_rounds, *row.shape), row.dtype), shapes)
        position, rows = jax.lax.fori_loop(jnp.int32(0), programs.common(rounds), write, (position, blank))
        return position, jax.tree.map(lambda rows: rows.reshape(self.most_rounds * copies, *rows.shape[2:]), rows)


def _typed_as(template: Any, tree: Any) -> Any:
    return jax.tree.map(lambda like, leaf: jnp.asarray(leaf, like.dtype).reshape(like.shape), template, tree)

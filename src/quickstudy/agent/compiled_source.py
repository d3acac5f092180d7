"""Steps from a gymnax environment, a chunk at a time, with the policy and the simulator in one program."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from quickstudy.agent.batch_loop import Block
from quickstudy.core import Observation, Steps
from quickstudy.engine import seeds
from quickstudy.engine.engine import Engine
from quickstudy.engine.rollouts import Dynamics, Position, Request, Rollouts, Stepped
from quickstudy.engine.seeds import Stream
from quickstudy.envs.actions.flat import ContinuousActions
from quickstudy.envs.batches import laid_out
from quickstudy.envs.codec import Codec
from quickstudy.envs.gymnax_env import Gymnax, transition
from quickstudy.envs.masks import MASK_KEYS
from quickstudy.errors import Error, RunError


def dynamics_of(env: Gymnax, codec: Codec, copies: int) -> Dynamics:
    actions: Any = codec.actions

    def encode(observations: object) -> Observation:
        vector, images = laid_out(codec.observations, observations, copies, jnp)
        mask = jnp.ones((copies, sum(actions.choices)), bool) if actions.choices else None
        return Observation(vector.astype("float32"), images, mask)

    def decode(action: Array) -> Array:
        if isinstance(actions, ContinuousActions):
            value = actions.middle + actions.radius * action
            action = jnp.clip(
                jnp.rint(value) if actions.whole else value, np.array(actions.low), np.array(actions.high)
            )
            action = action.astype(jax.dtypes.canonicalize_dtype(actions.space.dtype))
        return action.reshape(copies, *actions.space.shape)

    def reset(key: Array) -> tuple[object, Observation]:
        observations, state = jax.vmap(lambda key: env.pure.reset(key, env.params))(jax.random.split(key, copies))
        return state, encode(observations)

    def step(key: Array, state: object, action: Array) -> Stepped:
        each = jax.vmap(functools.partial(transition, env.pure, env.params))
        taken = each(jax.random.split(key, copies), state, decode(action))
        if any(name in taken.info for name in MASK_KEYS):
            raise Error("A gymnax environment's reset has no info, so its action mask belongs in the observation.")
        reward, *flags = (column.reshape(copies) for column in (taken.reward, taken.terminated, taken.truncated))
        seen, after, info = encode(taken.observation), encode(taken.after), dict(_numbers(taken.info))
        return Stepped(taken.state, seen, after, reward.astype("float32"), flags[0], flags[1], info)

    return Dynamics(reset, step)


def _numbers(info: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    for name, value in info.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{name}.")
        elif isinstance(value, Array) and value.size == len(value):
            yield f"{prefix}{name}", value.ravel().astype("float32")


class CompiledSource:
    def __init__(self, engine: Engine, codec: Codec, env: Gymnax):
        self.engine, self.codec = engine, codec
        self.dynamics = dynamics_of(env, codec, engine.spec.copies)
        self._rollouts = Rollouts(engine.programs, self.dynamics)
        self._position: Position | None = None
        self._copy = np.tile(np.arange(engine.spec.copies), self._rollouts.most_rounds)

    def abandon(self) -> None:
        self._position = None

    def gather(self) -> Block:
        request = self.request()
        return self.block(request, *self._rollouts.run(self.engine.acting_policy(), request))

    def request(self) -> Request:
        """For the steps as far as the next update."""
        engine, counters = self.engine, self.engine.counters
        copies, chunk = engine.spec.copies, engine.plan.chunk
        if self._rollouts.programs is not engine.programs:  # the algorithm's settings have changed
            self._rollouts = Rollouts(engine.programs, self.dynamics)
        if self._position is None:
            self._position = self._rollouts.start(seeds.key_data(engine.seed, Stream.RESET, counters.episodes))
            counters.episodes += copies
        rounds = -((counters.rows % chunk - chunk) // copies)
        warming = min(engine.warmup_left, rounds * copies)
        keys = np.array([seeds.key_data(engine.seed, own, counters.steps) for own in (Stream.ACT, Stream.SIMULATOR)])
        return Request(self._position, np.array([rounds, warming], "int32"), keys, self._random(warming))

    def block(self, request: Request, position: Position, rows: tuple[Steps, dict[str, np.ndarray]]) -> Block:
        """From the rollout that met the request."""
        self._position, count = position, int(request.counts[0]) * self.engine.spec.copies
        steps, info = jax.tree.map(lambda column: column[:count], rows)
        self._require_finite(steps)
        steps, info = steps._replace(reward=steps.reward.astype(float)), {k: v.astype(float) for k, v in info.items()}
        return Block(steps, self._copy[:count], info)

    def _random(self, rows: int) -> np.ndarray:
        engine, spec = self.engine, self.engine.spec
        actions = np.zeros((len(self._copy), spec.action_size), spec.action_dtype)
        if rows:
            generator = seeds.generator(engine.seed, Stream.WARMUP, engine.counters.steps)
            actions[:rows] = [self.codec.actions.random(generator, None) for _ in range(rows)]
        return actions.reshape(-1, spec.copies, spec.action_size)

    def _require_finite(self, steps: Steps) -> None:
        """The first value that is not decides who is at fault: the simulator, or the policy."""
        seen, after = steps.observation, steps.next_observation
        columns = [("observation", column) for column in (seen.vector, *seen.images)] + [("action", steps.action)]
        columns += [("observation", column) for column in (after.vector, *after.images)] + [("reward", steps.reward)]
        faults = [
            (int(np.argwhere(~np.isfinite(column))[0, 0]), order, name)
            for order, (name, column) in enumerate(columns)
            if column.dtype.kind == "f" and not np.isfinite(column).all()
        ]
        if faults:
            row, _, name = min(faults)
            if name == "action":
                raise self.engine.overflow()
            place = f"step {self.engine.counters.steps + row + 1}, the {name} is not finite in copy {self._copy[row]}"
            raise RunError(f"At {place}. Nothing from it was stored. Check the simulator.")

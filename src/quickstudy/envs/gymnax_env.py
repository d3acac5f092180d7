"""A simulator written in JAX to gymnax's interface: as pure functions, and as a Gymnasium environment."""

import dataclasses
import functools
import importlib.util
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from quickstudy.core import Array
from quickstudy.errors import Error, missing_extra, suggest

PREFIX = "gymnax/"
REPEATED = "terminated", "truncated", "final_observation", "discount"  # in `info`: what a step says anyway
_made: dict[str, Any] = {}  # they hold no state, and one that is used again compiles nothing


class Transition(NamedTuple):
    state: Any  # after an episode's end: of the next one
    observation: Any  # and so is this
    after: Any  # what the step itself led to
    reward: Array
    terminated: Array
    truncated: Array
    info: dict[str, Any]


def is_gymnax(source: object) -> bool:
    """An id, an environment, or the pair that `gymnax.make` returns."""
    if isinstance(source, str):
        return source.startswith(PREFIX) and ":" not in source and source not in gym.registry
    env = source[0] if type(source) is tuple and len(source) == 2 else source
    return not inspect.isclass(env) and hasattr(env, "default_params") and hasattr(env, "step_env")


def make(source: Any, args: Mapping[str, object], time_limit: int | None) -> "Gymnax":
    """`args` are fields of its parameters or, with an id, arguments of its constructor."""
    env = _registered(source, {}) if isinstance(source, str) else source
    env, params = env if type(env) is tuple else (env, env.default_params)
    fields = [field.name for field in dataclasses.fields(params)]
    if others := {name: value for name, value in args.items() if name not in fields}:
        try:
            if not isinstance(source, str):
                raise TypeError
            env = _registered(source, others)
            params = env.default_params
        except TypeError:
            name = next(iter(others))
            raise Error(f"The gymnax environment has no parameter {name!r}. {suggest(name, fields)}") from None
    changes = {name: value for name, value in args.items() if name in fields}
    changes |= {"max_steps_in_episode": time_limit} if time_limit and "max_steps_in_episode" in fields else {}
    return Gymnax(env, dataclasses.replace(params, **changes))


def _registered(source: str, args: Mapping[str, object]) -> Any:
    if not importlib.util.find_spec("gymnax"):
        raise missing_extra(source, "gymnax")
    gymnax, name, key = importlib.import_module("gymnax"), source.removeprefix(PREFIX), repr((source, args))
    if name not in gymnax.registered_envs:
        raise Error(f"gymnax has no environment {name!r}. {suggest(name, gymnax.registered_envs)}")
    if key not in _made:
        _made[key] = gymnax.make(name, **args)[0]
    return _made[key]


def _space(space: Any) -> spaces.Space:
    if isinstance(parts := getattr(space, "spaces", None), Mapping):
        return spaces.Dict([(key, _space(part)) for key, part in parts.items()])
    if parts is not None:
        return spaces.Tuple(map(_space, parts))
    if hasattr(space, "n"):
        return spaces.Discrete(int(space.n))
    shape, dtype = tuple(map(int, np.atleast_1d(space.shape))), np.dtype(space.dtype)
    low, high = (np.broadcast_to(np.asarray(end).astype(dtype), shape).copy() for end in (space.low, space.high))
    return spaces.Box(low, high, shape, dtype.type)


def transition(env: Any, params: Any, key: Array, state: Any, action: Any) -> Transition:
    """One step of one copy. A copy whose episode ends is reset."""
    import jax

    if getattr(action, "dtype", None) == np.float32:
        action = action.astype(float)  # under JAX_ENABLE_X64 a state that keeps it must keep its type

    def step(params: Any) -> Transition:
        result = env.step(key, state, action, params)
        if len(result) == 6:
            observation, following, reward, terminated, truncated, info = result
            return Transition(following, observation, info["final_observation"], reward, terminated, truncated, info)
        if not hasattr(type(env), "step_env"):
            raise Error("This gymnax wrapper hides an episode's last observation. Leave it out, or update gymnax.")
        # Before gymnax 1.0, `step` gave one flag and no last observation.
        step_key, reset_key = jax.random.split(key)
        after, stepped, reward, done, info = env.step_env(step_key, state, action, params)
        begun = env.reset_env(reset_key, params)
        observation, following = jax.tree.map(functools.partial(jax.numpy.where, done), begun, (after, stepped))
        return Transition(following, observation, after, reward, done, done & False, info)

    taken = step(params)
    ended, terminated = (jax.numpy.asarray(x, bool) for x in (taken.terminated | taken.truncated, taken.terminated))
    if hasattr(params, "max_steps_in_episode"):
        # Many fold the time limit into that flag. An end is a termination if more time would not have put it off.
        terminated &= step(dataclasses.replace(params, max_steps_in_episode=params.max_steps_in_episode + 1)).terminated
    info = {name: value for name, value in taken.info.items() if name not in REPEATED}
    return taken._replace(terminated=terminated, truncated=ended & ~terminated, info=info)


@functools.lru_cache(maxsize=16)
def _programs(env: Any) -> tuple[Callable, Callable]:
    import jax

    def reset(params: Any, seed: Array) -> tuple[Array, Any, Any]:
        key, own = jax.random.split(seed)
        observation, state = env.reset(own, params)
        return key, observation, state

    def step(params: Any, key: Array, state: Any, action: Any) -> tuple[Array, Transition]:
        key, own = jax.random.split(key)
        return key, transition(env, params, own, state, action)

    return jax.jit(reset), jax.jit(step)


class Gymnax(gym.Env):
    """One copy, stepped from Python: for evaluation, and for training that the compiled loop cannot serve."""

    def __init__(self, env: Any, params: Any):
        self.pure, self.params = env, params
        self.observation_space = _space(env.observation_space(params))
        self.action_space = _space(env.action_space(params))
        limit = getattr(params, "max_steps_in_episode", None)
        self.spec = EnvSpec("gymnax", max_episode_steps=None if limit is None else int(limit))
        self.name = str(getattr(env, "name", type(env).__name__))

    def reset(self, *, seed: int | None = None, options: dict[str, object] | None = None) -> tuple[object, Any]:
        import jax

        words = np.random.SeedSequence(seed).generate_state(2)
        self._on_device = jax.device_put(self.params)
        self._key, observation, self._state = _programs(self.pure)[0](self._on_device, words)
        return jax.tree.map(np.asarray, observation), {}

    def step(self, action: object) -> tuple[object, Any, bool, bool, Any]:
        import jax

        self._key, taken = _programs(self.pure)[1](self._on_device, self._key, self._state, action)
        self._state = taken.state
        after, reward, terminated, truncated, info = jax.tree.map(np.asarray, taken[2:])
        return after, reward, bool(terminated), bool(truncated), info

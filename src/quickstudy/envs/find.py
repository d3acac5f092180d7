"""From whatever names an environment to a running one."""

import ast
import inspect
import math
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium import spaces

from quickstudy import references
from quickstudy.envs import games
from quickstudy.envs.parallel import Players, is_parallel
from quickstudy.errors import Error, missing_extra, suggest
from quickstudy.settings import MOST, whole_number

SAVED = ("time_limit", "step_timeout", "restarts", "in_process")


class Spaces(NamedTuple):
    """Stands in for the environment where your own code runs the loop, with `Agent.act` and `Agent.observe`."""

    observation_space: spaces.Space
    action_space: spaces.Space


@dataclass(frozen=True)
class Environment:
    """An environment with what it lacks. It goes wherever an environment does."""

    source: Any  # a Gymnasium id, "path/to/file.py:Name", a class, a factory or an instance
    args: Mapping[str, Any] = field(default_factory=dict)  # for its constructor
    time_limit: int | None = None  # episodes are truncated after this many steps
    action_bounds: tuple[Any, Any] | None = None  # (low, high): numbers, or arrays of the action's shape
    step_timeout: float | None = None  # seconds after which a step counts as hung
    restarts: int = 0  # how often each copy is started again after it raises, exits or hangs
    in_process: bool = False  # keeps several copies in the caller's process, which is faster for a fast simulator

    def __post_init__(self) -> None:
        object.__setattr__(self, "restarts", whole_number("restarts", self.restarts, 0, MOST))
        if (seconds := self.step_timeout) is not None:
            if not (isinstance(seconds, numbers.Real) and seconds is not True and 0 < float(seconds) < math.inf):
                raise Error(f"step_timeout={seconds!r} is not allowed: expected a number of seconds above 0.")
            object.__setattr__(self, "step_timeout", float(seconds))
        if not isinstance(self.in_process, bool):
            raise Error(f"in_process={self.in_process!r} is not allowed: expected true or false.")
        if self.in_process and self.wants_workers(1):
            raise Error("step_timeout and restarts need a worker process. Leave them out, or leave out in_process.")
        if self.time_limit is not None:
            object.__setattr__(self, "time_limit", whole_number("time_limit", self.time_limit, 1, MOST))

    def wants_workers(self, copies: int) -> bool:
        return bool(self.step_timeout or self.restarts or (copies > 1 and not self.in_process))

    @property
    def is_instance(self) -> bool:
        return not inspect.isclass(self.source) and hasattr(self.source, "step")

    @property
    def reference(self) -> str | None:
        """The text by which another process could make it, if there is one."""
        if isinstance(self.source, str):
            return references.absolute(self.source)
        return None if self.is_instance else references.reference_to(self.source)

    def to_json(self) -> dict[str, Any]:
        """Without a name if the arguments cannot be written down, since the name alone would make another task."""
        try:
            name, args = self.reference, {key: _to_json(value) for key, value in self.args.items()}
        except (ValueError, SyntaxError):
            name, args = None, {}
        return {"name": name, "args": args, **{option: getattr(self, option) for option in SAVED}}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Environment":
        return cls(saved["name"], args_from_json(saved["args"]), **{option: saved[option] for option in SAVED})

    def lend_to(self, env: Any) -> "Environment":
        """A bare `env` gets this one's time limit, and the rest too if it is the same one."""
        if isinstance(env, Environment):
            return env
        same = env is self.source or Environment(env).reference == (self.reference or "")
        if same:
            return replace(self, source=env, action_bounds=None)
        return Environment(env, time_limit=self.time_limit, in_process=self.in_process)

    def make(self) -> tuple[gym.Env, "Environment"]:
        """The environment, and this description with its id's version filled in."""
        if self.is_instance:
            if self.args:
                raise Error("Arguments cannot be given to an environment that is already made. Pass its class.")
            return _checked(self.source, self.source), self
        if isinstance(self.source, str) and not _names_code(self.source):
            module, _, name = self.source.rpartition(":")
            env_id = _registered(module, name)
            longer = self.time_limit and self.time_limit > (gym.spec(env_id).max_episode_steps or math.inf)
            args = {"max_episode_steps": self.time_limit, **self.args} if longer else self.args
            return _make_registered(env_id, args), replace(self, source=f"{module}:{env_id}".lstrip(":"))
        factory = references.fetch(self.source) if isinstance(self.source, str) else self.source
        if not callable(factory):
            _checked(factory, self.source)
            return replace(self, source=factory).make()[0], self
        _check_args(factory, self.args, self.source)
        return _checked(factory(**self.args), self.source), self


def _to_json(value: Any) -> Any:
    """JSON would turn a tuple into a list and a number key into text, so nested values are kept as Python literals."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    ast.literal_eval(repr(value))
    return {"python": repr(value)}


def args_from_json(args: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return {
            key: ast.literal_eval(value["python"]) if isinstance(value, dict) else value for key, value in args.items()
        }
    except (KeyError, TypeError, ValueError, SyntaxError, AttributeError, RecursionError):
        raise Error(f"The environment's saved arguments are damaged: {args!r:.200}. Restore the file.") from None


def described(env: Any) -> Environment:
    return env if isinstance(env, Environment) else Environment(env)


def _names_code(name: str) -> bool:
    module, _, attribute = name.rpartition(":")
    if references.names_file(name):
        return True
    return bool(module) and hasattr(references.import_module(module), attribute)


def _registered(module: str, name: str) -> str:
    if module:
        references.import_module(module)
    games.register(name)
    if name in gym.registry:
        return name
    versions = [spec for spec in gym.registry.values() if re.sub(r"-v\d+$", "", spec.id) == name]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0).id
    near = suggest(name, gym.registry, or_list=False)
    raise Error(f"There is no environment {name!r}. {near} Your own goes by path/to/file.py:Name.".replace("  ", " "))


def _make_registered(env_id: str, args: Mapping[str, Any]) -> gym.Env:
    entry = gym.spec(env_id).entry_point
    try:
        if isinstance(entry, str):
            factory = gym.envs.registration.load_env_creator(entry)
            own = {name: value for name, value in args.items() if name != "max_episode_steps"}
            _check_args(factory, gym.spec(env_id).kwargs | own, env_id)
        return games.make(env_id, args)
    except gym.error.DependencyNotInstalled as fault:
        extra = next((name for name in ("mujoco", "box2d") if name in str(entry)), None)
        raise (missing_extra(env_id, extra) if extra else Error(f"{env_id} cannot be made: {fault}")) from None
    except ImportError as fault:
        raise Error(f"{env_id} cannot be made: {fault}") from None


def _check_args(factory: Any, args: Mapping[str, Any], source: Any) -> None:
    try:
        inspect.signature(factory).bind(**args)
    except TypeError as fault:
        raise Error(f"{source} cannot be made: {fault}. Give its arguments with --env-arg key=value.") from None
    except ValueError:
        pass  # compiled code may have no signature


def _checked(env: Any, source: Any) -> gym.Env:
    if is_parallel(env):
        return Players(env)
    lacking = [name for name in ("observation_space", "action_space", "reset", "step") if not hasattr(env, name)]
    if lacking:
        raise Error(
            f"{source!r} is not an environment: it lacks {', '.join(lacking)}. "
            "Give a Gymnasium id, path/to/file.py:Name, or an environment's class, factory or instance."
        )
    if hasattr(env, "num_envs") and hasattr(env, "single_action_space"):
        raise Error("This is a vector environment. Give a single one, and set copies.")
    return env

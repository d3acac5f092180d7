"""Between an algorithm's actions, in [-1, 1] or counted from 0, and the simulator's own."""

from typing import Any

import numpy as np
from gymnasium import spaces

from quickstudy.errors import Error, RunError

WIDEST_BOUND = 1e15  # far above any physical unit, far below the stand-ins for infinity
MOST_VALUES = 100_000


def bounded(space: spaces.Space, bounds: tuple[Any, Any] | None) -> spaces.Space:
    """The space, narrowed to the user's bounds."""
    if bounds is None:
        return space
    if not isinstance(space, spaces.Box):
        raise Error(f"Action bounds apply to a Box, and the action space is {space}. Leave them out.")
    try:
        low, high = (np.broadcast_to(np.asarray(bound, float), space.shape).astype(space.dtype) for bound in bounds)
    except (TypeError, ValueError):
        raise Error(f"Action bounds must be a low and a high, each a number or of shape {space.shape}.") from None
    if not np.all((space.low <= low) & (low <= high) & (high <= space.high)):
        raise Error(f"Action bounds {low} to {high} must run from low to high within the simulator's {space}.")
    return spaces.Box(low, high, dtype=space.dtype.type)


class ContinuousActions:
    choices: tuple[int, ...] = ()

    def __init__(self, space: spaces.Box):
        self.space = space
        self._low, self._high = space.low.astype(float).ravel(), space.high.astype(float).ravel()
        for dimension, (low, high) in enumerate(zip(self._low, self._high, strict=True)):
            if max(-low, high) > WIDEST_BOUND:
                raise Error(
                    f"Action dimension {dimension} runs from {low:g} to {high:g}, which is no range to explore. Give "
                    "finite bounds: --action-bounds LOW HIGH, or qs.Environment(env, action_bounds=(low, high))."
                )
        self.low, self.high = tuple(self._low.tolist()), tuple(self._high.tolist())
        self._whole = space.dtype.kind != "f"
        self._middle = (self._low + self._high) / 2
        # Half a unit more at each end gives every whole number an equal share.
        self._radius = (self._high - self._low + self._whole) / 2

    def decode(self, action: np.ndarray) -> np.ndarray:
        value = self._middle + self._radius * action
        value = np.minimum(np.maximum(np.rint(value) if self._whole else value, self._low), self._high)
        return value.astype(self.space.dtype).reshape(self.space.shape)

    def encode(self, action: Any) -> np.ndarray:
        value = _numbers(action, self.space)
        slack = 1e-6 * np.maximum(abs(self._low), abs(self._high))
        if not np.all((self._low - slack <= value) & (value <= self._high + slack)):
            raise RunError(f"the action {value.tolist()} is outside {self.space}")
        return ((value - self._middle) / np.where(self._radius > 0, self._radius, 1)).astype("float32")

    def mask(self, mask: Any) -> None:
        return None

    def random(self, generator: np.random.Generator, mask: Any) -> np.ndarray:
        return generator.uniform(-1, 1, len(self.low)).astype("float32")


class DiscreteActions:
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    def __init__(self, space: Any):
        self.space = space
        binary, single = isinstance(space, spaces.MultiBinary), isinstance(space, spaces.Discrete)
        self.choices = tuple(
            np.ravel(np.full(space.shape, 2) if binary else space.n if single else space.nvec).tolist()
        )
        if sum(self.choices) > MOST_VALUES:
            raise Error(f"{space} has more than {MOST_VALUES:,} values. Use a Box, or split it into parts.")
        self._start = np.ravel(getattr(space, "start", 0)).astype(int)
        self._offsets = np.cumsum(self.choices) - self.choices
        self._all_legal = np.ones(sum(self.choices), bool)

    def decode(self, action: np.ndarray) -> Any:
        # [()] makes a Discrete's action a scalar: some simulators use it as a key.
        return (action + self._start).astype(self.space.dtype).reshape(self.space.shape)[()]

    def encode(self, action: Any) -> np.ndarray:
        index = _numbers(action, self.space) - self._start
        if not np.all((index >= 0) & (index < self.choices) & (index % 1 == 0)):
            raise RunError(f"the action {action!r} is outside {self.space}")
        return index.astype("int32")

    def mask(self, mask: Any) -> np.ndarray:
        """One flag per value, part after part. The parts may also come as a tuple, as in Gymnasium."""
        if mask is None:
            return self._all_legal
        try:
            flags = (np.hstack(mask) if isinstance(mask, tuple | list) else np.ravel(mask)).astype(float) != 0
        except (TypeError, ValueError):
            raise RunError(f"the action mask is {mask!r:.80}, not flags") from None
        if flags.shape != self._all_legal.shape:
            raise RunError(f"the action mask has {flags.size} flags, but {self.space} needs {self._all_legal.size}")
        if not np.logical_or.reduceat(flags, self._offsets).all():
            raise NoLegalAction("the action mask leaves no legal action")
        return flags

    def random(self, generator: np.random.Generator, mask: Any) -> np.ndarray:
        scores = np.where(mask, generator.random(len(mask)), -1)
        parts = zip(self._offsets, self.choices, strict=True)
        return np.array([scores[offset : offset + size].argmax() for offset, size in parts], "int32")


class NoLegalAction(RunError):
    """A fault, except at an episode's end."""


def _numbers(action: Any, space: Any) -> np.ndarray:
    try:
        return np.asarray(action, float).reshape(space.shape).ravel()
    except (TypeError, ValueError):
        raise RunError(f"the action {action!r:.80} does not have the shape of {space}") from None


def action_codec(space: spaces.Space) -> ContinuousActions | DiscreteActions:
    if getattr(space, "shape", None) and 0 in space.shape:  # type: ignore[operator]
        raise Error(f"The action space {space} is empty: there is nothing to learn.")
    if isinstance(space, spaces.Box):
        return ContinuousActions(space)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return DiscreteActions(space)
    raise Error(
        f"The action space {space!r} is not supported. Use Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary."
    )

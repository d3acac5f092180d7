"""Checks and defaults that follow from a task's spaces."""

import math
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np

from quickstudy.core import Image, Spec
from quickstudy.errors import Error
from quickstudy.settings import Tables, as_set, is_unset

T = TypeVar("T")
SMALL, LARGE = 20, 40  # features times action dimensions, between which the defaults pass from one table to the other
NARROW, WIDE = 25, 100  # features, between which a large task's pass from the narrow table to the plain one
WIDTH_STEP = 16  # widths and batches are multiples of it, which a CPU's vectors fit
SPARED_FEATURES = 25  # so many need no decay of the critics, which would only slow their fit
SHORT_GAME = 10  # moves; it has so few positions that each can be learned


class OnPolicy(Protocol):
    @property
    def batch_size(self) -> int | None: ...

    @property
    def rollout(self) -> int: ...


def require(spec: Spec, *kinds: str) -> None:
    if spec.kind not in kinds:
        raise Error(f"it needs {' or '.join(kinds)} actions, and these are {spec.kind}")


def require_batch_within_rollout(algorithm: OnPolicy) -> None:
    if (algorithm.batch_size or 0) > algorithm.rollout:
        raise Error(
            f"{type(algorithm).__name__}: batch_size={algorithm.batch_size} is larger than "
            f"rollout={algorithm.rollout}, from which batches are drawn. Lower batch_size, or raise rollout."
        )


def task_kinds(spec: Spec) -> list[str]:
    """The tables of defaults that apply, each laid over those before it. A board is a small image."""
    if any(image.is_screen for image in spec.images):
        return ["vector", "screen"]
    kinds = ["vector", "board"] if spec.images else ["vector"]
    return kinds + ["game"] * (spec.game_length > 0) + ["short game"] * (0 < spec.game_length <= SHORT_GAME)


def _share(size: int, low: int, high: int) -> float:
    """How far it is from `low` to `high`, by logarithms."""
    return math.log(min(max(size, low), high) / low, high / low)


def largeness(spec: Spec) -> float:
    """From 0, where the table for a vector holds, to 1, where that for a large vector does."""
    return 0.0 if spec.images else _share(spec.features * spec.action_size, SMALL, LARGE)


def _between(name: str, start: Any, end: Any, share: float) -> object:
    """Whole numbers stay whole. What is not a number is the end's."""
    match start, end:
        case (int(first), *_), (int(last), *_):
            return (_between(name, first, last, share),) * len(start if share < 0.5 else end)
        case int(), int() if not isinstance(end, bool):
            step = WIDTH_STEP if name.endswith(("hidden", "batch_size")) else 1
            return round((start + share * (end - start)) / step) * step or min(start, end)
        case int() | float(), int() | float() if not isinstance(end, bool):
            return float(f"{start + share * (end - start):.2g}")
    return end


def _moved(table: dict[str, Any], towards: dict[str, Any], share: float) -> dict[str, Any]:
    if share == 1:
        return table | towards
    return table | {name: _between(name, table.get(name), end, share) for name, end in towards.items() if share}


def _table(tables: Tables, spec: Spec, kinds: list[str]) -> dict[str, Any]:
    small, large, narrow = (tables.get(kind, {}) for kind in ("vector", "large vector", "narrow large vector"))
    large = _moved(large, narrow, 1 - _share(spec.features, NARROW, WIDE))
    vector = _moved(small, large, largeness(spec))
    return vector | {name: value for kind in kinds[1:] for name, value in tables.get(kind, {}).items()}


def default_decay(spec: Spec, spared: int = 0) -> float:
    """The more features, the more of them a critic can fit noise to. The first `spared` count for nothing."""
    return min(round(largeness(spec) * max(spec.features - spared, 0) / 1000, 2), 0.1)


def _default_conv(image: Image, spec: Spec) -> tuple[tuple[int, int, int], ...]:
    """On a game's board every square counts, and a kernel must span a line. The fewer its places, the more kernels."""
    if not spec.game_length or image.is_screen:
        return image.default_conv
    kernel = min(4, *image.shape[1:])
    places = math.prod(side - kernel + 1 for side in image.shape[1:])
    return ((max(32, 128 // places), kernel, 1),)


def default_replay_size(spec: Spec) -> int:
    """A million rows, or what fits in a gigabyte."""
    frames = sum(math.prod(image.shape) // image.stack * np.dtype(image.dtype).itemsize for image in spec.images)
    row = frames + 4 * (2 * spec.features + spec.action_size + 3) + 2 * sum(spec.choices)
    return max(100, min(1_000_000, 10**9 // row))


def _relabels(hindsight: float | None, spec: Spec) -> bool:
    """A saved agent is resolved before its environment opens, so one that asks for hindsight needs no judge yet."""
    if hindsight and not spec.goal:
        raise Error("hindsight needs a Dict observation with an achieved_goal and a desired_goal alike, and no history")
    return bool(spec.goal and spec.goal.judge if hindsight is None else hindsight)


def _unbending(algorithm: object) -> dict[str, object]:
    """A setting that the user gives holds exactly. `bent_by` has the defaults that others then take, not to bend it."""
    bent_by = getattr(algorithm, "bent_by", {})
    given = (others for name, others in bent_by.items() if not is_unset(getattr(algorithm, name)))
    return {name: value for others in given for name, value in others.items()}


def filled(algorithm: T, spec: Spec, **others: object) -> T:
    """The algorithm with each unset setting taken from `others`, its `defaults` for this task, or its usual value."""
    settings: Any = algorithm
    kinds = task_kinds(spec) + ["goal"] * _relabels(getattr(settings, "hindsight", 0), spec)
    defaults = {
        **{name: as_set(value) for name, value in vars(settings).items() if value is not None},
        "replay_size": default_replay_size(spec),
        "hindsight": 0,
        **_table(settings.defaults, spec, kinds),
        **others,
        **_unbending(algorithm),
    }
    if len(convs := {_default_conv(image, spec) for image in spec.images}) == 1:
        defaults["conv"] = convs.pop()
    unset = {name: value for name, value in defaults.items() if is_unset(getattr(settings, name, "absent"))}
    if "batch_size" in unset and hasattr(settings, "rollout"):
        unset["batch_size"] = min(unset["batch_size"], settings.rollout)
    resolved = replace(settings, **unset)
    for image in spec.images if resolved.conv and not resolved.body else ():
        side = min(image.shape[1:])
        for _, kernel, stride in resolved.conv:
            if kernel % stride or kernel > side:
                raise Error(
                    f"in conv={resolved.conv}, each stride must divide its kernel, and each kernel fit the image"
                )
            side = (side - kernel) // stride + 1
    return resolved

"""Keeping features that float32 would lose: 1e7 ± 0.1, or values whose squares underflow or overflow.

Such a feature is mapped, in float64, to `anchor + (value - origin) * gain`. An algorithm that standardises its
observations cannot tell. The map is chosen from the first values of training, and leaves the very first where it was,
so that steps which are already stored stay true. Every other feature is only cast.
"""

import copy
import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from quickstudy.envs.signals import Signals
from quickstudy.errors import Error, RunError

FLOAT32_MAX = float(np.finfo("float32").max)
FINE = 2.0**-18  # of a feature's size: a range within it holds only some 32 float32 values
SMALL, LARGE = 2.0**-60, 2.0**20  # outside these sizes, one fine change is evidence enough
HUGE = 2.0**32  # a first value beyond it is subtracted at once
TINY, VAST = 2.0**-50, 2.0**50  # a range outside these has a variance that float32 may not hold
PATIENCE = 10  # fine changes before a feature of ordinary size is mapped
WARNING_PATIENCE = 100
MOST_GAIN, MOST_MAPPED = 2.0**44, 2.0**56  # so that a feature which later proves ordinary still does not overflow
LEAST = 2.0**-104  # that gain does not rescue a feature below it
MOST_WATCHED = 4_096
REMEDY = "Subtract its usual value, or change its unit, in the simulator."

Numbers = TypeVar("Numbers", float, np.floating, np.ndarray)


class Map(NamedTuple):
    origin: float = 0.0
    anchor: float = 0.0
    gain: float = 1.0

    def __call__(self, value: Numbers) -> Numbers:
        return self.anchor + (value - self.origin) * self.gain

    def inverse(self, value: Numbers) -> Numbers:
        return self.origin + (value - self.anchor) / self.gain


@dataclass
class _Watch:
    """What has been seen of features that are not yet known to be ordinary. Those of one loop share a map."""

    features: list[int]
    first: float | None = None
    low: float = 0.0
    high: float = 0.0
    changes: int = 0
    rounded: bool = False  # whether float32 has lost any of a value


class Precision:
    """It only warns, until it is told to `mend`."""

    def __init__(self, measured: tuple[bool, ...], label: Callable[[int], str]):
        self.maps: dict[int, Map] = {}
        self._label, self._mends = label, False
        self._pinned: set[int] = set()  # their maps cannot change, since a Spec has values in their units
        self._watch_over([_Watch([int(feature)]) for feature in np.flatnonzero(measured)[:MOST_WATCHED]])

    def _watch_over(self, watches: list[_Watch], last: np.ndarray | None = None) -> None:
        self._watches = {feature: watch for watch in watches for feature in watch.features}
        self._watched = np.array(list(self._watches), int)
        self._last = np.full(len(self._watched), np.nan) if last is None else last[self._watched]

    @property
    def is_plain(self) -> bool:
        """Whether every feature is known to need no map."""
        return not (self._watches or self.maps)

    def _each_watch(self) -> list[_Watch]:
        return [watch for feature, watch in self._watches.items() if feature == watch.features[0]]

    def mend(self, signals: Signals) -> None:
        """For a new agent whose algorithm standardises what it sees."""
        watches = dict(self._watches)
        for measured, wanted in (signals.setpoints or {}).items():
            if measured in watches and wanted in watches:
                watches[wanted].features += watches.pop(measured).features
        self._watch_over(list(watches.values()))
        self._mends = True
        for watch in watches.values():
            marks = [mark for feature in watch.features for mark in signals.marks(feature)]
            size = abs(origin := max(marks, key=abs, default=0))
            if size >= LARGE or 0 < size < TINY:
                gain = 1 if LARGE <= size < VAST else _power_of_two(1 / size)
                self.maps |= dict.fromkeys(watch.features, Map(origin, 0, gain))
        self.pin(signals)

    def describing(self, signals: Signals) -> Self:
        """A copy under which these signals' errors and bounds stay true."""
        for measured, wanted in (signals.setpoints or {}).items():
            if self.maps.get(measured) != self.maps.get(wanted):
                raise Error(
                    f"{self._label(measured)} cannot now follow {self._label(wanted)}: the agent has learned them "
                    "on different scales. Train a new one."
                )
        described = copy.deepcopy(self, {id(self._label): self._label})
        described.pin(signals)
        return described

    def pin(self, signals: Signals) -> None:
        self._pinned = {*(signals.hold or ()), *(signals.limits or ())}
        for pair in (signals.setpoints or {}).items():
            if self._watches.get(pair[0]) is not self._watches.get(pair[1]):
                self._pinned.update(pair)

    def watch(self, vector: np.ndarray) -> None:
        """Takes note of a raw vector of training, before it is cast."""
        for feature, mapped in self.maps.items():
            if feature not in self._watches and abs(mapped(vector[feature])) > 16 * MOST_MAPPED:
                advice = "too far for 32-bit statistics. Check it, or give the networks its logarithm"
                warnings.warn(f"{self._label(feature)} has left the scale that it began on, {advice}.", stacklevel=1)
        if not self._watches or vector[self._watched].tobytes() == self._last.tobytes():
            return
        changed = vector[self._watched] != self._last
        touched = {id(watch): watch for watch in map(self._watches.get, self._watched[changed].tolist()) if watch}
        over = {key for key, watch in touched.items() if self._settles(watch, vector[watch.features].tolist())}
        self._watch_over([watch for watch in self._each_watch() if id(watch) not in over], vector)

    def watch_batch(self, rows: np.ndarray) -> None:
        """Takes note of one raw vector from each of many copies."""
        if not self.is_plain:
            for vector in (rows[0], rows.min(axis=0), rows.max(axis=0)):
                self.watch(vector)

    def watch_all(self, rows: np.ndarray) -> None:
        """Takes note of a whole log. Knowing its extremes at once, it needs no patience."""
        for vector in (rows[0], *[rows.min(axis=0), rows.max(axis=0)] * (WARNING_PATIENCE // 2 + 1)):
            self.watch(vector)

    def _settles(self, watch: _Watch, values: list[float]) -> bool:
        """Whether these values end the watch, with a map, a warning or neither."""
        may_map = self._mends and self._pinned.isdisjoint(watch.features)
        if watch.first is None:
            watch.first = watch.low = watch.high = values[0]
            if may_map and abs(watch.first) > HUGE:
                self.maps |= dict.fromkeys(watch.features, Map(watch.first))
        low, high = min(watch.low, *values), max(watch.high, *values)
        watch.low, watch.high, watch.changes = low, high, watch.changes + (low < high)
        watch.rounded |= any(abs(value) > FLOAT32_MAX or float(np.float32(value)) != value for value in values)
        now = self.maps.get(watch.features[0], Map())
        size, spread = max(abs(now(low)), abs(now(high))), (high - low) * now.gain
        if size <= VAST and not spread:
            return False
        fine, tiny = watch.rounded and spread < size * FINE, size < TINY
        if may_map and now.origin:
            mended = now._replace(gain=_power_of_two(min(1 / spread, MOST_MAPPED / abs(now.origin))))
        elif not (fine or tiny or size > VAST):
            return True
        elif may_map and size > LEAST and (not SMALL <= size < LARGE or watch.changes >= PATIENCE):
            mended = _amplifying(watch.first, size, spread)
        else:
            if lost := size > VAST or watch.changes >= WARNING_PATIENCE:
                warnings.warn(self._loss(watch), stacklevel=1)
            return lost
        self.maps |= dict.fromkeys(watch.features, mended)
        return True

    def _loss(self, watch: _Watch) -> str:
        otherwise = " A single agent with auto_scale, and no reward_fn or termination_fn, would do that itself."
        return (
            f"{self._label(watch.features[0])} has kept between {watch.low:.15g} and {watch.high:.15g}, which the "
            f"networks' 32-bit numbers cannot resolve. {REMEDY}{'' if self._mends else otherwise}"
        )

    def cast(self, raw: np.ndarray) -> np.ndarray:
        """Raw vectors, with any leading axes, as the algorithm gets them."""
        if self.maps:
            raw = raw.astype(float)
            for feature, mapped in self.maps.items():
                raw[..., feature] = mapped(raw[..., feature])
        # The product is the quick test, for every step.
        if float(np.vdot(raw, raw)) > FLOAT32_MAX**2 and abs(raw).max() > FLOAT32_MAX:
            feature = int(np.argwhere(abs(raw) > FLOAT32_MAX)[0][-1])
            raise RunError(f"{self._label(feature)} has a value that is too large for a 32-bit number")
        return raw.astype("float32", copy=False)

    def restored(self, vectors: np.ndarray) -> np.ndarray:
        """In the simulator's units again."""
        raw = vectors.astype(float) if self.maps else vectors
        for feature, mapped in self.maps.items():
            raw[..., feature] = mapped.inverse(raw[..., feature])
        return raw

    def in_vector(self, feature: int, value: float) -> float:
        return self.maps[feature](value) if feature in self.maps else value

    def require_float32(self, deviations: np.ndarray) -> None:
        """Says which features an exported policy's float32 inputs cannot carry, given how far each varies."""
        for feature, mapped in self.maps.items():
            deviation, size = float(deviations[feature]), abs(mapped.origin)
            loss = (
                f"An exported policy takes float32, which cannot keep the precision of {self._label(feature)}, "
                f"{mapped.origin:.9g} ± {deviation:.2g}. {REMEDY} Then train again."
            )
            if max(size, deviation, 1 / mapped.gain) > FLOAT32_MAX / 1e5 or mapped.gain > FLOAT32_MAX / 1e5:
                raise Error(loss)
            if 0 < deviation < size * FINE:
                warnings.warn(loss, stacklevel=1)

    def readings(self) -> list[str]:
        """Which features are mapped, in words."""
        return [
            f"{self._label(feature)} is beyond what 32-bit numbers resolve, so it is shifted and scaled before they "
            "get it. Training loses nothing. An exported policy takes float32, and export says if that loses it."
            for feature in list(self.maps)[:5]
        ]

    def to_json(self) -> dict[str, object]:
        if not self._mends:
            return {}
        maps = [[feature, *mapped] for feature, mapped in self.maps.items()]
        last = [None if math.isnan(value) else value for value in self._last.tolist()]
        return {"precision": {"maps": maps, "watches": list(map(astuple, self._each_watch())), "last": last}}

    def restore(self, saved: Mapping[str, Any], signals: Signals) -> None:
        if state := saved.get("precision"):
            self.maps = {feature: Map(*numbers) for feature, *numbers in state["maps"]}
            self._watch_over([_Watch(*watch) for watch in state["watches"]])
            self._last, self._mends = np.array(state["last"], float), True
        self.pin(signals)


def narrowed(rows: np.ndarray) -> np.ndarray:
    """A log's observations in float32, unless that would lose a column."""
    low, high = rows.min(axis=0, initial=np.inf), rows.max(axis=0, initial=-np.inf)
    size = np.maximum(-low, high)
    fine = (high - low < size * FINE) & ((low < high) | (size >= LARGE))
    return rows if fine.any() else rows.astype("float32")


def _amplifying(first: float, size: float, spread: float) -> Map:
    """Brings the range to near the first value's size, or to near 1, and leaves that value as it was cast."""
    gain = max(abs(first) / 16, 1) / spread
    return Map(first, float(np.float32(first)), _power_of_two(min(gain, MOST_GAIN, MOST_MAPPED / size)))


def _power_of_two(number: float) -> float:
    """Multiplying by one rounds nothing."""
    return 2.0 ** math.floor(math.log2(number))

"""How well a loop is controlled, from one episode's samples. A measure that does not apply is NaN."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

BAND = 0.05  # of a setpoint's change, within which the error has settled
SHORTEST = 5  # steps of a stretch, so that it has a last fifth
LEAST_CHANGE = 5.0  # deviations of the noise; a smaller change has no overshoot or settling time to speak of
LEAST_START = 0.1  # of the largest error; a plant that starts nearer than that starts at its setpoint


class Stretch(NamedTuple):
    """Steps under one setpoint."""

    errors: np.ndarray  # measured less wanted, from the sample at which it is set to the one at which it is left
    change: float  # of the setpoint, or in the first stretch from where the plant starts; 0 if too small to judge by

    @property
    def offset(self) -> float:
        return abs(self.errors[-max(1, (len(self.errors) - 1) // 5) :].mean())

    @property
    def overshoot(self) -> float:
        return max(0.0, (self.errors / self.change).max())

    @property
    def settling_steps(self) -> int:
        """All of its steps, if it never settles."""
        outside = np.flatnonzero(abs(self.errors) > BAND * abs(self.change))
        return min(int(outside.max(initial=-1)) + 1, len(self.errors) - 1)


class LoopMetrics(NamedTuple):
    iae: float
    offset: float
    overshoot: float
    settling: float


class Least(NamedTuple):
    """The sizes up to which a change is too small to judge by."""

    change: float
    start: float

    @classmethod
    def among(cls, courses: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Least":
        """By the calmest of some responses, each (measured, wanted), so that a wild one is not excused."""
        # White noise gives second differences a median size of 1.65 deviations, and a smooth response adds little.
        noise = min(np.median(abs(np.diff(seen, 2))) / 1.65 if len(seen) > 2 else math.inf for seen, _ in courses)
        return cls(LEAST_CHANGE * noise, LEAST_START * min(abs(seen - wanted).max() for seen, wanted in courses))


def stretches(measured: np.ndarray, wanted: np.ndarray, least: Least) -> list[Stretch]:
    """Each array has a sample before the first step, and one after each."""
    edges = [0, *np.flatnonzero(np.diff(wanted[:-1])) + 1, len(wanted) - 1]
    spans = [(start, end) for start, end in pairwise(edges) if end - start >= SHORTEST]
    changes = np.diff([measured[0], *(wanted[start] for start, _ in spans)])
    changes[abs(changes) <= least.change] = 0
    changes[:1] *= abs(changes[:1]) > least.start
    return [Stretch(measured[a : b + 1] - wanted[a], change) for (a, b), change in zip(spans, changes, strict=True)]


def loop_metrics(
    measured: np.ndarray, wanted: np.ndarray, sample_time: float = 1.0, least: Least | None = None
) -> LoopMetrics:
    """The last three are means over the stretches."""
    # By the trapezoid rule, with the setpoint that was in force during each step.
    iae = (abs(measured[:-1] - wanted[:-1]) + abs(measured[1:] - wanted[:-1])).sum() / 2 * sample_time
    steady = stretches(measured, wanted, least or Least.among([(measured, wanted)]))
    steps = [stretch for stretch in steady if stretch.change]
    whole = Stretch(np.append(0, measured[1:] - wanted[:-1]), 0)  # for a setpoint that never rests
    return LoopMetrics(
        float(iae),
        mean(stretch.offset for stretch in steady or [whole]),
        mean(stretch.overshoot for stretch in steps),
        mean(stretch.settling_steps for stretch in steps) * sample_time,
    )


def travel(actions: np.ndarray, ranges: np.ndarray) -> float:
    """The mean move of an actuator per step, as a share of its range. `actions` is [step, actuator]."""
    moves = abs(np.diff(actions, axis=0))[:, ranges > 0] / ranges[ranges > 0]
    return float(moves.mean()) if moves.size else 0.0


def violations(observations: np.ndarray, limits: Mapping[int, tuple[float, float]]) -> float:
    """The share of steps that end outside a limit. The start is none of the policy's doing."""
    outside = np.zeros(len(observations) - 1, bool)
    for feature, (low, high) in limits.items():
        outside |= (observations[1:, feature] < low) | (observations[1:, feature] > high)
    return float(outside.mean())


def mean(values: Iterable[float]) -> float:
    """Of those that are not NaN."""
    known = [value for value in values if not math.isnan(value)]
    return float(sum(known) / len(known)) if known else math.nan

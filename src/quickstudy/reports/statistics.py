"""Statistics for few seeds, after Agarwal et al. (2021), "Deep RL at the Edge of the Statistical Precipice".

A stratum holds one task's scores, one for each seed. The bootstrap resamples each stratum by itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 10_000
CURVE_RESAMPLES = 2_000


class Estimate(NamedTuple):
    """With its 95% percentile interval, which is NaN where there is only one seed to resample."""

    value: float
    low: float = np.nan
    high: float = np.nan


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Along the last axis, without the lowest and the highest quarter, each rounded down to whole scores."""
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(axis=-1)


def _draws(strata: Sequence[np.ndarray], resamples: int) -> list[np.ndarray]:
    generator = np.random.default_rng(0)  # the same runs give the same report
    return [generator.integers(len(stratum), size=(resamples, len(stratum))) for stratum in strata]


def _estimate(value: float, resampled: np.ndarray, varies: bool) -> Estimate:
    return Estimate(float(value), *(np.percentile(resampled, [2.5, 97.5]).tolist() if varies else ()))


def iqm(strata: Sequence[np.ndarray]) -> Estimate:
    """The interquartile mean of all the scores."""
    strata = [np.sort(stratum) for stratum in strata]
    resampled = np.hstack([stratum[draw] for stratum, draw in zip(strata, _draws(strata, RESAMPLES), strict=True)])
    value = float(interquartile_mean(np.concatenate(strata)))
    return _estimate(value, interquartile_mean(resampled), min(map(len, strata)) > 1)


def iqm_band(curves: np.ndarray) -> np.ndarray:
    """From [seed, point] to the value, low and high at each point."""
    (draw,) = _draws([curves], CURVE_RESAMPLES)
    points = (_estimate(float(interquartile_mean(at)), interquartile_mean(at[draw]), len(at) > 1) for at in curves.T)
    return np.array(list(points)).T


def improvement(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> Estimate:
    """The chance that a run of ours beats one of theirs on a task picked at random. A tie counts as half."""
    generator, values, resampled = np.random.default_rng(0), [], []
    for x, y in zip(map(np.sort, ours), map(np.sort, theirs), strict=True):
        # A resample is how often each score was drawn, so no pair of scores has to be compared.
        x_counts, y_counts = (generator.multinomial(len(z), np.full(len(z), 1 / len(z)), RESAMPLES) for z in (x, y))
        below, up_to = np.searchsorted(y, x, "left"), np.searchsorted(y, x, "right")
        y_totals = np.pad(y_counts.cumsum(axis=1), ((0, 0), (1, 0)))
        values.append((below + up_to).sum() / (2 * x.size * y.size))
        resampled.append((x_counts * (y_totals[:, below] + y_totals[:, up_to])).sum(axis=1) / (2 * x.size * y.size))
    return _estimate(float(np.mean(values)), np.mean(resampled, axis=0), min(map(len, [*ours, *theirs])) > 1)


def first_reaching(positions: np.ndarray, scores: np.ndarray, threshold: float) -> float:
    """Infinite if no score does, so that a median over seeds counts those that never got there."""
    reached = np.flatnonzero(scores >= threshold)
    return float(positions[reached[0]]) if reached.size else np.inf

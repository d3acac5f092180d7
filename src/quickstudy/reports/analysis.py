"""The numbers of a report."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from quickstudy.errors import Error, suggest
from quickstudy.reports.groups import Group, by
from quickstudy.reports.statistics import Estimate, first_reaching, improvement, interquartile_mean, iqm

ALL_TASKS = "all tasks, normalised"
MOST_PAIRED = 6  # with more methods, only the leader is compared with each of the others
NOTHING = Estimate(np.nan)


class Row(NamedTuple):
    task: str
    method: str
    measure: str
    seeds: int
    missing: int
    steps: float = np.nan  # the median at the end
    final: Estimate = NOTHING
    best: Estimate = NOTHING
    threshold: float = np.nan
    reached: int | None = None
    steps_to_threshold: float = np.nan  # the median, which is infinite unless most seeds got there
    seconds_to_threshold: float = np.nan


class Comparison(NamedTuple):
    task: str
    method: str
    other: str
    chance: Estimate


class Section(NamedTuple):
    """One task, or all together, which has no groups."""

    task: str
    groups: list[Group]
    rows: list[Row]
    comparisons: list[Comparison]
    remark: str


def analyse(groups: list[Group], thresholds: Mapping[str | None, float]) -> list[Section]:
    """A threshold under None is for every task that has none of its own."""
    tasks = {peers[0].task: peers for peers in by(lambda group: group.task, groups)}
    for task in thresholds:
        if task is not None and task not in tasks:
            raise Error(f"A threshold is given for {task!r}, which no run was on. {suggest(task, tasks)}")
    sections = [_on_task(peers, thresholds.get(task, thresholds.get(None))) for task, peers in tasks.items()]
    return [*_overall(list(tasks.values())), *sections]


def _on_task(groups: list[Group], given: float | None) -> Section:
    task, scored = groups[0].task, [group for group in groups if group.curves]
    if not scored:
        return Section(task, groups, [_row(group, np.nan) for group in groups], [], "No run has returns to show.")
    threshold, origin = (given, "as given") if given is not None else _threshold(scored)
    comparisons = list(_comparisons(task, {group.method: [group.finals] for group in scored}))
    remark = f"The threshold is {threshold:.6g}, {origin}."
    return Section(task, groups, [_row(group, threshold) for group in groups], comparisons, remark)


def _threshold(groups: list[Group]) -> tuple[float, str]:
    goals = {record.until for group in groups for record in group.records if record.until is not None}
    if len(goals) == 1:
        return goals.pop(), "the return at which runs were told to stop"
    spec = gym.registry.get(groups[0].task)
    if spec and spec.reward_threshold is not None:
        return float(spec.reward_threshold), "the one that the environment declares"
    first = min(float(interquartile_mean(np.array([curve.returns[0] for curve in group.curves]))) for group in groups)
    final = max(float(interquartile_mean(group.finals)) for group in groups)
    origin = "nine tenths of the way from the lowest first return to the highest final one. Set it with --threshold"
    return first + 0.9 * (final - first), origin


def _row(group: Group, threshold: float) -> Row:
    row = Row(group.task, group.method, group.measure, len(group.curves), len(group.missing))
    if not group.curves:
        return row
    steps = [first_reaching(curve.steps, curve.returns, threshold) for curve in group.curves]
    seconds = [first_reaching(curve.seconds, curve.returns, threshold) for curve in group.curves]
    return row._replace(
        steps=float(np.median(group.ends)),
        final=iqm([group.finals]),
        best=iqm([group.bests]),
        threshold=threshold,
        reached=int(np.isfinite(steps).sum()),
        steps_to_threshold=float(np.median(steps)),
        seconds_to_threshold=float(np.median(seconds)),
    )


def _comparisons(task: str, finals: Mapping[str, list[np.ndarray]]) -> Iterator[Comparison]:
    ranked = sorted(finals, key=lambda method: -float(interquartile_mean(np.concatenate(finals[method]))))
    pairs = combinations(ranked, 2) if len(ranked) <= MOST_PAIRED else ((ranked[0], other) for other in ranked[1:])
    for method, other in pairs:
        yield Comparison(task, method, other, improvement(finals[method], finals[other]))


def _overall(tasks: list[list[Group]]) -> Iterator[Section]:
    """Of the methods that have returns on every task."""
    tables = [table for peers in tasks if (table := {group.method: group for group in peers if group.curves})]
    methods = [method for method in tables[0] if all(method in table for table in tables)] if len(tables) > 1 else []
    if not methods:
        return
    seen = [np.concatenate([curve.returns for group in table.values() for curve in group.curves]) for table in tables]

    def normalised(method: str, scores: str) -> list[np.ndarray]:
        pairs = zip(tables, seen, strict=True)
        return [(getattr(table[method], scores) - returns.min()) / (np.ptp(returns) or 1) for table, returns in pairs]

    finals, rows = {method: normalised(method, "finals") for method in methods}, []
    for method in methods:
        counts = sum(map(len, finals[method])), sum(len(table[method].missing) for table in tables)
        final, best = iqm(finals[method]), iqm(normalised(method, "bests"))
        rows.append(Row(ALL_TASKS, method, "normalised return", *counts, final=final, best=best))
    remark = (
        f"The methods that ran on all {len(tables)} tasks. On each task, 0 is the lowest return of any run in this "
        "report and 1 the highest. Seeds are resampled within each task."
    )
    yield Section(ALL_TASKS, [], rows, list(_comparisons(ALL_TASKS, finals)), remark)

"""The race's tables, as docs/benchmarks.md shows them."""

from collections import defaultdict
from itertools import product
from operator import itemgetter
from statistics import geometric_mean, median

from benchmarks.harness import print_table
from benchmarks.probes.tasks import TASKS


class Runs:
    """One runner's on one task."""

    def __init__(self, rows):
        self.rows = sorted(rows, key=itemgetter("seed"))
        self.steps, self.seconds = (median(row[key] for row in rows) for key in ("steps", "seconds"))
        self.by_seed = ", ".join(f"{row['steps'] / 1000:g}" + " (unsolved)" * (not row["solved"]) for row in self.rows)


def tasks_run(race, results):
    for task, runners in race:
        if runs := {runner: Runs(rows) for runner in runners if (rows := results.rows(task=task, runner=runner))}:
            yield "{}, {}".format(*TASKS[task]), runners[0], runs


def fastest_peer(runs, kind):
    peers = [name for name in runs if not name.startswith("ours") and name.endswith("/lean") == (kind == "lean")]
    return min(map(runs.get, peers), key=lambda peer: peer.seconds, default=None)


def against_peers(race, results):
    table, ratios = [], defaultdict(list)
    for title, ours, runs in tasks_run(race, results):
        tuned = fastest_peer(runs, "tuned")
        for index, (name, own) in enumerate(runs.items()):
            sooner = f"{tuned.seconds / own.seconds:.1f}" if tuned else ""
            table.append([title * (not index), name, f"{own.steps:,.0f}", f"{own.seconds:,.1f}", sooner, own.by_seed])
        for kind, (cache, suffix) in product(["tuned", "lean"], {"warm": "", "cold": "/cold"}.items()):
            if (peer := fastest_peer(runs, kind)) and (own := runs.get(ours + suffix)):
                ratios[kind, cache].append((peer.seconds / own.seconds, peer.steps / own.steps))

    summary = []
    for (kind, cache), pairs in ratios.items():
        sooner, fewer = zip(*pairs, strict=True)
        figures = geometric_mean(sooner), min(sooner), geometric_mean(fewer)
        summary.append([kind, cache, len(pairs), *(f"{figure:.1f}" for figure in figures)])
    if summary:
        print_table(["The faster peer", "Our cache", "Tasks", "Times sooner", "At worst", "Times fewer steps"], summary)
        print()
    print_table(["Task, threshold", "Runner", "Steps", "Seconds", "Times sooner", "Thousands of steps, by seed"], table)


def model_against_none(race, results):
    table = []
    for title, _, runs in tasks_run(race, results):
        if len(runs) == 3:
            mbpo, *sacs = every = list(runs.values())
            ratios = (f"{mbpo.steps / sac.steps:.2f}" for sac in sacs)
            table.append([title, *ratios, *(one.by_seed for one in every)])
    steps = "MBPO's steps, in thousands", "SAC's", "Busy SAC's"
    print_table(["Task, threshold", "MBPO's over SAC's", "Over busy SAC's", *steps], table)


def against_release(race, results):
    table, ratios = [], []
    for title, name, runs in tasks_run(race, results):
        if len(runs) == 2:
            ours, release = runs.values()
            ratios.append(ours.seconds / release.seconds)
            seconds = f"{ours.seconds:.1f} against {release.seconds:.1f}"
            table.append(
                [title, name.removeprefix("ours/"), f"{ratios[-1]:.2f}", seconds, ours.by_seed, release.by_seed]
            )
    print_table(
        ["Task, threshold", "Runner", "Our time over the release's", "Seconds", "Thousands of steps", "Its"], table
    )
    if ratios:
        print(f"\nGeometric mean: {geometric_mean(ratios):.2f}")


def lasting(race, results):
    table = []
    for title, ours, runs in tasks_run(race, results):
        rows = runs[ours].rows
        later = ", ".join(f"{row['later']:g}" + " (unsolved)" * (not row["solved"]) for row in rows)
        table.append([title, f"{sum(row['solved'] and row['lasted'] for row in rows)} of {len(rows)}", later])
    print_table(["Task, threshold", "Still within a tenth", "Score then, by seed"], table)


REPORTS = {"model": model_against_none, "lasting": lasting, "release": against_release, "first-run": against_release}

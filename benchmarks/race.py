"""Races quickstudy against Stable-Baselines3 and SBX: steps and seconds to solve, on one core."""

import sys
import tempfile
from collections import defaultdict
from functools import partial
from itertools import product
from operator import itemgetter
from statistics import geometric_mean, median

from harness import PEERS, Results, arguments, in_process, peer_python, print_table
from suite import RACES

WARMING_SEED = 999


def run(task, runner, seed, warm):
    if runner.endswith("/cold"):
        with tempfile.TemporaryDirectory() as empty:
            return in_process(sys.executable, "runner.py", task, runner, seed, XDG_CACHE_HOME=empty, HOME=empty)
    python = sys.executable if runner.startswith("ours") else peer_python()
    variables = {}
    if runner.startswith("sbx"):
        variables = dict(JAX_COMPILATION_CACHE_DIR=str(PEERS / "cache"), JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
    if (task, runner) not in warm:  # fills the compilation cache and the system's file cache
        in_process(python, "runner.py", task, runner, WARMING_SEED, "briefly", **variables)
        warm.add((task, runner))
    return in_process(python, "runner.py", task, runner, seed, **variables)


def fastest_peer(seconds, lean):
    peers = [runner for runner in seconds if not runner.startswith("ours") and runner.endswith("/lean") == lean]
    return min(peers, key=seconds.get, default=None)


def report(race, results):
    table, ratios = [], defaultdict(list)
    for task, runners in race:
        runs = {runner: rows for runner in runners if (rows := results.rows(task=task, runner=runner))}
        steps, seconds = (
            {name: median(run[key] for run in runs[name]) for name in runs} for key in ("steps", "seconds")
        )
        peers = {kind: fastest_peer(seconds, kind == "lean") for kind in ("tuned", "lean")}
        for runner, rows in runs.items():
            sooner = f"{seconds[peers['tuned']] / seconds[runner]:.1f}" if peers["tuned"] else ""
            solved = f"{sum(run['solved'] for run in rows)} of {len(rows)}"
            if runner.endswith("/lasting"):
                solved += f", {sum(run['lasted'] for run in rows)} lasting"
            each = ", ".join(f"{run['steps'] / 1000:g}" for run in sorted(rows, key=itemgetter("seed")))
            table.append([task, runner, solved, f"{steps[runner]:,.0f}", f"{seconds[runner]:.1f}", sooner, each])
        for (kind, peer), (cache, suffix) in product(peers.items(), {"warm": "", "cold": "/cold"}.items()):
            if peer and (ours := runners[0] + suffix) in runs:
                ratios[kind, cache].append((seconds[peer] / seconds[ours], steps[peer] / steps[ours]))
    print_table(["Task", "Runner", "Solved", "Steps", "Seconds", "Times sooner", "Thousands of steps, by seed"], table)
    for (kind, cache), pairs in ratios.items():
        sooner, fewer = map(geometric_mean, zip(*pairs, strict=True))
        print(f"\n{len(pairs)} tasks, {kind} peers, {cache}: {sooner:.1f} times sooner, {fewer:.1f} times fewer steps.")


if __name__ == "__main__":
    options = arguments(__doc__, RACES)
    results, warm = Results(options.out / "race.jsonl"), set()
    for seed in range(5 if options.seeds is None else options.seeds):
        for task, runners in RACES[options.name]:
            for runner in runners:
                results.ensure(partial(run, task, runner, seed, warm), task=task, runner=runner, seed=seed)
    report(RACES[options.name], results)

"""Races quickstudy against Stable-Baselines3 and SBX: steps and seconds to solve, on one core."""

import sys
import tempfile
from functools import partial
from statistics import geometric_mean, median

from harness import PEERS, Results, arguments, in_process, peer_python, print_table
from suite import RACES

WARMING_SEED = 999


def run(task, runner, seed, warm):
    if runner.endswith("/cold"):
        with tempfile.TemporaryDirectory() as empty:
            return in_process(sys.executable, "runner.py", task, runner, seed, JAX_COMPILATION_CACHE_DIR=empty)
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
    table, ratios = [], {"tuned": [], "lean": []}
    for task, runners in race:
        runs = {runner: results.rows(task=task, runner=runner) for runner in runners}
        steps, seconds = (
            {name: median(run[key] for run in runs[name]) for name in runs} for key in ("steps", "seconds")
        )
        peers = {kind: fastest_peer(seconds, kind == "lean") for kind in ratios}
        for runner in runners:
            sooner = f"{seconds[peers['tuned']] / seconds[runner]:.1f}" if peers["tuned"] else ""
            solved = f"{sum(run['solved'] for run in runs[runner])} of {len(runs[runner])}"
            if runner.endswith("/lasting"):
                solved += f", {sum(run['lasted'] for run in runs[runner])} lasting"
            each = ", ".join(f"{run['steps'] / 1000:g}" for run in runs[runner])
            table.append([task, runner, solved, f"{steps[runner]:,.0f}", f"{seconds[runner]:.1f}", sooner, each])
        for kind, peer in peers.items():
            ratios[kind] += [(seconds[peer] / seconds[runners[0]], steps[peer] / steps[runners[0]])] if peer else []
    print_table(["Task", "Runner", "Solved", "Steps", "Seconds", "Times sooner", "Thousands of steps, by seed"], table)
    for kind, pairs in ratios.items():
        if len(pairs) > 1:
            sooner, fewer = map(geometric_mean, zip(*pairs, strict=True))
            print(f"\nGeometric means over {kind} peers: {sooner:.1f} times sooner, in {fewer:.1f} times fewer steps.")


if __name__ == "__main__":
    options = arguments(__doc__, RACES)
    results, warm = Results(options.out / f"race-{options.name}.jsonl"), set()
    for seed in range(options.seeds or 5):
        for task, runners in RACES[options.name]:
            for runner in runners:
                results.ensure(partial(run, task, runner, seed, warm), task=task, runner=runner, seed=seed)
    report(RACES[options.name], results)

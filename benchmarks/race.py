"""Races quickstudy against Stable-Baselines3 and SBX: steps and seconds to solve, on one core."""

import sys
import tempfile
from functools import partial
from statistics import median

import standings
from harness import PEERS, Results, arguments, in_process, peer_python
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


def wants_seed(rows, seed):
    """Ten seeds where a run takes under a minute, five under five minutes, and otherwise three."""
    seconds = median(row["seconds"] for row in rows) if rows else 0
    return seed < (10 if seconds < 60 else 5 if seconds < 300 else 3)


if __name__ == "__main__":
    options = arguments(__doc__, RACES, report_only=True)
    results, warm = Results(options.out / "race.jsonl"), set()
    for seed in range(0 if options.report_only else options.seeds or 10):
        for task, runners in RACES[options.name]:
            for runner in runners:
                if options.seeds or wants_seed(results.rows(task=task, runner=runner), seed):
                    results.ensure(partial(run, task, runner, seed, warm), task=task, runner=runner, seed=seed)
    standings.REPORTS.get(options.name, standings.against_peers)(RACES[options.name], results)

"""Races quickstudy against Stable-Baselines3, SBX and RLtools: steps and seconds to solve, on one core."""

import os
import sys
import tempfile
from functools import cache, partial
from statistics import median

from benchmarks.harness import PEERS, in_process, python_for, standings
from benchmarks.probes import race
from benchmarks.probes.tasks import FINE

# name: [(task, [runners])]. A runner is library/algorithm, then /lean, /cold, /two-cores/cold, /busy (MBPO's
# warm-up and updates), /fine (evaluated more often) or /lasting (goes on to five times the steps that solved it).
# The first of a row stands for us.
# The library `release` is an earlier quickstudy, whose `src` is given as EARLIER.
CONTINUOUS = ["pendulum", "inverted-pendulum", "reacher", "lander-continuous"]
DISCRETE = ["cartpole", "acrobot", "lander"]
HELD_OUT = ["double-pendulum", "pusher"]  # docs/benchmarks.md must name any setting that these have led to
CORES = ["", "/two-cores"]
PARTS = {
    "ours": [("pendulum", ["ours/sac"]), ("cartpole", ["ours/dqn"])],  # quick, and needs no peer
    "sac": [("pendulum", ["ours/sac", "ours/sac/cold", "ours/mbpo", "sbx/sac/lean", "sbx/sac", "sb3/sac"])],
    "td3": [("pendulum", ["ours/td3", "ours/td3/cold", "sb3/td3"])],
    "dqn": [(task, ["ours/dqn", "sb3/dqn"]) for task in DISCRETE],
    "units": [("pendulum-units", ["ours/sac", "ours/mbpo"])],
    "suite": [
        *(
            (task, ["ours/sac", "ours/sac/cold", "sbx/sac/lean", "sb3/sac/lean", "sbx/sac", "sb3/sac"])
            for task in CONTINUOUS
        ),
        *((task, ["ours/dqn", "ours/dqn/cold", "sbx/dqn", "sb3/dqn"]) for task in DISCRETE),
    ],
    "held-out": [(task, ["ours/sac", "sbx/sac/lean", "sbx/sac"]) for task in HELD_OUT],
    "rltools": [(task, ["ours/sac", "rltools/sac", "rltools/sac/lean"]) for task in CONTINUOUS],
    "model": [(task, ["ours/mbpo/fine", "ours/sac/fine", "ours/sac/busy/fine"]) for task in FINE],
    "lasting": [
        (task, ["ours/sac/lasting" if task in CONTINUOUS else "ours/dqn/lasting"]) for task in CONTINUOUS + DISCRETE
    ],
    "release": [(task, ["ours/sac", "release/sac"]) for task in CONTINUOUS]
    + [(task, ["ours/dqn", "release/dqn"]) for task in DISCRETE],
    "first-run": [("pendulum", [f"{library}/sac{cores}/cold" for library in ("ours", "release")]) for cores in CORES],
}
# Each of these has a file of its own, so that its rows of ours ran beside the rest.
APART = ["rltools", "model", "release", "first-run"]
WARMING_SEED = 999


def launch(task, runner, seed, briefly=False, **variables):
    if runner.startswith("sbx"):
        variables["JAX_COMPILATION_CACHE_DIR"] = str(PEERS / "cache")
        variables["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    if runner.startswith("release"):
        variables["PYTHONPATH"] = os.environ.get("EARLIER") or sys.exit("Set EARLIER to an earlier release's src.")
    return in_process(race.run, task, runner, seed, briefly, python=python_for(runner), **variables)


@cache
def warm(task, runner):
    """Fills the compilation cache and the system's file cache."""
    launch(task, runner, WARMING_SEED, briefly=True)


def measure(task, runner, seed):
    if runner.endswith("/cold"):
        with tempfile.TemporaryDirectory() as empty:
            return launch(task, runner, seed, XDG_CACHE_HOME=empty, HOME=empty)
    warm(task, runner)
    return launch(task, runner, seed)


def wants_seed(rows, seed):
    """Ten seeds where a run takes under a minute, five under five minutes, and otherwise three."""
    seconds = median(row["seconds"] for row in rows) if rows else 0
    return seed < (10 if seconds < 60 else 5 if seconds < 300 else 3)


def run(part, bench):
    results = bench.results(f"race-{part}" if part in APART else "race")
    for seed in bench.seeds(10):
        for task, runners in PARTS[part]:
            for runner in runners:
                if bench.asked_seeds or wants_seed(results.rows(task=task, runner=runner), seed):
                    results.ensure(partial(measure, task, runner, seed), task=task, runner=runner, seed=seed)
    standings.REPORTS.get(part, standings.against_peers)(PARTS[part], results)


def smoke():
    return race.run("pendulum", "ours/sac", 0, briefly=True)

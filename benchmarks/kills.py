"""Fifty times kill -9, at random moments of runs of every algorithm.

Each kill but a run's first hits a resumed run. Checkpoints come twenty times a second, and many kills wait for one to
be under way. With `exact` ones, the finished run must equal one that was never stopped: every array of the checkpoint
and of the best file, and every log row.
"""

import json
import multiprocessing
import os
import random
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import quickstudy as qs
from benchmarks.harness import SLEEPER, print_rows
from quickstudy.runs.folder import Folder
from quickstudy.saved import archive

KILLS, STEPS, EVERY = 50, 1_200, 150
SMALL = dict(hidden=(16,), batch_size=16)
REPLAY = dict(SMALL, warmup=50, replay_size=500, updates_per_step=0.5)
PARTS = {
    "mbpo": ("continuous", dict(REPLAY, model_hidden=(16,), rollouts=50, max_epochs=1, epoch_batches=5)),
    "sac": ("continuous", REPLAY),
    "td3": ("continuous", REPLAY),
    "dqn": ("discrete", dict(REPLAY, prioritized=True)),
    "option-critic": ("discrete", dict(SMALL, rollout=64, epochs=2)),
    "ppo": ("discrete", dict(SMALL, rollout=64, epochs=2)),
    "paddpg": ("hybrid", REPLAY),
}
RUNS = [(name, mode) for mode in ("exact", "any step") for name in PARTS] + [("sac", "exact, in a worker")]

# The libraries are imported once, by a server that never computes, and each victim is forked from that.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["quickstudy", "jax", "equinox", "optax", "matplotlib.figure"])


def train_or_resume(folder, name, mode, seconds):
    os.dup2(os.open(folder.with_suffix(".log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    if (folder / "config.json").exists():
        qs.resume(folder).agent.close()
        return
    kind, settings = PARTS[name]
    env = qs.Environment(SLEEPER, dict(seconds=seconds, kind=kind, length=12))
    options = dict(steps=STEPS, eval_every=EVERY, eval_episodes=2, checkpoint_seconds=0.05 if seconds else 60)
    options |= dict(exact_checkpoints="exact" in mode, step_timeout=30 if "worker" in mode else None)
    qs.train(env, name, settings=settings, out=folder, **options).agent.close()


def started(*job):
    process = PROCESSES.Process(target=train_or_resume, args=job)
    process.start()
    return process


def finish(folder, *job):
    process = started(folder, *job)
    process.join()
    assert process.exitcode == 0, folder.with_suffix(".log").read_text()


def is_mid_write(folder):
    return any(folder.glob(".*.partial"))


def kill_once(folder, job, dice):
    """Whether it was alive to be killed, whether a file was half written, and how many processes outlived it."""
    process, began, log = started(folder, *job), time.time(), folder / "episodes.csv"
    if learning := dice.random() < 0.8:  # otherwise it is still starting, or compiling
        while process.is_alive() and not (log.exists() and log.stat().st_mtime > began):
            time.sleep(0.01)
        size = log.stat().st_size
        while process.is_alive() and log.stat().st_size < size + 400:  # some episodes on, and so past compiling
            time.sleep(0.01)
        time.sleep(dice.uniform(0, 0.3))
    else:
        time.sleep(dice.uniform(0, 3))
    assert process.is_alive(), folder.with_suffix(".log").read_text()
    children = psutil.Process(process.pid).children(recursive=True)
    if learning and dice.random() < 0.5:  # on a fast disk, chance alone seldom finds a write under way
        while process.is_alive() and not is_mid_write(folder):
            time.sleep(0.0001)
    process.kill()
    process.join()
    left = [child for child in psutil.wait_procs(children, timeout=5)[1] if child.status() != psutil.STATUS_ZOMBIE]
    return process.exitcode == -9, is_mid_write(folder), len(left)


def contents(path):
    folder = Folder(path)
    logs = [
        [row | {"seconds": 0} for row in log.rows()] for log in (folder.episodes, folder.evaluations, folder.metrics)
    ]
    files = [archive.read(file)[1] for file in (folder.checkpoint, folder.best)]
    return json.dumps(logs), [{name: np.asarray(array).tobytes() for name, array in arrays.items()} for arrays in files]


def logs_are_whole(path):
    folder = Folder(path)
    counters = archive.read_header(folder.checkpoint).counters
    ends, metrics = ([row["step"] for row in log.rows()] for log in (folder.episodes, folder.metrics))
    return (
        counters.steps == STEPS
        and len(ends) == counters.endings
        and all(steps == sorted(set(steps)) for steps in (ends, metrics))
        and [row["step"] for row in folder.evaluations.rows()] == list(range(EVERY, STEPS + 1, EVERY))
    )


def survive(name, mode, kills):
    dice = random.Random(f"{name} {mode}")
    with tempfile.TemporaryDirectory() as home:
        calm, folder, job = Path(home, "calm"), Path(home, "killed"), (name, mode, 0.004)
        if "exact" in mode:
            finish(calm, name, mode, 0)
        killed, torn, orphans = map(sum, zip(*(kill_once(folder, job, dice) for _ in range(kills)), strict=True))
        finish(folder, *job)
        strays = [path.name for path in folder.iterdir() if path.name.startswith((".", "unscored"))]
        return {
            "kills": killed,
            "mid-write": torn,
            "orphans": orphans,
            "stray files": len(set(strays) - {".lock"}),
            "logs whole": logs_are_whole(folder),
            "bit for bit": contents(folder) == contents(calm) if "exact" in mode else None,
        }


def run(part, bench):
    results = bench.results("kills")
    for index, (name, mode) in enumerate(RUNS):
        if name == part:
            kills = len(range(index, KILLS, len(RUNS)))
            results.ensure(partial(survive, name, mode, kills), algorithm=name, checkpoints=mode)
    print_rows(results.rows(algorithm=part))


def smoke():
    return survive("ppo", "exact", kills=1)

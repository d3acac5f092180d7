"""The wall time of a study on one core and on two, start-up included. It needs two idle cores, from --core up."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import median

from harness import Results, arguments, print_table

# name: (steps in a run, how many times each is timed)
SIZES = {"all": (15_000, 1), "short": (3_000, 2)}


def measure(first_core, cores, seeds, steps):
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--env", "Pendulum-v1", "--algo", "sac", "--seeds", str(seeds), "--steps", str(steps)]
        command = [sys.executable, "-m", "quickstudy", "study", *flags, "--workers", str(cores), "--out", folder]
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, range(first_core, first_core + cores))
        began = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return {"seconds": round(time.perf_counter() - began, 2)}


if __name__ == "__main__":
    options = arguments(__doc__, list(SIZES))
    results, (steps, turns), seeds = Results(options.out / "study.jsonl"), SIZES[options.name], options.seeds or 4
    measure(options.core, 1, 1, 220)  # so that every timed study finds its programs compiled
    size = {"runs": seeds, "steps": steps}
    for turn in range(turns):
        for cores in (1, 2):
            results.ensure(partial(measure, options.core, cores, seeds, steps), **size, cores=cores, turn=turn)
    seconds = {cores: median(row["seconds"] for row in results.rows(**size, cores=cores)) for cores in (1, 2)}
    rows = [[cores, f"{taken:.1f}", f"{seconds[1] / taken:.2f}"] for cores, taken in seconds.items()]
    print_table(["Cores", "Seconds", "Times faster"], rows)

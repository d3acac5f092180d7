"""What the benchmarks share: stamped and resumable results, tables, fresh processes and the peers' virtualenv."""

import ast
import importlib.util
import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from benchmarks.harness.stamp import PACKAGE as PACKAGE
from benchmarks.harness.stamp import stamp

HERE = Path(__file__).resolve().parent.parent
NAMES = sorted(path.stem for path in HERE.glob("[!_]*.py"))
SLEEPER = f"{HERE / 'probes' / 'sleeper.py'}:Sleeper"
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PJRT_NPROC"], "1")
PEERS = HERE / ".peers"
PEER_PACKAGES = ["stable-baselines3==2.9.2", "sb3-contrib==2.9.2", "sbx-rl==0.28.0", "ale-py", "opencv-python-headless"]


def purpose(name):
    """The first line of a benchmark's docstring, without importing it."""
    return ast.get_docstring(ast.parse((HERE / f"{name}.py").read_text(encoding="utf-8"))).splitlines()[0]


class Bench:
    """What the command line hands to a benchmark's `run`."""

    def __init__(self, out, seeds=None, report_only=False):
        self.out, self.asked_seeds, self.report_only = out, seeds, report_only
        self.stamps = set()  # of the rows that have been read

    def seeds(self, usual):
        return range(self.asked_seeds or usual)

    def results(self, name):
        return Results(self.out / f"{name}.jsonl", self)

    def provenance(self):
        """Results are resumed, so one table may mix commits and machines. This says if it does."""
        if not self.stamps:
            return f"{self.out} holds no results of this."
        commits, machines = ("; ".join(sorted(set(column))) for column in zip(*self.stamps, strict=True))
        return f"Commit: {commits}\nMachine: {machines}"


class Results:
    """One line of JSON for each measurement."""

    def __init__(self, path, bench):
        self.path, self.bench = path, bench

    def rows(self, **key):
        """Those with these values, less their stamps."""
        rows = map(json.loads, self.path.read_text().splitlines() if self.path.exists() else [])
        rows = [row for row in rows if key.items() <= row.items()]
        self.bench.stamps.update((row.pop("commit"), row.pop("machine")) for row in rows)
        return rows

    def ensure(self, measure, **key):
        """Adds the dict that `measure()` returns, unless there is a row with these values."""
        if not self.bench.report_only and not self.rows(**key):
            stamped = stamp()  # first, since the code may be edited while a long measurement runs
            line = json.dumps(key | measure() | stamped)
            print(line, file=sys.stderr, flush=True)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a") as file:
                file.write(line + "\n")


def print_table(header, rows):
    for cells in [header, ["---"] * len(header), *rows]:
        print(("| " + " | ".join(map(str, cells)) + " |").replace("  ", " "))


def print_rows(rows):
    if rows:
        print_table(list(rows[0]), [row.values() for row in rows])


def in_process(function, *arguments, python=sys.executable, **variables):
    """Calls a module's function in a fresh process, with these environment variables. All must be JSON."""
    command = [python, "-m", "benchmarks.probes", f"{function.__module__}:{function.__name__}", json.dumps(arguments)]
    done = subprocess.run(
        command, cwd=HERE.parent, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def python_for(library):
    """Ours, or that of the peers' virtualenv, which is set up when first needed."""
    if library.startswith("rltools") and not importlib.util.find_spec("rltools"):
        sys.exit("This needs a C++ compiler, OpenBLAS with its headers, and the package rltools==2.2.1.")
    if not library.startswith(("sb3", "sbx")):
        return sys.executable
    python, ready = PEERS / "bin" / "python", PEERS / "ready"
    if not ready.exists():
        print("Setting up the peers' virtualenv.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        shared = ["jax", "ml-dtypes", "gymnasium[mujoco,box2d]"]  # at our versions
        same = [f"{name}=={metadata.version(name.partition('[')[0])}" for name in shared]
        for packages in (["torch==2.13.0"], PEER_PACKAGES + same):
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        ready.touch()
    return python

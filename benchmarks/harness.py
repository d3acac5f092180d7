"""What the benchmarks share: the peers' virtualenv, pinned processes and resumable results."""

import argparse
import compileall
import importlib.util
import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = HERE / ".peers"
PEER_PACKAGES = ["stable-baselines3==2.9.2", "sbx-rl==0.28.0", "ale-py", "opencv-python-headless"]
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PJRT_NPROC"], "1")


def arguments(description, names, report_only=False):
    """Parses the command line, and pins this process, and so its children, to one core."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("name", choices=names)
    parser.add_argument("--seeds", type=int, help="seeds 0 to this less one")
    parser.add_argument("--core", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="what it holds is not run again")
    if report_only:
        parser.add_argument("--report-only", action="store_true", help="print what --out holds, and run nothing")
    parsed = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {parsed.core})
    os.environ.update(ONE_THREAD, JAX_PLATFORMS="cpu", CUDA_VISIBLE_DEVICES="")
    compileall.compile_dir(Path(importlib.util.find_spec("quickstudy").origin).parent, quiet=1)
    return parsed


def peer_python():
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


def in_process(python, script, *words, **variables):
    """Runs one of these scripts, and returns the JSON that it prints last."""
    command = [python, HERE / script, *map(str, words)]
    done = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


class Results:
    """One line of JSON for each run."""

    def __init__(self, path):
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)

    def rows(self, **key):
        rows = map(json.loads, self.path.read_text().splitlines() if self.path.exists() else [])
        return [row for row in rows if key.items() <= row.items()]

    def ensure(self, measure, **key):
        if not self.rows(**key):
            line = json.dumps(key | measure())
            print(line, file=sys.stderr, flush=True)
            with self.path.open("a") as file:
                file.write(line + "\n")


def print_table(header, rows):
    for cells in [header, ["---"] * len(header), *rows]:
        print(("| " + " | ".join(map(str, cells)) + " |").replace("  ", " "))

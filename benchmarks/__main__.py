"""Runs a benchmark on one core, keeps each result with its commit and machine, and prints a table."""

import argparse
import compileall
import os
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import NAMES, ONE_THREAD, PACKAGE, Bench, purpose


def pin(core):
    """Holds this process, and so its children, to one core and no GPU."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0)) if core is None else core})
    os.environ.update(ONE_THREAD, JAX_PLATFORMS="cpu", CUDA_VISIBLE_DEVICES="")


def main(words=None):
    listing = "\n".join(f"  {name:<10} {purpose(name)}" for name in NAMES)
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"benchmarks:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", choices=NAMES, metavar="NAME")
    parser.add_argument("parts", nargs="*", metavar="PART", help="every part, if none is given")
    parser.add_argument("--seeds", type=int, help="seeds 0 to this less one")
    parser.add_argument("--core", type=int, help="the first that this process may use, if not given")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="what it holds is not run again")
    parser.add_argument("--report-only", action="store_true", help="print what --out holds, and run nothing")
    parser.add_argument("--smoke", action="store_true", help="one tiny measurement, to show that the benchmark runs")
    options = parser.parse_args(words)

    if not options.report_only:
        if options.name != "gpu":  # whose driver and compiler have threads of their own
            pin(options.core)  # before NumPy and JAX count the cores
        for source in filter(None, [PACKAGE, os.environ.get("EARLIER")]):
            compileall.compile_dir(source, quiet=1)  # so that no timed start-up does it
    benchmark = import_module(f"benchmarks.{options.name}")
    if unknown := [part for part in options.parts if part not in benchmark.PARTS]:
        parser.error(f"{options.name} has no part {unknown[0]}. It has: {', '.join(benchmark.PARTS)}")
    if options.smoke:
        print(benchmark.smoke())
        return
    for part in options.parts or benchmark.PARTS:
        bench = Bench(options.out, options.seeds, options.report_only)
        print(f"## {options.name} {part}\n")
        benchmark.run(part, bench)
        print(f"\n{bench.provenance()}\n")


if __name__ == "__main__":
    sys.exit(main())

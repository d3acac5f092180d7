"""Time and memory on one core, beside the peers' where they have the same thing."""

import tempfile
from functools import partial
from statistics import median

from benchmarks.harness import in_process, print_table, python_for
from benchmarks.probes import costs

# name: (the variants, timed in turns; how many times)
PARTS = {
    "replay": (["sac", "mbpo"], 1),
    "demo": (["cold"], 1),
    "atari_replay": ([""], 1),
    "pixel_update": (["ours", "sb3"], 3),
    "sac_update": ([f"{library} {width}" for width in (64, 256) for library in ("ours", "sbx", "sb3")], 3),
    "ppo": (["ours", "sb3"], 3),
}


def measure(name, variant):
    if variant == "cold":  # compiling takes the most memory
        with tempfile.TemporaryDirectory() as empty:
            return in_process(getattr(costs, name), JAX_COMPILATION_CACHE_DIR=empty)
    return in_process(getattr(costs, name), *variant.split(), python=python_for(variant))


def run(part, bench):
    results, (variants, turns), table = bench.results("costs"), PARTS[part], []
    for turn in range(turns):
        for variant in variants:
            results.ensure(partial(measure, part, variant), name=part, variant=variant, turn=turn)
    for variant in variants:
        if rows := results.rows(name=part, variant=variant):
            table += [[variant, key, f"{median(row[key] for row in rows):,.2f}"] for key in list(rows[0])[3:]]
    print_table(["Of", "Unit", "Median"], table)


def smoke():
    return costs.replay("sac", sizes=(300, 300), filled=100, turns=1)

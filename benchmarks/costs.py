"""Time and memory on one core, beside the peers' where they have the same thing."""

import sys
import tempfile
from functools import partial
from statistics import median

from harness import Results, arguments, in_process, peer_python, print_table

# name: (the variants, timed in turns; how many times)
COSTS = {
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
            return in_process(sys.executable, "probe.py", name, JAX_COMPILATION_CACHE_DIR=empty)
    python = peer_python() if variant.startswith(("sb3", "sbx")) else sys.executable
    return in_process(python, "probe.py", name, *variant.split())


if __name__ == "__main__":
    options = arguments(__doc__, [*COSTS, "all"])
    results, table = Results(options.out / "costs.jsonl"), []
    for name in COSTS if options.name == "all" else [options.name]:
        variants, turns = COSTS[name]
        for turn in range(turns):
            for variant in variants:
                results.ensure(partial(measure, name, variant), name=name, variant=variant, turn=turn)
        for variant in variants:
            rows = results.rows(name=name, variant=variant)
            table += [[name, variant, key, f"{median(row[key] for row in rows):,.2f}"] for key in list(rows[0])[3:]]
    print_table(["Measure", "Of", "Unit", "Median"], table)

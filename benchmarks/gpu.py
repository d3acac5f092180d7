"""A GPU beside one core: the time of a step, PPO on gymnax against rejax, cohorts, and a file that changes device."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.harness import ONE_THREAD, in_process, print_rows
from benchmarks.probes import devices, speed

PARTS = ["cpu-steps", "gpu-steps", "gymnax", "cohort", "files"]
DEVICES = {"cpu": ONE_THREAD | {"JAX_PLATFORMS": "cpu"}, "gpu": {"JAX_PLATFORMS": "cuda,cpu"}}
STEPS = 50 * speed.ROLLOUT
COHORTS = {"ppo": STEPS, "dqn": 2_000}


def on(device, probe, *arguments, **variables):
    return partial(in_process, probe, *arguments, **DEVICES[device], **variables)


def run(part, bench):
    results = bench.results(f"gpu-{part}")
    if (device := part.removesuffix("-steps")) in DEVICES:
        for name in devices.workloads():
            results.ensure(on(device, devices.pace, name, JAX_ENABLE_COMPILATION_CACHE="false"), run=name)
    elif part == "gymnax":
        for seed, scale in product(bench.seeds(3), (1, 8)):
            key, arguments = dict(copies=scale * speed.COPIES, seed=seed), (seed, scale * STEPS, scale)
            results.ensure(on("gpu", speed.ppo, "gymnax", *arguments), run="ours", **key)
            results.ensure(on("gpu", speed.rejax_ppo, *arguments), run="rejax", **key)
    elif part == "cohort":
        for (name, steps), seeds in product(COHORTS.items(), (1, 32)):
            results.ensure(on("gpu", speed.cohort, name, seeds, seeds > 1, steps), algorithm=name, seeds=seeds)
    else:
        with tempfile.TemporaryDirectory() as folder:
            path, legs = str(Path(folder) / "agent.safetensors"), ("gpu", "cpu", "gpu")
            results.ensure(lambda: {"legs": [on(device, devices.go_on, path, 1_000)() for device in legs]})
    print_rows(results.rows())


def smoke():
    with tempfile.TemporaryDirectory() as folder:
        return devices.go_on(Path(folder) / "agent.safetensors", 10)

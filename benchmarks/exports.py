"""The size of each default policy once exported, its time for one action, and how far it is from `predict`."""

import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import median

from harness import Results, arguments, print_table

import quickstudy as qs
from quickstudy.agent.exporting import export

POLICIES = {
    "pendulum": ("Pendulum-v1", "sac"),
    "cartpole": ("CartPole-v1", "dqn"),
    "platform": ("quickstudy/Platform-v0", "paddpg"),
}
STEPS, TURNS = 1_200, 3  # enough steps for real statistics and some updates; the time does not depend on the weights


@cache
def trained(name):
    return qs.Agent(*POLICIES[name]).learn(STEPS)


def measure(name, suffix):
    with tempfile.TemporaryDirectory() as folder:
        report = export(trained(name), Path(folder, f"policy{suffix}"))
    timing = {"microseconds": round(report.seconds * 1e6, 2), "bytes": report.size}
    return timing | {"inputs": report.checked, "ties": report.ties, "error": float(f"{report.error:.2g}")}


if __name__ == "__main__":
    options = arguments(__doc__, ["all", *POLICIES])
    results, table = Results(options.out / "exports.jsonl"), []
    for name in POLICIES if options.name == "all" else [options.name]:
        for suffix in (".c", ".onnx"):
            for turn in range(TURNS):
                results.ensure(partial(measure, name, suffix), policy=name, format=suffix, turn=turn)
            rows = results.rows(policy=name, format=suffix)
            microseconds = median(row["microseconds"] for row in rows)
            table.append([*POLICIES[name], suffix, f"{rows[0]['bytes']:,}", f"{microseconds:.1f}", rows[0]["error"]])
    print_table(["Task", "Algorithm", "Format", "Bytes", "Microseconds", "Error over range"], table)

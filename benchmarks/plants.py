"""The example plants: steps to get 95% of the way from random actions to their controllers, with and without logs."""

import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import median

from harness import HERE, Results, arguments, print_table

import quickstudy as qs

sys.path.insert(0, str(HERE.parent / "examples"))
from record import PLANTS, record, steps

BUDGET, LOGGED_EPISODES = 5_000, 50
GRID = [*range(100, 1_000, 100), *range(1_000, BUDGET + 1, 250)]
STARTS = range(10_000, 10_020)  # those of qs.evaluate
# (plant, history, logs). The crane cannot be seen whole without a history, and is also run without to show it.
RUNS = [
    *((name, 2 if name == "crane" else 0, logs) for name in PLANTS for logs in (False, True)),
    ("crane", 0, False),
]


@cache
def ends(name):
    """The mean returns of random actions and of the controller."""
    plant, controller = (make() for make in PLANTS[name])
    plant.action_space.seed(0)
    random = qs.evaluate(lambda _: plant.action_space.sample(), plant, episodes=200).mean
    return random, sum(step[3] for step in steps(plant, controller, STARTS)) / len(STARTS)


def learned(name, history, logs, seed):
    """`steps` is None if the budget ran out first. `share` is how much of the way it has come at the budget's end."""
    plant, (random, controller) = PLANTS[name][0], ends(name)
    agent, reached = qs.Agent(plant, seed=seed, history=history), None
    if logs:
        with tempfile.TemporaryDirectory() as folder:
            first = 100_000 + seed * LOGGED_EPISODES
            record(name, Path(folder, "log.csv"), range(first, first + LOGGED_EPISODES))
            agent.prefill(Path(folder, "log.csv"))
    for point in GRID:
        if qs.evaluate(agent.learn(point - agent.steps), plant).mean >= random + 0.95 * (controller - random):
            reached = point
            break
    score = qs.evaluate(agent.learn(BUDGET - agent.steps), plant).mean
    scores = {
        "score": score,
        "random": random,
        "controller": controller,
        "share": (score - random) / (controller - random),
    }
    named = {"algorithm": type(agent.algorithm).__name__, "steps": reached}
    return named | {key: round(value, 3) for key, value in scores.items()}


def summary(rows):
    needed = [row["steps"] or float("inf") for row in rows]
    middle, *each = (f"{steps:,}" if steps <= BUDGET else f"over {BUDGET:,}" for steps in (median(needed), *needed))
    returns = (f"{median(row[key] for row in rows):.1f}" for key in ("random", "controller", "score"))
    return [middle, "; ".join(each), *returns]


if __name__ == "__main__":
    options = arguments(__doc__, [*PLANTS, "all"])
    results, table = Results(options.out / "plants.jsonl"), []
    for name, history, logs in (run for run in RUNS if options.name in (run[0], "all")):
        key = {"plant": name, "history": history, "logs": logs}
        for seed in range(options.seeds or 5):
            results.ensure(partial(learned, name, history, logs, seed), **key, seed=seed)
        table.append([name, history, "yes" if logs else "no", *summary(results.rows(**key))])
    header = ["Plant", "History", "Logs", "Median steps", "By seed", "Random", "Controller", f"Agent at {BUDGET:,}"]
    print_table(header, table)

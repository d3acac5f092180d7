"""Draws docs/race.png from the race's committed results."""

import tempfile
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

from benchmarks.harness import HERE, Bench, Results

# label: (task, algorithm)
ROWS = {
    "Pendulum, SAC": ("pendulum", "sac"),
    "InvertedPendulum, SAC": ("inverted-pendulum", "sac"),
    "Reacher, SAC": ("reacher", "sac"),
    "LunarLander, SAC": ("lander-continuous", "sac"),
    "CartPole, DQN": ("cartpole", "dqn"),
    "Acrobot, DQN": ("acrobot", "dqn"),
    "LunarLander, DQN": ("lander", "dqn"),
}
SIDES = {"ours": ("quickstudy", -0.22), "sbx": ("SBX", 0), "sb3": ("Stable-Baselines3", 0.22)}

PARTS = ["race"]


def draw_runs(axes, runs, measure, height, colour):
    """Each seed, then the median, whose line is returned for the legend."""
    for run in runs:
        axes.plot(run[measure], height, "." if run["solved"] else "x", color=colour, alpha=0.4)
    mostly_solved = sum(run["solved"] for run in runs) > len(runs) / 2
    return axes.plot(median(run[measure] for run in runs), height, "D" if mostly_solved else "x", color=colour)[0]


def draw(results, path):
    figure = Figure(figsize=(8, 4), dpi=110, layout="constrained")
    legend = {}
    for axes, measure in zip(figure.subplots(1, 2, sharey=True), ("steps", "seconds"), strict=True):
        for row, (task, algorithm) in enumerate(ROWS.values()):
            for index, (library, (name, shift)) in enumerate(SIDES.items()):
                if runs := results.rows(task=task, runner=f"{library}/{algorithm}"):
                    legend.setdefault(name, draw_runs(axes, runs, measure, row + shift, f"C{index}"))
        axes.set(xscale="log", xlabel=f"{measure}: seeds and median (x unsolved)", ylim=(len(ROWS) - 0.5, -0.5))
        axes.set_yticks(range(len(ROWS)), ROWS)
        axes.grid(axis="x", alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path)


def run(part, bench):
    if not bench.report_only:
        draw(Results(HERE / "results" / "race.jsonl", bench), HERE.parent / "docs" / "race.png")


def smoke():
    with tempfile.TemporaryDirectory() as folder:
        draw(Bench(HERE / "results").results("race"), path := Path(folder, "race.png"))
        return {"bytes": path.stat().st_size}

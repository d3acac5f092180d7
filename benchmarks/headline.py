"""Draws docs/race.png from the races' committed results."""

from statistics import median

from harness import HERE, Results
from matplotlib.figure import Figure

# label: (race, task, our algorithm, the peer's)
ROWS = {
    "Pendulum, MBPO": ("sac", "pendulum", "mbpo", "sac"),
    "Pendulum, SAC": ("sac", "pendulum", "sac", "sac"),
    "Pendulum, TD3": ("td3", "pendulum", "td3", "td3"),
    "CartPole, DQN": ("dqn", "cartpole", "dqn", "dqn"),
    "Acrobot, DQN": ("dqn", "acrobot", "dqn", "dqn"),
    "LunarLander, DQN": ("dqn", "lander", "dqn", "dqn"),
}
SIDES = {"quickstudy": ("ours", "C0", -0.17), "Stable-Baselines3, tuned": ("sb3", "C1", 0.17)}

figure = Figure(figsize=(8, 3.4), dpi=110, layout="constrained")
for axes, measure in zip(figure.subplots(1, 2, sharey=True), ("steps", "seconds"), strict=True):
    for row, (race, task, *algorithms) in enumerate(ROWS.values()):
        results = Results(HERE / "results" / f"race-{race}.jsonl")
        for (name, (library, colour, shift)), algorithm in zip(SIDES.items(), algorithms, strict=True):
            values = [run[measure] for run in results.rows(task=task, runner=f"{library}/{algorithm}")]
            axes.plot(values, [row + shift] * len(values), ".", color=colour, alpha=0.4)
            axes.plot(median(values), row + shift, "D", color=colour, label=name if row == 0 else None)
    axes.set(xscale="log", xlabel=f"{measure} to solve: each seed, and the median", ylim=(len(ROWS) - 0.5, -0.5))
    axes.set_yticks(range(len(ROWS)), ROWS)
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
figure.savefig(HERE.parent / "docs" / "race.png")

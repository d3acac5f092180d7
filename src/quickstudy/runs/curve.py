"""A run's learning curve."""

from collections.abc import Sequence

from quickstudy.files import atomically
from quickstudy.runs.folder import Folder, writing


def smoothed(values: Sequence[float], weight: float = 0.9) -> list[float]:
    """An exponential average, corrected so that it does not cling to the first value."""
    total, mass, result = 0.0, 0.0, []
    for value in values:
        total, mass = weight * total + value, weight * mass + 1
        result.append(total / mass)
    return result


def draw_curve(folder: Folder, title: str) -> None:
    from matplotlib.figure import Figure  # slow to import, and refusals must be quick

    figure = Figure(figsize=(7, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    if episodes := folder.episodes.rows():
        steps, returns = [row["step"] for row in episodes], [row["return"] for row in episodes]
        axes.plot(steps, returns, ".", color="C0", alpha=0.4 if len(steps) < 500 else 0.1, label="training episode")
        axes.plot(steps, smoothed(returns), color="C0", label="smoothed")
    if evaluations := folder.evaluations.rows():
        steps, means = [row["step"] for row in evaluations], [row["mean"] for row in evaluations]
        axes.plot(steps, means, "o-", color="C1", markersize=4, label="evaluation")
    if scores := [row["return"] for row in folder.controller.rows()]:
        axes.axhline(sum(scores) / len(scores), color="C2", linestyle="--", label="your controller")
    if episodes or evaluations:
        axes.legend(frameon=False)
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="environment steps", ylabel="return", xlim=(0, None))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    with writing(folder.curve), atomically(folder.curve) as scratch:
        figure.savefig(scratch, format="png")

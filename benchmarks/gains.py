"""Tunes an example plant's controller for the plant's own reward, on starts that no benchmark scores."""

import sys

import numpy as np
from harness import HERE, arguments
from scipy.optimize import minimize

sys.path.insert(0, str(HERE.parent / "examples"))
from record import PLANTS, steps

SEEDS = range(1_000, 1_030)


def tuned(name):
    plant, controller = PLANTS[name]
    start = np.array(controller.GAINS)

    def cost(factors):
        return -sum(step[3] for step in steps(plant(), controller(start * factors), SEEDS)) / len(SEEDS)

    ones = np.ones(len(start))
    simplex = np.vstack([ones, ones + 0.7 * np.eye(len(start))])
    found = minimize(cost, ones, method="Nelder-Mead", options={"initial_simplex": simplex, "maxfev": 250})
    return start * found.x, -cost(ones), -found.fun


if __name__ == "__main__":
    gains, before, after = tuned(arguments(__doc__, PLANTS).name)
    print(
        f"GAINS = ({', '.join(f'{gain:.3g}' for gain in gains)}) scores {after:.4g}; those in the file, {before:.4g}."
    )

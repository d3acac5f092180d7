"""Simulators that a test can catch in the middle of a run. They import a neighbour, as a user's would."""

import os
import time
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np
from physics import moved


class Plant(gym.Env):
    """Keep a point near zero for ten steps."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, fault=None):
        self.fault, self.steps = fault, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.time = self.np_random.uniform(-1, 1), 0
        return np.float32([self.position]), {}

    def step(self, action):
        self.steps, self.time, self.position = self.steps + 1, self.time + 1, moved(self.position, action[0])
        if self.steps == 75:
            self.be_caught()
        if self.fault and self.steps == 25 and not Path("mended").exists():
            print("about to fail")
            raise RuntimeError("the valve is stuck")
        return np.float32([self.position]), -abs(self.position), False, self.time == 10, {}

    def be_caught(self):
        """The first to find the file `trap` renames it for its process, and waits until it is gone."""
        if trap := os.environ.get("PLANT_TRAP"):
            with suppress(FileNotFoundError):
                held = Path(trap).rename(f"{trap}-{os.getpid()}")
                while held.exists():
                    time.sleep(0.02)


class Lever(Plant):
    """Pays what is pushed, and is slow to pay a loss."""

    def step(self, action):
        time.sleep(0.01 * (action[0] < -0.5))
        observation, _, terminated, truncated, info = super().step(action)
        return observation, float(action[0]), terminated, truncated, info

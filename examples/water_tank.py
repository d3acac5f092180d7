"""A simulator in physical units, which needs no registering or wrapping.

quickstudy train examples/water_tank.py:WaterTank --algo mbpo --steps 2000
"""

import gymnasium as gym
import numpy as np

PASCALS_PER_METRE, ATMOSPHERE = 9_810, 101_325
AREA, OUTLET, HEIGHT, SECONDS_PER_STEP = 0.5, 0.002, 2.0, 10.0


class WaterTank(gym.Env):
    """Hold a draining tank at a wanted level. It is seen by the pressure at its bottom, and fed by a pump."""

    observation_space = gym.spaces.Box(ATMOSPHERE, ATMOSPHERE + HEIGHT * PASCALS_PER_METRE, (2,))  # is, wanted: Pa
    action_space = gym.spaces.Box(0, 0.02, (1,))  # the pump's flow: m3/s

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.wanted = self.np_random.uniform(0.3, 1.7, 2)
        self.steps = 0
        return self.pressures(), {}

    def step(self, action):
        outflow = OUTLET * np.sqrt(2 * 9.81 * self.level)
        self.level = np.clip(self.level + SECONDS_PER_STEP * (action[0] - outflow) / AREA, 0, HEIGHT)
        self.steps += 1
        return self.pressures(), -abs(self.level - self.wanted), False, self.steps == 30, {}

    def pressures(self):
        return np.float32(ATMOSPHERE + PASCALS_PER_METRE * np.array([self.level, self.wanted]))

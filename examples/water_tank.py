"""A mixing tank: two valves, two things to hold, and each valve moves both.

quickstudy train examples/water_tank.py:WaterTank --steps 5000
"""

import gymnasium as gym
import numpy as np

AREA, HEIGHT, HEEL = 0.5, 2.0, 0.1  # m2; m to the overflow; m left under the outlet
HOT, COLD, ROOM = 343.0, 288.0, 293.0  # K
HEAT_LOSS = 2e-4  # 1/s
MOST_FLOW = 0.01  # m3/s through each valve
PASCALS_PER_METRE, ATMOSPHERE = 9_810, 101_325
SECONDS, STEPS = 10.0, 60


def pascals(level):
    return ATMOSPHERE + PASCALS_PER_METRE * level


def reward(observation, action, next_observation):
    """A tenth of a metre off the level costs as much as 2 K off the temperature."""
    pressure, temperature, _, wanted_pressure, wanted_temperature = next_observation
    return -abs(pressure - wanted_pressure) / (0.1 * PASCALS_PER_METRE) - abs(temperature - wanted_temperature) / 2


class WaterTank(gym.Env):
    """Hold the level and the temperature while a process downstream draws what it likes."""

    # Bottom pressure (Pa), temperature (K), draw (m3/s), wanted pressure (Pa), wanted temperature (K).
    observation_space = gym.spaces.Box(
        np.float32([pascals(0), 280, 0, pascals(0), 280]), np.float32([pascals(2.1), 350, 0.01, pascals(2.1), 350])
    )
    action_space = gym.spaces.Box(0, MOST_FLOW, (2,))  # hot and cold inflow (m3/s)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.wanted_level = self.np_random.uniform(0.6, 1.6, 2)
        self.temperature, self.wanted_temperature = self.np_random.uniform(303, 328, 2)
        self.draw, self.steps = self.np_random.uniform(0.002, 0.008), 0
        self.seen = self.measure()
        return self.seen, {}

    def step(self, action):
        hot, cold = map(float, action)
        for _ in range(int(SECONDS)):
            mixing = (hot * (HOT - self.temperature) + cold * (COLD - self.temperature)) / (AREA * self.level)
            self.temperature += mixing - HEAT_LOSS * (self.temperature - ROOM)
            self.level = min(max(self.level + (hot + cold - self.draw) / AREA, HEEL), HEIGHT)
        if self.np_random.random() < 0.05:
            self.draw = self.np_random.uniform(0.002, 0.008)
        self.steps += 1
        before, self.seen = self.seen, self.measure()
        return self.seen, float(reward(before, action, self.seen)), False, self.steps == STEPS, {}

    def measure(self):
        pressure, temperature = self.np_random.normal([pascals(self.level), self.temperature], [20, 0.05])
        return np.float32([pressure, temperature, self.draw, pascals(self.wanted_level), self.wanted_temperature])


class Controller:
    """Two proportional loops, decoupled through the tank's mass and heat balances, with the draw fed forward.

    The balances leave no offset, so integral action tunes to zero.
    """

    GAINS = (0.094, 0.087)  # level and temperature (1/s)

    def __init__(self, gains=GAINS):
        self.level_gain, self.temperature_gain = gains

    def reset(self):
        """It remembers nothing."""

    def __call__(self, observation):
        pressure, temperature, draw, wanted_pressure, wanted_temperature = map(float, observation)
        inflow = draw + AREA * self.level_gain * (wanted_pressure - pressure) / PASCALS_PER_METRE
        warming = self.temperature_gain * (wanted_temperature - temperature) + HEAT_LOSS * (temperature - ROOM)
        volume = AREA * (pressure - ATMOSPHERE) / PASCALS_PER_METRE
        hot = (volume * warming + inflow * (temperature - COLD)) / (HOT - COLD)
        return np.clip([hot, inflow - hot], 0, MOST_FLOW).astype("float32")

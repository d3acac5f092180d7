"""A stirred reactor with an exothermic reaction. It is unstable where it has to run, and trips if it runs away.

quickstudy train examples/reactor.py:Reactor --steps 5000
"""

import math

import gymnasium as gym
import numpy as np

DILUTION = 1 / 60  # feed flow over volume (1/s)
FEED = 1_000.0  # mol/m3
FREQUENCY, ACTIVATION = 1.2e9, 8_750.0  # of Arrhenius's law: 1/s; E/R (K)
HEATING = 0.209  # K for each mol/m3 that reacts
COOLING = 0.0349  # the jacket's UA over the contents' heat capacity (1/s)
COLDEST, WARMEST, TRIP = 275.0, 325.0, 400.0  # K
SECONDS, SUBSTEPS, STEPS = 5.0, 20, 60


def rate(temperature):
    return FREQUENCY * math.exp(-ACTIVATION / temperature)


def settled_concentration(temperature):
    return FEED * DILUTION / (DILUTION + rate(temperature))


def reward(observation, action, next_observation):
    """The share of the product that is on specification: all at the wanted temperature, half at 2 K off."""
    temperature, _, _, wanted = next_observation
    return 1 / (1 + ((temperature - wanted) / 2) ** 2)


class Reactor(gym.Env):
    """Move to a new temperature and hold it while the feed's drifts. `fouling` is the share of cooling that is lost."""

    # Temperature (K), concentration (mol/m3), the feed's temperature (K), wanted temperature (K).
    observation_space = gym.spaces.Box(np.float32([270, 0, 330, 330]), np.float32([450, 1_050, 370, 370]))
    action_space = gym.spaces.Box(COLDEST, WARMEST, (1,))  # the coolant's temperature (K)

    def __init__(self, fouling=0.0):
        self.cooling = COOLING * (1 - fouling)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.temperature, self.wanted = self.np_random.uniform(335, 360, 2).tolist()
        self.concentration = settled_concentration(self.temperature)
        self.feed_temperature, self.steps = self.np_random.uniform(345, 355), 0
        self.seen = self.measure()
        return self.seen, {}

    def step(self, action):
        coolant, moment = float(action[0]), SECONDS / SUBSTEPS
        for _ in range(SUBSTEPS):
            reacting = rate(self.temperature) * self.concentration
            exchanged = DILUTION * (self.feed_temperature - self.temperature)
            exchanged += self.cooling * (coolant - self.temperature)
            self.concentration += moment * (DILUTION * (FEED - self.concentration) - reacting)
            self.temperature += moment * (HEATING * reacting + exchanged)
            if tripped := self.temperature > TRIP:
                break
        self.feed_temperature += 0.02 * (350 - self.feed_temperature) + self.np_random.normal(0, 0.5)
        self.steps += 1
        before, self.seen = self.seen, self.measure()
        return self.seen, float(reward(before, action, self.seen)), tripped, self.steps == STEPS, {}

    def measure(self):
        temperature, concentration = self.np_random.normal([self.temperature, self.concentration], [0.05, 2])
        return np.float32([temperature, concentration, self.feed_temperature, self.wanted])


class Controller:
    """PID on the temperature, with the heat of the reaction and of the feed cancelled by feedforward."""

    GAINS = (4.97, 0.002, 0.83, 2.48)  # proportional (K/K), integral (1/s), derivative (s), most rise (K)

    def __init__(self, gains=GAINS):
        self.proportional, self.integral, self.derivative, self.most_rise = gains
        self.reset()

    def reset(self):
        self.accumulated, self.last = 0.0, None

    def __call__(self, observation):
        temperature, concentration, feed_temperature, wanted = map(float, observation)
        heat = HEATING * rate(temperature) * concentration + DILUTION * (feed_temperature - temperature)
        error = min(wanted - temperature, self.most_rise)  # a rich mixture that is heated quickly runs away
        slope = 0.0 if self.last is None else (temperature - self.last) / SECONDS
        feedback = self.proportional * error + self.integral * self.accumulated - self.derivative * slope
        asked = temperature - heat / COOLING + feedback
        if COLDEST < asked < WARMEST:  # no wind-up against the coolant's limits
            self.accumulated += error * SECONDS
        self.last = temperature
        return np.float32([min(max(asked, COLDEST), WARMEST)])

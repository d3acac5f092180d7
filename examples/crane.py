"""A gantry crane. Its encoders give positions and no speeds, so one observation does not show which way it swings.

quickstudy train examples/crane.py:Crane --history 2 --steps 5000
"""

import math

import gymnasium as gym
import numpy as np

TROLLEY, ROPE, RAIL = 1_000.0, 5.0, 10.0  # kg, m, m
FRICTION, SWAY_DAMPING, GRAVITY = 200.0, 0.02, 9.81  # N s/m, 1/s, m/s2
MOST_FORCE = 2_000.0  # N
SECONDS, SUBSTEPS, STEPS = 0.4, 20, 60


def reward(observation, action, next_observation):
    """Metres from the trolley to the target, and from under the trolley to the load."""
    position, angle, target = next_observation
    return -abs(position - target) - ROPE * abs(angle)


class Crane(gym.Env):
    """Carry a load of unknown mass to a target, and leave it hanging still."""

    # The trolley's position (m), the rope's angle (rad), the target (m).
    observation_space = gym.spaces.Box(np.float32([-0.1, -np.pi, 0]), np.float32([RAIL + 0.1, np.pi, RAIL]))
    action_space = gym.spaces.Box(-MOST_FORCE, MOST_FORCE, (1,))  # the drive's force (N)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.target = self.np_random.uniform(1, RAIL - 1, 2).tolist()
        self.load, self.angle = self.np_random.uniform(300, 900), self.np_random.uniform(-0.05, 0.05)
        self.speed, self.swing, self.steps = 0.0, 0.0, 0
        self.seen = self.measure()
        return self.seen, {}

    def step(self, action):
        force, moment = float(action[0]), SECONDS / SUBSTEPS
        for _ in range(SUBSTEPS):
            sine, cosine = math.sin(self.angle), math.cos(self.angle)
            pull = self.load * sine * (ROPE * self.swing**2 + GRAVITY * cosine)
            speed = self.speed + moment * (force - FRICTION * self.speed + pull) / (TROLLEY + self.load * sine**2)
            speed = min(max(speed, -self.position / moment), (RAIL - self.position) / moment)  # the end stops
            self.swing -= (speed - self.speed) * cosine / ROPE
            self.swing -= moment * (GRAVITY * sine / ROPE + SWAY_DAMPING * self.swing)
            self.speed = speed
            self.position += moment * speed
            self.angle += moment * self.swing
        self.steps += 1
        before, self.seen = self.seen, self.measure()
        return self.seen, float(reward(before, action, self.seen)), False, self.steps == STEPS, {}

    def measure(self):
        return np.float32([*self.np_random.normal([self.position, self.angle], [0.002, 0.001]), self.target])


class Controller:
    """PD on the trolley's position and on the sway. Speeds are differences of successive readings."""

    GAINS = (1_030.0, 1_950.0, 3_400.0, -1_230.0)  # position (N/m), speed (N s/m), angle (N/rad), swing (N s/rad)

    def __init__(self, gains=GAINS):
        self.gains = np.array(gains)
        self.reset()

    def reset(self):
        self.last = None

    def __call__(self, observation):
        position, angle, target = map(float, observation)
        last_position, last_angle = self.last or (position, angle)
        speed, swing = (position - last_position) / SECONDS, (angle - last_angle) / SECONDS
        self.last = position, angle
        force = self.gains @ [target - position, -speed, angle, swing]
        return np.float32([min(max(force, -MOST_FORCE), MOST_FORCE)])

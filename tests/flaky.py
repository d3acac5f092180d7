"""Simulators for worker processes, which should not have to import JAX. They have the spaces of the toys."""

import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np


class Plant(gym.Env):
    """Keep a point near zero for ten steps. It writes what it does into `diary`, which outlives its process.

    `fault` strikes at the step numbered `at`, counted over all who write there.
    """

    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (2,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, diary=None, fault=None, at=50, solver=False):
        self.diary, self.fault, self.at = diary and Path(diary), fault, at
        self.note(f"open {os.getpid()}")
        if solver:
            self.note(f"open {subprocess.Popen(['sleep', '300']).pid}")

    def note(self, line):
        if self.diary:
            with self.diary.open("a") as file:
                file.write(line + "\n")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.time = self.np_random.uniform(-1, 1), 0
        return np.array([self.position, self.time], "float32"), {}

    def step(self, action):
        self.note("step")
        if self.fault and self.diary.read_text().count("step") == self.at:
            getattr(self, self.fault)()
        self.position, self.time = self.position + 0.2 * float(action[0]), self.time + 1
        info = {"time": self.time, "jax": "jax" in sys.modules, "handle": sys.stdin}
        return np.array([self.position, self.time], "float32"), -abs(self.position), False, self.time == 10, info

    def close(self):
        self.note("close")

    def raises(self):
        raise FloatingPointError("the solver gave up")

    def exits(self):
        os._exit(7)

    def dies(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def hangs(self):
        self.note("hung")
        ctypes.PyDLL(None).sleep(300)  # in compiled code that keeps the interpreter's lock

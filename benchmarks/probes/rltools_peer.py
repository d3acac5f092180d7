"""RLtools' SAC, with its own defaults or with our recipe as far as it can take it. It builds itself on first use."""

import os
import re

import gymnasium as gym
import numpy as np

from benchmarks.probes.tasks import SHORT_GAMMA

LEAN = dict(
    OPTIMIZER_ALPHA=3e-3, ACTOR_BATCH_SIZE=64, CRITIC_BATCH_SIZE=64, ACTOR_POLYAK=0.98, CRITIC_POLYAK=0.98, ALPHA=0.1,
    N_WARMUP_STEPS=200,
)  # fmt: skip


class Learner:
    def __init__(self, env, env_id, lean, budget, seed):
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        import rltools

        self.scaled = gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))
        self.scaled.reset(seed=seed)
        name = re.sub(r"\W", "_", f"{env_id}_{lean}")
        options = dict(enable_evaluation=False, interface_name=name, STEP_LIMIT=budget, force_blas=True)
        options |= dict(LEAN, GAMMA=SHORT_GAMMA.get(env_id, 0.99)) if lean else {}
        self.state = rltools.SAC(lambda: self.scaled, **options).State(seed)

    def learn(self, steps):
        for _ in range(steps):
            self.state.step()
        return self

    def predict(self, observations, deterministic):
        return [self.scaled.action(self.state.action(row)) for row in observations.astype("float32")], None

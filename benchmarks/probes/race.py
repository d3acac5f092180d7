"""One run of the race, in a process of its own."""

import os
import time

STARTED = time.perf_counter()  # before any other import

import gymnasium as gym  # noqa: E402
import numpy as np  # noqa: E402

from benchmarks.probes.tasks import FINE, TASKS  # noqa: E402

PACE = "updates_per_step", "warmup", "warmup_episodes"


class Counted(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


def make(task):
    env = gym.make(TASKS[task][0])
    if task != "pendulum-units":
        return env
    anything = gym.spaces.Box(-np.inf, np.inf, (3,))
    env = gym.wrappers.TransformObservation(env, lambda observation: observation * 1_000 + 300, anything)
    env = gym.wrappers.TransformReward(env, lambda reward: reward * 0.001)
    return gym.wrappers.RescaleAction(env, np.float32(5), np.float32(35))


def mean_return(learner, envs):
    """Of one deterministic episode in each environment, reset with seeds from 10,000 and stepped side by side."""
    observations = np.array([env.reset(seed=10_000 + index)[0] for index, env in enumerate(envs)])
    running, total = set(range(len(envs))), 0.0
    while running:
        actions, _ = learner.predict(observations, deterministic=True)
        for index in sorted(running):
            observations[index], reward, terminated, truncated, _ = envs[index].step(actions[index])
            total += float(reward)
            if terminated or truncated:
                running.remove(index)
    return total / len(envs)


class Judge:
    """Stops the clock while it evaluates."""

    def __init__(self, task):
        self.task, self.envs, self.solved = task, [], False
        self.paused = self.paused_cpu = 0.0

    def seconds(self):
        return time.perf_counter() - STARTED - self.paused

    def check(self, learner):
        before, before_cpu = time.perf_counter(), time.process_time()
        self.envs = self.envs or [make(self.task) for _ in range(20)]
        unit = 0.001 if self.task == "pendulum-units" else 1
        self.score = mean_return(learner, self.envs) / unit
        self.solved = self.score >= TASKS[self.task][1]
        self.paused += time.perf_counter() - before
        self.paused_cpu += time.process_time() - before_cpu
        return self.solved


def run(task, runner, seed, briefly=False):
    env_id, threshold, every, budget = TASKS[task]
    library, algorithm, *variant = runner.split("/")
    every = FINE[task] if "fine" in variant else every
    if briefly:  # just long enough to compile everything
        every = budget = 1_100
    env, judge = Counted(make(task)), Judge(task)

    def until_solved(learner):
        while env.steps < budget and not judge.check(learner.learn(every)):
            pass

    if "two-cores" in variant:
        os.sched_setaffinity(0, {0, 1})
        os.environ["PJRT_NPROC"] = "2"
    if library in ("ours", "release"):
        import quickstudy as qs

        if "busy" in variant:
            from quickstudy.envs.codec import Codec

            mbpo = qs.MBPO().resolve(Codec(env.observation_space, env.action_space).spec(1))
            algorithm = qs.SAC(**{name: getattr(mbpo, name) for name in PACE})
        agent = qs.Agent(env, algorithm, seed=seed)
        until_solved(agent)
    elif library == "rltools":
        from benchmarks.probes.rltools_peer import Learner

        until_solved(Learner(env, env_id, variant == ["lean"], TASKS[task][3], seed))  # the budget is compiled in
    else:
        from benchmarks.probes import peers

        def go_on(*_):
            if env.steps % every:
                return True
            peers.finish_queued_work(library)
            return not judge.check(model)

        model = peers.make(library, algorithm, variant == ["lean"], env, env_id, budget, seed)
        model.learn(budget, callback=go_on)
    result = {
        "steps": env.steps,
        "seconds": round(judge.seconds(), 2),
        "cpu_seconds": round(time.process_time() - judge.paused_cpu, 2),
        "solved": judge.solved,
        "score": round(judge.score, 1),
    }
    if variant == ["lasting"]:
        judge.check(agent.learn(4 * env.steps * (judge.solved and not briefly)))
        result |= {"later": round(judge.score, 1), "lasted": judge.score >= threshold - abs(threshold) / 10}
    return result

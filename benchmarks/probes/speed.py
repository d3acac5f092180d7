"""Steps for each CPU second, in a process of its own. It runs on release 0.1.0 too, where there is no batching."""

import time
from collections import Counter

import gymnasium as gym

from benchmarks.probes.clock import seconds

COPIES, ROLLOUT, BATCH, EPOCHS, HIDDEN, RATE = 128, 4_096, 512, 2, (32, 32), 5e-3
QUICK = dict(rollout=ROLLOUT, batch_size=BATCH, epochs=EPOCHS, hidden=HIDDEN, learning_rate=RATE)


def cpu_seconds(work):
    return seconds(work, time.process_time)


def device_seconds(work):
    """A GPU's work is not in this process's CPU time."""
    import jax

    return cpu_seconds(work) if jax.default_backend() == "cpu" else seconds(work)


def score(policy):
    import quickstudy as qs

    return qs.evaluate(policy, "CartPole-v1", episodes=10).mean


def ppo(kind, seed, steps, scale=1):
    """The first update, which compiles, is not timed. `plain` has the default settings, and the others QUICK.

    On gymnax, `scale` multiplies the copies, the rollout and the batch.
    """
    import quickstudy as qs

    if kind == "plain":
        agent = qs.Agent("CartPole-v1", "ppo", seed=seed)
    elif kind == "vector":
        agent = qs.Agent(gym.make_vec("CartPole-v1", COPIES), qs.PPO(**QUICK), seed=seed)
    elif kind == "own":
        agent = qs.Agent(qs.Environment("CartPole-v1", in_process=True), qs.PPO(**QUICK), seed=seed, copies=COPIES)
    else:
        scaled = qs.PPO(**QUICK | dict(rollout=scale * ROLLOUT, batch_size=scale * BATCH))
        agent = qs.Agent("gymnax/CartPole-v1", scaled, seed=seed, copies=scale * COPIES)
    agent.learn(agent.algorithm.rollout)
    spent = device_seconds(lambda: agent.learn(steps))
    return {"steps": steps, "steps a second": round(steps / spent), "score": score(agent)}


def cohort(name, seeds, together, steps):
    """Over all seeds, in one program or one after another. A tenth as many steps go before, to compile."""
    import quickstudy as qs

    algorithm, copies = (qs.PPO(**QUICK), COPIES) if name == "ppo" else (qs.DQN(replay_size=steps), 8)
    task = "gymnax/CartPole-v1", algorithm
    if together:
        learners = [qs.Cohort(*task, seeds=range(seeds), copies=copies)]
        agents = learners[0].agents
    else:
        learners = agents = [qs.Agent(*task, seed=seed, copies=copies) for seed in range(seeds)]
    for learner in learners:
        learner.learn(steps // 10)
    spent = device_seconds(lambda: [learner.learn(steps) for learner in learners])
    return {"steps a second": round(seeds * steps / spent), "scores": [score(agent) for agent in agents]}


class FiveValues:
    """rejax 0.1.3 expects the step that gymnax had before 1.0."""

    def __init__(self, env):
        self.env = env

    def __getattr__(self, name):
        return getattr(vars(self).get("env"), name)

    def step(self, *arguments):
        observation, state, reward, terminated, truncated, info = self.env.step(*arguments)
        return observation, state, reward, terminated | truncated, info


def rejax_ppo(seed, steps, scale=1):
    """With QUICK's settings and our scaling. Its whole run is one program, whose compiling is not timed."""
    import gymnax
    import jax
    import rejax

    env, params = gymnax.make("CartPole-v1")
    algorithm = rejax.PPO.create(
        env=FiveValues(env), env_params=params, total_timesteps=steps, eval_freq=steps, skip_initial_evaluation=True,
        num_envs=scale * COPIES, num_steps=ROLLOUT // COPIES, num_minibatches=ROLLOUT // BATCH, num_epochs=EPOCHS,
        learning_rate=RATE, max_grad_norm=0.5, normalize_observations=True, normalize_rewards=True,
        agent_kwargs={"hidden_layer_sizes": HIDDEN, "activation": "tanh"},
    ).replace(eval_callback=lambda *_: 0)  # fmt: skip
    key, states = jax.random.PRNGKey(seed), []
    train = jax.jit(algorithm.train).lower(key).compile()
    spent = device_seconds(lambda: states.append(jax.block_until_ready(train(key)[0])))
    act, keys = jax.jit(algorithm.make_act(states[0])), iter(jax.random.key_data(jax.random.split(key, 5_000)).tolist())
    policy = lambda observation: int(act(observation, jax.numpy.array(next(keys), "uint32")))  # noqa: E731
    return {"steps": steps, "steps a second": round(steps / spent), "score": score(policy)}


def shares(algorithm, env_id, copies, seed, steps):
    """Of the CPU time after the warm-up: in the program that stores and updates, in the simulator, and elsewhere."""
    import jax

    import quickstudy as qs

    spent = Counter()

    def timed(name, function):
        def call(*arguments):
            began, result = time.process_time(), function(*arguments)
            if name == "updates":
                jax.block_until_ready(arguments[0])  # the state, which is changed in place
            spent[name] += time.process_time() - began
            return result

        return call

    env = gym.make(env_id) if copies == 1 else gym.make_vec(env_id, copies)
    agent = qs.Agent(env, algorithm, seed=seed)
    agent.learn(agent.algorithm.warmup + 50)
    programs = agent.session.engine.programs
    env.step, programs.advance = timed("simulator", env.step), timed("updates", programs.advance)
    whole = cpu_seconds(lambda: agent.learn(steps))
    spent["elsewhere"] = whole - spent.total()
    return {name: round(spent[name] / whole, 3) for name in ("updates", "simulator", "elsewhere")}

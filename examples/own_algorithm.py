"""Soft Q-learning (Haarnoja et al. 2017) for discrete actions, as an algorithm of your own.

quickstudy train CartPole-v1 --algo examples/own_algorithm.py:SoftQ --steps 5000
"""

from dataclasses import dataclass
from itertools import pairwise

import jax
import jax.numpy as jnp
import optax

import quickstudy as qs
from quickstudy.core import Phase, Plan, State


def q_values(layers, x):
    for weight, bias in layers[:-1]:
        x = jax.nn.relu(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]


@dataclass(frozen=True)
class SoftQ:
    gamma: float = 0.99
    temperature: float = 0.1
    hidden: tuple[int, ...] = (64, 64)
    learning_rate: float = 1e-3
    batch_size: int = 64
    replay_size: int = 50_000
    tau: float = 0.02

    def resolve(self, spec):
        if spec.kind != "discrete" or len(spec.choices) != 1 or spec.images:
            raise qs.Error("it needs one discrete action, and no images")
        return self

    def plan(self, spec):
        return Plan(phases=(Phase(self.update, rate=1, start=500),), chunk=8, warmup=500)

    def init(self, spec, key):
        shapes = list(pairwise([spec.features, *self.hidden, *spec.choices]))
        draw = jax.nn.initializers.lecun_normal()
        layers = [(draw(jax.random.fold_in(key, i), shape), jnp.zeros(shape[1])) for i, shape in enumerate(shapes)]
        seen, number = jnp.zeros((self.replay_size, spec.features)), jnp.zeros(self.replay_size)
        rows = seen, number.astype(int), number, number, seen
        optimiser = optax.adam(self.learning_rate).init(layers)
        return State(policy=layers, learner=(layers, optimiser), memory=(rows, jnp.int32(0)))

    def act(self, policy, carry, observation, key, *, explore):
        q = jnp.where(observation.mask, q_values(policy, observation.vector), -jnp.inf)
        action = jax.random.categorical(key, q / self.temperature) if explore else q.argmax(axis=-1)
        return action[:, None], None

    def observe(self, state, steps):
        rows, count = state.memory
        discount = self.gamma * ~steps.terminated  # a truncated episode could have gone on
        new = steps.observation.vector, steps.action[:, 0], steps.reward, discount, steps.next_observation.vector
        slots = (count + jnp.arange(len(discount))) % self.replay_size
        rows = jax.tree.map(lambda column, values: column.at[slots].set(values), rows, new)
        return state._replace(memory=(rows, count + len(slots)))

    def update(self, state, key):
        layers, (target, optimiser), (rows, count) = state
        batch = jax.random.randint(key, (self.batch_size,), 0, jnp.minimum(count, self.replay_size))
        seen, action, reward, discount, after = (column[batch] for column in rows)
        soft_value = self.temperature * jax.nn.logsumexp(q_values(target, after) / self.temperature, axis=-1)

        def loss(layers):
            q = q_values(layers, seen)[jnp.arange(self.batch_size), action]
            return jnp.mean((q - reward - discount * soft_value) ** 2)

        error, gradient = jax.value_and_grad(loss)(layers)
        changes, optimiser = optax.adam(self.learning_rate).update(gradient, optimiser)
        layers = optax.apply_updates(layers, changes)
        target = optax.incremental_update(layers, target, self.tau)
        return State(layers, (target, optimiser), state.memory), {"loss": error}

"""An algorithm that compiles in no time."""

from dataclasses import dataclass

from quickstudy.core import Phase, Plan, State


@dataclass(frozen=True)
class Climber:
    """One constant action, which moves towards the noise that paid."""

    learning_rate: float = 0.05
    start: float = 0.0

    def resolve(self, spec):
        return self

    def plan(self, spec):
        return Plan((Phase(self.update, rate=0.25),), chunk=4)

    def init(self, spec, key):
        import jax.numpy as jnp

        return State({"action": jnp.float32(self.start)}, {}, {"slope": jnp.zeros(1)})

    def act(self, policy, carry, observation, key, *, explore):
        import jax

        noise = jax.random.uniform(key, observation.vector.shape, minval=-0.2, maxval=0.2)
        return (policy["action"] + explore * noise).clip(-1, 1), None

    def observe(self, state, steps):
        slope = ((steps.action[:, 0] - state.policy["action"]) * steps.reward).sum(keepdims=True)
        return state._replace(memory={"slope": slope})

    def update(self, state, key):
        action = state.policy["action"] + self.learning_rate * state.memory["slope"][0]
        return state._replace(policy={"action": action}), {}

"""How unfamiliar a transition is, measured by a network's error on it."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from quickstudy.core import Observation, Spec
from quickstudy.memory import Batch
from quickstudy.nets import MLP, Body, Network

EMBEDDING = 32


class Embedding(eqx.Module):
    """A random network that is never trained."""

    network: Network

    def __init__(self, spec: Spec, key: Array):
        body_key, key = jax.random.split(key)
        self.network = Network(Body(spec, body_key), (64, 64), EMBEDDING, key, gain=3, last_gain=3)

    def __call__(self, observation: Observation) -> Array:
        return jax.lax.stop_gradient(self.network(observation))


class Distillation(eqx.Module):
    """Random network distillation (Burda et al. 2019): predicts a random function of the next observation."""

    target: Embedding
    predictor: Network

    def __init__(self, spec: Spec, hidden: Sequence[int], key: Array):
        keys = jax.random.split(key, 3)
        self.target = Embedding(spec, keys[0])
        self.predictor = Network(Body(spec, keys[1]), hidden, EMBEDDING, keys[2])

    def errors(self, batch: Batch) -> Array:
        return jnp.mean((self.predictor(batch.next_observation) - self.target(batch.next_observation)) ** 2, axis=-1)


class Forward(eqx.Module):
    """Curiosity (Stadie et al. 2015): predicts the next observation and the reward. Images are embedded at random."""

    embedding: Embedding | None
    predictor: MLP
    choices: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, spec: Spec, hidden: Sequence[int], key: Array):
        embedding_key, key = jax.random.split(key)
        self.embedding = Embedding(spec, embedding_key) if spec.images else None
        self.choices = spec.choices if spec.kind == "discrete" else ()
        size = EMBEDDING if spec.images else spec.features
        self.predictor = MLP((size + (sum(self.choices) or spec.action_size), *hidden, size + 1), key)

    def errors(self, batch: Batch) -> Array:
        now, then = (
            self.embedding(o) if self.embedding else o.vector for o in (batch.observation, batch.next_observation)
        )
        one_hot = [jax.nn.one_hot(batch.action[:, part], size) for part, size in enumerate(self.choices)]
        predicted = self.predictor(jnp.hstack([now, *(one_hot or [batch.action])]))
        return jnp.mean((predicted - jnp.column_stack([then, batch.reward])) ** 2, axis=-1)

"""Acting outside of training.

The state that passes from call to call is one row of float32 for each observation, all zeros at an episode's start:
the algorithm's carry and then, with a history, a 1 followed by the past as `envs.history` lays it out.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from quickstudy.algorithms import inspection
from quickstudy.core import Observation
from quickstudy.engine import seeds
from quickstudy.engine.seeds import Stream
from quickstudy.envs.codec import Codec, batch
from quickstudy.envs.team_codec import TeamCodec
from quickstudy.errors import Error, RunError

if TYPE_CHECKING:
    from quickstudy.engine.engine import Engine

MOST_RESTARTS = 100
NO_STATE = (
    "This policy remembers earlier steps, but predict has not been given its state, so each call begins an episode. "
    "Write: action, state = agent.predict(observation, state). If that is what you mean, pass episode_start=True."
)
NO_MASK = (
    "This agent was trained with action masks, and predict was given none, so its action may be illegal. "
    "Pass action_mask=..."
)
ONLY_PREFILLED = (
    "This agent has been prefilled but has learned nothing yet, so its actions are arbitrary. Call learn, or without "
    "a simulator fit, which needs td3 or the regulator."
)


class Predictor:
    def __init__(self, engine: Engine, codec: Codec):
        self.engine, self.codec = engine, codec
        self.state_size = engine.plan.carry + (1 + codec.history.past_size if codec.history.length else 0)
        self._draws, self._warned = 0, False
        self._restarts = 0  # calls in a row that were given no state

    def predict(
        self,
        observation: object,
        state: ArrayLike | None,
        episode_start: ArrayLike | None,
        deterministic: bool,
        mask: Any,
    ) -> tuple[Any, np.ndarray | None]:
        try:
            rows = self.codec.observations.unbatch(observation)
            encoded = self._encoded([observation], [mask]) if rows is None else self._encoded(rows, mask)
        except RunError as fault:
            raise Error(f"Cannot predict: {fault}.") from None
        if mask is None and self._misses_mask():
            self._warned = True
            warnings.warn(NO_MASK, stacklevel=3)
        forgot = self.state_size and rows is None and state is None and episode_start is None
        self._restarts = self._restarts + 1 if forgot else 0
        if self._restarts == MOST_RESTARTS:
            warnings.warn(NO_STATE, stacklevel=3)
        actions, state = self._act(encoded, self._state(state, episode_start, len(encoded.vector)), not deterministic)
        if rows is None:
            return self.codec.actions.decode(actions[0]), None if state is None else state[0]
        return self.codec.actions.decode_batch(actions), state

    def values(self, observation: object, action: object, state: ArrayLike | None) -> np.ndarray | np.floating:
        values, batched = self._look(inspection.values, observation, None, state, action)
        return values if batched else values[0]

    def probabilities(self, observation: object, mask: Any, state: ArrayLike | None) -> np.ndarray:
        if (kind := self.engine.spec.kind) not in ("discrete", "team"):
            raise Error(f"Only discrete actions have probabilities, and these are {kind}.")
        chances, batched = self._look(inspection.probabilities, observation, mask, state)
        chances = chances[:, 0] if chances.shape[1] == 1 else chances
        return chances if batched else chances[0]

    def _look(
        self, function: Callable, observation: object, mask: Any, state: ArrayLike | None, *actions: object
    ) -> tuple[np.ndarray, bool]:
        """The function's rows, and whether it was a batch that was given."""
        if self.engine.spec.players:
            raise Error(f"Each player has its own {function.__name__}. Ask agent.player(name).")
        try:
            rows = self.codec.observations.unbatch(observation)
            seen = self._encoded([observation], [mask]) if rows is None else self._encoded(rows, mask)
            taken = [self._encoded_actions(action, rows) for action in actions]
        except RunError as fault:
            raise Error(f"Cannot give {function.__name__}: {fault}.") from None
        carry = self._recall(seen, self._state(state, None, len(seen.vector)))
        return self.engine.look(function, carry, seen, *taken), rows is not None

    def _encoded_actions(self, action: Any, observations: list[object] | None) -> np.ndarray | None:
        if action is None:
            return None
        if observations is not None and not (isinstance(action, Collection) and len(action) == len(observations)):
            raise RunError(f"a batch of {len(observations)} observations needs as many actions")
        return np.array([self.codec.actions.encode(one) for one in ([action] if observations is None else action)])

    def _misses_mask(self) -> bool:
        if self._warned or not self.engine.counters.masked:
            return False
        codecs = self.codec.players.values() if isinstance(self.codec, TeamCodec) else [self.codec]
        return not any(codec.observed_mask for codec in codecs)

    def with_weights(self, policy: object) -> Predictor:
        """On the CPU: a GPU multiplies matrices with fewer digits."""
        self._warn_if_only_prefilled()
        ours = self.engine
        programs = ours.programs if ours.device == "cpu" else None
        engine = type(ours)(ours.algorithm, ours.spec, ours.seed, "cpu", programs=programs)
        engine.set_policy(policy)
        return Predictor(engine, self.codec)

    def decide(self, observation: object, mask: object, state: np.ndarray | None) -> tuple[object, np.ndarray | None]:
        """`predict` for evaluation, where there is never a batch."""
        actions, state = self._act(self._encoded([observation], [mask]), self._state(state, None, 1), False)
        return self.codec.actions.decode(actions[0]), state

    def _act(self, seen: Observation, state: np.ndarray | None, explore: bool) -> tuple[np.ndarray, np.ndarray | None]:
        self._warn_if_only_prefilled()
        self._draws += explore
        key = seeds.key_data(self.engine.seed, Stream.PREDICT, self._draws if explore else 0)
        actions, carry = self.engine.act(seen, self._recall(seen, state), key, explore=explore)
        if not self.codec.history.length:
            return actions, carry
        past = np.ones((len(actions), 1), "float32"), self.codec.history.past_after(seen.vector, actions)
        return actions, np.hstack(past if carry is None else [carry, *past])

    def _recall(self, seen: Observation, state: np.ndarray | None) -> np.ndarray | None:
        """Writes the state's past into the observations, and gives its carry."""
        history, size = self.codec.history, self.engine.plan.carry
        if state is None or not history.length:
            return state
        begun = state[:, size] != 0
        seen.vector[begun, history.features :] = state[begun, size + 1 :]
        return state[:, :size] if size else None

    def _warn_if_only_prefilled(self) -> None:
        counters = self.engine.counters
        if 0 < counters.rows == counters.logged and not counters.inherited and not self.engine.metrics():
            warnings.warn(ONLY_PREFILLED, stacklevel=1)

    def _encoded(self, observations: list[object], masks: Any) -> Observation:
        masks = [None] * len(observations) if masks is None else masks
        if not observations or len(masks) != len(observations):
            raise RunError(f"the batch has {len(observations)} observations and {len(masks)} action masks")
        return batch(list(map(self.codec.encode, observations, masks)))

    def _state(self, given: ArrayLike | None, episode_start: ArrayLike | None, rows: int) -> np.ndarray | None:
        if not self.state_size:
            return None
        shape = rows, self.state_size
        try:
            state = np.zeros(shape, "float32") if given is None else np.array(given, "float32").reshape(shape)
            state[np.broadcast_to(np.asarray(episode_start, bool), rows)] = 0
        except (TypeError, ValueError):
            raise Error("Pass back the state that predict returned, and one episode_start per observation.") from None
        return state

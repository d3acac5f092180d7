"""A task's spaces, translated for an algorithm and written down for a file."""

from collections.abc import Sequence
from typing import Any, Self, get_args

import numpy as np
from gymnasium import spaces

from quickstudy.core import Observation, Spec
from quickstudy.envs.actions import NoLegalAction, action_codec
from quickstudy.envs.history import History
from quickstudy.envs.observations import MOST_FEATURES, ImageLayout, ObservationCodec
from quickstudy.envs.parallel import PerPlayer
from quickstudy.errors import Error
from quickstudy.settings import whole_number

MOST_HISTORY = 1_000


class Codec:
    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        images: Any = "auto",
        stack: int = 1,
        history: int = 0,
    ):
        if not isinstance(images, list) and images not in get_args(ImageLayout):
            raise Error(f"images={images!r} is not one of {', '.join(get_args(ImageLayout))}.")
        self.stack = stack
        self.observations = ObservationCodec(observation_space, images, stack)
        self.actions = action_codec(action_space)
        length = whole_number("history", history, 0, MOST_HISTORY)
        self.history = History(length, self.observations.measured, self.actions.choices, len(self.actions.low))
        if (size := self.history.features + self.history.past_size) > MOST_FEATURES:
            raise Error(f"history={length} makes {size:,} numbers, and the limit is {MOST_FEATURES:,}. Lower it.")

    def spec(self, copies: int) -> Spec:
        observations, actions = self.observations, self.actions
        acting = actions.low, actions.high, actions.choices
        return Spec(self.history.measured, observations.images, *acting, copies, actions.parameters)

    def readings(self) -> list[str]:
        """What the user should know of how the observation is read."""
        notes = self.observations.readings()
        if notes and self.history.length:
            notes.append("history leaves images out. To stack frames, use gymnasium.wrappers.FrameStackObservation.")
        return notes

    def encode(self, observation: Any, mask: Any = None, *, final: bool = False, after: Any = None) -> Observation:
        """One observation, without a batch axis. No action is taken from an episode's `final` one.

        It begins an episode, unless `after` is the encoded observation and action that led to it.
        """
        vector, images = self.observations.encode(observation)
        if self.history.length:
            vector = self.history.following(after[0].vector, after[1], vector) if after else self.history.first(vector)
        try:
            return Observation(vector, images, self.actions.mask(mask))
        except NoLegalAction:
            if not final:
                raise
            return Observation(vector, images, self.actions.mask(None))

    def require_match(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        """Refuses a simulator that cannot take the place of the one that these spaces came from."""
        if _outline(observation_space) != _outline(self.observations.space):
            _mismatch("observation", self.observations.space, observation_space)
        own: Any = self.actions.space
        narrower = isinstance(action_space, spaces.Box) and _outline(action_space) == _outline(own)
        if not (action_space == own or (narrower and _within(own, action_space))):
            _mismatch("action", own, action_space)

    def reading(self) -> Any:
        """Equal for two codecs of matching spaces if they turn the same steps into the same numbers."""
        leaves = [(leaf.path, leaf.layout) for leaf in self.observations.leaves]
        return leaves, self.stack, list(getattr(self.actions, "leaves", ())), self.actions.low, self.actions.high

    def to_json(self) -> dict[str, Any]:
        observation, action = _to_json(self.observations.space), _to_json(self.actions.space)
        layouts = [leaf.layout for leaf in self.observations.leaves]
        stacking = {"stack": self.stack, "history": self.history.length}
        return {"observation": observation, "action": action, "layouts": layouts, **stacking}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        observation, action = _from_json(saved["observation"]), _from_json(saved["action"])
        return cls(observation, action, saved["layouts"], saved["stack"], saved["history"])


def batch(observations: Sequence[Observation]) -> Observation:
    vectors, images, masks = zip(*observations, strict=True)
    stacked = tuple(map(np.array, zip(*images, strict=True)))
    return Observation(np.array(vectors), stacked, None if masks[0] is None else np.array(masks))


def _within(inner: Any, outer: Any) -> bool:
    return bool(np.all((outer.low <= inner.low) & (inner.high <= outer.high)))


def _mismatch(kind: str, own: spaces.Space, other: spaces.Space) -> None:
    raise Error(
        f"The agent's {kind} space is {own}, but the environment's is {other}. "
        "Use the environment that it was trained on, or train a new agent."
    )


def _outline(space: Any) -> Any:
    """What must agree for a network to fit. A Box's bounds and a Dict's order need not."""
    if isinstance(space, spaces.Dict):
        return {key: _outline(part) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return [_outline(part) for part in space.spaces]
    return space.shape if isinstance(space, spaces.Box) else space


def _bound_to_json(bound: np.ndarray) -> list[Any]:
    values = bound.ravel()[:1] if np.all(bound == bound.ravel()[:1]) else bound.ravel()
    return [str(value) if abs(value) == np.inf else value for value in values.tolist()]  # JSON has no infinity


def _to_json(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):  # as pairs, since the order is the layout
        kind = "Players" if isinstance(space, PerPlayer) else "Dict"
        return {"type": kind, "spaces": [[key, _to_json(part)] for key, part in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [_to_json(part) for part in space.spaces]}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    dtype = str(space.dtype)
    if isinstance(space, spaces.Box):
        low, high = _bound_to_json(space.low), _bound_to_json(space.high)
        return {"type": "Box", "shape": list(space.shape), "low": low, "high": high, "dtype": dtype}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": dtype}
    return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist(), "dtype": dtype}


def _from_json(saved: dict[str, Any]) -> spaces.Space:
    match saved["type"]:
        case "Dict" | "Players":
            kind = PerPlayer if saved["type"] == "Players" else spaces.Dict
            return kind([(key, _from_json(part)) for key, part in saved["spaces"]])
        case "Tuple":
            return spaces.Tuple([_from_json(part) for part in saved["spaces"]])
        case "MultiBinary":
            return spaces.MultiBinary(saved["n"])
        case "Discrete":
            return spaces.Discrete(saved["n"], start=saved["start"], dtype=saved["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(saved["nvec"], saved["dtype"], start=saved["start"])
    low, high = (np.resize(np.array(saved[end], saved["dtype"]), saved["shape"]) for end in ("low", "high"))
    return spaces.Box(low, high, dtype=saved["dtype"])

"""A task's spaces, translated for an algorithm and written down for a file."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, Self, get_args

import numpy as np
from gymnasium import spaces

from quickstudy.core import Array, Observation, Spec
from quickstudy.envs import nesting, saved_spaces
from quickstudy.envs.actions import NoLegalAction, action_codec
from quickstudy.envs.goals import Judge, goal_in
from quickstudy.envs.history import History
from quickstudy.envs.masks import ObservedMask
from quickstudy.envs.observations import MOST_FEATURES, ImageLayout, ObservationCodec, without_text
from quickstudy.envs.precision import Precision
from quickstudy.envs.signals import Signals
from quickstudy.errors import Error
from quickstudy.settings import whole_number

MOST_HISTORY = 1_000


class Codec:
    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        images: ImageLayout | list[str] = "auto",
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
        self.game_length = 0
        self.signals = Signals()  # each by its index in the vector, in the simulator's units
        self.precision = Precision(self.observations.measured, self.observations.label)
        self.observed_mask = ObservedMask.of(self.observations, self.actions)
        self.judge: Judge | None = None  # of a goal environment that has been opened

    def describing(self, signals: Signals) -> Self:
        """A copy that also knows these facts of the plant, in place of any that it knew."""
        described = copy.copy(self)
        described.signals = signals.resolved(self.observations, self.actions, self.signals)
        described.precision = self.precision.describing(described.signals)
        return described

    def suit(self, algorithm: object) -> None:
        """Lets features be mapped to keep their precision, if this new agent's algorithm cannot tell."""
        standardises, *reads_raw = (
            getattr(algorithm, name, None) for name in ("auto_scale", "reward_fn", "termination_fn", "hindsight")
        )
        if getattr(algorithm, "hindsight", 0) and not self.judge:
            raise Error("hindsight needs an environment whose compute_reward(achieved, desired, {}) tells goals apart.")
        if standardises and not any(reads_raw):
            self.precision.mend(self.signals)

    def spec(self, copies: int) -> Spec:
        actions, signals = self.actions, self.signals
        spec = Spec(self.history.measured, self.observations.images, actions.low, actions.high, actions.choices, copies)
        goal = None if self.history.length else goal_in(self.observations, self.judge)  # its past would keep old goals
        return signals.added_to(
            replace(spec, parameters=actions.parameters, game_length=self.game_length, goal=goal),
            self.precision.in_vector,
        )

    def readings(self) -> list[str]:
        """What the user should know of how the observation is read."""
        notes = self.observations.readings()
        if notes and self.history.length:
            notes.append("history leaves images out. To stack frames, use gymnasium.wrappers.FrameStackObservation.")
        for path in self.observations.texts:
            name = nesting.path_name("observation", path)
            notes.append(
                f"{name} is text, and is left out. If it says what to do, the agent cannot know: make it numbers."
            )
        if goal_in(self.observations, None) and (self.history.length or not self.judge):
            needs = "no history" if self.history.length else "a compute_reward(achieved, desired, {}) that works"
            notes.append(f"The observation holds goals, but there can be no hindsight replay: it needs {needs}.")
        if self.observed_mask:
            notes.append("The observation's action mask decides which actions are legal.")
        return notes

    def encode(
        self,
        observation: object,
        mask: object = None,
        *,
        final: bool = False,
        after: tuple[Observation, Array] | None = None,
        training: bool = False,
    ) -> Observation:
        """One observation, without a batch axis. No action is taken from an episode's `final` one.

        It begins an episode, unless `after` is the encoded observation and action that led to it.
        Those of `training` decide which features need a map to keep their precision.
        """
        raw, images = self.observations.encode(observation)
        if training:
            self.precision.watch(raw)
        vector = self.precision.cast(raw)
        if self.history.length:
            vector = self.history.following(after[0].vector, after[1], vector) if after else self.history.first(vector)
        try:
            return Observation(vector, images, self.legal(observation, mask))
        except NoLegalAction:
            if not final:
                raise
            return Observation(vector, images, self.actions.mask(None))

    def legal(self, observation: object, mask: object) -> np.ndarray | None:
        legal = self.actions.mask(mask)
        return self.actions.mask(legal & self.observed_mask.read(observation)) if self.observed_mask else legal

    def encode_rows(self, rows: np.ndarray) -> Observation:
        """Logged observations, each laid out as `gymnasium.spaces.flatten` does. The vectors stay raw."""
        legal = self.actions.mask(None)
        masks = None if legal is None else np.broadcast_to(legal, (len(rows), len(legal)))
        if self.observed_mask:
            masks = self.observed_mask.legal(rows[:, self.observed_mask.span])
            masks[~self.has_legal_action(masks)] = True  # as at an episode's end
        return Observation(*self.observations.split(rows), masks)

    def has_legal_action(self, masks: np.ndarray) -> np.ndarray:
        starts = np.cumsum(self.actions.choices) - self.actions.choices
        return np.asarray(np.logical_or.reduceat(masks != 0, starts, axis=1).all(axis=1))

    def require_match(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        """Refuses a simulator that cannot take the place of the one that these spaces came from."""
        if not saved_spaces.same_shape(self.observations.space, without_text(observation_space)):
            raise _mismatch("observation", self.observations.space, observation_space)
        if not saved_spaces.takes_actions_of(self.actions.space, action_space):
            raise _mismatch("action", self.actions.space, action_space)

    def reading(self) -> object:
        """Equal for two codecs of matching spaces if they turn the same steps into the same numbers."""
        leaves = [(leaf.path, leaf.layout) for leaf in self.observations.leaves]
        return leaves, self.stack, list(self.actions.leaves), self.actions.low, self.actions.high

    def to_json(self) -> dict[str, object]:
        observation, action = map(saved_spaces.to_json, (self.observations.space, self.actions.space))
        layouts = [leaf.layout for leaf in self.observations.leaves]
        stacking = {"stack": self.stack, "history": self.history.length}
        plant = (
            self.signals.to_json()
            | self.precision.to_json()
            | ({"game_length": self.game_length} if self.game_length else {})
        )
        return {"observation": observation, "action": action, "layouts": layouts, **stacking, **plant}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        observation, action = map(saved_spaces.from_json, (saved["observation"], saved["action"]))
        codec = cls(observation, action, saved["layouts"], saved["stack"], saved["history"])
        codec.game_length = int(saved.get("game_length", 0))
        codec.signals = Signals.among(saved).with_indices()
        codec.precision.restore(saved, codec.signals)
        return codec


def batch(observations: Sequence[Observation]) -> Observation:
    vectors, images, masks = zip(*observations, strict=True)
    stacked = tuple(map(np.array, zip(*images, strict=True)))
    return Observation(np.array(vectors), stacked, None if masks[0] is None else np.array(masks))


def unbatched(rows: Observation) -> Iterator[Observation]:
    images = zip(*rows.images, strict=True) if rows.images else repeat(())
    return map(Observation, rows.vector, images, repeat(None) if rows.mask is None else rows.mask)


def _mismatch(kind: str, own: spaces.Space, other: spaces.Space) -> Error:
    return Error(
        f"The agent's {kind} space is {own}, but the environment's is {other}. "
        "Use the environment that it was trained on, or train a new agent."
    )

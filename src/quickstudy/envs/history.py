"""Recent observations and actions, appended to the observation of a plant that is only partly observed."""

import numpy as np


class History:
    """With `length` k, the algorithm's vector is [o(t), o(t-1), a(t-1), ..., o(t-k), a(t-k)].

    An o is the flattened observation in raw units, without its images. An a is the action: the choices played, one-hot,
    then its continuous parts clipped to [-1, 1]. Before an episode's start, o is its first observation
    and a is all zeros. Everything after o(t) is the past. Each method takes any leading axes.
    """

    def __init__(self, length: int, measured: tuple[bool, ...], choices: tuple[int, ...], continuous: int):
        self.length, self.features, self.choices = length, len(measured), choices
        self.action_width = sum(choices) + continuous
        self.past_size = length * (self.features + self.action_width)
        self._measured, self._continuous = measured, continuous

    @property
    def measured(self) -> tuple[bool, ...]:
        return self._measured + (self._measured + (False,) * self.action_width) * self.length

    def first(self, now: np.ndarray) -> np.ndarray:
        """The vector at an episode's start."""
        idle = np.zeros((*now.shape[:-1], self.action_width), "float32")
        return np.concatenate([now, *[now, idle] * self.length], axis=-1)

    def past_after(self, vector: np.ndarray, action: np.ndarray) -> np.ndarray:
        """The next step's past, once `action` has been taken at `vector`."""
        if self._continuous:  # a hybrid action begins with a score for each discrete value
            *scores, values = np.split(action, np.cumsum(self.choices, dtype=int), axis=-1)
            played = [part.argmax(axis=-1, keepdims=True) for part in scores]
        else:
            played, values = np.split(action, len(self.choices), axis=-1), action[..., :0]
        one_hot = [index == np.arange(size) for index, size in zip(played, self.choices, strict=True)]
        parts = vector[..., : self.features], *one_hot, np.clip(values, -1, 1), vector[..., self.features :]
        return np.concatenate(parts, axis=-1, dtype="float32")[..., : self.past_size]

    def following(self, vector: np.ndarray, action: np.ndarray, now: np.ndarray) -> np.ndarray:
        return np.concatenate([now, self.past_after(vector, action)], axis=-1)

    def along(self, now: np.ndarray, action: np.ndarray, first: np.ndarray) -> np.ndarray:
        """The vectors of successive steps. `first` marks the rows that begin an episode."""
        vectors, later = self.first(now), np.flatnonzero(~first)
        for _ in range(self.length):  # each pass reaches one step further back
            vectors[later, self.features :] = self.past_after(vectors[later - 1], action[later - 1])
        return vectors

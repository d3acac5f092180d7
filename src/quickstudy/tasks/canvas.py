"""Just enough drawing for the tasks to show themselves."""

import math

import numpy as np
from numpy.typing import NDArray

Colour = tuple[int, int, int]
Picture = NDArray[np.uint8]

WHITE = (245, 245, 240)
SLATE = (60, 66, 78)
SKY = (205, 228, 245)
GREEN = (62, 140, 78)
GREY = (160, 170, 165)
BLUE = (35, 85, 215)
RED = (215, 60, 50)
GOLD = (245, 190, 40)


class Canvas:
    """An RGB picture of the region `x` by `y` of a world whose y points up, at `scale` pixels a unit."""

    def __init__(self, x: tuple[float, float], y: tuple[float, float], scale: float, background: Colour) -> None:
        width, height = round((x[1] - x[0]) * scale), round((y[1] - y[0]) * scale)
        self.picture: Picture = np.full((height, width, 3), background, np.uint8)
        self._x = x[0] + (np.arange(width)[None, :] + 0.5) / scale
        self._y = y[1] - (np.arange(height)[:, None] + 0.5) / scale

    def box(self, x: tuple[float, float], y: tuple[float, float], colour: Colour) -> None:
        self.picture[(x[0] <= self._x) & (self._x < x[1]) & (y[0] <= self._y) & (self._y < y[1])] = colour

    def disc(self, x: float, y: float, radius: float, colour: Colour) -> None:
        self.picture[(self._x - x) ** 2 + (self._y - y) ** 2 <= radius**2] = colour

    def player(self, x: float, y: float, radius: float, heading: float, colour: Colour) -> None:
        """A disc with a dark spot on the side that it faces."""
        self.disc(x, y, radius, colour)
        self.disc(x + 0.7 * radius * math.cos(heading), y + 0.7 * radius * math.sin(heading), 0.35 * radius, (0, 0, 0))

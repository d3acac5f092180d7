"""Just enough drawing for the tasks to show themselves."""

from cmath import rect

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
BLACK = (0, 0, 0)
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

    def disc(self, centre: complex, radius: float, colour: Colour) -> None:
        self.picture[(self._x - centre.real) ** 2 + (self._y - centre.imag) ** 2 <= radius**2] = colour

    def player(self, centre: complex, radius: float, heading: float, colour: Colour) -> None:
        """A disc with a dark spot on the side that it faces."""
        self.disc(centre, radius, colour)
        self.disc(centre + rect(0.65 * radius, heading), 0.35 * radius, BLACK)


def pitch(length: float, half_width: float, post: float, scale: float) -> Canvas:
    """Half a soccer pitch, with the goal at x = `length` between y = -`post` and `post`."""
    canvas = Canvas((-2, length + 3.5), (-half_width - 2, half_width + 2), scale, GREEN)
    line = 2 / scale
    canvas.box((length, length + 2.44), (-post, post), GREY)
    canvas.box((-line, length + line), (-half_width - line, half_width + line), WHITE)
    canvas.box((0, length), (-half_width, half_width), GREEN)
    return canvas

"""Runs vkd3d's Direct3D 12 demos, and checks what they show."""

import sys

import numpy as np

from harness import offered_devices, require_device, run
from pictures import assert_triangle
from screen import virtual_screen


def triangle(_rng):
    def judge(picture):
        top, bottom = 0.25 * 4 / 3, -0.25 * 4 / 3
        corners = ((0, top), (0.25, bottom), (-0.25, bottom))
        assert_triangle(picture[:480, :640], corners, (0, 51, 102))

    with virtual_screen() as screen:
        screen.watch(["vkd3d-triangle"], judge)


def gears(_rng):
    seen = set()

    def judge(picture):
        window = picture[:300, :300]
        # Each gear has one colour, and covers about as many pixels at any angle.
        colours = window[window.any(axis=2)].argmax(axis=1)
        red, green, blue = np.bincount(colours, minlength=3)
        np.testing.assert_allclose((red, green, blue), (17000, 4500, 3500), rtol=0.1)
        seen.add(window.tobytes())
        assert len(seen) > 2, "the gears do not turn"

    with virtual_screen() as screen:
        screen.watch(["vkd3d-gears"], judge)


if __name__ == "__main__":
    require_device(offered_devices())
    sys.exit(run("vkd3d", (triangle, gears)))

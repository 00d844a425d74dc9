"""Runs vulkaninfo and vkcube."""

import re
import sys

import numpy as np

from harness import offered_devices, require_device, run, run_program
from screen import virtual_screen


def vulkaninfo(_rng):
    with virtual_screen() as screen:
        report = run_program("vulkaninfo", "--show-formats", DISPLAY=screen.display)
    require_device(re.findall(r"deviceName += (.*)", report))
    for expected in (
        "VK_KHR_xcb_surface",
        "PRESENT_MODE_FIFO_KHR",
        "FORMAT_D32_SFLOAT",
    ):
        assert expected in report, f"it does not list {expected}"


def vkcube(_rng):
    def has_the_cube(picture):
        window = picture[100:600, 100:600].astype(int)
        is_background = (window == 51).all(axis=2)
        assert is_background[:20].all() and is_background[-20:].all()
        assert 0.2 < np.mean(~is_background) < 0.5, "the cube has the wrong size"
        red, _, blue = window.transpose(2, 0, 1)
        assert np.mean(blue > red + 30) > 0.02, "the cube lacks its blue logo"

    require_device(offered_devices())
    with virtual_screen() as screen:
        screen.watch(["vkcube"], has_the_cube)


if __name__ == "__main__":
    sys.exit(run("tools", (vulkaninfo, vkcube)))

"""Captures vkcube on lavapipe, and compares a replay on the driver with one on lavapipe."""

import sys
import tempfile
from pathlib import Path

from harness import REFERENCE_DRIVER, offered_devices, require_device, run, run_program
from pictures import assert_alike, read_picture
from screen import virtual_screen

FRAMES = (1, 12)


def replay(capture, folder, **variables):
    folder.mkdir()
    run_program(
        "gfxrecon-replay",
        *("--remove-unsupported", "-m", "rebind", "--screenshot-dir", folder),
        *("--screenshots", ",".join(map(str, FRAMES)), capture),
        **variables,
    )
    return [read_picture(folder / f"screenshot_frame_{frame}.bmp") for frame in FRAMES]


def vkcube(_rng):
    with tempfile.TemporaryDirectory() as name, virtual_screen() as screen:
        folder = Path(name)
        capture = folder / "cube.gfxr"
        lavapipe = REFERENCE_DRIVER | {"DISPLAY": screen.display}
        run_program(
            *("vkcube", "--c", FRAMES[-1]),
            VK_INSTANCE_LAYERS="VK_LAYER_LUNARG_gfxreconstruct",
            GFXRECON_CAPTURE_FILE=str(capture),
            GFXRECON_CAPTURE_FILE_TIMESTAMP="false",
            **lavapipe,
        )
        expected = replay(capture, folder / "expected", **lavapipe)
        actual = replay(capture, folder / "actual", DISPLAY=screen.display)
    for pair in zip(actual, expected):
        assert_alike(*pair)


if __name__ == "__main__":
    require_device(offered_devices())
    sys.exit(run("gfxreconstruct", [vkcube]))

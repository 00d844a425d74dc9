"""Captures programs on lavapipe. Compares a replay on the driver with one on lavapipe, or times it."""

import sys
import tempfile
from pathlib import Path

from harness import (
    REFERENCE_DRIVER,
    offered_devices,
    require_device,
    run,
    run_program,
    time_rounds,
)
from packages import HERE, INSTALLED
from pictures import assert_alike, read_picture
from screen import virtual_screen
from zink_glmark2 import SCENES, ZINK

FRAMES = (1, 12)
REPLAY = ("gfxrecon-replay", "--remove-unsupported", "-m", "rebind")
ON_LAVAPIPE = ("--device", "llvmpipe", "--job")
TIMED = {
    "vkcube": ("vkcube", "--c", 300, "--present_mode", 0),
    "glmark2": (
        *("glmark2", "--off-screen"),
        *(f"-b{scene}:duration=1000:nframes={n}" for scene, n in SCENES.items()),
    ),
    "pygfx": (sys.executable, HERE / "pygfx_scene.py", *ON_LAVAPIPE, "gallery"),
    "taichi": (sys.executable, HERE / "taichi_kernels.py", *ON_LAVAPIPE, "fluid"),
}


def record(capture, command, screen):
    unfinished = capture.with_suffix(".part")
    run_program(
        *command,
        VK_INSTANCE_LAYERS="VK_LAYER_LUNARG_gfxreconstruct",
        GFXRECON_CAPTURE_FILE=str(unfinished),
        GFXRECON_CAPTURE_FILE_TIMESTAMP="false",
        DISPLAY=screen.display,
        **REFERENCE_DRIVER,
        **ZINK,
    )
    unfinished.rename(capture)


def replay(capture, folder, **variables):
    folder.mkdir()
    run_program(
        *(*REPLAY, "--screenshot-dir", folder),
        *("--screenshots", ",".join(map(str, FRAMES)), capture),
        **variables,
    )
    return [read_picture(folder / f"screenshot_frame_{frame}.bmp") for frame in FRAMES]


def vkcube(_rng):
    with tempfile.TemporaryDirectory() as name, virtual_screen() as screen:
        folder = Path(name)
        capture = folder / "cube.gfxr"
        record(capture, ("vkcube", "--c", FRAMES[-1]), screen)
        lavapipe = REFERENCE_DRIVER | {"DISPLAY": screen.display}
        expected = replay(capture, folder / "expected", **lavapipe)
        actual = replay(capture, folder / "actual", DISPLAY=screen.display)
    for pair in zip(actual, expected):
        assert_alike(*pair)


def time_job(name):
    """A round is a whole replay, compiles included. The capture is kept, so that all drivers get the same."""
    capture = INSTALLED / f"{name}.gfxr"
    if not capture.exists():
        with virtual_screen() as screen:
            record(capture, TIMED[name], screen)
    command = (*REPLAY, "--wsi", "headless", capture)
    # What lavapipe preloads for OpenGL's sake crashes the replayer as it exits.
    return time_rounds(lambda: lambda: run_program(*command, LD_PRELOAD=""))


if __name__ == "__main__":
    require_device(offered_devices())
    sys.exit(run("gfxreconstruct", [vkcube], time_job=time_job))

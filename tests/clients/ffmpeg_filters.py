"""Runs ffmpeg's Vulkan filters, and checks them against its CPU filters."""

import re
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness import options, require_device, run, run_program, variant
from packages import FFMPEG

WIDTH, HEIGHT, FRAMES = 330, 180, 3
FRAMES_IN_A_ROUND, ROUNDS = 3, 3


class Filter(NamedTuple):
    vulkan: str
    native: str
    # The largest error, in levels of 255, outside a border where the two differ by design.
    tolerance: int = 1
    border: int = 0
    inputs: int = 1
    scale: float = 1


# The flips, transpose_vulkan and avgblur_vulkan differ from the CPU filters on any driver.
FILTERS = {
    "scale": Filter(
        "scale_vulkan=iw*2/3:ih*2/3",
        "scale=iw*2/3:ih*2/3:flags=bilinear",
        2,
        1,
        scale=2 / 3,
    ),
    "overlay": Filter("overlay_vulkan=x=40:y=20", "overlay=40:20", inputs=2),
    "blend": Filter(
        "blend_vulkan=all_mode=multiply", "blend=all_mode=multiply", inputs=2
    ),
    "gblur": Filter("gblur_vulkan=sigma=2:size=13", "gblur=sigma=2:steps=4", 2, 8),
    "bwdif": Filter("bwdif_vulkan=mode=send_frame", "bwdif=mode=send_frame", 2, 4),
    "nlmeans": Filter("nlmeans_vulkan=s=4:p=5:r=7", "nlmeans=s=4:p=5:r=7", 3, 8),
}


def ffmpeg(arguments, graph, output, *, vulkan):
    device = ("-init_hw_device", "vulkan") if vulkan else ()
    log = run_program(
        *(FFMPEG.folder / "bin/ffmpeg", "-nostdin", "-v", "verbose", *device),
        *(*arguments, "-filter_complex", graph, "-fps_mode", "passthrough", *output),
    )
    if vulkan:
        require_device(re.findall(r"Device \d+ selected: (.*)", log))
    return log


def scene(rng):
    """Moving waves with a little grain, as frames of three full planes."""
    frame, _, y, x = np.ogrid[:FRAMES, :3, :HEIGHT, :WIDTH]
    across, down, drift = rng.uniform(0.03, 0.12, (3, 3, 1, 1))
    waves = np.sin(across * x + 5 * drift * frame) * np.cos(down * y + frame / 4)
    return (128 + 90 * waves + rng.normal(0, 1, waves.shape)).astype(np.uint8)


def graph_of(name, inputs, *, vulkan):
    upload, download = (",hwupload", ",hwdownload") if vulkan else ("", "")
    sources = "".join(f"[{i}]format=yuv420p{upload}[in{i}];" for i in range(inputs))
    pads = "".join(f"[in{i}]" for i in range(inputs))
    chosen = FILTERS[name].vulkan if vulkan else FILTERS[name].native
    return f"{sources}{pads}{chosen}{download},format=yuv420p"


def filtered(name, files, folder, *, vulkan):
    """The luma and the two chroma planes of every frame."""
    raw = ("-f", "rawvideo", "-pix_fmt", "yuv444p", "-s", f"{WIDTH}x{HEIGHT}")
    inputs = [argument for file in files for argument in (*raw, "-i", file)]
    result = folder / "result.yuv"
    ffmpeg(
        inputs, graph_of(name, len(files), vulkan=vulkan), ("-y", result), vulkan=vulkan
    )
    width, height = (round(side * FILTERS[name].scale) for side in (WIDTH, HEIGHT))
    frames = np.fromfile(result, np.uint8).astype(int).reshape(FRAMES, -1)
    luma, chroma = np.split(frames, [width * height], axis=1)
    return luma.reshape(-1, height, width), chroma.reshape(-1, height // 2, width // 2)


def same_as_cpu(rng, name):
    tolerance, border = FILTERS[name].tolerance, FILTERS[name].border
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        files = [folder / f"input{index}" for index in range(FILTERS[name].inputs)]
        scenes = [scene(rng) for _ in files]
        for file, frames in zip(files, scenes):
            frames.tofile(file)
        expected = filtered(name, files, folder, vulkan=False)
        actual = filtered(name, files, folder, vulkan=True)
    inner = np.s_[:, border : -border or None, border : -border or None]
    for ours, theirs in zip(actual, expected):
        np.testing.assert_allclose(ours[inner], theirs[inner], atol=tolerance, rtol=0)
    if FILTERS[name].scale == 1:
        change = abs(expected[0] - scenes[0][:, 0])[inner].max()
        assert change > tolerance, "a filter that did nothing would pass"


def time_job(name):
    vulkan = not options().native
    frames = FRAMES_IN_A_ROUND * ROUNDS + 1
    source = f"testsrc2=s=1920x1080,trim=end_frame=1,loop={frames}:size=1"
    # Each finished frame is stamped with the time of day, and logged.
    stamp = "settb=AVTB,setpts=time(0)/TB,showinfo=checksum=0"
    graph = f"{graph_of(name, 1, vulkan=vulkan)},{stamp}"
    start = time.time()
    log = ffmpeg(
        ("-f", "lavfi", "-i", source), graph, ("-f", "null", "-"), vulkan=vulkan
    )
    stamps = [int(pts) / 1e6 for pts in re.findall(r" n: *\d+ pts: *(\d+)", log)]
    steady = np.diff(stamps[:frames:FRAMES_IN_A_ROUND]) / FRAMES_IN_A_ROUND
    return {"": [stamps[0] - start, *steady]}


if __name__ == "__main__":
    checks = [variant(same_as_cpu, name) for name in FILTERS]
    sys.exit(run("ffmpeg", checks, time_job=time_job))

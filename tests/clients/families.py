"""The families of programs: what each needs, where it runs and what is timed."""

from typing import NamedTuple

import packages


class Family(NamedTuple):
    script: str
    installs: tuple = ()
    # The kinds of device that check it. Gen9 cannot draw, and large jobs are too slow on a model.
    devices: tuple[str, ...] = ("cpu",)
    # Whether it is checked only by name or in a full run.
    slow: bool = False
    jobs: tuple[str, ...] = ()
    # What can run its jobs besides Scoria. "native" is the program's own CPU path.
    rivals: tuple[str, ...] = ("lavapipe", "swiftshader", "native")
    # How often a job has its shaders compiled. Only the first time counts as start-up.
    # Zero if every round does, so that there is no start-up to report.
    cold_runs: int = 1
    python: packages.PythonEnvironment = packages.PYTHON


EVERYWHERE = ("cpu", "phi", "gen9")
# wgpu needs a device that draws, even to compute.
DRAWING = ("cpu", "phi")

FAMILIES = {
    "llama": Family(
        "llama_model",
        (packages.LLAMA,),
        EVERYWHERE,
        jobs=("Q4_K", "Q6_K", "Q8_0", "Q4_0", "F16"),
        rivals=("lavapipe", "native"),
    ),
    "ncnn": Family("ncnn_network", (), EVERYWHERE, jobs=("resnet18", "mobilenet_v2")),
    "ffmpeg": Family(
        "ffmpeg_filters",
        (packages.FFMPEG,),
        slow=True,
        jobs=("scale", "gblur", "bwdif", "nlmeans"),
        rivals=("lavapipe", "native"),
    ),
    "taichi": Family(
        "taichi_kernels", (), EVERYWHERE, jobs=("fluid", "gravity", "heat")
    ),
    "wgpu": Family("wgpu_compute", (), DRAWING),
    "pygfx": Family(
        "pygfx_scene",
        (),
        DRAWING,
        jobs=("gallery",),
        rivals=("lavapipe", "swiftshader"),
    ),
    "zink": Family("zink_glmark2", jobs=("glmark2",), cold_runs=3),
    "dawn": Family("dawn_passes", (packages.DAWN,), DRAWING),
    "slangpy": Family("slangpy_functions", slow=True, python=packages.SLANGPY),
    "angle": Family("angle_page", (packages.BROWSER,), slow=True),
    "vkd3d": Family("vkd3d_demos"),
    "gfxreconstruct": Family(
        "gfxreconstruct_replay",
        jobs=("vkcube", "glmark2", "pygfx", "taichi"),
        rivals=("lavapipe",),
        cold_runs=0,
    ),
    "tools": Family("vulkan_tools"),
}

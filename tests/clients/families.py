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
    "taichi": Family("taichi_kernels", (), EVERYWHERE),
    "wgpu": Family("wgpu_compute", (), DRAWING),
    "pygfx": Family("pygfx_scene", (), DRAWING),
    "zink": Family("zink_glmark2"),
}

"""Runs glmark2 on OpenGL and OpenGL ES, through Mesa's Zink."""

import re
import sys

from harness import options, require_device, run, run_program, variant
from screen import virtual_screen

# Of its 33 scenes, glmark2 knows the right colours of this many.
JUDGED_SCENES = 27
# Zink takes a CPU device only with the second.
ZINK = {"MESA_LOADER_DRIVER_OVERRIDE": "zink", "LIBGL_ALWAYS_SOFTWARE": "1"}
# On any driver, Mesa 22.3's GL thread loses arrays in the program's memory under OpenGL ES 2.0.
FOR_PROGRAM = {"glmark2": {}, "glmark2-es2": {"mesa_glthread": "false"}}
# Each timed scene, and its number of frames.
SCENES = {
    "texture:texture-filter=mipmap": 200,
    "shading:shading=phong": 100,
    "bump:bump-render=normals": 200,
    "desktop:effect=blur": 20,
    "jellyfish": 30,
    "refract": 8,
    "terrain": 4,
}


def glmark2(program, *arguments):
    """Its report. The native path is OpenGL on llvmpipe."""
    with virtual_screen() as screen:
        variables = {"GALLIUM_DRIVER": "llvmpipe"} if options().native else ZINK
        variables = variables | FOR_PROGRAM[program] | {"DISPLAY": screen.display}
        report = run_program(program, *arguments, **variables)
    if not options().native:
        require_device(re.findall(r"GL_RENDERER: +zink (.*)", report))
    return report


def scenes_validate(_rng, program):
    report = glmark2(program, "--validate")
    assert report.count("Validation: Success") == JUDGED_SCENES, report


def time_job(program):
    # Each run of a scene compiles its shaders again, so one of a single frame is subtracted.
    runs = [
        f"--benchmark={scene}:duration=1000:nframes={count}"
        for scene, frames in SCENES.items()
        for count in (1, 1, frames + 1)
    ]
    report = glmark2(program, "--off-screen", *runs)
    means = [float(ms) / 1000 for ms in re.findall(r"FrameTime: ([\d.]+) ms", report)]
    assert len(means) == len(runs), report
    rounds = {}
    for index, (scene, frames) in enumerate(SCENES.items()):
        first, single, mean = means[3 * index : 3 * index + 3]
        rounds[scene.split(":")[0]] = [first, (mean * (frames + 1) - single) / frames]
    return rounds


if __name__ == "__main__":
    checks = [variant(scenes_validate, name) for name in FOR_PROGRAM]
    sys.exit(run("zink", checks, time_job=time_job))

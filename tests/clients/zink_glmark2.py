"""Runs glmark2's own validation on OpenGL, through Mesa's Zink."""

import re
import subprocess
import sys

from harness import require_device, run

# Of its 33 scenes, glmark2 knows the right colours of this many.
JUDGED_SCENES = 27
# Xvfb must not see these. Zink takes a CPU device only with the second.
ZINK = ["MESA_LOADER_DRIVER_OVERRIDE=zink", "LIBGL_ALWAYS_SOFTWARE=1"]


def scenes_validate(_):
    screen = ["--auto-servernum", "--server-args=-screen 0 800x600x24"]
    command = ["xvfb-run", *screen, "env", *ZINK, "glmark2", "--validate"]
    report = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    renderers = re.findall(r"GL_RENDERER: +zink (.*)", report.stdout)
    require_device(renderers)
    assert report.stdout.count("Validation: Success") == JUDGED_SCENES, report.stdout


if __name__ == "__main__":
    sys.exit(run("zink", [scenes_validate]))

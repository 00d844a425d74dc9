"""Opens a WebGL page in Chromium, on ANGLE's Vulkan back end, and checks a screenshot."""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from harness import require_device, run, run_program, variant
from pictures import assert_triangle, read_picture

PAGE = Path(__file__).resolve().with_suffix(".html")
WIDTH, HEIGHT = 256, 192
VULKAN = ("--enable-gpu", "--use-angle=vulkan", "--ignore-gpu-blocklist")
# Its sandbox refuses to start as root. The page is ours, and no host's name resolves.
ISOLATED = (
    "--no-sandbox",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
)


def screenshot(_rng, context):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "page.png"
        log = run_program(
            *("chromium", "--headless", *VULKAN, *ISOLATED, "--enable-logging=stderr"),
            *(f"--user-data-dir={folder}", f"--screenshot={file}"),
            f"{PAGE.as_uri()}#{context}",
        )
        require_device(re.findall(r"renderer: (.*)", log))
        picture = read_picture(file)[:HEIGHT, :WIDTH]
    texels = (np.arange(8 * 8 * 3) * 37 % 256).reshape(8, 8, 3)
    tiles = texels.repeat(HEIGHT // 8, axis=0).repeat(WIDTH // 8, axis=1)
    assert_triangle(picture, ((-0.8, -0.7), (0.9, -0.4), (0.1, 0.8)), tiles, 0.75)


if __name__ == "__main__":
    sys.exit(run("angle", [variant(screenshot, name) for name in ("webgl", "webgl2")]))

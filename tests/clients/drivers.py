"""Starts a family's script on a driver."""

import os
import signal
import subprocess
from typing import NamedTuple

from packages import HERE, ROOT, TARGET

SCORIA = TARGET / "release/scoria"
LAVAPIPE = ROOT / "target/lavapipe"
TIME_LIMIT_SECONDS = 600
VARIABLES = {
    # Taichi would otherwise ask its makers' server for the newest version.
    "TI_SKIP_VERSION_CHECK": "ON",
    # wgpu would otherwise fall back to OpenGL.
    "WGPU_BACKEND_TYPE": "Vulkan",
    "MESA_SHADER_CACHE_DISABLE": "true",
}


class Driver(NamedTuple):
    launcher: tuple[str, ...]
    # Text that the device's name must contain; None for a program's own CPU path.
    device: str | None

    @property
    def is_scoria(self):
        return "Scoria" in (self.device or "")

    def run(self, family, *arguments, **variables):
        """The script's exit status, and all that it printed."""
        device = ("--device", self.device) if self.device else ("--native",)
        python = (family.python.folder / "bin/python", HERE / f"{family.script}.py")
        with subprocess.Popen(
            [*self.launcher, *python, *device, *arguments],
            env=os.environ | VARIABLES | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            process_group=0,
        ) as process:
            try:
                output, _ = process.communicate(timeout=TIME_LIMIT_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output = f"{process.communicate()[0]}\nstopped at the time limit\n"
            except KeyboardInterrupt:
                os.killpg(process.pid, signal.SIGTERM)
                raise
        return process.returncode, output


def from_manifest(manifest, device, *variables):
    # As `scoria run` does: wgpu hides a driver that reports no version.
    version = "SCORIA_CONFORMANCE_VERSION=1.3.1.1"
    return Driver(("env", f"VK_DRIVER_FILES={manifest}", version, *variables), device)


BUILT = Driver((str(SCORIA), "run", "--"), "Scoria")
RIVALS = {
    "lavapipe": from_manifest(
        LAVAPIPE / "share/vulkan/icd.d/lvp_icd.x86_64.json",
        "llvmpipe",
        # It needs newer ones than those that Debian's OpenGL has loaded before it.
        f"LD_PRELOAD={LAVAPIPE}/lib/libxcb-dri3.so.0 {LAVAPIPE}/lib/libxcb-present.so.0",
    ),
    "swiftshader": from_manifest(
        "/usr/lib/chromium/vk_swiftshader_icd.json", "SwiftShader"
    ),
    "native": Driver(("env", "VK_DRIVER_FILES=/dev/null"), None),
}

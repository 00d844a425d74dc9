"""A virtual X screen, whose pixels can be read."""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT = 800, 600
PATIENCE_SECONDS = 30


@contextlib.contextmanager
def running(command, **arguments):
    with subprocess.Popen(command, **arguments) as process:
        try:
            yield process
        finally:
            process.terminate()


class Screen(NamedTuple):
    display: str
    file: Path

    def picture(self):
        # An XWD file ends with its pixels, each of them blue, green, red and a spare byte.
        pixels = np.fromfile(self.file, np.uint8)[-WIDTH * HEIGHT * 4 :]
        return pixels.reshape(HEIGHT, WIDTH, 4)[..., 2::-1]

    def watch(self, command, judge):
        """Runs a program that never ends, until `judge` accepts the screen's picture."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        with running(command, env=os.environ | {"DISPLAY": self.display}) as program:
            while True:
                time.sleep(0.1)
                assert program.poll() is None, f"it ended with {program.returncode}"
                try:
                    return judge(self.picture())
                except AssertionError:
                    if time.monotonic() > deadline:
                        raise


@contextlib.contextmanager
def virtual_screen():
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "Xvfb",
            "-displayfd",
            "1",
            "-nolisten",
            "tcp",
            "-noreset",
            "-nocursor",
        ]
        command += ["-fbdir", folder, "-screen", "0", f"{WIDTH}x{HEIGHT}x24"]
        with running(command, stdout=subprocess.PIPE, text=True) as server:
            number = server.stdout.readline().strip()
            assert number, "Xvfb did not start"
            yield Screen(f":{number}", Path(folder) / "Xvfb_screen0")

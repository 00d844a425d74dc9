"""Installs programs at pinned versions under target/clients."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
INSTALLED = TARGET / "clients"


class MissingInstallerError(Exception):
    pass


def run_installer(name, *arguments):
    if not shutil.which(name):
        raise MissingInstallerError(f"it is installed with {name}, which is missing")
    subprocess.run([name, *arguments], check=True, stdout=sys.stderr)


def install_once(folder, pins, install):
    """Starts afresh unless an installation of exactly these pins ran to its end."""
    record = folder / "pins.txt"
    if record.exists() and record.read_text() == pins:
        return
    if folder.exists():
        shutil.rmtree(folder)
    install()
    record.write_text(pins)


class PythonEnvironment(NamedTuple):
    folder: Path
    requirements: Path

    def install(self):
        def create():
            run_installer(sys.executable, "-m", "venv", self.folder)
            quiet = ("--quiet", "--disable-pip-version-check")
            run_installer(
                self.folder / "bin/pip", "install", *quiet, "-r", self.requirements
            )

        install_once(self.folder, self.requirements.read_text(), create)


class CondaPackage(NamedTuple):
    folder: Path
    pin: str

    def install(self):
        def create():
            options = ("--yes", "--quiet", "--override-channels", "-c", "conda-forge")
            run_installer("micromamba", "create", *options, "-p", self.folder, self.pin)

        install_once(self.folder, self.pin, create)


class NodePackage(NamedTuple):
    folder: Path
    pin: str

    def install(self):
        def create():
            options = (
                "--silent",
                "--ignore-scripts",
                "--no-audit",
                "--prefix",
                self.folder,
            )
            run_installer("npm", "install", *options, self.pin)

        install_once(self.folder, self.pin, create)


class SetupGroup(NamedTuple):
    """Packages that tests/setup installs."""

    name: str

    def install(self):
        run_installer(ROOT / "tests/setup", self.name)


PYTHON = PythonEnvironment(INSTALLED / "python", HERE / "requirements.txt")
# Of the builds that need no GPU vendor's libraries, this one has Vulkan.
LLAMA = CondaPackage(INSTALLED / "llama", "llama.cpp=9222=cpu_mkl*")
FFMPEG = CondaPackage(INSTALLED / "ffmpeg", "ffmpeg=9.0.2=gpl*")
SLANGPY = PythonEnvironment(INSTALLED / "slangpy", HERE / "requirements-slangpy.txt")
DAWN = NodePackage(INSTALLED / "dawn", "webgpu@0.6.2")
BROWSER = SetupGroup("browser")
PEERS = SetupGroup("peers")

"""What the client programs share: the device guard, comparisons, timing and the report."""

import argparse
import ctypes
import functools
import json
import os
import re
import subprocess
import sys
import time
import traceback

import numpy as np

# From vulkan_core.h.
STRUCTURE_TYPE_INSTANCE_CREATE_INFO = 1

FEWEST_ROUNDS = 3
STEADY_SECONDS = 1
# What judges pictures that NumPy cannot work out: the lavapipe in Debian's packages.
REFERENCE_DRIVER = {"VK_DRIVER_FILES": "/usr/share/vulkan/icd.d/lvp_icd.x86_64.json"}
ON_MODEL = os.environ.get("SCORIA_DEVICE", "cpu") != "cpu"


@functools.cache
def options():
    parser = argparse.ArgumentParser()
    add = parser.add_argument
    add("--device", default="Scoria", help="text that the device's name must contain")
    add("--full", action="store_true", help="add the slow checks")
    add("--job", help="time this job in place of the checks")
    add("--native", action="store_true", help="time the program's own CPU path")
    return parser.parse_args()


class InstanceCreateInfo(ctypes.Structure):
    _fields_ = (("type", ctypes.c_uint32), ("unset", ctypes.c_uint64 * 7))


class PhysicalDeviceProperties(ctypes.Structure):
    _fields_ = (
        ("versions_ids_and_type", ctypes.c_uint32 * 5),
        ("name", ctypes.c_char * 256),
        ("cache_id_and_limits", ctypes.c_uint64 * 68),
    )


def offered_devices():
    """The names of the devices that the Vulkan loader offers to this process."""
    loader = ctypes.CDLL("libvulkan.so.1")
    info = InstanceCreateInfo(STRUCTURE_TYPE_INSTANCE_CREATE_INFO)
    instance = ctypes.c_void_p()
    result = loader.vkCreateInstance(ctypes.byref(info), None, ctypes.byref(instance))
    if result != 0:
        sys.exit(f"vkCreateInstance failed with {result}")
    count = ctypes.c_uint32()
    loader.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), None)
    devices = (ctypes.c_void_p * count.value)()
    loader.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), devices)
    names = []
    for device in devices:
        properties = PhysicalDeviceProperties()
        loader.vkGetPhysicalDeviceProperties(
            ctypes.c_void_p(device), ctypes.byref(properties)
        )
        names.append(properties.name.decode())
    loader.vkDestroyInstance(instance, None)
    return names


def require_device(names):
    """Ends the program unless there is a device and each has the wanted name."""
    wanted = options().device
    if not names or not all(wanted in name for name in names):
        sys.exit(f"wanted only devices named {wanted!r}, but found {names}")


def relay_driver_log(output):
    """The runner reads it, to see what the driver compiled."""
    for line in re.findall(r"scoria: .*", output):
        print(line, file=sys.stderr)


def run_program(*command, **variables):
    """All that a program prints, which must succeed."""
    finished = subprocess.run(
        list(map(str, command)),
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    )
    status = finished.returncode
    assert status == 0, f"{finished.stdout}\n{command[0]} ended with {status}"
    relay_driver_log(finished.stdout)
    return finished.stdout


def assert_close(actual, expected, tolerance, what=""):
    """Each error is within `tolerance` times the largest expected magnitude."""
    assert np.shape(actual) == np.shape(expected), f"{what}: the shapes differ"
    bound = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=bound, equal_nan=False, err_msg=what
    )


def time_rounds(prepare):
    """The seconds of each call of what `prepare` returns. The first includes `prepare`."""
    start = time.perf_counter()
    one_round, rounds = prepare(), []
    while len(rounds) < FEWEST_ROUNDS or sum(rounds[1:]) < STEADY_SECONDS:
        one_round()
        now = time.perf_counter()
        rounds.append(now - start)
        start = now
    return {"": rounds}


def run_checks(client, checks):
    """Prints a verdict for each check, and returns the program's exit status."""
    status = 0
    for check in checks:
        verdict = "ok"
        try:
            check(np.random.default_rng(1))
        except (AssertionError, RuntimeError):
            traceback.print_exc()
            verdict, status = "FAILED", 1
        print(f"{verdict} {client} {check.__name__}", flush=True)
    return status


def variant(check, *arguments):
    """The check with these further arguments, and named after them."""

    def bound(rng):
        check(rng, *arguments)

    bound.__name__ = " ".join([check.__name__, *map(str, arguments)])
    return bound


def run(client, checks, *, slow_checks=(), time_job=None):
    """Does what the command line asks, and returns the program's exit status.

    `time_job` takes a job's name, and returns the rounds of each of its parts.
    """
    if options().job:
        print("rounds", json.dumps(time_job(options().job)), flush=True)
        return 0
    return run_checks(client, [*checks, *(slow_checks if options().full else ())])

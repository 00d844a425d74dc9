"""What the client programs share: the device guard, comparisons and the report."""

import argparse
import ctypes
import sys
import traceback

import numpy as np

# From vulkan_core.h.
STRUCTURE_TYPE_INSTANCE_CREATE_INFO = 1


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


def wanted_device(description):
    """The text that the device's name must contain, from the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--device", default="Scoria", help="text that the device's name must contain"
    )
    return parser.parse_args().device


def require_device(wanted, names):
    """Ends the program unless there is a device and every name contains `wanted`."""
    if not names or not all(wanted in name for name in names):
        sys.exit(f"wanted only devices named {wanted!r}, but found {names}")


def assert_close(actual, expected, tolerance, what=""):
    """Each error is within `tolerance` times the largest expected magnitude."""
    assert np.shape(actual) == np.shape(expected), f"{what}: the shapes differ"
    bound = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=bound, equal_nan=False, err_msg=what
    )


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

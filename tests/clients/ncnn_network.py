"""Runs ncnn networks on Vulkan and checks them against ncnn's CPU path."""

import sys
import tempfile
from pathlib import Path

import ncnn
import numpy as np

from harness import assert_close, options, require_device, run, time_rounds, variant
from ncnn_models import MIXED, blobs_of, mobilenet_v2, resnet18, write_model

CLASSIFIERS = {"resnet18": resnet18, "mobilenet_v2": mobilenet_v2}
PHOTOGRAPH = (3, 224, 224)


def precision(*, half_storage=False, half_arithmetic=False):
    return {
        "use_fp16_packed": half_storage,
        "use_fp16_storage": half_storage,
        "use_fp16_arithmetic": half_arithmetic,
        "use_bf16_packed": False,
        "use_bf16_storage": False,
    }


def load(net, directory, *, vulkan, **settings):
    if vulkan:
        devices = range(ncnn.get_gpu_count())
        require_device([ncnn.get_gpu_info(i).device_name() for i in devices])
    settings["use_vulkan_compute"] = vulkan
    for name, value in settings.items():
        setattr(net.opt, name, value)
    assert net.load_param(str(directory / "net.param")) == 0
    assert net.load_model(str(directory / "net.bin")) == 0
    # ncnn silently clears what the device cannot do, and moves layers to the CPU.
    dropped = [name for name in settings if getattr(net.opt, name) != settings[name]]
    assert not dropped, f"ncnn turned off {dropped}"
    if vulkan:
        on_cpu = [layer.name for layer in net.layers() if not layer.support_vulkan]
        assert not on_cpu, f"ncnn keeps {on_cpu} on the CPU"


def infer(net, image, names):
    """The named blobs, which are in the network's order."""
    blobs = {}
    with net.create_extractor() as extractor:
        extractor.set_light_mode(len(names) == 1)
        assert extractor.input("image", ncnn.Mat(image).clone()) == 0
        # The last blob first, so that the whole network runs in one go.
        for name in reversed(names):
            status, blob = extractor.extract(name)
            assert status == 0, f"extracting {name} failed with {status}"
            blobs[name] = np.array(blob)
    return blobs


def compare_with_cpu(rng, settings, tolerance, layers=MIXED, shape=(3, 45, 37)):
    image = rng.uniform(-1, 1, shape).astype(np.float32)
    names = blobs_of(layers)
    with tempfile.TemporaryDirectory() as folder, ncnn.Net() as cpu, ncnn.Net() as gpu:
        write_model(rng, layers, Path(folder))
        load(cpu, Path(folder), vulkan=False, **precision())
        load(gpu, Path(folder), vulkan=True, **settings)
        expected, actual = infer(cpu, image, names), infer(gpu, image, names)
    for name in names:
        assert_close(actual[name], expected[name], tolerance, name)


def float32(rng):
    compare_with_cpu(rng, precision(), 1e-4)


def float16_storage(rng):
    compare_with_cpu(rng, precision(half_storage=True), 2e-2)


def float16_arithmetic(rng):
    compare_with_cpu(rng, precision(half_storage=True, half_arithmetic=True), 5e-2)


def default_options(rng, network):
    compare_with_cpu(rng, {}, 5e-2, list(CLASSIFIERS[network]()), PHOTOGRAPH)


def time_job(network):
    rng = np.random.default_rng(1)
    image = rng.uniform(-1, 1, PHOTOGRAPH).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder, ncnn.Net() as net:
        write_model(rng, list(CLASSIFIERS[network]()), Path(folder))

        def prepare():
            load(net, Path(folder), vulkan=not options().native)
            return lambda: infer(net, image, ["scores"])

        return time_rounds(prepare)


def main():
    status = run(
        "ncnn",
        (float32, float16_storage, float16_arithmetic),
        slow_checks=[variant(default_options, network) for network in CLASSIFIERS],
        time_job=time_job,
    )
    ncnn.destroy_gpu_instance()
    return status


if __name__ == "__main__":
    sys.exit(main())

"""Runs a small ncnn network on Vulkan and checks it against ncnn's CPU path."""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import ncnn
import numpy as np

from harness import assert_close, require_device, run_checks, wanted_device

INPUT_SHAPE = (3, 45, 37)


class Layer(NamedTuple):
    kind: str
    inputs: str
    outputs: str
    # ncnn's numbered parameters, as its docs/developer-guide/operators.md lists them.
    parameters: str = ""
    # Output channels first; None for a layer with no weights.
    weight_shape: tuple[int, int] | None = None


def convolution(source, name, channels, size, *, stride=1, groups=1):
    inputs, outputs = channels
    shape = (outputs, inputs // groups * size * size)
    parameters = (
        f"0={outputs} 1={size} 3={stride} 4={size // 2} 5=1 6={shape[0] * shape[1]}"
    )
    if groups == 1:
        return Layer("Convolution", source, name, parameters, shape)
    return Layer(
        "ConvolutionDepthWise", source, name, f"{parameters} 7={groups}", shape
    )


LAYERS = (
    Layer("Input", "", "image"),
    convolution("image", "stem", (3, 16), 3, stride=2),
    Layer("ReLU", "stem", "rectified"),
    Layer("Split", "rectified", "trunk shortcut side"),
    convolution("trunk", "depthwise", (16, 16), 3, groups=16),
    Layer("Swish", "depthwise", "swish"),
    convolution("swish", "pointwise", (16, 16), 1),
    Layer("BinaryOp", "pointwise shortcut", "residual", "0=0"),
    convolution("side", "winograd", (16, 24), 3),
    Layer("Concat", "residual winograd", "joined", "0=0"),
    Layer("Pooling", "joined", "maximum", "0=0 1=2 2=2"),
    convolution("maximum", "wide", (40, 18), 5),
    Layer("TanH", "wide", "squashed"),
    Layer("Pooling", "squashed", "average", "0=1 4=1"),
    Layer("InnerProduct", "average", "scores", "0=10 1=1 2=180", (10, 18)),
    Layer("Softmax", "scores", "probabilities", "0=0 1=1"),
)
BLOBS = [blob for layer in LAYERS for blob in layer.outputs.split()]


def write_model(rng, directory):
    magic_number = "7767517"
    lines = [magic_number, f"{len(LAYERS)} {len(BLOBS)}"]
    weights = bytearray()
    for layer in LAYERS:
        inputs, outputs = layer.inputs.split(), layer.outputs.split()
        head = f"{layer.kind} {outputs[0]} {len(inputs)} {len(outputs)}"
        lines.append(" ".join([head, *inputs, *outputs, layer.parameters]))
        if layer.weight_shape:
            channels, fan_in = layer.weight_shape
            float32_tag = bytes(4)
            kernel = rng.normal(0, fan_in**-0.5, layer.weight_shape).astype("<f4")
            bias = rng.normal(0, 0.1, channels).astype("<f4")
            weights += float32_tag + kernel.tobytes() + bias.tobytes()
    (directory / "net.param").write_text("\n".join(lines) + "\n")
    (directory / "net.bin").write_bytes(weights)


def infer(directory, image, *, vulkan, half_storage=False, half_arithmetic=False):
    """Every blob of the network, by name."""
    with ncnn.Net() as net:
        options = {
            "use_vulkan_compute": vulkan,
            "use_fp16_packed": half_storage,
            "use_fp16_storage": half_storage,
            "use_fp16_arithmetic": half_arithmetic,
            "use_bf16_packed": False,
            "use_bf16_storage": False,
        }
        for name, value in options.items():
            setattr(net.opt, name, value)
        assert net.load_param(str(directory / "net.param")) == 0
        assert net.load_model(str(directory / "net.bin")) == 0
        # ncnn silently clears what the device cannot do, and moves layers to the CPU.
        dropped = [name for name in options if getattr(net.opt, name) != options[name]]
        assert not dropped, f"ncnn turned off {dropped}"
        if vulkan:
            on_cpu = [layer.name for layer in net.layers() if not layer.support_vulkan]
            assert not on_cpu, f"ncnn keeps {on_cpu} on the CPU"
        blobs = {}
        with net.create_extractor() as extractor:
            extractor.set_light_mode(False)
            assert extractor.input("image", ncnn.Mat(image).clone()) == 0
            # The last blob first, so that the whole network runs in one go.
            for name in reversed(BLOBS):
                status, blob = extractor.extract(name)
                assert status == 0, f"extracting {name} failed with {status}"
                blobs[name] = np.array(blob)
        return blobs


def compare_with_cpu(rng, tolerance, **precision):
    image = rng.uniform(-1, 1, INPUT_SHAPE).astype(np.float32)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_model(rng, directory)
        expected = infer(directory, image, vulkan=False)
        actual = infer(directory, image, vulkan=True, **precision)
    for blob in BLOBS:
        assert_close(actual[blob], expected[blob], tolerance, blob)


def float32(rng):
    compare_with_cpu(rng, 1e-4)


def float16_storage(rng):
    compare_with_cpu(rng, 2e-2, half_storage=True)


def float16_arithmetic(rng):
    compare_with_cpu(rng, 5e-2, half_storage=True, half_arithmetic=True)


def main():
    wanted = wanted_device(__doc__)
    devices = range(ncnn.get_gpu_count())
    require_device(wanted, [ncnn.get_gpu_info(i).device_name() for i in devices])
    status = run_checks("ncnn", (float32, float16_storage, float16_arithmetic))
    ncnn.destroy_gpu_instance()
    return status


if __name__ == "__main__":
    sys.exit(main())

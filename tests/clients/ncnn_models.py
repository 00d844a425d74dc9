"""Describes ncnn networks, and writes them with seeded weights."""

from typing import NamedTuple

# The activations that a convolution can end with.
RELU = "9=1"
RELU6 = "9=3 -23310=2,0.0,6.0"


class Layer(NamedTuple):
    kind: str
    inputs: str
    outputs: str
    # ncnn's numbered parameters, as its docs/developer-guide/operators.md lists them.
    parameters: str = ""
    # Output channels first; None for a layer with no weights.
    weight_shape: tuple[int, int] | None = None


def convolution(source, name, channels, size, *, stride=1, groups=1, then=""):
    inputs, outputs = channels
    shape = (outputs, inputs // groups * size * size)
    parameters = (
        f"0={outputs} 1={size} 3={stride} 4={size // 2} 5=1 6={shape[0] * shape[1]}"
        f" {then}"
    )
    if groups == 1:
        return Layer("Convolution", source, name, parameters, shape)
    return Layer(
        "ConvolutionDepthWise", source, name, f"{parameters} 7={groups}", shape
    )


# Small enough for a modelled device, with sizes that fill no tile.
MIXED = (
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


def classifier(source, channels):
    parameters = f"0=1000 1=1 2={1000 * channels}"
    yield Layer("Pooling", source, "average", "0=1 4=1")
    yield Layer("InnerProduct", "average", "scores", parameters, (1000, channels))


def resnet18():
    """The shapes of He et al., "Deep Residual Learning for Image Recognition"."""
    yield Layer("Input", "", "image")
    yield convolution("image", "stem", (3, 64), 7, stride=2, then=RELU)
    yield Layer("Pooling", "stem", "pooled", "0=0 1=3 2=2 3=1 5=1")
    source, inputs = "pooled", 64
    for block, outputs in enumerate((64, 64, 128, 128, 256, 256, 512, 512)):
        trunk, shortcut, first, second, projected, total, result = (
            f"block{block}_{index}" for index in range(7)
        )
        stride, channels = outputs // inputs, (inputs, outputs)
        yield Layer("Split", source, f"{trunk} {shortcut}")
        yield convolution(trunk, first, channels, 3, stride=stride, then=RELU)
        yield convolution(first, second, (outputs, outputs), 3)
        if stride > 1:
            yield convolution(shortcut, projected, channels, 1, stride=stride)
            shortcut = projected
        yield Layer("BinaryOp", f"{second} {shortcut}", total, "0=0")
        yield Layer("ReLU", total, result)
        source, inputs = result, outputs
    yield from classifier(source, inputs)


def inverted_residual(source, name, channels, expansion, stride):
    inputs, outputs = channels
    wide = inputs * expansion
    trunk, shortcut, expanded, filtered, narrowed = (f"{name}_{i}" for i in range(5))
    has_shortcut = stride == 1 and inputs == outputs
    if has_shortcut:
        yield Layer("Split", source, f"{trunk} {shortcut}")
        source = trunk
    if expansion > 1:
        yield convolution(source, expanded, (inputs, wide), 1, then=RELU6)
        source = expanded
    yield convolution(
        source, filtered, (wide, wide), 3, stride=stride, groups=wide, then=RELU6
    )
    yield convolution(filtered, narrowed if has_shortcut else name, (wide, outputs), 1)
    if has_shortcut:
        yield Layer("BinaryOp", f"{narrowed} {shortcut}", name, "0=0")


def mobilenet_v2():
    """The shapes of Sandler et al., "MobileNetV2"."""
    # Expansion, channels, blocks, and the first block's stride.
    stages = (
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    )
    yield Layer("Input", "", "image")
    yield convolution("image", "stem", (3, 32), 3, stride=2, then=RELU6)
    source, inputs = "stem", 32
    for expansion, outputs, blocks, stride in stages:
        for block in range(blocks):
            name, step = f"stage{outputs}_block{block}", 1 if block else stride
            yield from inverted_residual(
                source, name, (inputs, outputs), expansion, step
            )
            source, inputs = name, outputs
    yield convolution(source, "head", (inputs, 1280), 1, then=RELU6)
    yield from classifier("head", 1280)


def blobs_of(layers):
    return [blob for layer in layers for blob in layer.outputs.split()]


def write_model(rng, layers, directory):
    magic_number = "7767517"
    lines = [magic_number, f"{len(layers)} {len(blobs_of(layers))}"]
    weights = bytearray()
    for layer in layers:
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

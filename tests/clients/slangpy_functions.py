"""Calls Slang functions through SlangPy, and checks them against NumPy."""

import functools
import sys

import numpy as np
import slangpy as spy

from harness import assert_close, require_device, run

SOURCE = """
import slangpy;

[Differentiable]
float wave(float x, float gain) { return gain * x * x + exp(-x); }

float neuron(int2 at, Tensor<float, 2> inputs, Tensor<float, 2> weights) {
    float total = 0;
    for (int k = 0; k < inputs.shape[1]; k++) total += inputs[at.y, k] * weights[k, at.x];
    return max(total, 0);
}

float4 brighten(float4 texel, float amount) { return saturate(texel.bgra + amount); }
"""


@functools.cache
def module():
    device = spy.create_device(spy.DeviceType.vulkan)
    require_device([device.info.adapter_name])
    return spy.Module.load_from_source(device, "checks", SOURCE)


def tensor(array):
    return spy.Tensor.from_numpy(module().device, array.astype(np.float32))


def gradients(rng):
    x = rng.uniform(-1, 1, 1003)
    inputs = tensor(x).with_grads(zero=True)
    result = tensor(0 * x)
    module().wave(inputs, 1.5, _result=result)
    assert_close(result.to_numpy(), 1.5 * x * x + np.exp(-x), 1e-5)
    result.grad_in = tensor(np.ones_like(x))
    module().wave.bwds(inputs, 1.5, _result=result)
    assert_close(inputs.grad_out.to_numpy(), 3 * x - np.exp(-x), 1e-5)


def dense_layer(rng):
    inputs, weights = rng.normal(size=(19, 37)), rng.normal(size=(37, 23))
    result = tensor(np.zeros((19, 23)))
    module().neuron(spy.call_id(), tensor(inputs), tensor(weights), _result=result)
    assert_close(result.to_numpy(), np.maximum(inputs @ weights, 0), 1e-5)


def textures(rng):
    texels = rng.uniform(0, 1, (21, 34, 4)).astype(np.float32)
    source, result = (
        module().device.create_texture(
            width=34,
            height=21,
            format=spy.Format.rgba32_float,
            usage=spy.TextureUsage.shader_resource | spy.TextureUsage.unordered_access,
            data=data,
        )
        for data in (texels, 0 * texels)
    )
    module().brighten(source, 0.25, _result=result)
    assert_close(
        result.to_numpy(), np.minimum(texels[..., [2, 1, 0, 3]] + 0.25, 1), 1e-6
    )


if __name__ == "__main__":
    sys.exit(run("slangpy", (gradients, dense_layer, textures)))

"""Runs WGSL compute shaders through wgpu-py and checks them against NumPy."""

import sys

import numpy as np
import wgpu
from wgpu.utils.compute import compute_with_buffers

from harness import assert_close, require_device, run

PRODUCT = """
@group(0) @binding(0) var<storage, read> left: array<f32>;
@group(0) @binding(1) var<storage, read> right: array<f32>;
@group(0) @binding(2) var<storage, read_write> product: array<f32>;

@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) at: vec3u, @builtin(num_workgroups) size: vec3u) {
    let inner = arrayLength(&left) / size.y;
    var total = 0.0;
    for (var k = 0u; k < inner; k++) {
        total += left[at.y * inner + k] * right[k * size.x + at.x];
    }
    product[at.y * size.x + at.x] = total;
}
"""

HISTOGRAM = """
@group(0) @binding(0) var<storage, read> values: array<u32>;
@group(0) @binding(1) var<storage, read_write> totals: array<atomic<u32>, 64>;
var<workgroup> bins: array<atomic<u32>, 64>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) at: vec3u, @builtin(local_invocation_index) lane: u32) {
    atomicStore(&bins[lane], 0u);
    workgroupBarrier();
    if at.x < arrayLength(&values) {
        atomicAdd(&bins[values[at.x]], 1u);
    }
    workgroupBarrier();
    atomicAdd(&totals[lane], atomicLoad(&bins[lane]));
}
"""


def matrix_product(rng):
    rows, inner, columns = 19, 37, 23
    left = rng.standard_normal((rows, inner), np.float32)
    right = rng.standard_normal((inner, columns), np.float32)
    outputs = compute_with_buffers(
        {0: left, 1: right}, {2: (rows * columns, "f")}, PRODUCT, n=(columns, rows, 1)
    )
    assert_close(np.reshape(outputs[2], (rows, columns)), left @ right, 1e-5)


def histogram(rng):
    values = rng.integers(64, size=5000, dtype=np.uint32)
    groups = -(-len(values) // 64)
    outputs = compute_with_buffers({0: values}, {1: (64, "I")}, HISTOGRAM, n=groups)
    np.testing.assert_array_equal(outputs[1], np.bincount(values, minlength=64))


def main():
    require_device([wgpu.utils.get_default_device().adapter.info["device"]])
    return run("wgpu", (matrix_product, histogram))


if __name__ == "__main__":
    sys.exit(main())

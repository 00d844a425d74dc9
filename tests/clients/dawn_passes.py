"""Runs WebGPU on Dawn: a compute pass finds the corners of a triangle that is then drawn."""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from harness import require_device, run, run_program
from packages import DAWN
from pictures import assert_triangle

SHADER = """
@group(0) @binding(0) var<storage, read> points: array<vec2f>;
@group(0) @binding(1) var<storage, read_write> centres: array<vec2f>;
var<workgroup> sums: array<vec2f, 64>;

@compute @workgroup_size(64)
fn find_centre(@builtin(workgroup_id) cloud: vec3u, @builtin(local_invocation_index) lane: u32) {
    let count = arrayLength(&points) / 3;
    for (var i = lane; i < count; i += 64) {
        sums[lane] += points[cloud.x * count + i];
    }
    for (var half = 32u; half > 0; half /= 2) {
        workgroupBarrier();
        if lane < half { sums[lane] += sums[lane + half]; }
    }
    if lane == 0 { centres[cloud.x] = sums[0] / f32(count); }
}

struct Corner { @builtin(position) position: vec4f, @location(0) colour: vec3f }

@vertex
fn place(@builtin(vertex_index) index: u32, @location(0) centre: vec2f) -> Corner {
    var colour = vec3f();
    colour[index] = 1;
    return Corner(vec4f(centre, 0, 1), colour);
}

@fragment
fn paint(corner: Corner) -> @location(0) vec4f { return vec4f(corner.colour, 1); }
"""


def computed_triangle(rng):
    middles = [[(-0.8, -0.6)], [(0.7, -0.3)], [(0.1, 0.8)]]
    clouds = rng.normal(middles, 1, (3, 1000, 2)).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        points, pixels = Path(folder) / "points", Path(folder) / "pixels"
        clouds.tofile(points)
        script = Path(__file__).with_suffix(".mjs")
        log = run_program("node", script, DAWN.folder, SHADER, points, pixels)
        picture = np.fromfile(pixels, np.uint8).reshape(128, 128, 4)
    # Dawn gives the name in lower case.
    require_device([name.title() for name in re.findall(r"adapter: (.*)", log)])
    assert_triangle(picture, clouds.mean(axis=1), (51, 102, 153))


if __name__ == "__main__":
    sys.exit(run("dawn", [computed_triangle]))

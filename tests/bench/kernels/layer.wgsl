// A 3x3 convolution layer with a ReLU. Channels are innermost, in fours, and an invocation makes four of them.
struct Shape { side: i32, fours: i32 }

@group(0) @binding(0) var<uniform> shape: Shape;
@group(0) @binding(1) var<storage, read> features: array<vec4f>;
@group(0) @binding(2) var<storage, read> weights: array<mat4x4f>;
@group(0) @binding(3) var<storage, read_write> result: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let pixel = i32(id.x);
    let out = i32(id.y);
    if pixel >= shape.side * shape.side { return; }
    let centre = vec2i(pixel % shape.side, pixel / shape.side);
    var sum = vec4f();
    for (var tap = 0; tap < 9; tap++) {
        let at = centre + vec2i(tap % 3, tap / 3) - 1;
        if any(at < vec2i()) || any(at >= vec2i(shape.side)) { continue; }
        for (var four = 0; four < shape.fours; four++) {
            sum += weights[(out * 9 + tap) * shape.fours + four] * features[(at.y * shape.side + at.x) * shape.fours + four];
        }
    }
    result[pixel * shape.fours + out] = max(sum, vec4f());
}

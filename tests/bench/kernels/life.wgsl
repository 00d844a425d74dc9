// One generation of the Game of Life, on a torus.
@group(0) @binding(0) var<uniform> size: vec2u;
@group(0) @binding(1) var<storage, read> cells: array<u32>;
@group(0) @binding(2) var<storage, read_write> next: array<u32>;

fn place(x: u32, y: u32) -> u32 {
    return (y % size.y) * size.x + x % size.x;
}

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= size) { return; }
    var around = 0u;
    for (var dy = 0u; dy < 3u; dy++) {
        for (var dx = 0u; dx < 3u; dx++) {
            around += cells[place(id.x + size.x + dx - 1u, id.y + size.y + dy - 1u)];
        }
    }
    let here = place(id.x, id.y);
    switch around {
        case 3u: { next[here] = 1u; }
        case 4u: { next[here] = cells[here]; }
        default: { next[here] = 0u; }
    }
}

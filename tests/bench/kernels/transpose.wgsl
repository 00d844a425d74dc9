// Transposes a matrix through padded tiles.
@group(0) @binding(0) var<uniform> size: vec2u;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> turned: array<u32>;

var<workgroup> tile: array<array<u32, 17>, 16>;

@compute @workgroup_size(16, 16)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let start = group.xy * 16u + local.xy;
    if start.x < size.x && start.y < size.y {
        tile[local.y][local.x] = source[start.y * size.x + start.x];
    }
    workgroupBarrier();
    let end = group.yx * 16u + local.xy;
    if end.x < size.y && end.y < size.x {
        turned[end.y * size.y + end.x] = tile[local.x][local.y];
    }
}

// Steers each bird towards those that it sees, and away from the nearest.
struct Bird { position: vec2f, velocity: vec2f }
struct Params { sight: f32, room: f32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> birds: array<Bird>;
@group(0) @binding(2) var<storage, read_write> steering: array<vec2f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let count = arrayLength(&birds);
    if id.x >= count { return; }
    let here = birds[id.x].position;
    var heading = vec2f();
    var escape = vec2f();
    var seen = 0;
    for (var i = 0u; i < count; i++) {
        if i == id.x { continue; }
        let other = birds[i];
        let gap = distance(other.position, here);
        if gap < params.sight {
            heading += other.velocity;
            seen++;
        }
        if gap < params.room { escape -= other.position - here; }
    }
    if seen > 0 { heading /= f32(seen); }
    steering[id.x] = heading + escape;
}

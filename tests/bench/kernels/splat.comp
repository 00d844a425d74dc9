#version 450
// Shares each particle's mass among the four nearest cells of a grid, in fixed point.
layout(local_size_x = 128) in;

layout(binding = 0) readonly buffer Particles { uvec2 places[]; };
layout(binding = 1) buffer Grid { uint cells[]; };
layout(push_constant) uniform Params { uint count; uint side; };

void main() {
    if (gl_GlobalInvocationID.x >= count) return;
    uvec2 place = places[gl_GlobalInvocationID.x], cell = place >> 8, part = place & 255;
    for (uint corner = 0; corner < 4; corner++) {
        uvec2 step = uvec2(corner & 1, corner >> 1), weight = mix(256 - part, part, bvec2(step));
        atomicAdd(cells[(cell.y + step.y) * side + cell.x + step.x], weight.x * weight.y);
    }
}

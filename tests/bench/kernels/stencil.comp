#version 450
// One step of heat diffusion on a grid with clamped edges.
layout(local_size_x = 16, local_size_y = 16) in;

layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) writeonly buffer Target { float target[]; };
layout(push_constant) uniform Params { int width; int height; float rate; };

float at(ivec2 p) {
    p = clamp(p, ivec2(0), ivec2(width - 1, height - 1));
    return source[p.y * width + p.x];
}

void main() {
    ivec2 p = ivec2(gl_GlobalInvocationID.xy);
    if (p.x >= width || p.y >= height) return;

    float centre = at(p);
    float around = at(p + ivec2(-1, 0)) + at(p + ivec2(1, 0)) + at(p + ivec2(0, -1)) + at(p + ivec2(0, 1));
    target[p.y * width + p.x] = centre + rate * (around - 4.0 * centre);
}

#version 450
// Samples a texture wherever a list says, as a ray tracer does at its hits.
layout(local_size_x = 8, local_size_y = 8) in;

struct Hit { vec2 uv; float level; float light; };

layout(binding = 0) uniform sampler2D source;
layout(binding = 1, rgba8) uniform writeonly image2D target;
layout(binding = 2) readonly buffer Hits { Hit hits[]; };

void main() {
    ivec2 p = ivec2(gl_GlobalInvocationID.xy), size = imageSize(target);
    if (p.x >= size.x || p.y >= size.y) return;

    Hit hit = hits[p.y * size.x + p.x];
    imageStore(target, p, hit.light * textureLod(source, hit.uv, hit.level));
}

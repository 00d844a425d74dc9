#version 450
// A 5 by 5 convolution from one storage image to another, with clamped edges.
layout(local_size_x = 16, local_size_y = 16) in;

layout(binding = 0, rgba8) uniform readonly image2D source;
layout(binding = 1, rgba8) uniform writeonly image2D target;
layout(push_constant) uniform Params { float weights[25]; };

void main() {
    ivec2 p = ivec2(gl_GlobalInvocationID.xy), size = imageSize(source);
    if (p.x >= size.x || p.y >= size.y) return;

    vec4 sum = vec4(0.0);
    for (int y = -2; y <= 2; y++) {
        for (int x = -2; x <= 2; x++) {
            sum += weights[(y + 2) * 5 + x + 2] * imageLoad(source, clamp(p + ivec2(x, y), ivec2(0), size - 1));
        }
    }
    imageStore(target, p, sum);
}

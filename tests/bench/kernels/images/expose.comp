#version 450
// Scales a picture into a linear half-float image, and sets its exposure.
layout(local_size_x = 16, local_size_y = 16) in;

layout(binding = 0) uniform sampler2D source;
layout(binding = 1, rgba16f) uniform writeonly image2D target;
layout(push_constant) uniform Params { float exposure; };

void main() {
    ivec2 p = ivec2(gl_GlobalInvocationID.xy), size = imageSize(target);
    if (p.x >= size.x || p.y >= size.y) return;

    vec4 colour = textureLod(source, (vec2(p) + 0.5) / vec2(size), 0.0);
    imageStore(target, p, vec4(colour.rgb * exposure, colour.a));
}

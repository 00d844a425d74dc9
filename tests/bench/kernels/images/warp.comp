#version 450
// Resamples a texture through an affine map.
layout(local_size_x = 8, local_size_y = 8) in;

layout(binding = 0) uniform sampler2D source;
layout(binding = 1, rgba8) uniform writeonly image2D target;
layout(push_constant) uniform Params { vec2 across; vec2 down; vec2 origin; };

void main() {
    ivec2 p = ivec2(gl_GlobalInvocationID.xy);
    if (any(greaterThanEqual(p, imageSize(target)))) return;

    vec2 centre = vec2(p) + 0.5;
    imageStore(target, p, textureLod(source, origin + centre.x * across + centre.y * down, 0.0));
}

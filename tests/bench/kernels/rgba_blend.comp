#version 450
// Lays one RGBA8 picture over another.
layout(local_size_x = 16, local_size_y = 16) in;

layout(binding = 0) uniform Params { uint width; uint height; float opacity; };
layout(binding = 1) readonly buffer Top { uint top[]; };
layout(binding = 2) readonly buffer Bottom { uint bottom[]; };
layout(binding = 3) writeonly buffer Result { uint result[]; };

void main() {
    uvec2 p = gl_GlobalInvocationID.xy;
    if (p.x >= width || p.y >= height) return;

    uint i = p.y * width + p.x;
    vec4 over = unpackUnorm4x8(top[i]);
    vec4 under = unpackUnorm4x8(bottom[i]);
    float alpha = over.a * opacity;
    result[i] = packUnorm4x8(vec4(mix(under.rgb, over.rgb, alpha), alpha + under.a * (1.0 - alpha)));
}

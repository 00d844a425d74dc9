#version 450
// The sum of each group's elements, by a tree.
layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Values { float values[]; };
layout(binding = 1) writeonly buffer Sums { float sums[]; };
layout(push_constant) uniform Params { uint count; };

shared float partial[gl_WorkGroupSize.x];

void main() {
    uint local = gl_LocalInvocationID.x;
    uint i = gl_GlobalInvocationID.x;
    partial[local] = i < count ? values[i] : 0.0;
    barrier();

    for (uint stride = gl_WorkGroupSize.x / 2; stride > 0; stride >>= 1) {
        if (local < stride) partial[local] += partial[local + stride];
        barrier();
    }
    if (local == 0) sums[gl_WorkGroupID.x] = partial[0];
}

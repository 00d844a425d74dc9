#version 450
// An inclusive prefix sum within each group (Hillis and Steele), and each group's total.
layout(local_size_x = 128) in;

layout(binding = 0) uniform Params { uint count; };
layout(binding = 1) readonly buffer Values { uint values[]; };
layout(binding = 2) writeonly buffer Prefixes { uint prefixes[]; };
layout(binding = 3) writeonly buffer Totals { uint totals[]; };

shared uint sums[128];

void main() {
    uint local = gl_LocalInvocationIndex;
    uint i = gl_GlobalInvocationID.x;
    sums[local] = i < count ? values[i] : 0u;
    memoryBarrierShared();
    barrier();

    for (uint offset = 1; offset < 128; offset *= 2) {
        uint earlier = 0;
        if (local >= offset) earlier = sums[local - offset];
        barrier();
        sums[local] += earlier;
        memoryBarrierShared();
        barrier();
    }
    if (i < count) prefixes[i] = sums[local];
    if (local == 127) totals[gl_WorkGroupID.x] = sums[local];
}

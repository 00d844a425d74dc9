#version 450
// The sum of each 256 numbers, by halving in shared memory.
layout(local_size_x = 256) in;
layout(push_constant) uniform Constants { uint size; };
layout(binding = 0) readonly buffer Input { uint numbers[]; };
layout(binding = 1) writeonly buffer Output { uint totals[]; };

shared uint sums[gl_WorkGroupSize.x];

void main() {
    uint here = gl_LocalInvocationID.x, i = gl_GlobalInvocationID.x;
    sums[here] = i < size ? numbers[i] : 0;
    for (uint width = gl_WorkGroupSize.x / 2; width > 0; width /= 2) {
        barrier();
        if (here < width) sums[here] += sums[here + width];
    }
    if (here == 0) totals[gl_WorkGroupID.x] = sums[0];
}

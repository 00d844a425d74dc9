#version 450
// A histogram of 256 bins, gathered in shared memory and then merged.
layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Samples { float samples[]; };
layout(binding = 1) buffer Bins { uint bins[256]; };
layout(push_constant) uniform Params { uint count; };

shared uint localBins[256];

void main() {
    uint local = gl_LocalInvocationIndex;
    localBins[local] = 0;
    barrier();

    uint stride = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    for (uint i = gl_GlobalInvocationID.x; i < count; i += stride) {
        atomicAdd(localBins[min(uint(samples[i] * 256.0), 255u)], 1u);
    }
    barrier();

    if (localBins[local] > 0) atomicAdd(bins[local], localBins[local]);
}

#version 450
// Rounds of the PCG hash, as random number generators in shaders use it.
layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Seeds { uint seeds[]; };
layout(binding = 1) writeonly buffer Hashes { uint hashes[]; };
layout(push_constant) uniform Params { uint count; uint rounds; };

uint pcg(uint value) {
    uint state = value * 747796405u + 2891336453u;
    uint word = ((state >> ((state >> 28u) + 4u)) ^ state) * 277803737u;
    return (word >> 22u) ^ word;
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;

    uint h = seeds[i];
    for (uint r = 0; r < rounds; r++) h = pcg(h + r);
    hashes[i] = h;
}

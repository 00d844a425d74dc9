#version 450
// y = 2.5 x + y, where the input holds all of x and then all of y.
layout(local_size_x = 256) in;
layout(push_constant) uniform Constants { uint size; };
layout(binding = 0) readonly buffer Input { float terms[]; };
layout(binding = 1) writeonly buffer Output { float sums[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < size) sums[i] = 2.5 * terms[i] + terms[size + i];
}

#version 450
// The least work that a dispatch can do, for measuring what the dispatch itself costs.
layout(local_size_x = 64) in;

layout(binding = 0) buffer Totals { uint totals[]; };
layout(push_constant) uniform Params { uint amount; };

void main() {
    totals[gl_GlobalInvocationID.x] += amount;
}

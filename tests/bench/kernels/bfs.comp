#version 450
// One level of breadth-first search: append the frontier's unvisited neighbours to the next frontier.
layout(local_size_x = 128) in;

layout(binding = 0) readonly buffer EdgeStarts { uint edgeStarts[]; };
layout(binding = 1) readonly buffer Edges { uint edges[]; };
layout(binding = 2) readonly buffer Frontier { uint frontier[]; };
layout(binding = 3) buffer Levels { uint levels[]; }; // 0 until visited
layout(binding = 4) buffer Counter { uint nextCount; };
layout(binding = 5) writeonly buffer Next { uint next[]; };
layout(push_constant) uniform Params { uint count; uint level; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;

    uint vertex = frontier[i];
    uint end = edgeStarts[vertex + 1];
    for (uint e = edgeStarts[vertex]; e < end; e++) {
        uint neighbour = edges[e];
        if (atomicCompSwap(levels[neighbour], 0u, level) == 0u) {
            next[atomicAdd(nextCount, 1u)] = neighbour;
        }
    }
}

#version 450
// The product of the input's two square matrices, whose size is a multiple of TILE.
const uint TILE = 16;
layout(local_size_x = TILE, local_size_y = TILE) in;
layout(push_constant) uniform Constants { uint size; };
layout(binding = 0) readonly buffer Input { float factors[]; };
layout(binding = 1) writeonly buffer Output { float product[]; };

shared float left[TILE][TILE], right[TILE][TILE];

void main() {
    uvec2 cell = gl_GlobalInvocationID.xy, here = gl_LocalInvocationID.xy;
    float sum = 0.0;
    for (uint start = 0; start < size; start += TILE) {
        left[here.y][here.x] = factors[cell.y * size + start + here.x];
        right[here.y][here.x] = factors[(size + start + here.y) * size + cell.x];
        barrier();
        for (uint k = 0; k < TILE; k++) sum += left[here.y][k] * right[k][here.x];
        barrier();
    }
    product[cell.y * size + cell.x] = sum;
}

#version 450
// y = W * x for 4-bit weights in blocks of 32, as language models store them. One group takes one row.
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
layout(local_size_x = 32) in;

struct Block {
    float16_t scale;
    uint8_t nibbles[16]; // weights 0 to 15 in the low halves, 16 to 31 in the high
};

layout(binding = 0) readonly buffer Weights { Block blocks[]; };
layout(binding = 1) readonly buffer X { float x[]; };
layout(binding = 2) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Params { uint blocksPerRow; };

shared float partial[32];

void main() {
    uint row = gl_WorkGroupID.x, local = gl_LocalInvocationID.x;

    float sum = 0.0;
    for (uint b = local; b < blocksPerRow; b += 32) {
        uint block = row * blocksPerRow + b;
        float blockSum = 0.0;
        for (uint j = 0; j < 16; j++) {
            uint pair = uint(blocks[block].nibbles[j]);
            blockSum += (float(pair & 15u) - 8.0) * x[b * 32 + j] + (float(pair >> 4) - 8.0) * x[b * 32 + j + 16];
        }
        sum += float(blocks[block].scale) * blockSum;
    }

    partial[local] = sum;
    barrier();
    for (uint stride = 16; stride > 0; stride >>= 1) {
        if (local < stride) partial[local] += partial[local + stride];
        barrier();
    }
    if (local == 0) y[row] = partial[0];
}

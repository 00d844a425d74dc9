#version 450
// The cosine transform of a picture's 8x8 blocks, each by one invocation in a private array.
layout(local_size_x = 8, local_size_y = 4) in;

layout(binding = 0) uniform Basis { vec4 basis[16]; };
layout(binding = 1) readonly buffer Picture { float picture[]; };
layout(binding = 2) writeonly buffer Blocks { float blocks[]; };
layout(push_constant) uniform Params { uvec2 size; };

void transform(inout float block[64], int along, int across) {
    for (int line = 0; line < 8; line++) {
        float result[8];
        for (int k = 0; k < 8; k++) {
            result[k] = 0.0;
            for (int i = 0; i < 8; i++) result[k] += basis[2 * k + i / 4][i % 4] * block[line * across + i * along];
        }
        for (int k = 0; k < 8; k++) block[line * across + k * along] = result[k];
    }
}

void main() {
    uvec2 at = gl_GlobalInvocationID.xy;
    if (any(greaterThanEqual(at, size))) return;
    float block[64];
    for (uint i = 0; i < 64; i++) block[i] = picture[(at.y * 8 + i / 8) * size.x * 8 + at.x * 8 + i % 8];
    transform(block, 1, 8);
    transform(block, 8, 1);
    for (uint i = 0; i < 64; i++) blocks[(at.y * size.x + at.x) * 64 + i] = block[i];
}

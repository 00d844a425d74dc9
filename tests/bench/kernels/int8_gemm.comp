#version 450
// C = scale * A * B for signed bytes, packed four to a word along the shared dimension.
layout(local_size_x = 8, local_size_y = 8) in;

layout(binding = 0) readonly buffer MatrixA { int a[]; };
layout(binding = 1) readonly buffer MatrixB { int b[]; };
layout(binding = 2) writeonly buffer MatrixC { float c[]; };
layout(push_constant) uniform Params { uint M; uint N; uint words; float scale; };

ivec4 unpackBytes(int word) {
    return ivec4(bitfieldExtract(word, 0, 8), bitfieldExtract(word, 8, 8), bitfieldExtract(word, 16, 8), word >> 24);
}

void main() {
    uint row = gl_GlobalInvocationID.y, col = gl_GlobalInvocationID.x;
    if (row >= M || col >= N) return;

    int sum = 0;
    for (uint k = 0; k < words; k++) {
        ivec4 products = unpackBytes(a[row * words + k]) * unpackBytes(b[k * N + col]);
        sum += products.x + products.y + products.z + products.w;
    }
    c[row * N + col] = float(sum) * scale;
}

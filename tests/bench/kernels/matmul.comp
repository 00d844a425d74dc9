#version 450
// C = A * B, a tile at a time.
#define TILE 16
layout(local_size_x = TILE, local_size_y = TILE) in;

layout(binding = 0) readonly buffer MatrixA { float a[]; };
layout(binding = 1) readonly buffer MatrixB { float b[]; };
layout(binding = 2) writeonly buffer MatrixC { float c[]; };
layout(push_constant) uniform Params { uint M; uint N; uint K; };

shared float tileA[TILE][TILE];
shared float tileB[TILE][TILE];

void main() {
    uint row = gl_GlobalInvocationID.y, col = gl_GlobalInvocationID.x;
    uint ty = gl_LocalInvocationID.y, tx = gl_LocalInvocationID.x;

    float sum = 0.0;
    for (uint t = 0; t < K; t += TILE) {
        tileA[ty][tx] = (row < M && t + tx < K) ? a[row * K + t + tx] : 0.0;
        tileB[ty][tx] = (col < N && t + ty < K) ? b[(t + ty) * N + col] : 0.0;
        barrier();
        for (uint k = 0; k < TILE; k++) {
            sum += tileA[ty][k] * tileB[k][tx];
        }
        barrier();
    }
    if (row < M && col < N) c[row * N + col] = sum;
}

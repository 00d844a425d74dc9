// Five of the benchmark's kernels. Each takes its buffers in order, and then its push constants.

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void saxpy(global const float *x, global float *y, uint count, float a) {
    uint i = get_global_id(0);
    if (i < count) y[i] = a * x[i] + y[i];
}

#define TILE 16
__attribute__((reqd_work_group_size(TILE, TILE, 1)))
kernel void matmul(global const float *a, global const float *b, global float *c, uint M, uint N, uint K) {
    local float tile_a[TILE][TILE], tile_b[TILE][TILE];
    uint row = get_global_id(1), column = get_global_id(0), y = get_local_id(1), x = get_local_id(0);
    float sum = 0;
    for (uint t = 0; t < K; t += TILE) {
        tile_a[y][x] = row < M && t + x < K ? a[row * K + t + x] : 0;
        tile_b[y][x] = column < N && t + y < K ? b[(t + y) * N + column] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint k = 0; k < TILE; k++) sum += tile_a[y][k] * tile_b[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < M && column < N) c[row * N + column] = sum;
}

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void reduce(global const float *values, global float *sums, uint count) {
    local float partial[256];
    uint lane = get_local_id(0), i = get_global_id(0);
    partial[lane] = i < count ? values[i] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint stride = 128; stride > 0; stride >>= 1) {
        if (lane < stride) partial[lane] += partial[lane + stride];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (lane == 0) sums[get_group_id(0)] = partial[0];
}

__attribute__((reqd_work_group_size(8, 8, 1)))
kernel void mandelbrot(global uint *image, float left, float top, float scale, uint width, uint height, uint limit) {
    uint x = get_global_id(0), y = get_global_id(1), n = 0;
    if (x >= width || y >= height) return;
    float2 c = (float2)(left, top) + (float2)(x, y) * scale, z = 0;
    for (; n < limit; n++) {
        z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
        if (dot(z, z) > 4) break;
    }
    image[y * width + x] = n;
}

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void histogram(global const float *samples, global uint *bins, uint count) {
    local uint local_bins[256];
    uint lane = get_local_id(0);
    local_bins[lane] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = get_global_id(0); i < count; i += get_global_size(0)) {
        atomic_inc(&local_bins[min((uint)(samples[i] * 256), 255u)]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (local_bins[lane] > 0) atomic_add(&bins[lane], local_bins[lane]);
}

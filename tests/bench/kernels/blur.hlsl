// A horizontal blur of packed RGBA, through a cached row with an apron.
[[vk::binding(0)]] cbuffer Params { int width; int radius; };
[[vk::binding(1)]] ByteAddressBuffer source;
[[vk::binding(2)]] RWByteAddressBuffer target;

#define THREADS 128
#define MAX_RADIUS 8
groupshared float4 row[THREADS + 2 * MAX_RADIUS];

float4 fetch(int x, int y)
{
    uint texel = source.Load(4 * (y * width + clamp(x, 0, width - 1)));
    return float4(texel & 255, (texel >> 8) & 255, (texel >> 16) & 255, texel >> 24);
}

[numthreads(THREADS, 1, 1)]
void main(int3 local : SV_GroupThreadID, int3 pixel : SV_DispatchThreadID)
{
    row[local.x] = fetch(pixel.x - radius, pixel.y);
    if (local.x < 2 * radius)
        row[local.x + THREADS] = fetch(pixel.x - radius + THREADS, pixel.y);
    GroupMemoryBarrierWithGroupSync();
    if (pixel.x >= width)
        return;

    float4 sum = 0;
    for (int i = -radius; i <= radius; i++)
        sum += float(radius + 1 - abs(i)) * row[local.x + radius + i];
    uint4 mean = uint4(sum / float((radius + 1) * (radius + 1)) + 0.5);
    target.Store(4 * (pixel.y * width + pixel.x), mean.x | mean.y << 8 | mean.z << 16 | mean.w << 24);
}

// Sorts each run of 512 keys with a bitonic network.
[[vk::binding(0)]] StructuredBuffer<uint> keys;
[[vk::binding(1)]] RWStructuredBuffer<uint> sorted;

groupshared uint run[512];

[numthreads(256, 1, 1)]
void main(uint3 group : SV_GroupID, uint thread : SV_GroupIndex)
{
    uint base = group.x * 512;
    run[thread] = keys[base + thread];
    run[thread + 256] = keys[base + thread + 256];
    GroupMemoryBarrierWithGroupSync();

    for (uint k = 2; k <= 512; k <<= 1)
    {
        for (uint j = k >> 1; j > 0; j >>= 1)
        {
            uint low = ((thread & ~(j - 1)) << 1) | (thread & (j - 1));
            uint a = run[low], b = run[low | j];
            if ((a > b) == ((low & k) == 0))
            {
                run[low] = b;
                run[low | j] = a;
            }
            GroupMemoryBarrierWithGroupSync();
        }
    }
    sorted[base + thread] = run[thread];
    sorted[base + thread + 256] = run[thread + 256];
}

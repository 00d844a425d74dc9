// A Fourier transform of each row of 256 complex numbers, by Stockham's passes.
[[vk::binding(0)]] StructuredBuffer<float2> signal;
[[vk::binding(1)]] RWStructuredBuffer<float2> spectrum;

#define LENGTH 256
groupshared float2 work[2][LENGTH];

[numthreads(LENGTH / 2, 1, 1)]
void main(uint3 group : SV_GroupID, uint thread : SV_GroupIndex)
{
    uint base = group.x * LENGTH, from = 0;
    work[0][thread] = signal[base + thread];
    work[0][thread + LENGTH / 2] = signal[base + thread + LENGTH / 2];
    GroupMemoryBarrierWithGroupSync();

    for (uint span = 1; span < LENGTH; span *= 2)
    {
        uint k = thread % span, to = (thread - k) * 2 + k;
        float sine, cosine;
        sincos(-3.14159265 * k / span, sine, cosine);
        float2 a = work[from][thread], b = work[from][thread + LENGTH / 2];
        b = float2(b.x * cosine - b.y * sine, b.x * sine + b.y * cosine);
        from ^= 1;
        work[from][to] = a + b;
        work[from][to + span] = a - b;
        GroupMemoryBarrierWithGroupSync();
    }
    spectrum[base + thread] = work[from][thread];
    spectrum[base + thread + LENGTH / 2] = work[from][thread + LENGTH / 2];
}

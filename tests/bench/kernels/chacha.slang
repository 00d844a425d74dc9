// A block of the ChaCha20 stream for each invocation.
struct Params { uint4 words[4]; uint count; };
[[vk::binding(0)]] ConstantBuffer<Params> params;
[[vk::binding(1)]] RWStructuredBuffer<uint> stream;

struct State
{
    uint words[16];

    [mutating] void mix(int a, int b, int d, uint by)
    {
        words[a] += words[b];
        uint mixed = words[d] ^ words[a];
        words[d] = mixed << by | mixed >> (32 - by);
    }

    [mutating] void quarter(int a, int b, int c, int d)
    {
        mix(a, b, d, 16);
        mix(c, d, b, 12);
        mix(a, b, d, 8);
        mix(c, d, b, 7);
    }
};

[shader("compute")] [numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID)
{
    if (id.x >= params.count)
        return;
    State first;
    for (int i = 0; i < 16; i++)
        first.words[i] = params.words[i / 4][i % 4];
    first.words[12] = id.x;
    State state = first;
    for (int round = 0; round < 10; round++)
    {
        for (int i = 0; i < 4; i++)
            state.quarter(i, 4 + i, 8 + i, 12 + i);
        for (int i = 0; i < 4; i++)
            state.quarter(i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
    }
    for (int i = 0; i < 16; i++)
        stream[id.x * 16 + i] = state.words[i] + first.words[i];
}

// Each invocation interprets a program of its own, on four registers.
struct Params { uint count; uint length; };
[[vk::binding(0)]] ConstantBuffer<Params> params;
[[vk::binding(1)]] StructuredBuffer<uint> programs;
[[vk::binding(2)]] RWStructuredBuffer<uint> results;

[shader("compute")] [numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID)
{
    if (id.x >= params.count)
        return;
    uint registers[4] = { id.x, 1, 2, 3 };
    for (uint step = 0; step < params.length; step++)
    {
        uint word = programs[step * params.count + id.x];
        uint to = (word >> 3) & 3, operand = registers[(word >> 5) & 3];
        switch (word & 7)
        {
        case 0: registers[to] += operand; break;
        case 1: registers[to] ^= operand >> 3; break;
        case 2: registers[to] *= operand | 1; break;
        case 3: registers[to] = word >> 7; break;
        case 4: registers[to] = max(registers[to], operand); break;
        case 5: if ((operand & 1) != 0) step++; break;
        default: registers[to] -= countbits(operand); break;
        }
    }
    results[id.x] = registers[0] ^ registers[1] ^ registers[2] ^ registers[3];
}

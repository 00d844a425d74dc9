// A small neural network for each invocation, as in neural textures: 4, 32, 32 and 4 values wide.
[[vk::binding(0)]] ConstantBuffer<uint4> count;
[[vk::binding(1)]] StructuredBuffer<float> weights;
[[vk::binding(2)]] StructuredBuffer<float4> inputs;
[[vk::binding(3)]] RWStructuredBuffer<float4> outputs;

float[Out] layer<let In : int, let Out : int>(float values[In], inout uint next)
{
    float result[Out];
    for (int row = 0; row < Out; row++)
    {
        float sum = weights[next++];
        for (int column = 0; column < In; column++)
            sum += weights[next++] * values[column];
        result[row] = max(sum, 0.1 * sum);
    }
    return result;
}

[shader("compute")] [numthreads(32, 1, 1)]
void main(uint3 id : SV_DispatchThreadID)
{
    if (id.x >= count.x)
        return;
    float4 given = inputs[id.x];
    float first[4] = { given.x, given.y, given.z, given.w };
    uint next = 0;
    let second = layer<4, 32>(first, next);
    let third = layer<32, 32>(second, next);
    let last = layer<32, 4>(third, next);
    outputs[id.x] = float4(last[0], last[1], last[2], last[3]);
}

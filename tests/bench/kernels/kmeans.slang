// The nearest centre to each point, in as many dimensions as the parameters say.
struct Params { uint points; uint centres; uint dimensions; };
[[vk::binding(0)]] ConstantBuffer<Params> params;
[[vk::binding(1)]] StructuredBuffer<float> points;
[[vk::binding(2)]] StructuredBuffer<float> centres;
[[vk::binding(3)]] RWStructuredBuffer<uint> labels;

interface IMetric { static float term(float difference); }
struct Squared : IMetric { static float term(float difference) { return difference * difference; } }

float gap<M : IMetric>(uint point, uint centre)
{
    float sum = 0;
    for (uint axis = 0; axis < params.dimensions; axis++)
        sum += M.term(points[point * params.dimensions + axis] - centres[centre * params.dimensions + axis]);
    return sum;
}

[shader("compute")] [numthreads(128, 1, 1)]
void main(uint3 id : SV_DispatchThreadID)
{
    if (id.x >= params.points)
        return;
    float least = 1e30;
    uint label = 0;
    for (uint centre = 0; centre < params.centres; centre++)
    {
        float found = gap<Squared>(id.x, centre);
        if (found < least)
        {
            least = found;
            label = centre;
        }
    }
    labels[id.x] = label;
}

// Appends the spheres that touch a frustum to a list.
[[vk::binding(0)]] cbuffer Params { float4 planes[6]; uint count; };
[[vk::binding(1)]] StructuredBuffer<float4> spheres;
[[vk::binding(2)]] RWStructuredBuffer<uint> total;
[[vk::binding(3)]] RWStructuredBuffer<uint> visible;

bool touches(float4 sphere)
{
    for (int i = 0; i < 6; i++)
        if (dot(planes[i].xyz, sphere.xyz) + planes[i].w < -sphere.w)
            return false;
    return true;
}

[numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID)
{
    if (id.x >= count)
        return;
    if (touches(spheres[id.x]))
    {
        uint slot;
        InterlockedAdd(total[0], 1, slot);
        visible[slot] = id.x;
    }
}

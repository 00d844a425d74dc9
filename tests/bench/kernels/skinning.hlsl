// Moves each vertex by a blend of four bones.
struct Vertex { float4 position; float4 weights; uint4 bones; };
struct Bone { float4 rows[3]; };

[[vk::binding(0)]] cbuffer Params { uint count; };
[[vk::binding(1)]] StructuredBuffer<Vertex> vertices;
[[vk::binding(2)]] StructuredBuffer<Bone> skeleton;
[[vk::binding(3)]] RWStructuredBuffer<float4> posed;

[numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID)
{
    if (id.x >= count)
        return;
    Vertex vertex = vertices[id.x];
    float3x4 blend = (float3x4)0;
    [unroll] for (int i = 0; i < 4; i++)
    {
        Bone bone = skeleton[vertex.bones[i]];
        blend += vertex.weights[i] * float3x4(bone.rows[0], bone.rows[1], bone.rows[2]);
    }
    posed[id.x] = float4(mul(blend, vertex.position), 1);
}

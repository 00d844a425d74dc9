// The distance along each pixel's ray to the nearest box, by a walk of a tree of boxes with a stack.
struct Node { float4 low; float4 high; };
struct Params { uint side; uint firstLeaf; };
[[vk::binding(0)]] ConstantBuffer<Params> params;
[[vk::binding(1)]] StructuredBuffer<Node> nodes;
[[vk::binding(2)]] RWStructuredBuffer<float> depths;

struct Stack<T, let N : int>
{
    T items[N];
    int height;
    [mutating] void push(T item) { items[height++] = item; }
    [mutating] T pop() { return items[--height]; }
};

Optional<float> enter(Node node, float3 inverse)
{
    float3 a = node.low.xyz * inverse, b = node.high.xyz * inverse;
    float3 near = min(a, b), far = max(a, b);
    float entry = max(near.x, max(near.y, near.z));
    if (entry > min(far.x, min(far.y, far.z)))
        return none;
    return entry;
}

[shader("compute")] [numthreads(8, 8, 1)]
void main(uint3 id : SV_DispatchThreadID)
{
    if (any(id.xy >= params.side))
        return;
    float3 inverse = 1 / float3((id.xy + 0.25) / params.side - 0.5, 1);
    float nearest = 100;
    Stack<uint, 24> pending;
    pending.height = 0;
    pending.push(1);
    while (pending.height > 0)
    {
        uint index = pending.pop();
        let entry = enter(nodes[index], inverse);
        if (!entry.hasValue || entry.value >= nearest)
            continue;
        if (index >= params.firstLeaf)
            nearest = entry.value;
        else
        {
            pending.push(2 * index + 1);
            pending.push(2 * index);
        }
    }
    depths[id.y * params.side + id.x] = nearest;
}

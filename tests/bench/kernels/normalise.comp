#version 450
// Scales each row to a root mean square of one, with subgroup sums of any size.
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 128) in;

layout(binding = 0) readonly buffer Rows { vec4 rows[]; };
layout(binding = 1) writeonly buffer Scaled { vec4 scaled[]; };
layout(push_constant) uniform Params { uint fours; };

shared float sums[128];

void main() {
    uint start = gl_WorkGroupID.x * fours;
    float sum = 0.0;
    for (uint i = gl_LocalInvocationID.x; i < fours; i += 128) sum += dot(rows[start + i], rows[start + i]);
    sum = subgroupAdd(sum);
    if (subgroupElect()) sums[gl_SubgroupID] = sum;
    barrier();
    sum = 0.0;
    for (uint i = 0; i < gl_NumSubgroups; i++) sum += sums[i];
    float scale = inversesqrt(sum / float(4 * fours));
    for (uint i = gl_LocalInvocationID.x; i < fours; i += 128) scaled[start + i] = rows[start + i] * scale;
}

#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_shader_subgroup_vote : require
layout(local_size_x = 32) in;
layout(buffer_reference) buffer Node;
layout(buffer_reference, scalar) coherent buffer Node { Node next; f16vec3 colour; dvec2 far; uint bits[]; };
layout(binding = 0) uniform Scene { layout(row_major) mat3x4 views[2]; mat4 turn; Node first; int pick; };

void main() {
    Node node = Node(uint64_t(first.next) + 64 * pick);
    vec4 v = inverse(turn) * (views[pick] * vec3(node.colour)) * determinant(outerProduct(turn[0].xy, turn[pick].zw));
    vec4 whole;
    ivec4 exponent;
    v = ldexp(frexp(modf(v, whole), exponent), exponent.wzyx) + pow(whole, vec4(3, 0.5, v.xy));
    v.xyz = refract(normalize(cross(v.xyz, whole.xyz)), atan(v.yzw, whole.xyz), tanh(v.w));
    node.colour = smoothstep(f16vec3(v), f16vec3(whole), mod(node.colour, 3.0hf));
    node.far = mix(dvec2(unpackHalf2x16(node.bits[pick])), node.far, lessThan(node.far, dvec2(v)));
    uint high, low, carry;
    umulExtended(packSnorm4x8(v), pack32(u16vec2(uint64_t(node) >> pick)), high, low);
    uvec4 votes = subgroupBallot(subgroupAllEqual(v) || subgroupElect());
    low = uaddCarry(subgroupClusteredMax(low, 4), subgroupBallotExclusiveBitCount(votes), carry);
    node.bits[gl_SubgroupID] = subgroupQuadSwapDiagonal(low) + bitfieldInsert(high, carry, pick, 2) + gl_SubgroupGtMask.x;
}

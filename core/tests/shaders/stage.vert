#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_multiview : require
#extension GL_ARB_shader_viewport_layer_array : require

struct Pair { vec3 direction; float weights[2]; };

layout(location = 0) in mat3 turn;
layout(location = 3) in vec3 corners[3];
layout(location = 3, component = 3) in float scale;
layout(location = 6) in int16_t small;
layout(location = 0) out Passed { Pair pair; layout(location = 7, component = 2) flat ivec2 numbers; } passed;
layout(location = 8) out dvec3 wide;
layout(location = 10) out f16vec2 halves[4];
invariant gl_Position;

void bump(inout Pair pair) { pair.weights[gl_DrawID] += scale; }

void main() {
    gl_Position = vec4(turn * corners[gl_VertexIndex - gl_BaseVertex], 1);
    passed.pair = Pair(turn[gl_ViewIndex], float[](1, 2));
    bump(passed.pair);
    passed.numbers = ivec2(small, gl_InstanceIndex - gl_BaseInstance);
    wide = dvec3(gl_Position.xyz);
    if (scale < 0) return;
    halves[small] = f16vec2(passed.pair.direction.xy);
    gl_ClipDistance[1] = scale;
    gl_Layer = small;
}

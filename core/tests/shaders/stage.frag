#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_demote_to_helper_invocation : require

layout(early_fragment_tests) in;
layout(location = 0) in Passed { vec2 places[3]; flat int count; noperspective centroid vec4 tint; sample float fine; } passed;
layout(location = 8) flat in dvec3 wide;
layout(location = 10) in f16vec2 halves;
layout(location = 0) out vec4 colour;
layout(location = 0, index = 1) out vec4 second;
layout(binding = 0) buffer Data { uint total; float items[]; };
layout(set = 2, binding = 0) uniform sampler2D picture;
layout(set = 2, binding = 1) uniform samplerCubeArrayShadow shadows;
layout(set = 2, binding = 2, input_attachment_index = 0) uniform subpassInputMS earlier;

float checked(float alpha) {
    if (alpha < 0.25) discard;
    return alpha;
}

void main() {
    colour = texture(picture, passed.places[passed.count], passed.fine);
    if (checked(colour.a) > 0.75) {
        if (gl_FrontFacing) colour.r = fwidthCoarse(gl_FragCoord.z); else return;
        if (colour.g > gl_ClipDistance[1]) discard;
    }
    for (int item = 0; item < passed.count; item++) {
        items[item] = checked(float(wide[item]));
        if (atomicAdd(total, 1) > 9) demote;
    }
    second = passed.tint + subpassLoad(earlier, gl_SampleID) + texture(shadows, colour, dFdx(float(halves.x)));
    second.xy += interpolateAtOffset(passed.places[1], gl_SamplePosition) + textureQueryLod(picture, gl_PointCoord);
    second.z += interpolateAtSample(passed.tint.y, passed.count) + interpolateAtCentroid(passed.fine);
    gl_SampleMask[0] = helperInvocationEXT() ? 0 : gl_SampleMaskIn[0];
}

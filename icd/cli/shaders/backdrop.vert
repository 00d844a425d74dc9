#version 450
// One triangle behind everything, with the direction that each corner looks in.
layout(push_constant) uniform View { vec4 eye, right, up, forward, sun, haze; };
layout(location = 0) out vec3 ray;

void main() {
    vec2 corner = vec2(gl_VertexIndex / 2, gl_VertexIndex % 2) * 4.0 - 1.0;
    ray = forward.xyz + corner.x * right.w * right.xyz - corner.y * up.w * up.xyz;
    gl_Position = vec4(corner, 1.0, 1.0);
}

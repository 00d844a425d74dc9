#version 450
// Stone, lit by a low sun, by the sky, and from below by the lava.
layout(push_constant) uniform View { vec4 eye, right, up, forward, sun, haze; };
layout(binding = 0) uniform sampler2D noise;
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec3 column;
layout(location = 0) out vec4 colour;

void main() {
    vec2 uv = normal.y > 0.5 ? position.xz : vec2(dot(position.xz, vec2(normal.z, -normal.x)), 1.6 * position.y);
    vec4 grain = texture(noise, 0.45 * uv + 7.0 * column.x);
    vec3 n = normalize(normalize(normal) + 0.7 * (grain.xyz - 0.5));
    vec3 albedo = mix(vec3(0.035, 0.036, 0.045), vec3(0.1, 0.085, 0.08), column.x) * (0.2 + 1.6 * grain.w);

    vec3 to_eye = eye.xyz - position;
    float sunlight = clamp(column.y, 0.0, 1.0), open = exp(-0.9 * max(column.z - position.y, 0.0));
    float glow = exp(-1.9 * max(position.y, 0.0)) * (1.0 - 0.93 * max(n.y, 0.0));
    vec3 light = vec3(4.2, 2.9, 1.8) * max(dot(n, sun.xyz), 0.0) * sunlight * (0.4 + 0.6 * open)
        + vec3(0.3, 0.38, 0.6) * (0.6 + 0.4 * n.y) * (0.2 + 0.8 * open)
        + vec3(16.0, 2.4, 0.1) * glow;
    float gleam = pow(max(dot(n, normalize(normalize(to_eye) + sun.xyz)), 0.0), 24.0) * sunlight;
    vec3 lit = albedo * light + vec3(0.16, 0.11, 0.07) * gleam;
    float thickness = haze.w * length(to_eye);
    colour = vec4(mix(haze.rgb, lit, exp(-thickness * thickness)), 1.0);
}

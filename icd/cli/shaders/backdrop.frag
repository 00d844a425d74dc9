#version 450
// Lava below the horizon, and clouds above it.
layout(push_constant) uniform View { vec4 eye, right, up, forward, sun, haze; };
layout(binding = 0) uniform sampler2D noise;
layout(location = 0) in vec3 ray;
layout(location = 0) out vec4 colour;

void main() {
    vec3 direction = normalize(ray);
    float distance = eye.y / max(abs(direction.y), 0.001);
    vec2 place = eye.xz + distance * direction.xz;
    vec4 pattern = texture(noise, place * (direction.y < 0.0 ? 0.09 : 0.009));

    float crack = min(abs(pattern.x - 0.5), abs(pattern.y - 0.5));
    float heat = exp(-20.0 * crack) * (0.3 + 1.3 * pattern.z) + 0.25 * pattern.w;
    vec3 lava = vec3(0.02, 0.01, 0.01) + vec3(1.5, 0.42, 0.04) * pow(vec3(heat), vec3(1.6, 3.4, 6.0));
    float thickness = haze.w * distance;
    lava = mix(haze.rgb, lava, exp(-thickness * thickness));

    vec3 sky = mix(vec3(0.04, 0.08, 0.22), haze.rgb, exp(-9.0 * max(direction.y, 0.0)));
    float cloud = smoothstep(0.5, 0.8, pattern.z) * smoothstep(0.0, 0.1, direction.y);
    sky = mix(sky, vec3(0.85, 0.42, 0.28), 0.7 * cloud);
    sky += vec3(1.0, 0.6, 0.25) * pow(max(dot(direction, sun.xyz), 0.0), 6.0) * smoothstep(0.0, 0.08, direction.y);
    colour = vec4(direction.y < 0.0 ? lava : sky, 1.0);
}

#version 450

layout(binding = 0) uniform Frame {
    mat4 world_to_clip;
    mat4 clip_to_world;
    mat4 world_to_sun;
    vec3 eye;
    vec3 sun;
    vec2 size;
} frame;

layout(push_constant) uniform Object {
    mat4 model;
    vec4 colour;
} object;

vec3 sunlit(vec3 albedo, vec3 position, vec3 normal, float visibility) {
    vec3 n = normalize(normal);
    vec3 halfway = normalize(normalize(frame.eye - position) + frame.sun);
    float diffuse = max(dot(n, frame.sun), 0.0);
    float specular = pow(max(dot(n, halfway), 0.0), 32.0);
    return albedo * (0.2 + 0.05 * n.y) + visibility * (0.8 * albedo * diffuse + 0.4 * specular);
}


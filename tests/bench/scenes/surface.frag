layout(binding = 1) uniform sampler2D base;
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
layout(location = 0) out vec4 albedo_and_roughness;
layout(location = 1) out vec4 packed_normal;

void main() {
    vec3 albedo = texture(base, uv).rgb * object.colour.rgb;
    albedo_and_roughness = vec4(albedo, 0.35 + 0.3 * object.colour.g);
    packed_normal = vec4(0.5 * normalize(normal) + 0.5, 1.0);
}

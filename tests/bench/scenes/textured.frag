layout(binding = 1) uniform sampler2D base;
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
layout(location = 0) out vec4 colour;

void main() {
    vec4 albedo = texture(base, uv) * object.colour;
    colour = vec4(sunlit(albedo.rgb, position, normal, 1.0), albedo.a);
}

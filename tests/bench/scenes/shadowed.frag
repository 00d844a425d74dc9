layout(binding = 1) uniform sampler2D base;
layout(binding = 2) uniform sampler2DShadow shadow_map;
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
layout(location = 0) out vec4 colour;

void main() {
    vec3 from_sun = (frame.world_to_sun * vec4(position, 1.0)).xyz;
    vec2 texel = 1.0 / vec2(textureSize(shadow_map, 0));
    float visibility = 0.0;
    for (int y = -1; y <= 1; y++) {
        for (int x = -1; x <= 1; x++) {
            visibility += texture(shadow_map, vec3(0.5 * from_sun.xy + 0.5 + vec2(x, y) * texel, min(from_sun.z, 1.0)));
        }
    }
    colour = vec4(sunlit(texture(base, uv).rgb * object.colour.rgb, position, normal, visibility / 9.0), 1.0);
}

layout(binding = 1) uniform sampler2D base;
layout(binding = 2) uniform sampler2D detail;
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
layout(location = 0) out vec4 colour;

void main() {
    colour = vec4(texture(base, uv).rgb * texture(detail, 3.0 * uv).rgb * object.colour.rgb, 1.0);
}

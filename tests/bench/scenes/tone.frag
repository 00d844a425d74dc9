layout(binding = 1) uniform sampler2D original;
layout(binding = 2) uniform sampler2D glow;
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 colour;

void main() {
    vec3 light = texture(original, uv).rgb + 4.0 * texture(glow, uv).rgb;
    float vignette = 1.0 - dot(uv - 0.5, uv - 0.5);
    colour = vec4(pow(1.0 - exp(-light * vignette), vec3(1.0 / 2.2)), 1.0);
}

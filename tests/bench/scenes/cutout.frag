layout(binding = 1) uniform sampler2D leaf;
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
layout(location = 3) in float shade;
layout(location = 0) out vec4 colour;

void main() {
    vec4 texel = texture(leaf, uv);
    if (texel.a < 0.5) discard;
    colour = vec4(sunlit(texel.rgb * shade, position, gl_FrontFacing ? normal : -normal, 1.0), 1.0);
}

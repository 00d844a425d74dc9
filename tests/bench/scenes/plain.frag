layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
layout(location = 0) out vec4 colour;

void main() {
    colour = vec4(sunlit(object.colour.rgb, position, normal, 1.0), object.colour.a);
}

layout(location = 0) in vec2 position;
layout(location = 1) in vec2 atlas_uv;
layout(location = 2) in vec4 vertex_colour;
layout(location = 0) out vec2 uv;
layout(location = 1) out vec4 tint;

void main() {
    uv = atlas_uv;
    tint = vertex_colour;
    gl_Position = vec4(2.0 * position / frame.size - 1.0, 0.0, 1.0);
}

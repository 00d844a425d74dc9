layout(location = 0) in vec2 point;
layout(location = 0) out vec2 offset;

void main() {
    offset = point;
    gl_Position = object.model * vec4(point, 0.0, 1.0);
}

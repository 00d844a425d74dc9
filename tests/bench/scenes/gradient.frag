layout(location = 0) in vec2 offset;
layout(location = 0) out vec4 colour;

void main() {
    colour = 0.8 * mix(vec4(1.0), object.colour, min(0.4 + length(offset), 1.0));
}

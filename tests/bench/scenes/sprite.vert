layout(location = 0) in vec2 corner;
layout(location = 1) in vec4 centre_size_and_turn;
layout(location = 2) in vec4 sprite_colour;
layout(location = 0) out vec2 offset;
layout(location = 1) out vec4 tint;

void main() {
    float c = cos(centre_size_and_turn.w), s = sin(centre_size_and_turn.w);
    vec2 turned = mat2(c, s, -s, c) * corner * centre_size_and_turn.z;
    offset = corner;
    tint = sprite_colour;
    gl_Position = vec4(centre_size_and_turn.xy + turned * vec2(frame.size.y / frame.size.x, 1.0), 0.0, 1.0);
}

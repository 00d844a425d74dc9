layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
// A place on the ground, a turn and a shade.
layout(location = 3) in vec4 instance;
layout(location = 0) out vec3 world_position;
layout(location = 1) out vec3 world_normal;
layout(location = 2) out vec2 surface_uv;
layout(location = 3) out float shade;

void main() {
    float c = cos(instance.z), s = sin(instance.z);
    mat3 turn = mat3(c, 0, -s, 0, 1, 0, s, 0, c);
    world_position = turn * position + vec3(instance.x, 0.0, instance.y);
    world_position.x += 0.15 * uv.y * sin(instance.x + 0.7 * instance.y);
    world_normal = turn * normal;
    surface_uv = uv;
    shade = instance.w;
    gl_Position = frame.world_to_clip * vec4(world_position, 1.0);
}

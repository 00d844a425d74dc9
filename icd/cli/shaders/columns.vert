#version 450
// Each instance is one six-sided column. Each side has five triangles: its wall, its bevel and its part of the top.
layout(push_constant) uniform View { vec4 eye, right, up, forward, sun, haze; };
layout(location = 0) out vec3 position;
layout(location = 1) out vec3 normal;
// A shade for the stone, how much sun gets here, and the height of the column.
layout(location = 2) out vec3 column;

const int SIDE = 48;
const float SPACING = 1.0;
// For each vertex: which of the side's two edges, and which ring from the foot to the middle of the top.
const ivec2 CORNERS[15] = {
    {0, 0}, {1, 0}, {0, 1}, {0, 1}, {1, 0}, {1, 1},
    {0, 1}, {1, 1}, {0, 2}, {0, 2}, {1, 1}, {1, 2},
    {0, 2}, {1, 2}, {0, 3},
};
const float RADII[4] = {0.55, 0.55, 0.5, 0.0};

// Banks on both sides of a winding river, which opens into a lake.
float ground(vec2 at) {
    float from_river = abs(at.x - 0.5 - 2.6 * sin(0.21 * at.y + 2.6));
    float hills = 1.0 + 0.35 * sin(0.5 * at.x + 1.0) * sin(0.37 * at.y);
    return (at.x < 0.0 ? 3.4 : 6.0) * smoothstep(0.8, 12.0, from_river) * hills * smoothstep(38.0, 20.0, at.y) - 0.42;
}

void main() {
    int row = gl_InstanceIndex / SIDE, place = gl_InstanceIndex % SIDE;
    // Near rows come first, and each from the middle outwards, so that little is drawn over.
    float across = (place % 2 == 0 ? place / 2 : -1 - place / 2) + 0.5 * (row % 2);
    vec2 centre = SPACING * vec2(across, 0.866 * row - 4.0);
    uint hash = uint(gl_InstanceIndex) * 0x9e3779b1u;
    vec4 chance = unpackUnorm4x8((hash ^ hash >> 15) * 0x85ebca77u);
    float height = ground(centre) * (0.85 + 0.3 * chance.x) + 0.62 * chance.w * chance.w;

    int side = gl_VertexIndex / 15, triangle = gl_VertexIndex % 15 / 3;
    ivec2 corner = CORNERS[gl_VertexIndex % 15];
    float angle = radians(60.0 * ((side + corner.x) % 6) + 30.0), facing = radians(60.0 * side + 60.0);
    vec2 offset = SPACING * RADII[corner.y] * vec2(cos(angle), sin(angle)), tilt = 0.2 * (chance.yz - 0.5);
    float rise = corner.y == 0 ? 0.0 : max(height + dot(tilt, offset) + (corner.y > 1 ? 0.05 : 0.0), 0.0);
    position = vec3(centre + offset, rise).xzy;
    vec3 outwards = vec3(cos(facing), 0.0, sin(facing)), upwards = vec3(-tilt.x, 1.0, -tilt.y);
    normal = triangle < 2 ? outwards : triangle < 4 ? outwards + upwards : upwards;

    float clearance = 1.0;
    for (float reach = 2.0; reach < 12.0; reach += 3.0) {
        vec3 towards_sun = position + reach * sun.xyz;
        clearance = min(clearance, 0.5 + 0.8 * (towards_sun.y - ground(towards_sun.xz) - 0.3));
    }
    column = vec3(chance.z, clearance, height);

    vec3 seen = position - eye.xyz;
    float depth = dot(seen, forward.xyz);
    gl_Position = vec4(dot(seen, right.xyz) / right.w, -dot(seen, up.xyz) / up.w, depth - 0.5, depth);
    // Those that the lava covers shrink to a point.
    if (height < 0.08) gl_Position = vec4(0.0, 0.0, 0.0, 1.0);
}

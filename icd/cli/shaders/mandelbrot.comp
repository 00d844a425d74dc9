#version 450
// How many steps each point takes to escape. `precise` makes the counts the same on every device.
layout(local_size_x = 16, local_size_y = 16) in;
layout(push_constant) uniform Constants { uint size; };
layout(binding = 0) readonly buffer Input { vec2 corner; float spacing; };
layout(binding = 1) writeonly buffer Output { uint counts[]; };

void main() {
    uvec2 pixel = gl_GlobalInvocationID.xy;
    precise vec2 point = corner + vec2(pixel) * spacing, z = vec2(0.0);
    uint count = 0;
    for (; count < 256; count++) {
        precise float squared = z.x * z.x + z.y * z.y;
        if (squared > 4.0) break;
        z = vec2(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + point;
    }
    counts[pixel.y * size + pixel.x] = count;
}

layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 colour;

float hash(vec2 cell) {
    uvec2 bits = uvec2(ivec2(cell)) * uvec2(0x9e3779b1u, 0x85ebca77u);
    uint mixed = (bits.x ^ bits.y ^ bits.x >> 15) * 0xc2b2ae3du;
    return float(mixed >> 8) / 16777216.0;
}

float noise(vec2 p) {
    vec2 cell = floor(p), w = smoothstep(0.0, 1.0, p - cell);
    float top = mix(hash(cell), hash(cell + vec2(1, 0)), w.x);
    return mix(top, mix(hash(cell + vec2(0, 1)), hash(cell + vec2(1, 1)), w.x), w.y);
}

float octaves(vec2 p) {
    float total = 0.0, weight = 0.5;
    for (int i = 0; i < 4; i++) {
        total += weight * noise(p);
        p = mat2(1.6, 1.2, -1.2, 1.6) * p;
        weight *= 0.5;
    }
    return total;
}

void main() {
    vec2 p = uv * vec2(5.3, 3.0);
    vec2 warp = vec2(octaves(p), octaves(p + vec2(3.1, 7.4)));
    float height = octaves(p + 3.0 * warp);
    float vein = exp(-6.0 * abs(sin(9.0 * height + atan(warp.y + 0.1, warp.x + 0.1))));
    vec3 stone = 0.5 + 0.4 * cos(vec3(0.0, 0.7, 1.6) + 5.0 * height + 2.0 * length(warp));
    colour = vec4(pow(mix(stone, vec3(1.0, 0.9, 0.7), vein), vec3(1.0 / 2.2)), 1.0);
}

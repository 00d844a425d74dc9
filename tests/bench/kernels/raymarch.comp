#version 450
// Sphere tracing of a ball and a box on a floor, with diffuse light.
layout(local_size_x = 8, local_size_y = 8) in;

layout(binding = 0) uniform Params { uvec2 size; };
layout(binding = 1) writeonly buffer Image { float image[]; };

float box(vec3 p, vec3 halfSize) {
    vec3 q = abs(p) - halfSize;
    return length(max(q, 0.0)) + min(max(q.x, max(q.y, q.z)), 0.0);
}

float scene(vec3 p) {
    float ball = length(p - vec3(-1.0, 0.0, 4.0)) - 1.0;
    return min(min(ball, box(p - vec3(1.3, -0.3, 4.5), vec3(0.7))), p.y + 1.0);
}

float trace(vec3 direction) {
    float t = 0.0;
    for (int i = 0; i < 96; i++) {
        vec3 p = direction * t;
        float d = scene(p);
        if (d < 0.001) {
            vec2 e = vec2(0.01, 0.0);
            vec3 normal = normalize(vec3(scene(p + e.xyy), scene(p + e.yxy), scene(p + e.yyx)) - d);
            return 0.1 + 0.9 * max(dot(normal, vec3(0.48, 0.64, -0.6)), 0.0);
        }
        t += d;
        if (t > 20.0) break;
    }
    return 0.0;
}

void main() {
    uvec2 pixel = gl_GlobalInvocationID.xy;
    if (any(greaterThanEqual(pixel, size))) return;

    vec2 uv = (vec2(pixel) + 0.5 - 0.5 * vec2(size)) / float(size.y);
    image[pixel.y * size.x + pixel.x] = trace(normalize(vec3(uv.x, -uv.y, 1.0)));
}

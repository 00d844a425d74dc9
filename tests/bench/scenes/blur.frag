layout(binding = 1) uniform sampler2D source;
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 colour;

// Each outer tap falls between two texels, so five taps weigh nine.
const float OFFSETS[5] = {-3.2, -1.4, 0.0, 1.4, 3.2};
const float WEIGHTS[5] = {0.08, 0.3, 0.24, 0.3, 0.08};

void main() {
    vec2 step = object.colour.xy;
    float threshold = object.colour.z;
    vec3 total = vec3(0.0);
    for (int i = 0; i < 5; i++) {
        total += WEIGHTS[i] * max(texture(source, uv + OFFSETS[i] * step).rgb - threshold, 0.0);
    }
    colour = vec4(total, 1.0);
}

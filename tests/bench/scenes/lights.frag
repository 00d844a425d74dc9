struct Light {
    vec3 position;
    vec3 colour;
};

const float PI = 3.14159265;
const int LIGHTS = 16;

layout(input_attachment_index = 0, binding = 1) uniform subpassInput albedos;
layout(input_attachment_index = 1, binding = 2) uniform subpassInput normals;
layout(input_attachment_index = 2, binding = 3) uniform subpassInput depths;
layout(binding = 4) uniform Lights { Light lights[LIGHTS]; };
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 colour;

// Lambert's diffuse term, and a GGX highlight with Schlick's Fresnel and shadowing terms.
vec3 reflected(vec3 albedo, float roughness, vec3 n, vec3 v, vec3 l) {
    vec3 h = normalize(v + l);
    float nl = max(dot(n, l), 0.0), nv = max(dot(n, v), 0.0), nh = max(dot(n, h), 0.0);
    float a2 = roughness * roughness * roughness * roughness, k = 0.5 * roughness * roughness;
    float d = nh * nh * (a2 - 1.0) + 1.0;
    float fresnel = 0.04 + 0.96 * pow(clamp(1.0 - dot(h, v), 0.0, 1.0), 5.0);
    float highlight = a2 * fresnel / (4.0 * PI * d * d * mix(nl, 1.0, k) * mix(nv, 1.0, k));
    return ((1.0 - fresnel) * albedo / PI + highlight) * nl;
}

void main() {
    float depth = subpassLoad(depths).x;
    if (depth == 1.0) {
        colour = vec4(0.01, 0.01, 0.03, 1.0);
        return;
    }
    vec4 world = frame.clip_to_world * vec4(2.0 * uv - 1.0, depth, 1.0);
    vec3 position = world.xyz / world.w;
    vec4 surface = subpassLoad(albedos);
    vec3 n = normalize(2.0 * subpassLoad(normals).xyz - 1.0), v = normalize(frame.eye - position);
    vec3 total = 0.02 * surface.rgb;
    for (int i = 0; i < LIGHTS; i++) {
        vec3 to_light = lights[i].position - position;
        float squared = dot(to_light, to_light);
        if (squared < 100.0) {
            float falloff = 40.0 * (1.0 - squared / 100.0) / (1.0 + squared);
            total += falloff * lights[i].colour * reflected(surface.rgb, surface.a, n, v, normalize(to_light));
        }
    }
    colour = vec4(total / (1.0 + total), 1.0);
}

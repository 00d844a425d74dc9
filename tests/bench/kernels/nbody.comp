#version 450
// The pull of every body on every other.
layout(local_size_x = 64) in;

layout(binding = 0) uniform Params { uint count; float softening; };
layout(binding = 1) readonly buffer Bodies { vec4 bodies[]; }; // w is the mass
layout(binding = 2) writeonly buffer Accelerations { vec4 accelerations[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;

    vec3 position = bodies[i].xyz;
    vec3 acceleration = vec3(0.0);
    for (uint j = 0; j < count; j++) {
        vec4 other = bodies[j];
        vec3 d = other.xyz - position;
        float inverse = inversesqrt(dot(d, d) + softening);
        acceleration += d * (other.w * inverse * inverse * inverse);
    }
    accelerations[i] = vec4(acceleration, 0.0);
}

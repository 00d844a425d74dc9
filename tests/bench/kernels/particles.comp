#version 450
// One Euler step for particles that fall and bounce off the ground.
layout(local_size_x = 64) in;

struct Particle {
    vec4 position; // w is the age
    vec4 velocity;
};

layout(binding = 0) uniform Params { vec3 gravity; float dt; uint count; } params;
layout(std430, binding = 1) buffer Particles { Particle particles[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= params.count) return;

    Particle p = particles[i];
    p.velocity.xyz += params.gravity * params.dt;
    if (p.position.y < 0.0) p.velocity.y = abs(p.velocity.y) * 0.8;
    p.position.xyz += p.velocity.xyz * params.dt;
    p.position.w += params.dt;
    particles[i] = p;
}

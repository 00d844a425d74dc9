#version 450
// How many Collatz steps take each number to 1.
layout(local_size_x = 64) in;

layout(binding = 0) readonly buffer Numbers { uint numbers[]; };
layout(binding = 1) writeonly buffer Steps { uint steps[]; };
layout(push_constant) uniform Params { uint count; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;

    uint n = numbers[i];
    uint taken = 0;
    while (n > 1) {
        if (n % 2 == 0) {
            n /= 2;
        } else {
            n = 3 * n + 1;
        }
        taken++;
    }
    steps[i] = taken;
}

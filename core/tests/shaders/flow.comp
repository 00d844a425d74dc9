#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_null_initializer : require
layout(local_size_x_id = 0, local_size_y = 2) in;
layout(constant_id = 1) const int COUNT = 5;
layout(constant_id = 2) const bool TWICE = true;
struct Pair { ivec2 at; bool seen; float weights[3]; };
layout(binding = 0) buffer Data { uint total; int items[]; } data[2];
layout(push_constant) uniform Push { int mode; uint which; };
shared Pair pairs[COUNT * 2 + 1] = {};
shared uint8_t bytes[70];
const int PRIMES[6] = int[](2, 3, 5, 7, 11, 13);
int history[80] = {};

Pair advance(Pair pair, inout int steps) {
    do {
        if (pair.at.x > 9 && pair.seen) return pair;
        pair.at[steps & 1] += PRIMES[steps % 6];
    } while (++steps < COUNT);
    return Pair(pair.at.yx, !pair.seen, pair.weights);
}

void main() {
    uint id = gl_GlobalInvocationID[which];
    int steps = 0;
    for (int i = 0; i < data[which].items.length(); i++) {
        switch (data[0].items[i]) {
        case 1: steps++;
        default: history[i] = steps;
        case 2: case 3: if (mode == 2) continue; break;
        case 4: return;
        }
        if (steps > 20) break;
        pairs[id] = advance(pairs[gl_LocalInvocationIndex], steps);
    }
    bytes[id] = uint8_t(bitfieldExtract(steps, mode, 3));
    barrier();
    atomicCompSwap(data[1].total, atomicAdd(data[0].total, bytes[mode]), TWICE ? history[mode] : findMSB(steps));
}

//! Function and private variables: arrays, structures and vectors, indexed at run time.

use super::{FRAME, Invocation, check, program};
use crate::case::Cases;
use crate::glsl;

pub fn add(cases: &mut Cases) {
    let source = "uint f(uint x) {
        uint a[9];
        for (uint i = 0; i < 9; i++) a[i] = (x * (i + 3)) % 101;
        for (uint i = 1; i < 9; i++) {
            uint v = a[i], j = i;
            for (; j > 0 && a[j - 1] > v; j--) a[j] = a[j - 1];
            a[j] = v;
        }
        return a[x % 9] + 1000 * a[FIRST % 9];
    }";
    program(cases, "insertion_sort", source, |Invocation { x, group, .. }| {
        let mut a: Vec<_> = (0..9).map(|i| x * (i + 3) % 101).collect();
        a.sort_unstable();
        a[x as usize % 9] + 1000 * a[group[0] as usize % 9]
    });

    let source = "uint f(uint x) {
        uvec3 v = uvec3(x, 2 * x, 7);
        uint a[5] = {1, 2, 3, 4, 5};
        if (x % 4 != 0) v[x % 3] += 9;
        a[x % 4 + 1] = v[(x + 1) % 3];
        return v[x / 3 % 3] + 10000 * a[x / 4 % 5];
    }";
    program(cases, "short_arrays", source, |Invocation { x, .. }| {
        let (at, mut v, mut a) = (x as usize, [x, 2 * x, 7], [1, 2, 3, 4, 5]);
        v[at % 3] += if x % 4 == 0 { 0 } else { 9 };
        a[at % 4 + 1] = v[(at + 1) % 3];
        v[at / 3 % 3] + 10000 * a[at / 4 % 5]
    });

    let source = "uint stack[300];
    uint top = 0;
    void push(uint v) { stack[top++] = v; }
    uint f(uint x) {
        for (uint i = 0; i < x % 300; i++) push(i ^ x);
        uint r = 0;
        while (top > 0) { r += stack[top - 1] * top; top--; }
        return r;
    }";
    program(cases, "private_stack", source, |Invocation { x, .. }| (0..x % 300).map(|i| (i ^ x) * (i + 1)).sum());

    let source = "const uvec2 table[5] = {{2, 3}, {5, 7}, {11, 13}, {17, 19}, {23, 29}};
    uint f(uint x) { return table[x % 5][x % 2] + 100 * table[FIRST % 5].y; }";
    program(cases, "constant_table", source, |Invocation { x, group, .. }| {
        let table = [[2, 3], [5, 7], [11, 13], [17, 19], [23, 29]];
        table[x as usize % 5][x as usize % 2] + 100 * table[group[0] as usize % 5][1]
    });

    let source = "struct Inner { bool set; uvec3 v; };
    struct Outer { uint id; Inner inner[2]; };
    void change(inout Outer o, uint x) { o.inner[x % 2].v[x % 3] = x; o.inner[x % 2].set = true; }
    uint f(uint x) {
        Outer a[3] = {};
        a[x % 3].id = 5;
        change(a[x / 3 % 3], x);
        Outer b[3] = a;
        a[1] = a[0];
        Inner i = b[1].inner[x % 2];
        return b[1].id + 10 * uint(i.set) + 20 * uint(a == b) + 100 * (i.v.x + 2 * i.v.y + 3 * i.v.z);
    }";
    program(cases, "nested_aggregates", source, |Invocation { x, .. }| {
        let (named, changed) = (x % 3, x / 3 % 3);
        5 * u32::from(named == 1)
            + 20 * u32::from(named == 2 && changed == 2)
            + u32::from(changed == 1) * (10 + 100 * x * (x % 3 + 1))
    });

    let source = "uint f(uint x) {
        uvec4 v = uvec4(1, 2, 3, 4);
        v[x % 4] = x;
        v.wx = v.yz;
        mat3 m = mat3(1);
        m[x % 3][x / 3 % 3] += 4;
        return v[x / 4 % 4] + 1000 * uint(m[1].y + 2 * m[x % 3].z);
    }";
    program(cases, "vector_and_matrix_elements", source, |Invocation { x, .. }| {
        let mut v = [1, 2, 3, 4];
        v[x as usize % 4] = x;
        let m = |column, row| u32::from(column == row) + 4 * u32::from((column, row) == (x % 3, x / 3 % 3));
        [v[2], v[1], v[2], v[1]][x as usize / 4 % 4] + 1000 * (m(1, 1) + 2 * m(x % 3, 2))
    });

    let source = "struct Mixed { uint8_t b; double d; int16_t s; float16_t h; uint64_t l; };
    uint f(uint x) {
        Mixed a[5];
        for (uint i = 0; i < 5; i++)
            a[i] = Mixed(uint8_t(x + i), x + 0.5, int16_t(-x), float16_t(i), uint64_t(x) << 32);
        a[x % 5].b++;
        Mixed m = a[x / 5 % 5];
        return uint(m.b) + uint(m.d * 2) + uint(-int(m.s)) + uint(m.h) + uint(m.l >> 31);
    }";
    program(cases, "mixed_widths", source, |Invocation { x, .. }| {
        let i = x / 5 % 5;
        (x + i + u32::from(x % 5 == i)) % 256 + 5 * x + 1 + i
    });

    // More live values than any target has registers.
    let source = "#define EACH(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11)
    #define DECLARE(n) uvec4 v##n = x * n + uvec4(0, 1, 2, 3); uint u##n = FIRST + n, w##n = FIRST * n;
    #define STEP(n) v##n += v##n.yzwx ^ u##n + w##n + i;
    #define SUM(n) + v##n.x + v##n.z * n
    uint f(uint x) { EACH(DECLARE) for (uint i = 0; i < x % 5; i++) { EACH(STEP) } return 0 EACH(SUM); }";
    program(cases, "register_pressure", source, |Invocation { x, group, .. }| {
        let chain = |n: u32| {
            let step = |v: [u32; 4], i| [0, 1, 2, 3].map(|c| v[c] + (v[(c + 1) % 4] ^ (group[0] * (n + 1) + n + i)));
            let v = (0..x % 5).fold([0, 1, 2, 3].map(|c| x * n + c), step);
            v[0] + v[2] * n
        };
        (0..12).map(chain).sum()
    });

    // Vulkan leaves these undefined. Scoria checks them, so they reach no other memory.
    let source = "shared uint pool[8];
    uint f(uint x) {
        uint own[8], wild = x * 0x9e3779b1u + FIRST;
        for (uint i = 0; i < 8; i++) own[i] = i;
        own[wild] = pool[wild >> (x % 32)];
        own[8 + x] = own[FIRST + 0x10000000];
        pool[LOCAL + 8 + FIRST * 4096] = own[wild >> (x % 32)];
        pool[-1 - int(x)] = atomicAdd(pool[wild], 1);
        return x + uint(own[x % 8] + pool[x % 8] == 0x12345678);
    }";
    let wild = move |gpu: &_| check(gpu, &glsl::compile(gpu, &format!("{FRAME}{source}")), |invocation| invocation.x);
    cases.add("indices_out_of_range", wild).scoria_only();
}

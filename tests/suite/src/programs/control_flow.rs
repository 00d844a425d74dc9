//! Branches, loops, switches and calls, where invocations part ways.

use super::{Invocation, UNWRITTEN, program};
use crate::case::Cases;

pub fn add(cases: &mut Cases) {
    branches(cases);
    loops(cases);
    uniformity(cases);
    calls(cases);
}

fn branches(cases: &mut Cases) {
    let arms: String = (0..900).map(|case| format!("case {case}: r = x * {case}u + FIRST; break;\n")).collect();
    let source = format!("uint f(uint x) {{ uint r = 1; switch (x) {{ {arms} }} return r; }}");
    program(cases, "long_switch", &source, |at| if at.x < 900 { at.x * at.x + at.group[0] } else { 1 });

    let source = "uint f(uint x) {
        uint r = 1;
        if (x % 2 == 0) { if (x % 3 == 0) r = x * 5; else if (FIRST > 500) r += 7; }
        else if (x > 900) r = 2;
        else { r = x; if (x % 5 == 0) r ^= 255; }
        return r;
    }";
    program(cases, "nested_if", source, |Invocation { x, group, .. }| match (x % 2, x % 3) {
        (0, 0) => x * 5,
        (0, _) => 1 + 7 * u32::from(group[0] > 500),
        _ if x > 900 => 2,
        _ => x ^ (255 * u32::from(x % 5 == 0)),
    });

    let source = "uint calls = 0;
    bool test(bool answer) { calls = calls * 3 + 1 + uint(answer); return answer; }
    uint f(uint x) { bool r = test(x % 2 == 0) && test(x % 3 == 0) || test(x % 5 == 0); return calls * 2 + uint(r); }";
    program(cases, "short_circuit", source, |Invocation { x, .. }| {
        let mut calls = 0;
        let mut test = |divisor| {
            calls = calls * 3 + 1 + u32::from(x % divisor == 0);
            x % divisor == 0
        };
        let r = test(2) && test(3) || test(5);
        calls * 2 + u32::from(r)
    });

    let source = "uint pick(uint selector) {
        uint r = 0;
        switch (int(selector % 10) - 2) {
            case -2: r += 1;
            case 0: case 1: r += 2; break;
            case 3: r += 4; if (selector > 500) break;
            default: r += 8;
            case 5: r += 16; break;
            case 6: return 99;
        }
        return r;
    }
    uint f(uint x) { return pick(x) + 100 * pick(FIRST); }";
    program(cases, "switch_fall_through", source, |Invocation { x, group, .. }| {
        let pick = |x: u32| [3, 24, 2, 2, 24, if x > 500 { 4 } else { 28 }, 24, 16, 99, 24][x as usize % 10];
        pick(x) + 100 * pick(group[0])
    });

    let source = "uint f(uint x) {
        uint r = 0;
        for (uint i = 0; i < 9; i++) {
            switch ((x >> i) % 4) { case 0: continue; case 1: r += i; break; case 2: if (i > 5) return r + 1000; }
            r += 10;
        }
        return r;
    }";
    program(cases, "switch_in_loop", source, |Invocation { x, .. }| {
        let mut r = 0;
        for i in 0..9 {
            match (x >> i) % 4 {
                0 => {}
                1 => r += i + 10,
                2 if i > 5 => return r + 1000,
                _ => r += 10,
            }
        }
        r
    });

    let source = "uint f(uint x) {
        bool odd = x % 2 == 1, flip = false;
        for (uint i = 0; i < x % 7; i++) flip = flip != odd;
        bvec3 v = bvec3(flip, x > 500, !odd);
        return uint(any(v)) + 2 * uint(all(not(v))) + 4 * uint(v[x % 3]) + mix(uvec3(0), uvec3(8, 16, 32), v).y;
    }";
    program(cases, "booleans", source, |Invocation { x, .. }| {
        let v = [x % 2 == 1 && x % 7 % 2 == 1, x > 500, x % 2 == 0];
        (if v.contains(&true) { 1 } else { 2 }) + 4 * u32::from(v[x as usize % 3]) + 16 * u32::from(v[1])
    });
}

fn loops(cases: &mut Cases) {
    // Each invocation walks a row of its own, whose length is seldom a multiple of four.
    let source = "uint f(uint x) {
        uint sum = 0, length = min(FIRST % 23, SIZE), start = GLOBAL - LOCAL + LOCAL % (SIZE - length + 1);
        for (uint k = 0; k < length; k++) sum = sum * 3 % 1009 + inputs[start + k];
        for (int k = -2; k < int(length) - 2; k++) sum += inputs[start + 2 + k];
        return sum;
    }";
    program(cases, "row_of_each_invocation", source, |Invocation { local, group, .. }| {
        let length = (group[0] as usize % 23).min(group.len());
        let row = &group[local % (group.len() - length + 1)..][..length];
        row.iter().fold(0, |sum, x| sum * 3 % 1009 + x) + row.iter().sum::<u32>()
    });

    let source = "uint f(uint x) {
        uint a = x * 0x9e3779b9u, b = FIRST * 0x85ebca6bu + 77;
        int sum = int(x);
        for (int k = 0; k < 32; k += 8) sum += bitfieldExtract(int(a), k, 8) * bitfieldExtract(int(b), k, 8);
        for (int k = 0; k < 32; k += 8) sum += int(a >> k & 255) * (int(b << 24 - k) >> 24);
        for (int k = 0; k < 32; k += 8) sum += int((a >> k + 4 & 15) * (b >> k & 255));
        for (int k = 0; k < 24; k += 8) sum += int((a >> k & 255) * (a >> k & 127));
        return uint(sum);
    }";
    program(cases, "products_of_bytes", source, |Invocation { x, group, .. }| {
        let [a, b] =
            [x.wrapping_mul(0x9e37_79b9), group[0].wrapping_mul(0x85eb_ca6b).wrapping_add(77)].map(u32::to_le_bytes);
        let (signed, unsigned) = (|byte: u8| i32::from(byte as i8), i32::from);
        let products = (0..4).map(|k| {
            let square = if k < 3 { unsigned(a[k]) * unsigned(a[k] & 127) } else { 0 };
            (signed(a[k]) + unsigned(a[k])) * signed(b[k]) + unsigned(a[k] >> 4) * unsigned(b[k]) + square
        });
        x.wrapping_add_signed(products.sum())
    });

    let source = "uint f(uint x) {
        uint r = 0;
        for (uint i = 0; i < x % 9; i++) {
            if ((x + i) % 4 == 0) continue;
            for (uint j = 0; ; j++) {
                if (j > i + x % 3) break;
                if ((j ^ x) % 3 == 0) continue;
                r += i * j + 1;
                if (r > 150) return r + 1000;
            }
            if (r % 11 == 10) break;
        }
        return r;
    }";
    program(cases, "nested_break_continue_return", source, |Invocation { x, .. }| {
        let mut r = 0;
        for i in (0..x % 9).filter(|i| (x + i) % 4 != 0) {
            for j in (0..=i + x % 3).filter(|j| (j ^ x) % 3 != 0) {
                r += i * j + 1;
                if r > 150 {
                    return r + 1000;
                }
            }
            if r % 11 == 10 {
                break;
            }
        }
        r
    });

    let source = "uint f(uint x) {
        uint n = 0;
        do { x /= 3; if (x % 2 == 0) continue; n += 16; } while (++n, x > 0);
        return n;
    }";
    program(cases, "do_while", source, |Invocation { x, .. }| {
        std::iter::successors(Some(x / 3), |&x| (x > 0).then_some(x / 3)).map(|x| 1 + 16 * (x % 2)).sum()
    });

    let source = "uint f(uint x) {
        uint a = x, b = 1, c = 2;
        for (uint i = 0; i < x % 8; i++) { uint t = a; a = b; b = c; c = t; }
        return a + 1000 * b + 1000000 * c;
    }";
    program(cases, "rotating_variables", source, |Invocation { x, .. }| {
        let mut v = [x, 1, 2];
        v.rotate_left(x as usize % 8 % 3);
        v[0] + 1000 * v[1] + 1_000_000 * v[2]
    });

    let source = "uint f(uint x) {
        uint r = 0;
        [[unroll]] for (int i = 7; i >= -2; i -= 3) r += x * uint(i + 2);
        [[dont_unroll]] for (uint i = 0; i < 4; i++) r += i;
        for (uint i = 0xfffffffeu; i != 2; i++) r += 1;
        for (uint i = 5; i < 5; i++) r = 0;
        return r;
    }";
    program(cases, "constant_trip_counts", source, |Invocation { x, .. }| 18 * x + 10);

    // A driver that caps its loops at 16 bits of iterations gets this wrong.
    let source = "uint f(uint x) {
        uint r = x;
        if (LOCAL == 1) for (uint i = 0; i < 70000 + x; i++) r ^= (r * 2 + i) & 0xffffff;
        return r;
    }";
    program(cases, "long_loop", source, |Invocation { x, local, .. }| {
        (0..if local == 1 { 70_000 + x } else { 0 }).fold(x, |r, i| r ^ ((r * 2 + i) & 0xff_ffff))
    });
}

/// Values that look uniform and are not, and uniform work that no invocation reaches.
fn uniformity(cases: &mut Cases) {
    let source = "uint f(uint x) {
        uint i = 0, last = 0;
        while (true) { last = inputs[gl_WorkGroupID.x * SIZE + i % SIZE]; if (i >= x % 6) break; i++; }
        return 1000 * i + last;
    }";
    program(cases, "counter_after_divergent_exit", source, |Invocation { x, group, .. }| {
        1000 * (x % 6) + group[x as usize % 6 % group.len()]
    });

    let source = "uint f(uint x) {
        uint index = LOCAL;
        if (x % 2 == 0) index = 2; else if (x % 3 == 0) index = SIZE - 1 - LOCAL;
        return inputs[gl_WorkGroupID.x * SIZE + index];
    }";
    program(cases, "addresses_merged_by_branch", source, |Invocation { x, local, group }| match (x % 2, x % 3) {
        (0, _) => group[2],
        (_, 0) => group[group.len() - 1 - local],
        _ => x,
    });

    let source = "uint f(uint x) {
        if (x > 5000) { results[0] = 1; inputs[1] = 2; while (FIRST < 5000) atomicAdd(results[2], 1); }
        return x + FIRST;
    }";
    program(cases, "uniform_work_that_nobody_reaches", source, |Invocation { x, group, .. }| x + group[0]);

    let source =
        "uint f(uint x) { uint d = x % 4, u = FIRST % 2; return (d != 0 ? 1000 / d : 7) + (u != 0 ? x % u : 5); }";
    program(cases, "guarded_division", source, |Invocation { x, group, .. }| {
        1000u32.checked_div(x % 4).unwrap_or(7) + x.checked_rem(group[0] % 2).unwrap_or(5)
    });

    let source = "uint f(uint x) {
        uint r = 0;
        for (uint i = 0; i < 3; i++) { r ^= results[GLOBAL]; if (x % 2 == 0) results[GLOBAL] = x + i; }
        return r;
    }";
    program(cases, "load_after_store_in_loop", source, |Invocation { x, .. }| {
        UNWRITTEN ^ if x % 2 == 0 { x ^ (x + 1) } else { 0 }
    });
}

fn calls(cases: &mut Cases) {
    let source = "struct Pair { uint low; uvec2 high; };
    Pair split(uint x, inout uint calls, out bool large) {
        calls++;
        large = x > 300;
        if (!large) return Pair(x, uvec2(0));
        return Pair(x % 10, uvec2(x / 10, 1));
    }
    uint f(uint x) {
        uint calls = 0;
        bool large;
        Pair p = split(x, calls, large);
        if (large) p = split(p.high.x * 5, calls, large);
        return p.low + 1000 * p.high.x + 100000 * calls + 1000000 * uint(large);
    }";
    program(cases, "out_parameters", source, |Invocation { x, .. }| match x / 10 * 5 {
        _ if x <= 300 => x + 100_000,
        y if y <= 300 => y + 200_000,
        y => y % 10 + 1000 * (y / 10) + 1_200_000,
    });

    // Inlined in full, this is 256 copies of the leaf.
    let source = "uint f0(uint x) { if (x % 2 == 0) return x / 2 + 7; return (x * 3 + 1) % 1009; }
    #define LEVEL(g, h) uint g(uint x) { x = h(h(x)); if (x % 8 == 0) return x + 1; return h(h(x)); }
    LEVEL(f1, f0) LEVEL(f2, f1) LEVEL(f3, f2) LEVEL(f4, f3)
    uint f(uint x) { return f4(x) + x; }";
    fn level(depth: u32, x: u32) -> u32 {
        if depth == 0 {
            return if x.is_multiple_of(2) { x / 2 + 7 } else { (x * 3 + 1) % 1009 };
        }
        let twice = |x| level(depth - 1, level(depth - 1, x));
        let x = twice(x);
        if x % 8 == 0 { x + 1 } else { twice(x) }
    }
    cases.add("call_tree", move |gpu| {
        let spirv = crate::glsl::compile(gpu, &format!("{}{source}", super::FRAME));
        super::check(gpu, &spirv, |Invocation { x, .. }| level(4, x) + x);
    });
}

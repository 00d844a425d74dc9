//! Shared memory and barriers.

use super::{Invocation, program};
use crate::case::Cases;

pub fn add(cases: &mut Cases) {
    let source = "shared uint s[SIZE];
    uint f(uint x) { s[LOCAL] = x; barrier(); return s[SIZE - 1 - LOCAL] + 1000 * s[x % SIZE]; }";
    program(cases, "exchange", source, |Invocation { x, local, group }| {
        group[group.len() - 1 - local] + 1000 * group[x as usize % group.len()]
    });

    let source = "shared uint s[SIZE];
    uint f(uint x) {
        s[LOCAL] = x;
        for (uint stride = 64; stride > 0; stride >>= 1) {
            barrier();
            if (LOCAL < stride && LOCAL + stride < SIZE) s[LOCAL] += s[LOCAL + stride];
        }
        barrier();
        return s[0] - x;
    }";
    program(cases, "tree_reduction", source, |Invocation { x, group, .. }| group.iter().sum::<u32>() - x);

    let source = "shared uint s[2][SIZE];
    uint f(uint x) {
        uint side = 0;
        s[0][LOCAL] = x;
        barrier();
        for (uint offset = 1; offset < SIZE; offset *= 2, side ^= 1) {
            s[side ^ 1][LOCAL] = s[side][LOCAL] + (LOCAL >= offset ? s[side][LOCAL - offset] : 0);
            barrier();
        }
        return s[side][LOCAL];
    }";
    program(cases, "prefix_sum", source, |Invocation { local, group, .. }| group[..=local].iter().sum());

    let source = "shared uint s[SIZE];
    uint next(uint v) { s[LOCAL] = v; barrier(); v = s[(LOCAL + 1) % SIZE]; barrier(); return v; }
    uint ahead(uint v, uint places) {
        if (places == 0) return v;
        for (uint i = 0; i < places; i++) v = next(v);
        return v;
    }
    uint f(uint x) { return next(x) + 1000 * ahead(x, FIRST % 4) + 1000000 * ahead(x, 2); }";
    program(cases, "in_called_functions", source, |at| {
        at.ahead(1) + 1000 * at.ahead(at.group[0] as usize % 4) + 1_000_000 * at.ahead(2)
    });

    let source = "shared uint s[SIZE];
    uint f(uint x) {
        s[LOCAL] = x;
        if (FIRST % 4 == 0) return 1;
        if (FIRST % 2 == 0) { barrier(); return s[(LOCAL + 1) % SIZE]; }
        switch (FIRST % 4) { case 1: barrier(); x = s[(LOCAL + 2) % SIZE]; break; default: x++; }
        barrier();
        return x;
    }";
    program(cases, "in_uniform_branches", source, |at| {
        [1, at.ahead(2), at.ahead(1), at.x + 1][at.group[0] as usize % 4]
    });

    let source = "shared uint s[SIZE];
    uint f(uint x) {
        uint r = 0;
        for (uint i = 0; ; i++) {
            if (i == FIRST % 3) continue;
            for (uint j = 0; j < i; j++) {
                s[LOCAL] = x + j;
                barrier();
                for (uint k = 0; k < x % 3; k++) r += s[(LOCAL + i) % SIZE];
                barrier();
            }
            if (i > FIRST % 5) break;
        }
        return r;
    }";
    program(cases, "in_nested_loops", source, |at| {
        let (skipped, limit) = (at.group[0] % 3, at.group[0] % 5);
        let last = limit + 1 + u32::from(limit + 1 == skipped);
        let round = |i: u32| (0..i).map(|j| at.x % 3 * (at.ahead(i as usize) + j)).sum::<u32>();
        (0..=last).filter(|&i| i != skipped).map(round).sum()
    });

    // The loop's condition is the same for the whole group, but no compiler can prove it.
    let source = "shared uint busy;
    uint f(uint x) {
        uint rounds = 0;
        bool again;
        do {
            if (LOCAL == 0) busy = 0;
            barrier();
            x /= 2;
            if (x > 0) atomicOr(busy, 1);
            barrier();
            again = busy + x > x;
            rounds++;
            barrier();
        } while (again);
        return rounds;
    }";
    program(cases, "until_all_agree", source, |at| at.group.iter().fold(1, |all, x| all | x).ilog2() + 1);

    let source = "shared uint s[SIZE];
    uint f(uint x) {
        uint own[4];
        for (uint i = 0; i < 4; i++) own[i] = x * i;
        bool odd = x % 2 == 1;
        uint64_t wide = uint64_t(x) << 33;
        uint before = results[GLOBAL];
        s[LOCAL] = x;
        uint mine = s[LOCAL];
        results[GLOBAL] = 0;
        barrier();
        s[(LOCAL + 1) % SIZE] = x + 1;
        barrier();
        return own[s[LOCAL] % 4] + uint(odd) + uint(wide >> 32) + mine + (before >> 24);
    }";
    program(cases, "values_live_across", source, |at| {
        at.x * ((at.ahead(at.group.len() - 1) + 1) % 4) + at.x % 2 + 3 * at.x + 0xde
    });

    let source = "struct Cell { uint8_t b; vec3 v; float16_t h; double d; bool flag; };
    shared Cell cells[SIZE];
    shared uint16_t shorts[SIZE];
    uint f(uint x) {
        cells[LOCAL] = Cell(uint8_t(x), vec3(0, 1, x), float16_t(x), x, x > 500);
        shorts[LOCAL] = uint16_t(x);
        barrier();
        Cell c = cells[(LOCAL + 1) % SIZE];
        uint sum = uint(c.b) + uint(c.v.z) + uint(c.h) + uint(c.d) + uint(c.flag);
        return sum + 10000 * uint(shorts[(LOCAL + 2) % SIZE]);
    }";
    program(cases, "mixed_widths", source, |at| {
        at.ahead(1) % 256 + 3 * at.ahead(1) + u32::from(at.ahead(1) > 500) + 10_000 * at.ahead(2)
    });

    // 16 KiB is the least that a device may offer.
    let source = "shared uint s[4096];
    uint f(uint x) {
        for (uint i = LOCAL; i < 4096; i += SIZE) s[i] = i + FIRST;
        barrier();
        return s[4095 - x] + s[x * 4];
    }";
    program(cases, "large_array", source, |Invocation { x, group, .. }| 4095 + 3 * x + 2 * group[0]);

    let source = "shared uint total = {};
    shared uint marks[8] = {};
    uint f(uint x) { atomicAdd(total, x); atomicOr(marks[x % 8], 1); barrier(); return 2 * total + marks[LOCAL % 8]; }";
    program(cases, "zero_initialised", source, |Invocation { local, group, .. }| {
        2 * group.iter().sum::<u32>() + u32::from(group.iter().any(|&x| x as usize % 8 == local % 8))
    });

    let source = "uint f(uint x) {
        results[GLOBAL] = x;
        controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
        x = results[GLOBAL - LOCAL + (LOCAL + 1) % SIZE];
        groupMemoryBarrier();
        barrier();
        return x;
    }";
    program(cases, "through_a_buffer", source, |at| at.ahead(1));
}

//! Atomic operations. The values that they return must fit some order of the operations, one after another.

use std::collections::HashMap;

use scoria_harness::{Gpu, vk};

use crate::case::{Cases, add_functions, assert_same, require};
use crate::glsl;
use crate::scalar::Scalar::{Float, Signed, Unsigned};
use crate::scalar::{F32, I32, Scalar, U32};

const GROUP: usize = 45;
const GROUPS: usize = 60;
/// One cell for all, five that the data chooses among, and one for each place in the group.
const CELLS: usize = 6 + GROUP;
const INITIAL: i128 = 2;

/// A name, the call on `CELL` with operand `v`, and the cell's new value from its old one and `v`.
type Atomic = (&'static str, &'static str, fn(i128, i128) -> i128);

const ATOMICS: [Atomic; 8] = [
    ("add", "atomicAdd(CELL, v)", |old, v| old + v),
    ("exchange", "atomicExchange(CELL, v)", |_, v| v),
    ("min", "atomicMin(CELL, v)", i128::min),
    ("max", "atomicMax(CELL, v)", i128::max),
    ("and", "atomicAnd(CELL, v)", |old, v| old & v),
    ("or", "atomicOr(CELL, v)", |old, v| old | v),
    ("xor", "atomicXor(CELL, v)", |old, v| old ^ v),
    ("compare_swap", "atomicCompSwap(CELL, v & 3, v >> 2 & 3)", |old, v| if old == v & 3 { v >> 2 & 3 } else { old }),
];

pub fn add(cases: &mut Cases) {
    for (space, shared) in [("buffer", false), ("shared", true)] {
        for scalar in [U32, I32, Unsigned(64), Signed(64), F32] {
            for atomic in ATOMICS.into_iter().take(if scalar == F32 { 2 } else { ATOMICS.len() }) {
                cases.add(format!("{}::{space}::{scalar}", atomic.0), move |gpu| check(gpu, atomic, scalar, shared));
            }
        }
    }
    add_functions!(cases => compare_swap_loop, last_group_sees_all, unread_tallies, tally_read_by_another_name);
    add_functions!(cases => lock_between_groups, wide_loads_are_whole);
}

fn check(gpu: &Gpu, (_, call, apply): Atomic, scalar: Scalar, shared: bool) {
    let (v12, floats) = (&gpu.features.v12, &gpu.features.atomic_float);
    let feature = match (scalar, shared) {
        (Float(_), true) => floats.shader_shared_float32_atomic_add,
        (Float(_), false) => floats.shader_buffer_float32_atomic_add,
        (Signed(64) | Unsigned(64), true) => v12.shader_shared_int64_atomics,
        _ => vk::TRUE,
    };
    require(feature == vk::TRUE, "atomics on this type");
    let (t, memory) = (scalar.glsl(), if shared { "own" } else { "cells" });
    let at = |index: &str| call.replace("CELL", &format!("{memory}[{index}]"));
    let (common, chosen, placed) = (at("0"), at("1 + choices[i] % 5"), at("6 + local"));
    let source = format!(
        "layout(local_size_x = {GROUP}) in;
        layout(binding = 0) buffer Cells {{ {t} cells[]; }};
        layout(binding = 1) buffer Operands {{ {t} operands[]; }};
        layout(binding = 2) buffer Choices {{ uint choices[]; }};
        layout(binding = 3) buffer Olds {{ {t} olds[][3]; }};
        shared {t} own[{CELLS}];
        void main() {{
            uint i = gl_GlobalInvocationID.x, local = gl_LocalInvocationID.x;
            for (uint c = local; c < {CELLS}; c += {GROUP}) own[c] = {INITIAL};
            barrier();
            {t} v = operands[i];
            if (choices[i] < 200) {{ olds[i][0] = {common}; olds[i][1] = {chosen}; olds[i][2] = {placed}; }}
            barrier();
            for (uint c = local; {shared} && c < {CELLS}; c += {GROUP})
                cells[gl_WorkGroupID.x * {CELLS} + c] = own[c];
        }}"
    );

    // Floats hold small whole numbers, so that their sums are exact in any order.
    let width = scalar.bits() as usize / 8;
    let encode = |value: i128| if scalar == F32 { F32.nearest(value as f64) } else { scalar.wrap(value) };
    let decode = |bits: u64| if scalar == F32 { F32.float(bits) as i128 } else { scalar.integer(bits) };
    let upload = |values: &[i128]| {
        gpu.upload(&values.iter().flat_map(|&v| encode(v).to_le_bytes().into_iter().take(width)).collect::<Vec<_>>())
    };
    let read = |bytes: Vec<u8>| -> Vec<_> {
        bytes
            .chunks(width)
            .map(|value| decode(value.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))))
            .collect()
    };
    let operand = |_| if scalar == F32 { fastrand::i128(-99..99) } else { decode(scalar.random::<1>()[0]) };
    let operands: Vec<_> = (0..GROUP * GROUPS).map(operand).collect();
    let choices: Vec<_> = operands.iter().map(|_| fastrand::u32(..256)).collect();
    let (cells, olds) = (upload(&[INITIAL; CELLS * GROUPS]), gpu.zeroed(3 * width * operands.len()));
    let (operand_buffer, choice_buffer) = (upload(&operands), gpu.upload(&choices));
    let bindings = [cells.storage(), operand_buffer.storage(), choice_buffer.storage(), olds.storage()];
    gpu.compute(&glsl::compile(gpu, &source), &bindings, &[], [GROUPS as u32, 1, 1]);

    let mut steps = vec![Vec::new(); CELLS * GROUPS];
    for (i, olds) in read(olds.read()).chunks(3).enumerate().filter(|&(i, _)| choices[i] < 200) {
        for (cell, &old) in [0, 1 + choices[i] as usize % 5, 6 + i % GROUP].into_iter().zip(olds) {
            let first = if shared { i / GROUP * CELLS } else { 0 };
            steps[first + cell].push((old, decode(encode(apply(old, operands[i])))));
        }
    }
    for (cell, (steps, last)) in steps.iter().zip(read(cells.read())).enumerate() {
        assert!(
            forms_chain(steps, last),
            "cell {cell} ends at {last}, after the steps {:?}",
            &steps[..steps.len().min(50)]
        );
    }
}

/// Whether the steps, each from an old value to a new, can be walked in one path from [`INITIAL`] to `last`.
fn forms_chain(steps: &[(i128, i128)], last: i128) -> bool {
    let (mut arrivals, mut departures) = (vec![INITIAL], vec![last]);
    let mut unwalked: HashMap<_, Vec<_>> = HashMap::new();
    for &(old, new) in steps {
        departures.push(old);
        arrivals.push(new);
        unwalked.entry(old).or_default().push(new);
    }
    let mut reached = vec![INITIAL];
    while let Some(value) = reached.pop() {
        reached.extend(unwalked.remove(&value).unwrap_or_default());
    }
    arrivals.sort_unstable();
    departures.sort_unstable();
    arrivals == departures && unwalked.is_empty()
}

fn compare_swap_loop(gpu: &Gpu) {
    let source = "layout(local_size_x = 50) in;
        layout(binding = 0) coherent buffer Sum { uint sum; };
        void main() {
            uint seen = sum, expected;
            do {
                expected = seen;
                seen = atomicCompSwap(sum, expected, floatBitsToUint(uintBitsToFloat(expected) + 2.0));
            } while (seen != expected);
        }";
    let sum = gpu.upload(&[1f32]);
    gpu.compute(&glsl::compile(gpu, source), &[sum.storage()], &[], [200, 1, 1]);
    assert_eq!(sum.read::<f32>(), [20_001.0]);
}

/// A reduction in one pass, under the Vulkan memory model: the group that finishes last adds up the others' parts.
fn last_group_sees_all(gpu: &Gpu) {
    let source = "#pragma use_vulkan_memory_model
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer State { uint finished; uint total; nonprivate uint parts[]; };
        void main() {
            parts[gl_WorkGroupID.x] = gl_WorkGroupID.x + 1;
            const int semantics = gl_SemanticsAcquireRelease | gl_SemanticsMakeAvailable | gl_SemanticsMakeVisible;
            uint earlier = atomicAdd(finished, 1, gl_ScopeDevice, gl_StorageSemanticsBuffer, semantics);
            if (earlier + 1 < gl_NumWorkGroups.x) return;
            uint sum = atomicLoad(finished, gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquire);
            for (uint i = 0; i < gl_NumWorkGroups.x; i++) sum += parts[i];
            atomicStore(total, sum, gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsRelease);
        }";
    let state = gpu.zeroed(4 * 5002);
    gpu.compute(&glsl::compile(gpu, source), &[state.storage()], &[], [5000, 1, 1]);
    assert_eq!(state.read::<u32>()[..2], [5000, 5000 + 5000 * 5001 / 2]);
}

/// Nothing looks at these atomics' results, in buffers of every size and for dispatches of every size.
fn unread_tallies(gpu: &Gpu) {
    let source = "layout(local_size_x = 64) in;
        layout(binding = 0) readonly buffer Samples { uint samples[]; };
        layout(binding = 1) buffer Counts { uint counts[]; };
        layout(binding = 2) buffer Least { int least[]; };
        layout(binding = 3) buffer Largest { uint largest; };
        void main() {
            uint x = samples[gl_GlobalInvocationID.x], bin = x % counts.length();
            if (x % 3 != 0) atomicAdd(counts[bin], x >> 20);
            atomicMin(least[bin], int(x));
            atomicMax(largest, x);
        }";
    let spirv = glsl::compile(gpu, source);
    for (bins, groups) in [(1, 1), (7, 3), (256, 700), (65_536, 20_000), (65_537, 700), (5000, 2)] {
        let samples: Vec<_> = (0..64 * groups).map(|_| fastrand::u32(..)).collect();
        let (mut counts, mut least) = (vec![9u32; bins], vec![-5i32; bins]);
        let buffers = [gpu.upload(&samples), gpu.upload(&counts), gpu.upload(&least), gpu.upload(&[0u32])];
        gpu.compute(&spirv, &buffers.each_ref().map(|buffer| buffer.storage()), &[], [groups, 1, 1]);
        for &x in &samples {
            let bin = x as usize % bins;
            counts[bin] += if x % 3 == 0 { 0 } else { x >> 20 };
            least[bin] = least[bin].min(x as i32);
        }
        assert_same(&buffers[1].read::<u32>(), &counts, format_args!("counts of {bins} bins"));
        assert_same(&buffers[2].read::<i32>(), &least, format_args!("minima of {bins} bins"));
        assert_eq!(buffers[3].read::<u32>().first(), samples.iter().max());
    }
}

/// An invocation sees its own atomic through a second binding of the same buffer.
fn tally_read_by_another_name(gpu: &Gpu) {
    let source = "layout(local_size_x = 64) in;
        layout(binding = 0) buffer Counts { uint counts[]; };
        layout(binding = 1) buffer Same { uint same[]; };
        layout(binding = 2) buffer Seen { uint seen[]; };
        void main() {
            atomicAdd(counts[gl_GlobalInvocationID.x], 5);
            memoryBarrierBuffer();
            seen[gl_GlobalInvocationID.x] = same[gl_GlobalInvocationID.x];
        }";
    let (counts, seen) = (gpu.upload(&[2u32; 128]), gpu.zeroed(4 * 128));
    gpu.compute(&glsl::compile(gpu, source), &[counts.storage(), counts.storage(), seen.storage()], &[], [2, 1, 1]);
    assert_eq!(seen.read::<u32>(), [7; 128]);
}

/// Groups of one that took the lock in the same vector would wait for each other for ever.
fn lock_between_groups(gpu: &Gpu) {
    let source = "layout(local_size_x = 1) in;
        layout(binding = 0) coherent buffer State { uint lock; uint sum; };
        void main() {
            while (atomicCompSwap(lock, 0, 1) != 0) {}
            memoryBarrierBuffer();
            sum += gl_WorkGroupID.x;
            memoryBarrierBuffer();
            atomicExchange(lock, 0);
        }";
    let state = gpu.zeroed(8);
    gpu.compute(&glsl::compile(gpu, source), &[state.storage()], &[], [100, 1, 1]);
    assert_eq!(state.read::<u32>(), [0, 4950]);
}

/// Groups keep storing values whose halves are equal, and loading each other's.
fn wide_loads_are_whole(gpu: &Gpu) {
    let source = "#pragma use_vulkan_memory_model
        layout(local_size_x = 32) in;
        layout(binding = 0) buffer State { uint torn; uint64_t cells[]; };
        void main() {
            uint cell = gl_LocalInvocationID.x * 5 % 7;
            for (uint round = 0; round < 200; round++) {
                uint64_t value = uint64_t(gl_GlobalInvocationID.x * 200 + round) * 0x100000001ul;
                atomicStore(cells[cell], value, gl_ScopeDevice, 0, 0);
                uint64_t seen = atomicLoad(cells[6 - cell], gl_ScopeDevice, 0, 0);
                if (uint(seen) != uint(seen >> 32)) atomicAdd(torn, 1, gl_ScopeDevice, 0, 0);
            }
        }";
    let state = gpu.zeroed(64);
    gpu.compute(&glsl::compile(gpu, source), &[state.storage()], &[], [200, 1, 1]);
    assert_eq!(state.read::<u32>()[0], 0);
}

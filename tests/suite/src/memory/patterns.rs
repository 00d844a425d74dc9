//! Loads and stores in each pattern that a compiler may treat specially, at and past the ends of a range.
//!
//! Out of range, a store must be dropped and a load must not see what lies outside. That is more than
//! `robustBufferAccess` asks, and is what Scoria promises.

use scoria_harness::Gpu;

use crate::case::{Cases, assert_same};
use crate::glsl;

const GROUP: usize = 24;
const COUNT: u32 = 67;
/// Fills the memory around the range. Data bytes are all below it.
const GUARD: u8 = 0xee;

/// An index for invocation `i`, in GLSL and in Rust.
type Pattern = (&'static str, &'static str, fn(u32) -> u32);

const PATTERNS: [Pattern; 11] = [
    ("uniform", "0", |_| 0),
    ("unit", "i", |i| i),
    ("stride_2", "2 * i", |i| 2 * i),
    ("stride_3", "3 * i + 1", |i| 3 * i + 1),
    ("stride_8", "i << 3", |i| i << 3),
    ("reversed", "99 - i", |i| 99 - i),
    ("repeated", "i / 4", |i| i / 4),
    ("rows", "i / 8 * 11 + i % 8", |i| i / 8 * 11 + i % 8),
    ("pairs", "i / 2 * 5 + i % 2", |i| i / 2 * 5 + i % 2),
    ("turned", "i / 8 * 8 + i % 4 * 2 + i / 4 % 2", |i| i / 8 * 8 + i % 4 * 2 + i / 4 % 2),
    ("scattered", "i * i * 7 % 211", |i| i * i * 7 % 211),
];

/// A type with its size in bytes.
const ELEMENTS: [(&str, usize); 7] =
    [("uint8_t", 1), ("uint16_t", 2), ("uint", 4), ("uvec2", 8), ("uint64_t", 8), ("uvec3", 12), ("uvec4", 16)];

pub fn add(cases: &mut Cases) {
    for pattern in PATTERNS {
        for element in ELEMENTS {
            cases.add(format!("{}::{}", pattern.0, element.0), move |gpu| check(gpu, pattern, element)).robust();
        }
    }
    cases.add("wild_indices", wild_indices).robust();
    cases.add("wild_indices_without_robust_access", wild_indices).scoria_only();
}

fn check(gpu: &Gpu, (_, code, index_of): Pattern, (element, size): (&str, usize)) {
    let layout = if size == 12 { "scalar" } else { "std430" };
    if layout == "scalar" {
        glsl::require_scalar_layout(gpu);
    }
    let source = format!(
        "layout(local_size_x = {GROUP}) in;
        layout({layout}, binding = 0) buffer Source {{ {element} source[]; }};
        layout({layout}, binding = 1) buffer Target {{ {element} target[]; }};
        layout({layout}, binding = 2) buffer Loaded {{ {element} loaded[]; }};
        layout({layout}, binding = 3) buffer Values {{ {element} values[]; }};
        layout(push_constant) uniform Params {{ uint count; uint shift; uint skip; }};
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            if (i >= count || i % 4 == skip) return;
            loaded[i] = source[shift + ({code})];
            target[shift + ({code})] = values[i];
        }}"
    );
    let spirv = glsl::compile(gpu, &source);
    let bytes = |count: usize| -> Vec<u8> { (0..count).map(|_| fastrand::u8(1..GUARD)).collect() };
    let (least, greatest) = (0..COUNT).map(index_of).fold((u32::MAX, 0), |(low, high), i| (low.min(i), high.max(i)));

    // A range inside a buffer, and one that ends with a whole number of pages.
    for (guard, length) in [(256, 1004), (0, 4096)] {
        let guarded = |data: &[u8]| [&vec![GUARD; guard], data, &vec![GUARD; guard]].concat();
        let (data, stored) = (bytes(length * size), bytes((greatest as usize + 1) * size));
        let stored_at = |i: u32| &stored[index_of(i) as usize * size..][..size];
        let values = gpu.upload(&(0..COUNT).flat_map(stored_at).copied().collect::<Vec<_>>());
        let [source, target] = [(); 2].map(|()| gpu.upload(&guarded(&data)));
        let loaded = gpu.zeroed(values.size());
        let [from, to] = [&source, &target].map(|buffer| buffer.storage().range(guard as u64, data.len() as u64));
        let set = gpu.descriptor_set(&[from, to, loaded.storage(), values.storage()]);
        let pipeline = gpu.pipeline(&spirv, &[&set]);

        let flush = length as u32 - 1 - greatest;
        let shifts = [0, 1, flush - 1, flush, flush + 1, flush + 13, length as u32, (least + 3).wrapping_neg()];
        for (shift, skip) in shifts.into_iter().flat_map(|shift| [(shift, 4), (shift, 1)]) {
            target.write(&guarded(&data));
            gpu.run(|commands| {
                commands.bind(&pipeline, &[&set]).push(0, &[COUNT, shift, skip]);
                commands.dispatch([COUNT.div_ceil(GROUP as u32), 1, 1]);
            });
            let context = format!("{length} elements, shift {}, skip {skip}", shift as i32);
            let (loaded, mut expected) = (loaded.read::<u8>(), data.clone());
            for i in (0..COUNT).filter(|i| i % 4 != skip) {
                let (got, start) =
                    (&loaded[i as usize * size..][..size], shift.wrapping_add(index_of(i)) as usize * size);
                if start < data.len() {
                    assert_eq!(got, &data[start..][..size], "{context}: load {i}");
                    expected[start..][..size].copy_from_slice(stored_at(i));
                } else {
                    assert!(!got.contains(&GUARD), "{context}: load {i} saw outside the range");
                }
            }
            assert_same(&target.read(), &guarded(&expected), format_args!("{context}: stored bytes"));
        }
    }
}

/// Offsets that overflow may land inside the range, but nowhere else.
fn wild_indices(gpu: &Gpu) {
    let source = "layout(local_size_x = 64) in;
        layout(binding = 0) buffer Words { uint header; uint words[]; };
        layout(binding = 0) buffer Vectors { uvec4 vectors[]; };
        layout(binding = 1) uniform Constants { uvec4 constants[4]; };
        layout(binding = 2) buffer Seen { uint seen[]; };
        layout(push_constant) uniform Params { uint base; };
        uint touch(uint index) {
            uvec4 v = vectors[index] | constants[index];
            uint bits = words[index] | v.x | v.w | atomicOr(words[index], 1);
            words[index] = 2;
            vectors[index] = uvec4(4);
            return bits;
        }
        void main() {
            uint i = gl_GlobalInvocationID.x;
            seen[i] = touch(base) | touch(base + i) | touch(base - 3 * i) | touch(base * i) | touch(i * 0x10000000u);
        }";
    let guard = u32::from_ne_bytes([GUARD; 4]);
    let mut contents = [guard; 256];
    contents[64..144].fill(0);
    let (data, constants, seen) = (gpu.upload(&contents), gpu.upload(&contents), gpu.zeroed(4 * 64));
    let set = gpu.descriptor_set(&[data.storage().range(256, 320), constants.uniform().range(256, 64), seen.storage()]);
    let pipeline = gpu.pipeline(&glsl::compile(gpu, source), &[&set]);
    let powers = (26..=32).flat_map(|power| [0, 1, 5, 40].map(|less| ((1u64 << power) - less) as u32));
    for base in powers.chain([19, 20, 79, 80, 100_000, fastrand::u32(..)]) {
        gpu.run(|commands| _ = commands.bind(&pipeline, &[&set]).push(0, &[base]).dispatch([1, 1, 1]));
        assert!(seen.read::<u32>().iter().all(|&bits| bits < 8), "a load near {base:#x} saw outside the range");
        let mut after = data.read::<u32>();
        after[64..144].fill(0);
        assert_same(&after, &contents, format_args!("stores near {base:#x}"));
    }
}

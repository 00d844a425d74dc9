//! Random indices made as tiled kernels make theirs: by cutting an id into fields, scaling them and adding offsets.

use scoria_harness::Gpu;

use crate::case::{Cases, assert_same, random_words};
use crate::glsl;

const INDICES: usize = 24;
const LENGTH: u32 = 1024;

pub fn add(cases: &mut Cases) {
    for (element, words) in [("uint", 1), ("uvec2", 2), ("uvec4", 4)] {
        for group in [[8, 1], [64, 1], [4, 8]] {
            let name = format!("{element}::{}x{}", group[0], group[1]);
            cases.add(name, move |gpu| check(gpu, element, words, group)).scoria_only();
        }
    }
}

/// In GLSL, and as a function of the invocation's number and a push constant.
struct Index(String, Box<dyn Fn(u32, u32) -> u32>);

impl Index {
    fn random(depth: u32) -> Self {
        let Some(depth) = depth.checked_sub(1) else { return Self("id".into(), Box::new(|id, _| id)) };
        let (Self(text, inner), power, small) = (Self::random(depth), 1 << fastrand::u32(1..5), fastrand::u32(1..24));
        let with = |sign: &str, constant: u32, apply: fn(u32, u32) -> u32| (sign.to_owned(), constant, apply);
        let (sign, constant, apply) = match fastrand::u8(..8) {
            0 => with("/", power, |x, y| x / y),
            1 => with("%", power, |x, y| x % y),
            2 => with("*", power, u32::wrapping_mul),
            3 => with("*", small, u32::wrapping_mul),
            4 => with("^", small, |x, y| x ^ y),
            5 => with("+", small, u32::wrapping_add),
            6 => {
                return Self(
                    format!("({text} + given)"),
                    Box::new(move |id, given| inner(id, given).wrapping_add(given)),
                );
            }
            _ => {
                let Self(other_text, other) = Self::random(depth);
                let sum = move |id, given| inner(id, given).wrapping_add(other(id, given));
                return Self(format!("({text} + {other_text})"), Box::new(sum));
            }
        };
        Self(format!("({text} {sign} {constant}u)"), Box::new(move |id, given| apply(inner(id, given), constant)))
    }
}

/// Each index reads a buffer and, beyond a barrier, a copy of it in shared memory.
fn check(gpu: &Gpu, element: &str, words: usize, [width, height]: [u32; 2]) {
    let (indices, size): (Vec<_>, _) = ((0..INDICES).map(|_| Index::random(4)).collect(), width * height);
    let reads = |array: &str, first: usize| -> String {
        let read = |(at, Index(text, _)): (usize, &Index)| format!("results[{at} * {size} + id] = {array}[{text}];\n");
        (first..).zip(&indices).map(read).collect()
    };
    let source = format!(
        "layout(local_size_x = {width}, local_size_y = {height}) in;
        layout(binding = 0) buffer Data {{ {element} data[]; }};
        layout(binding = 1) buffer Results {{ {element} results[]; }};
        layout(push_constant) uniform Params {{ uint given; }};
        shared {element} copy[{LENGTH}];
        void main() {{
            uint id = gl_LocalInvocationID.y * {width} + gl_LocalInvocationID.x;
            for (uint at = 0; at < {LENGTH}; at += {size}) {{
                uint turned = at + id % 4 * ({size} / 4) + id / 4;
                copy[turned] = data[turned];
            }}
            {}
            barrier();
            {}
        }}",
        reads("data", 0),
        reads("copy", INDICES),
    );
    let data = random_words(LENGTH as usize * words);
    let (input, results) = (gpu.upload(&data), gpu.zeroed(2 * INDICES * size as usize * words * 4));
    let set = gpu.descriptor_set(&[input.storage(), results.storage()]);
    let pipeline = gpu.pipeline(&glsl::compile(gpu, &source), &[&set]);
    // With the last three, sums wrap between one lane and the next.
    for given in [0, 1, 6, LENGTH - 5, -1i32 as u32, -4i32 as u32, -16i32 as u32] {
        gpu.run(|commands| _ = commands.bind(&pipeline, &[&set]).push(0, &[given]).dispatch([1; 3]));
        let results = results.read::<u32>();
        for (Index(text, index), results) in indices.iter().cycle().zip(results.chunks(size as usize * words)) {
            for (id, got) in (0..).zip(results.chunks(words)).filter(|&(id, _)| index(id, given) < LENGTH) {
                let want = &data[index(id, given) as usize * words..][..words];
                assert_same(got, want, format_args!("{text} for id {id}, given {}", given as i32));
            }
        }
    }
}

//! Chains of arithmetic on 16-bit floats, which a driver may round less often than they are written.

use half::f16;
use scoria_harness::Gpu;

use crate::case::{Cases, add_functions, assert_same};
use crate::glsl;

const COUNT: usize = 64;
const ROUNDS: usize = 40;

pub fn add(cases: &mut Cases) {
    add_functions!(cases => sums, precise_sums);
    cases.add("integers_beside_sums", integers_beside_sums).scoria_only();
}

/// Runs statements that make `result` from the 16-bit `inputs`, for invocation `i`.
fn run(gpu: &Gpu, scalar: &str, statements: &str, inputs: &[u16]) -> Vec<u16> {
    let source = format!(
        "layout(local_size_x = {COUNT}) in;
        layout(binding = 0) buffer Inputs {{ {scalar} inputs[]; }};
        layout(binding = 1) buffer Results {{ {scalar} results[]; }};
        layout(push_constant) uniform Params {{ uint rounds; }};
        void main() {{
            uint i = gl_LocalInvocationID.x;
            {statements}
            results[i] = result;
        }}"
    );
    let (inputs, results) = (gpu.upload(inputs), gpu.zeroed(2 * COUNT));
    gpu.compute(&glsl::compile(gpu, &source), &[inputs.storage(), results.storage()], &[ROUNDS as u32], [1; 3]);
    results.read()
}

fn bits(halves: &[f16]) -> Vec<u16> {
    halves.iter().map(|half| half.to_bits()).collect()
}

/// Small whole numbers, so that no rounding changes anything. They go through a loop, a long array and a select.
fn sums(gpu: &Gpu) {
    let numbers: Vec<i32> = (0..COUNT + ROUNDS).map(|_| fastrand::i32(-4..=4)).collect();
    let statements = "float16_t kept[128], result = inputs[i];
        for (uint k = 0; k < rounds; k++) {
            kept[3 * k] = inputs[k] * inputs[i + k];
            result = inputs[i + k] > 0.0hf ? result + kept[3 * (k / 2)] : -result;
        }";
    let expected = (0..COUNT).map(|i| {
        let step =
            |sum: i32, k: usize| if numbers[i + k] > 0 { sum + numbers[k / 2] * numbers[i + k / 2] } else { -sum };
        (0..ROUNDS).fold(numbers[i], step) as f32
    });
    let inputs: Vec<_> = numbers.iter().map(|&number| f16::from_f32(number as f32)).collect();
    let results: Vec<_> =
        run(gpu, "float16_t", statements, &bits(&inputs)).iter().map(|&got| f16::from_bits(got).to_f32()).collect();
    assert_same(&results, &expected.collect::<Vec<_>>(), "sums");
}

fn precise_sums(gpu: &Gpu) {
    let inputs: Vec<_> = (0..COUNT + ROUNDS).map(|_| f16::from_f32(0.5 + fastrand::f32())).collect();
    let statements = "precise float16_t result = 0.0hf;
        for (uint k = 0; k < rounds; k++) result += inputs[k] * inputs[i + k];";
    let expected: Vec<_> =
        (0..COUNT).map(|i| (0..ROUNDS).fold(f16::ZERO, |sum, k| sum + inputs[k] * inputs[i + k])).collect();
    assert_same(&run(gpu, "float16_t", statements, &bits(&inputs)), &bits(&expected), "sums");
}

/// Integers that would be signalling NaNs keep every bit, in variables that hold a sum's bits on other paths.
fn integers_beside_sums(gpu: &Gpu) {
    let inputs: Vec<u16> = (0..COUNT)
        .map(|i| if i % 2 == 0 { 0x3c00 } else { 0x7c00 | fastrand::u16(1..0x200) | fastrand::u16(..2) << 15 })
        .collect();
    let statements = "uint16_t kept[128], result = inputs[i];
        for (uint k = 0; k < rounds; k++) {
            if (i % 2 == 0) result = float16BitsToUint16(uint16BitsToFloat16(result) + 1.0hf);
            kept[3 * k] = result;
        }
        result = kept[3 * rounds - 3];";
    let sum = f16::from_f32(ROUNDS as f32 + 1.0).to_bits();
    let expected: Vec<_> = (0..COUNT).map(|i| if i % 2 == 0 { sum } else { inputs[i] }).collect();
    assert_same(&run(gpu, "uint16_t", statements, &inputs), &expected, "bits");
}

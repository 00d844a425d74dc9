//! Specialisation constants, and the expressions and types that depend on them.

use half::f16;
use scoria_harness::{Gpu, Specialisation};

use crate::case::{Cases, add_functions};
use crate::glsl;

pub fn add(cases: &mut Cases) {
    add_functions!(cases => defaults_and_overrides, other_widths, expressions, array_sizes);
}

/// The value of each expression, as a `uint`.
fn evaluate(gpu: &Gpu, declarations: &str, expressions: &[&str], constants: &Specialisation) -> Vec<u32> {
    let stores: String =
        expressions.iter().enumerate().map(|(i, code)| format!("results[{i}] = uint({code});")).collect();
    let source =
        format!("layout(binding = 0) buffer Results {{ uint results[]; }}; {declarations} void main() {{ {stores} }}");
    let results = gpu.zeroed(4 * expressions.len());
    let set = gpu.descriptor_set(&[results.storage()]);
    let pipeline = gpu.try_pipeline(&glsl::compile(gpu, &source), &[&set], constants).expect("refused");
    gpu.run(|commands| _ = commands.bind(&pipeline, &[&set]).dispatch([1, 1, 1]));
    results.read()
}

fn defaults_and_overrides(gpu: &Gpu) {
    let declarations = "layout(constant_id = 3) const int I = -4; layout(constant_id = 2000) const float F = 1.5;
        layout(constant_id = 0) const bool YES = true; layout(constant_id = 1) const bool NO = false;";
    let values = |constants| evaluate(gpu, declarations, &["I", "F * 2", "YES", "NO"], &constants);
    let none = Specialisation::default;
    assert_eq!(values(none()), [-4i32 as u32, 3, 1, 0]);
    assert_eq!(values(none().constant(1, 1u32).constant(2000, 8f32).constant(0, 0u32).constant(3, 9)), [9, 16, 0, 1]);
    assert_eq!(values(none().constant(99, 1u32).constant(3, 5)), [5, 3, 1, 0], "an unknown id must be ignored");
}

fn other_widths(gpu: &Gpu) {
    let declarations =
        "layout(constant_id = 0) const int8_t B = int8_t(1); layout(constant_id = 1) const uint64_t L = 1;
        layout(constant_id = 2) const int16_t S = 1s; layout(constant_id = 3) const double D = 1;
        layout(constant_id = 4) const float16_t H = 1.0hf; const uint64_t HIGH = L >> 32;";
    let constants = Specialisation::default().constant(0, -3i8).constant(1, 7u64 << 32 | 9).constant(2, -300i16);
    let constants = constants.constant(3, 4e9 + 1.0).constant(4, f16::from_f32(12.0).to_bits());
    let values = evaluate(gpu, declarations, &["int(B)", "HIGH", "L", "int(S)", "D", "H"], &constants);
    assert_eq!(values, [-3i32 as u32, 7, 9, -300i32 as u32, 4_000_000_001, 12]);
}

/// glslang turns each of these into `OpSpecConstantOp`.
fn expressions(gpu: &Gpu) {
    let declarations = "layout(constant_id = 0) const int A = 1; layout(constant_id = 1) const int B = 1;
        const uint U = uint(A); const ivec3 V = ivec3(A, B, 7); const ivec2 W = V.zx + ivec2(B);
        const bool SAME = A == B, NEGATIVE = 0 > A;";
    for (a, b) in [(fastrand::i32(-999..0), fastrand::i32(1..32)), (fastrand::i32(0..999), 3), (5, 5)] {
        let u = a as u32;
        let table = [
            ("A + B * 3 - -A", 2 * a + b * 3),
            ("A / B", a / b),
            ("A % B", a.rem_euclid(b)),
            ("U / uint(B) + U % uint(B)", (u / b as u32 + u % b as u32) as i32),
            ("(A << B) ^ (A >> B)", (a << b) ^ (a >> b)),
            ("U >> B", (u >> b) as i32),
            ("~A & 0xff | B", !a & 0xff | b),
            ("A < B ? A : B", a.min(b)),
            ("U >= uint(B) != (A <= B)", ((u >= b as u32) != (a <= b)).into()),
            ("SAME || NEGATIVE", (a == b || a < 0).into()),
            ("!SAME && NEGATIVE", (a < 0).into()),
            ("W.x * W.y", (7 + b) * (a + b)),
        ];
        let constants = Specialisation::default().constant(0, a).constant(1, b);
        let values = evaluate(gpu, declarations, &table.map(|row| row.0), &constants);
        for ((code, want), got) in table.into_iter().zip(values) {
            assert_eq!(got as i32, want, "{code} with A = {a} and B = {b}");
        }
    }
}

fn array_sizes(gpu: &Gpu) {
    let declarations = "layout(constant_id = 0) const uint N = 1;
        shared uint before[N * 2], after[N + 1];
        uint sum() {
            uint own[N], total = 0;
            for (uint i = 0; i < N; i++) { own[i] = i; before[N + i] = 1; after[i] = 2; before[i] = 4; }
            for (uint i = 0; i < N; i++) total += own[N - 1 - i] + before[N + i] + after[i] + before[i];
            return total;
        }";
    for n in [1u32, 6, 200] {
        let values =
            evaluate(gpu, declarations, &["sum()", "after.length()"], &Specialisation::default().constant(0, n));
        assert_eq!(values, [n * (n - 1) / 2 + 7 * n, n + 1]);
    }
}

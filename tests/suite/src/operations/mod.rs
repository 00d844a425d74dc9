//! Single operations, on edge values and seeded random ones.
//!
//! A compiler makes different code for operands that vary, that are uniform and that are constant, so every
//! operation is evaluated in each of those forms.

mod conversions;
mod cooperative;
mod float_controls;
mod floats;
mod halves;
mod integers;
mod interval;
mod matrices;

use scoria_harness::Gpu;

use crate::case::Cases;
use crate::glsl;
use crate::scalar::Scalar;

const RANDOM_ROWS: usize = 500;
const CONSTANT_ROWS: usize = 12;
const GROUP: usize = 32;
const FORMS: [&str; 5] = ["varying", "uniform", "varying and uniform", "constant", "varying and constant"];

/// Instructions that GLSL has no words for.
const INSTRUCTIONS: &str = r#"
spirv_instruction(id = 116) T quantizeToF16(T x);
spirv_instruction(id = 138) T srem(T x, T y);
spirv_instruction(id = 140) T frem(T x, T y);
spirv_instruction(id = 181) bool unorderedEqual(T x, T y);
spirv_instruction(id = 182) bool orderedNotEqual(T x, T y);
spirv_instruction(id = 185) bool unorderedLess(T x, T y);
spirv_instruction(id = 191) bool unorderedGreaterEqual(T x, T y);
spirv_instruction(set = "GLSL.std.450", id = 79) T nmin(T x, T y);
spirv_instruction(set = "GLSL.std.450", id = 80) T nmax(T x, T y);
spirv_instruction(set = "GLSL.std.450", id = 81) T nclamp(T x, T low, T high);
"#;

/// Declaring these asks for their capability, so only the cases that use them do.
const DOT_PRODUCTS: &str = r#"
spirv_instruction(capabilities = [6018, 6019], id = 4450) int sdot(T x, T y, spirv_literal int format);
spirv_instruction(capabilities = [6018, 6019], id = 4451) uint udot(T x, T y, spirv_literal int format);
spirv_instruction(capabilities = [6018, 6019], id = 4452) int sudot(T x, T y, spirv_literal int format);
spirv_instruction(capabilities = [6018, 6019], id = 4453) int sdotSat(T x, T y, int sum, spirv_literal int format);
"#;

pub fn add(cases: &mut Cases) {
    integers::add(cases.subject("integers"));
    floats::add(cases.subject("floats"));
    float_controls::add(cases.subject("float_controls"));
    conversions::add(cases.subject("conversions"));
    matrices::add(cases.subject("matrices"));
    halves::add(cases.subject("halves"));
    cooperative::add(cases.subject("cooperative_matrices"));
}

#[derive(Clone, Copy, Debug)]
enum Want {
    Bits(u64),
    Between(f64, f64),
    Nan,
}

impl Want {
    fn exactly(value: f64) -> Self {
        if value.is_nan() { Self::Nan } else { Self::Between(value, value) }
    }

    fn admits(self, result: Scalar, bits: u64) -> bool {
        match self {
            Self::Bits(want) => result.wrap(bits.into()) == want,
            Self::Between(low, high) => (low..=high).contains(&result.float(bits)),
            Self::Nan => result.float(bits).is_nan(),
        }
    }
}

struct Operation {
    operand: Scalar,
    result: Scalar,
    /// An expression, or statements that return, over operands named from `a`. `T` is their type, `V2` to `V4`
    /// are its vectors, and `BITS` is its width.
    code: &'static str,
    edges: Vec<u64>,
    /// GLSL that declares execution modes.
    modes: String,
}

impl Operation {
    fn new(operand: Scalar, result: Scalar, code: &'static str) -> Self {
        Self { operand, result, code, edges: operand.edges(), modes: String::new() }
    }

    /// `reference` answers `None` for operands on which Vulkan promises nothing.
    fn add<const N: usize>(
        self,
        cases: &mut Cases,
        name: &str,
        reference: impl Fn([u64; N]) -> Option<Want> + 'static,
    ) {
        cases.add(format!("{name}::{}", self.operand), move |gpu| {
            let row = |operands: [u64; N]| reference(operands).map(|want| (operands.to_vec(), want));
            let count = self.edges.len();
            let edge = |pair: usize, operand: usize| match operand {
                0 => self.edges[pair % count],
                1 => self.edges[pair / count],
                _ => self.edges[fastrand::usize(..count)],
            };
            let pairs = 0..count.pow(N.min(2) as u32);
            let mut rows: Vec<_> = pairs.filter_map(|pair| row(std::array::from_fn(|i| edge(pair, i)))).collect();
            let edge_rows = rows.len();
            rows.extend((0..100 * RANDOM_ROWS).filter_map(|_| row(self.operand.random())).take(RANDOM_ROWS));
            assert_eq!(rows.len(), edge_rows + RANDOM_ROWS, "the reference refuses nearly every input");
            // The first rows become constants: mostly edges, with some random values.
            for index in 0..CONSTANT_ROWS {
                let end = if index % 4 == 0 { rows.len() } else { edge_rows.max(CONSTANT_ROWS) };
                rows.swap(index, fastrand::usize(index..end));
            }
            self.check(gpu, &rows);
        });
    }

    fn check(&self, gpu: &Gpu, rows: &[(Vec<u64>, Want)]) {
        let operands = gpu.upload(&rows.iter().flat_map(|row| row.0.clone()).collect::<Vec<_>>());
        let results = gpu.upload(&vec![0x5a5a_5a5a_5a5a_5a5au64; FORMS.len() * rows.len()]);
        let spirv = glsl::compile(gpu, &self.shader(rows));
        let groups = [rows.len().div_ceil(GROUP) as u32, 1, 1];
        gpu.compute(&spirv, &[operands.storage(), results.storage()], &[rows.len() as u32], groups);

        let mut wrong = Vec::new();
        for (form, results) in FORMS.iter().zip(results.read::<u64>().chunks(rows.len())) {
            let count = if form.ends_with("constant") { CONSTANT_ROWS } else { rows.len() };
            for ((operands, want), &got) in rows.iter().zip(results).take(count) {
                if !want.admits(self.result, got) {
                    let show = |scalar: Scalar, bits: u64| format!("{:?} ({bits:#x})", scalar.float(bits));
                    let operands: Vec<_> = operands.iter().map(|&bits| show(self.operand, bits)).collect();
                    wrong.push(format!(
                        "{form} {}: got {}, want {want:x?}",
                        operands.join(", "),
                        show(self.result, got)
                    ));
                }
            }
        }
        assert!(wrong.is_empty(), "{}: {} wrong\n{}", self.code, wrong.len(), wrong[..wrong.len().min(6)].join("\n"));
    }

    fn shader(&self, rows: &[(Vec<u64>, Want)]) -> String {
        let Self { operand, result, code, modes, .. } = self;
        let arity = rows[0].0.len();
        let list = |item: &dyn Fn(usize) -> String| (0..arity).map(item).collect::<Vec<_>>().join(", ");
        let load = |row: &str, n: usize| format!("decode(operands[{row} * {arity} + {n}])");
        let literal = |bits: u64| format!("decode(uvec2({}u, {}u))", bits as u32, bits >> 32);

        let parameters = list(&|n| format!("T {}", char::from(b'a' + n as u8)));
        let body = if code.contains("return") { code.to_string() } else { format!("return R({code});") };
        let (varying, uniform) = (list(&|n| load("i", n)), list(&|n| load("j", n)));
        let mixed = list(&|n| load(if n == 0 { "i" } else { "j" }, n));
        let constant_row = |(row, (operands, _)): (usize, &(Vec<u64>, Want))| {
            let all = list(&|n| literal(operands[n]));
            let some = list(&|n| if n == 0 { load("i", n) } else { literal(operands[n]) });
            format!("if (i == {row}) {{ store(3, i, run({all})); store(4, i, run({some})); }}\n")
        };
        let constants: String = rows.iter().enumerate().take(CONSTANT_ROWS).map(constant_row).collect();
        let (t, r, bits) = (operand.glsl(), result.glsl(), operand.bits());
        let (decode, encode) = (operand.glsl_decode(), result.glsl_encode());
        let dot_products = if code.contains("sdot") || code.contains("udot") { DOT_PRODUCTS } else { "" };
        format!(
            "#define T {t}\n#define R {r}\n#define BITS {bits}
            #define V2 {operand}vec2\n#define V3 {operand}vec3\n#define V4 {operand}vec4
            {INSTRUCTIONS}{dot_products}
            {modes}
            layout(local_size_x = {GROUP}) in;
            layout(binding = 0) readonly buffer Operands {{ uvec2 operands[]; }};
            layout(binding = 1) writeonly buffer Results {{ uvec2 results[]; }};
            layout(push_constant) uniform Rows {{ uint count; }};
            T decode(uvec2 bits) {{ return {decode}; }}
            void store(uint form, uint row, R value) {{ results[form * count + row] = {encode}; }}
            R run({parameters}) {{ {body} }}
            void main() {{
                uint i = gl_GlobalInvocationID.x, first = gl_WorkGroupID.x * {GROUP};
                for (uint j = first; j < min(first + {GROUP}, count); j++) {{
                    R value = run({uniform});
                    if (i == j) {{ store(1, i, value); store(2, i, run({mixed})); }}
                }}
                if (i < count) store(0, i, run({varying}));
                {constants}
            }}"
        )
    }
}

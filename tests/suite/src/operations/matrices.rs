//! Matrix operations, on small whole numbers so that only the inverse is inexact.

use scoria_harness::Gpu;

use crate::case::Cases;
use crate::glsl;
use crate::scalar::{FLOATS, Scalar};

const INVOCATIONS: usize = 21;
/// Each operand and result has room for a 4x4 matrix.
const SLOT: usize = 16;

/// Columns of rows, as in GLSL. A vector is one column.
type Matrix = Vec<Vec<f64>>;
/// Columns, then rows.
type Shape = (usize, usize);
type Reference = fn(&Matrix, &Matrix) -> Matrix;

pub fn add(cases: &mut Cases) {
    let inverse: Reference = |a, _| build((a.len(), a.len()), |c, r| cofactor(a, r, c) / determinant(a));
    let mut table: Vec<(String, &str, [Shape; 2], Reference)> = vec![
        ("times_matrix".into(), "a * b", [(3, 4), (2, 3)], product),
        ("times_vector".into(), "a * b", [(4, 3), (1, 4)], product),
        ("vector_times".into(), "b * a", [(2, 4), (1, 4)], |a, b| product(&transpose(a), b)),
        ("outer_product".into(), "outerProduct(a, b)", [(1, 3), (1, 4)], |a, b| product(a, &transpose(b))),
        ("transpose".into(), "transpose(a)", [(3, 2), (1, 2)], |a, _| transpose(a)),
        ("elementwise".into(), "matrixCompMult(a, b) * T(2) - a", [(2, 3); 2], |a, b| {
            build((2, 3), |c, r| a[c][r] * b[c][r] * 2.0 - a[c][r])
        }),
    ];
    for n in 2..=4 {
        table.push((format!("determinant{n}"), "determinant(a)", [(n, n); 2], |a, _| vec![vec![determinant(a)]]));
        table.push((format!("inverse{n}"), "inverse(a)", [(n, n); 2], inverse));
    }
    for scalar in FLOATS {
        for (name, code, shapes, reference) in table.clone() {
            cases.add(format!("{name}::{scalar}"), move |gpu| check(gpu, scalar, code, shapes, reference));
        }
    }
}

fn build((columns, rows): Shape, element: impl Fn(usize, usize) -> f64) -> Matrix {
    (0..columns).map(|column| (0..rows).map(|row| element(column, row)).collect()).collect()
}

fn product(a: &Matrix, b: &Matrix) -> Matrix {
    build((b.len(), a[0].len()), |c, r| (0..a.len()).map(|k| a[k][r] * b[c][k]).sum())
}

fn transpose(a: &Matrix) -> Matrix {
    build((a[0].len(), a.len()), |c, r| a[r][c])
}

fn cofactor(a: &Matrix, column: usize, row: usize) -> f64 {
    let minor = build((a.len() - 1, a.len() - 1), |c, r| a[c + usize::from(c >= column)][r + usize::from(r >= row)]);
    determinant(&minor) * (-1f64).powi((column + row) as i32)
}

fn determinant(a: &Matrix) -> f64 {
    if a.is_empty() { 1.0 } else { (0..a.len()).map(|row| a[0][row] * cofactor(a, 0, row)).sum() }
}

fn check(gpu: &Gpu, scalar: Scalar, code: &str, shapes: [Shape; 2], reference: Reference) {
    let random = |shape| build(shape, |_, _| fastrand::i8(-3..=3).into());
    let (operands, expected): (Vec<_>, Vec<_>) = std::iter::repeat_with(|| shapes.map(random))
        .map(|[a, b]| (reference(&a, &b), [a, b]))
        .filter(|(result, _)| result.concat().iter().all(|element| element.is_finite()))
        .map(|(result, operands)| (operands, result))
        .take(INVOCATIONS)
        .unzip();

    let type_of = |shape| match shape {
        (1, 1) => scalar.glsl(),
        (1, rows) => format!("{scalar}vec{rows}"),
        (columns, rows) => format!("{scalar}mat{columns}x{rows}"),
    };
    let load = |operand: usize| {
        let (columns, rows) = shapes[operand];
        let elements: Vec<_> = (0..columns * rows).map(|n| format!("T(operands[i][{operand}][{n}])")).collect();
        format!("{0} {1} = {0}({2});", type_of(shapes[operand]), ["a", "b"][operand], elements.join(", "))
    };
    let (columns, rows) = (expected[0].len(), expected[0][0].len());
    let element = ["r", "r[n]", &format!("r[n / {rows}][n % {rows}]")]
        [usize::from(rows > 1) + usize::from(columns > 1)]
    .to_owned();
    let (t, result_type, a, b) = (scalar.glsl(), type_of((columns, rows)), load(0), load(1));
    let source = format!(
        "#define T {t}
        layout(local_size_x = {INVOCATIONS}) in;
        layout(binding = 0) buffer Operands {{ float operands[][2][{SLOT}]; }};
        layout(binding = 1) buffer Results {{ float results[][{SLOT}]; }};
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            {a} {b}
            {result_type} r = {code};
            for (int n = 0; n < {columns} * {rows}; n++) results[i][n] = float({element});
        }}"
    );

    let slot =
        |matrix: &Matrix| -> [f32; SLOT] { std::array::from_fn(|n| *matrix.concat().get(n).unwrap_or(&0.0) as f32) };
    let inputs = gpu.upload(&operands.iter().flatten().map(slot).collect::<Vec<_>>());
    let results = gpu.upload(&[[0f32; SLOT]; INVOCATIONS]);
    gpu.compute(&glsl::compile(gpu, &source), &[inputs.storage(), results.storage()], &[], [1, 1, 1]);
    let tolerance = if code.contains("inverse") { 4.0 * (-scalar.format().0.min(23) as f32).exp2() } else { 0.0 };
    for ((got, want), operands) in results.read::<[f32; SLOT]>().iter().zip(expected.iter().map(slot)).zip(operands) {
        let close = got.iter().zip(want).all(|(got, want)| (got - want).abs() <= tolerance * want.abs());
        assert!(close, "{code} of {operands:?} is {got:?}, not {want:?}");
    }
}

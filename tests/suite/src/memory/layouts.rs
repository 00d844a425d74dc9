//! Where std140, std430 and the scalar layout put each member of a block.

use scoria_harness::Gpu;

use crate::case::{Cases, add_functions, assert_same};
use crate::glsl;

const LAYOUTS: [&str; 3] = ["std140", "std430", "scalar"];

const STRUCTURES: &str = "
struct Inner { float a; vec2 b; };
struct Outer { float f; vec3 v; float g; float list[3]; Inner inner[2]; mat3x2 m; vec3 rows[2]; float last; };";

/// A float in `Outer`, and its byte offset under each layout. `N` is 1, but not at compile time.
const MEMBERS: &[(&str, [usize; 3])] = &[
    ("f", [0, 0, 0]),
    ("v.x", [16, 16, 4]),
    ("v[N + 1]", [24, 24, 12]),
    ("g", [28, 28, 16]),
    ("list[0]", [32, 32, 20]),
    ("list[N + 1]", [64, 40, 28]),
    ("inner[0].a", [80, 48, 32]),
    ("inner[N].b.y", [108, 76, 52]),
    ("m[0][1]", [116, 84, 60]),
    ("m[N + 1][0]", [144, 96, 72]),
    ("rows[N].y", [180, 132, 96]),
    ("last", [192, 144, 104]),
];
const STRIDES: [usize; 3] = [208, 160, 108];
const INVOCATIONS: usize = 19;

pub fn add(cases: &mut Cases) {
    for (layout, name) in LAYOUTS.into_iter().enumerate() {
        cases.add(format!("members::{name}"), move |gpu| members(gpu, layout));
        for order in ["row_major", "column_major"] {
            cases.add(format!("{order}::{name}"), move |gpu| matrices(gpu, layout, order));
        }
    }
    add_functions!(cases => copy_between_layouts, narrow_members, array_length);
}

/// Floats that each hold their own byte offset.
fn offsets(bytes: usize) -> Vec<f32> {
    (0..bytes).step_by(4).map(|offset| offset as f32).collect()
}

fn compile(gpu: &Gpu, source: &str) -> Vec<u32> {
    if source.contains("scalar") {
        glsl::require_scalar_layout(gpu);
    }
    let frame = format!(
        "layout(local_size_x = {INVOCATIONS}) in; layout(push_constant) uniform One {{ uint N; }};
        #define I gl_GlobalInvocationID.x\n"
    );
    glsl::compile(gpu, &(frame + source))
}

fn members(gpu: &Gpu, layout: usize) {
    let (name, stride, count) = (LAYOUTS[layout], STRIDES[layout], MEMBERS.len());
    let statement = |(n, (member, _)): (usize, &(&str, _))| {
        format!(
            "results[I][{n}] = vec4(stored[I].{member}, constant[I].{member}, constant[N].{member}, whole.{member});
            written[I].{member} = stored[I].{member};"
        )
    };
    let statements: String = MEMBERS.iter().enumerate().map(statement).collect();
    let source = format!(
        "{STRUCTURES}
        layout({name}, binding = 0) readonly buffer Stored {{ Outer stored[]; }};
        layout({name}, binding = 1) uniform Constant {{ Outer constant[{INVOCATIONS}]; }};
        layout({name}, binding = 2) writeonly buffer Written {{ Outer written[]; }};
        layout(binding = 3) buffer Results {{ vec4 results[][{count}]; }};
        void main() {{ Outer whole = stored[I]; {statements} }}"
    );
    let (input, written) =
        (gpu.upload(&offsets(stride * INVOCATIONS)), gpu.upload(&vec![-1f32; stride / 4 * INVOCATIONS]));
    let results = gpu.zeroed(16 * count * INVOCATIONS);
    let bindings = [input.storage(), input.uniform(), written.storage(), results.storage()];
    gpu.compute(&compile(gpu, &source), &bindings, &[1], [1, 1, 1]);

    let (mut loaded, mut stored) = (Vec::new(), vec![-1f32; written.size() / 4]);
    for i in 0..INVOCATIONS {
        for (_, places) in MEMBERS {
            let own = i * stride + places[layout];
            loaded.push([own, own, stride + places[layout], own].map(|offset| offset as f32));
            stored[own / 4] = own as f32;
        }
    }
    assert_same(&results.read(), &loaded, "loads");
    assert_same(&written.read(), &stored, "stores");
}

fn matrices(gpu: &Gpu, layout: usize, order: &str) {
    let name = LAYOUTS[layout];
    for (columns, rows) in [(2, 3), (3, 2), (4, 3), (4, 4)] {
        let (vectors, length) = if order == "row_major" { (rows, columns) } else { (columns, rows) };
        let vector_stride = [16, if length == 2 { 8 } else { 16 }, 4 * length][layout];
        let place = |i: usize, column: usize, row: usize| {
            let (vector, element) = if order == "row_major" { (row, column) } else { (column, row) };
            (i * vectors + vector) * vector_stride + 4 * element
        };
        let matrix = format!("mat{columns}x{rows}");
        let source = format!(
            "struct Wrapper {{ {matrix} m; }};
            layout({name}, {order}, binding = 0) readonly buffer Stored {{ {matrix} stored[]; }};
            layout({name}, {order}, binding = 1) uniform Constant {{ Wrapper constant[{INVOCATIONS}]; }};
            layout({name}, {order}, binding = 2) buffer Written {{ {matrix} written[]; }};
            layout(binding = 3) buffer Results {{ vec4 results[]; }};
            void main() {{
                uint c = I % {columns}, r = I / {columns} % {rows};
                {matrix} whole = stored[I];
                vec{rows} column = stored[I][c];
                Wrapper wrapper = constant[I];
                results[I] = vec4(whole[c][r], column[r], stored[I][c][r], wrapper.m[c][r]);
                written[I] = whole;
                written[I][c] = -column;
                written[I][c][r] = 0.5;
            }}"
        );
        let bytes = place(INVOCATIONS, 0, 0);
        let (input, written, results) = (gpu.upload(&offsets(bytes)), gpu.zeroed(bytes), gpu.zeroed(16 * INVOCATIONS));
        let bindings = [input.storage(), input.uniform(), written.storage(), results.storage()];
        gpu.compute(&compile(gpu, &source), &bindings, &[1], [1, 1, 1]);

        let (mut loaded, mut stored) = (Vec::new(), vec![0f32; bytes / 4]);
        for i in 0..INVOCATIONS {
            let (c, r) = (i % columns, i / columns % rows);
            loaded.push([place(i, c, r) as f32; 4]);
            for (column, row) in (0..columns * rows).map(|n| (n / rows, n % rows)) {
                let offset = place(i, column, row);
                stored[offset / 4] = if column == c { -(offset as f32) } else { offset as f32 };
            }
            stored[place(i, c, r) / 4] = 0.5;
        }
        assert_same(&results.read(), &loaded, format_args!("loads of {matrix}"));
        assert_same(&written.read(), &stored, format_args!("stores of {matrix}"));
    }
}

fn copy_between_layouts(gpu: &Gpu) {
    let source = format!(
        "{STRUCTURES}
        layout(std140, binding = 0) buffer Loose {{ Outer loose[]; }};
        layout(std430, binding = 1) buffer Tight {{ Outer tight[]; }};
        void main() {{ tight[I] = loose[I]; }}"
    );
    let (loose, tight) = (gpu.upload(&offsets(STRIDES[0] * INVOCATIONS)), gpu.zeroed(STRIDES[1] * INVOCATIONS));
    gpu.compute(&compile(gpu, &source), &[loose.storage(), tight.storage()], &[1], [1, 1, 1]);
    for (i, element) in tight.read::<f32>().chunks(STRIDES[1] / 4).enumerate() {
        for (member, [from, to, _]) in MEMBERS {
            assert_eq!(element[to / 4], (i * STRIDES[0] + from) as f32, "[{i}].{member}");
        }
    }
}

fn narrow_members(gpu: &Gpu) {
    let source = "struct Record { uint8_t a; u16vec3 b; u8vec3 c; uint64_t d; int8_t e; float16_t f; };
        layout(binding = 0) buffer Source { Record source[]; };
        layout(binding = 1) buffer Target { Record target[]; };
        void main() { target[I] = source[I]; target[I].c.y = source[I].a; }";
    let fields = [0..1, 8..14, 16..19, 24..32, 32..33, 34..36];
    // No byte has the bits of a NaN's or a subnormal's exponent.
    let records: Vec<[u8; 40]> = (0..INVOCATIONS).map(|_| std::array::from_fn(|_| fastrand::u8(4..0x78))).collect();
    let (input, target) = (gpu.upload(&records), gpu.zeroed(40 * INVOCATIONS));
    gpu.compute(&compile(gpu, source), &[input.storage(), target.storage()], &[1], [1, 1, 1]);
    let copy = |record: &[u8; 40]| -> [u8; 40] {
        let in_field = |byte| fields.iter().any(|field| field.contains(&byte));
        std::array::from_fn(|byte| if byte == 17 { record[0] } else { record[byte] * u8::from(in_field(byte)) })
    };
    assert_same(&target.read(), &records.iter().map(copy).collect::<Vec<_>>(), "records");
}

fn array_length(gpu: &Gpu) {
    let source = "struct Triple { uint a, b, c; };
        layout(binding = 0) buffer Words { uint words[]; };
        layout(binding = 1) buffer Triples { uint header[5]; Triple triples[]; };
        layout(binding = 2) buffer Results { uvec2 results[]; };
        void main() { results[I] = uvec2(words.length(), triples.length()); }";
    let (spirv, data, results) = (compile(gpu, source), gpu.zeroed(1000), gpu.zeroed(8 * INVOCATIONS));
    for (offset, size, bytes) in [(0, u64::MAX, 1000), (256, u64::MAX, 744), (256, 20, 20), (0, 43, 43), (512, 44, 44)]
    {
        let range = data.storage().range(offset, size);
        gpu.compute(&spirv, &[range.clone(), range, results.storage()], &[1], [1, 1, 1]);
        assert_eq!(results.read::<[u32; 2]>(), [[bytes / 4, (bytes - 20) / 12]; INVOCATIONS], "{bytes} bytes");
    }
}

//! Which vertices are shaded, and with what. Each is a point, which writes what it saw to a pixel of its own.

use std::ops::Range;

use scoria_harness::graphics::{Graphics, State, Stream};
use scoria_harness::rendering::{Pass, PassKind};
use scoria_harness::vk::{self, Format as Name};
use scoria_harness::{Binding, Commands, Gpu, target_info};

use super::shaders::compile;
use super::trial::{index_bytes, index_types};
use super::{add_case, add_cases, needs};
use crate::case::{Cases, assert_same, random_words};
use crate::images::bounds::Bounds;
use crate::images::format::{Class, Format};
use crate::images::is_strict;

const COLUMNS: u32 = 70;
const ROWS: u32 = 8;
/// The streams that a shader reads at once, when every format is tried.
const FORMATS_AT_ONCE: usize = 8;

pub fn add(cases: &mut Cases) {
    add_cases!(cases => every_format, instances, dynamic_strides, indices, indirect, counted, many_varyings, stores);
    add_case(cases, "beyond_the_buffer", beyond_the_buffer).robust();
}

type Seen = [u32; 4];

fn place(vertex: u32, instance: u32) -> usize {
    (instance * COLUMNS + vertex % COLUMNS) as usize
}

#[derive(Default)]
struct Probe {
    declarations: String,
    /// Statements that set `seen`.
    body: String,
    streams: Vec<Stream>,
    dynamic: Vec<vk::DynamicState>,
    bindings: Vec<Binding>,
    /// Declarations and statements, with which the fragment shader may change `result`.
    fragment: [String; 2],
}

impl Probe {
    /// What each vertex saw, by instance and vertex index. Zeros where there was none.
    fn run(&self, gpu: &Gpu, record: impl Fn(&mut Commands<'_>)) -> Vec<Seen> {
        let Self { declarations, body, fragment: [inputs, changes], .. } = self;
        let vertex = format!(
            "{declarations} layout(location = 0) flat out uvec4 seen;
            void main() {{
                vec2 centre = vec2(gl_VertexIndex % {COLUMNS}, gl_InstanceIndex) + 0.5;
                gl_Position = vec4(2 * centre / vec2({COLUMNS}, {ROWS}) - 1, 0, 1);
                gl_PointSize = 1;
                {body}
            }}"
        );
        let fragment = format!(
            "{inputs} layout(location = 0) flat in uvec4 seen; layout(location = 0) out uvec4 result;
            void main() {{ result = seen; {changes} }}"
        );
        let state = State::default().topology(vk::PrimitiveTopology::POINT_LIST);
        let mut graphics =
            Graphics::new(compile(gpu, "vert", &vertex), Some(compile(gpu, "frag", &fragment)), &self.streams, state);
        graphics.dynamic.extend(&self.dynamic);
        let target = gpu.image(target_info(Name::R32G32B32A32_UINT, [COLUMNS, ROWS]));
        let rendering = gpu.rendering(PassKind::RenderPass, Pass::over(vec![target.cleared([0.0; 4])]));
        let set = (!self.bindings.is_empty()).then(|| gpu.descriptor_set(&self.bindings));
        let sets = Vec::from_iter(&set);
        let pipeline = rendering.pipeline(0, &graphics, &sets);
        gpu.run(|commands| _ = commands.render(&rendering, |commands, _| record(commands.bind(&pipeline, &sets))));
        let bytes = target.read(target.region(0), 16 * (COLUMNS * ROWS) as usize);
        Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)).as_chunks().0.to_vec()
    }
}

/// Each instance reads a stream of another format, with a seeded offset and stride.
fn every_format(gpu: &Gpu) {
    let is_offered = |format: &Format| {
        gpu.format_properties(format.name).buffer_features.contains(vk::FormatFeatureFlags::VERTEX_BUFFER)
    };
    // lavapipe offers 16-bit packed formats and shared exponents, and reads them wrongly.
    let is_sound =
        |format: &Format| is_strict(gpu) || !["PACK16", "E5"].iter().any(|part| format.to_string().contains(part));
    let all = Vec::from_iter(Format::all(gpu).filter(is_offered).filter(is_sound));
    for class in Class::ALL {
        let formats = Vec::from_iter(all.iter().copied().filter(|format| format.class() == class));
        assert!(!formats.is_empty(), "no vertex format is {class:?}");
        formats.chunks(FORMATS_AT_ONCE).for_each(|formats| check_formats(gpu, formats));
    }
}

fn check_formats(gpu: &Gpu, formats: &[Format]) {
    let (class, mut probe, mut contents) = (formats[0].class(), Probe::default(), Vec::new());
    for (index, format) in formats.iter().enumerate() {
        let unit = (1 << format.bytes.trailing_zeros()).min(4);
        let offset = unit * fastrand::usize(..3);
        let stride = offset + format.bytes + unit * fastrand::usize(..3);
        let cast = if class == Class::Float { "floatBitsToUint" } else { "uvec4" };
        probe.declarations += &format!("layout(location = {index}) in {}vec4 input{index};\n", class.prefix());
        probe.body += &format!("if (gl_InstanceIndex == {index}) seen = {cast}(input{index});\n");
        probe.streams.push(Stream::per_vertex(stride, &[(format.name, offset as u32)]));
        let blocks = Vec::from_iter((0..COLUMNS).map(|_| format.tame_block()));
        let mut bytes = Vec::from_iter((0..stride * blocks.len()).map(|_| fastrand::u8(..)));
        bytes
            .chunks_mut(stride)
            .zip(&blocks)
            .for_each(|(vertex, block)| vertex[offset..][..block.len()].copy_from_slice(block));
        contents.push((gpu.upload(&bytes), blocks));
    }
    let seen = probe.run(gpu, |commands| {
        (0..).zip(&contents).for_each(|(stream, (buffer, _))| _ = commands.vertices(stream, buffer, 0));
        commands.draw(0..COLUMNS, 0..formats.len() as u32);
    });
    for ((format, (_, blocks)), row) in formats.iter().zip(&contents).zip(seen.chunks(COLUMNS as usize)) {
        for (vertex, (block, &words)) in blocks.iter().zip(row).enumerate() {
            let (got, want) = (class.texel(words), format.decode_block(block)[0]);
            let bounds = Bounds::exactly(want).widened(format.read_error(false));
            assert!(bounds.hold(got), "{format}: vertex {vertex} is {got:?}, not {want:?}");
        }
    }
}

/// A word for each vertex, and one for each instance, beside the built-in numbers.
fn numbering() -> Probe {
    Probe {
        declarations: "layout(location = 0) in uint of_vertex; layout(location = 1) in uint of_instance;".into(),
        body: "seen = uvec4(of_vertex, of_instance, gl_BaseVertex, gl_BaseInstance << 8 | gl_DrawID);".into(),
        streams: vec![Stream::per_vertex(4, &[(Name::R32_UINT, 0)]), Stream::per_instance(4, &[(Name::R32_UINT, 0)])],
        ..Probe::default()
    }
}

/// The words of both streams, and what the draws so far should have seen.
struct Numbers {
    words: Vec<u32>,
    expected: Vec<Seen>,
}

impl Numbers {
    const VERTICES: u32 = 300;
    /// The streams are bound this many words into their buffer.
    const STARTS: [u32; 2] = [3, 5];

    fn new(gpu: &Gpu) -> Self {
        needs!(gpu, v11.shader_draw_parameters);
        Self { words: random_words(4 * Self::VERTICES as usize), expected: vec![[0; 4]; (COLUMNS * ROWS) as usize] }
    }

    fn expect(&mut self, vertices: impl Iterator<Item = u32> + Clone, base: i32, instances: Range<u32>, draw: u32) {
        for instance in instances.clone() {
            for vertex in vertices.clone() {
                let [own, shared] =
                    [vertex + Self::STARTS[0], instance + Self::STARTS[1]].map(|at| self.words[at as usize]);
                self.expected[place(vertex, instance)] = [own, shared, base as u32, instances.start << 8 | draw];
            }
        }
    }

    #[track_caller]
    fn check(&self, gpu: &Gpu, context: impl std::fmt::Debug, record: impl Fn(&mut Commands<'_>)) {
        let buffer = gpu.upload(&self.words);
        let [own, shared] = Self::STARTS.map(|words| 4 * u64::from(words));
        let seen =
            numbering().run(gpu, |commands| record(commands.vertices(0, &buffer, own).vertices(1, &buffer, shared)));
        assert_same(&seen, &self.expected, format!("{context:?}"));
    }
}

fn instances(gpu: &Gpu) {
    let draws = [(0..COLUMNS, 0..1), (3..40, 1..4), (250..251, 2..8), (9..9, 0..8), (0..9, 5..5), (133..200, 6..8)];
    let mut numbers = Numbers::new(gpu);
    draws
        .iter()
        .cloned()
        .for_each(|(vertices, instances)| numbers.expect(vertices.clone(), vertices.start as i32, instances, 0));
    numbers.check(gpu, "direct", |commands| {
        draws.iter().cloned().for_each(|(vertices, instances)| _ = commands.draw(vertices, instances))
    });
}

fn dynamic_strides(gpu: &Gpu) {
    let Numbers { words, mut expected } = Numbers::new(gpu);
    let (buffer, strides) = (gpu.upload(&words), [[3, 1], [0, 2], [1, 0], [7, 5]]);
    let seen =
        Probe { dynamic: vec![vk::DynamicState::VERTEX_INPUT_BINDING_STRIDE], ..numbering() }.run(gpu, |commands| {
            for (row, [own, shared]) in (0..).zip(strides) {
                commands.strided_vertices(0, &buffer, 8..4000, 4 * own).strided_vertices(
                    1,
                    &buffer,
                    0..400,
                    4 * shared,
                );
                commands.draw(0..COLUMNS, row..row + 1);
            }
        });
    for (row, [own, shared]) in (0..).zip(strides.map(|pair| pair.map(|words| words as u32))) {
        for vertex in 0..COLUMNS {
            expected[place(vertex, row)] =
                [words[(2 + vertex * own) as usize], words[(row * shared) as usize], 0, row << 8];
        }
    }
    assert_same(&seen, &expected, "strides");
}

/// With many repeats, for a vertex cache to find. Without restart, all ones is an index like any other.
fn any_indices() -> Vec<u32> {
    (0..400).map(|at| if at % 50 == 7 { 255 } else { fastrand::u32(20..20 + at / 2 + 1) }).collect()
}

fn shifted(indices: &[u32], range: Range<u32>, by: i32) -> impl Iterator<Item = u32> + Clone {
    indices[range.start as usize..range.end as usize].iter().map(move |index| index.wrapping_add_signed(by))
}

fn indices(gpu: &Gpu) {
    const SKIPPED: u32 = 3;
    for kind in index_types(gpu) {
        let (mut numbers, indices) = (Numbers::new(gpu), any_indices());
        let draws = [(0..400, 0, 0..1), (5..90, -20, 1..3), (301..334, 31, 3..8), (8..8, 0, 0..8)];
        for (range, by, instances) in draws.clone() {
            numbers.expect(shifted(&indices, range, by), by, instances, 0);
        }
        let skipped = index_bytes(&[0; SKIPPED as usize], kind);
        let buffer = gpu.upload(&[skipped.clone(), index_bytes(&indices, kind)].concat());
        numbers.check(gpu, kind, |commands| {
            commands.indices(&buffer, skipped.len() as u64, kind);
            draws.iter().cloned().for_each(|(range, by, instances)| _ = commands.draw_indexed(range, by, instances));
        });
    }
}

/// Five draws are in the buffer. The command takes at most `most`, and at most `count` if there is one.
fn check_indirect(gpu: &Gpu, most: u32, count: Option<u32>) {
    const STRIDE: usize = 7;
    needs!(gpu, v10.multi_draw_indirect, v10.draw_indirect_first_instance);
    for is_indexed in [false, true] {
        let (mut numbers, indices, mut words) = (Numbers::new(gpu), any_indices(), random_words(2));
        for draw in 0..5 {
            let (first, length, by) =
                (fastrand::u32(..200), if draw == 1 { 0 } else { fastrand::u32(1..60) }, fastrand::i32(-20..20));
            let (range, instances) = (first..first + length, draw..draw + fastrand::u32(1..4));
            let mut command = vec![length, instances.len() as u32, first];
            command.extend(is_indexed.then_some(by as u32).into_iter().chain([instances.start]));
            words.extend(command.into_iter().chain(random_words(STRIDE)).take(STRIDE));
            match (draw < most.min(count.unwrap_or(most)), is_indexed) {
                (true, true) => numbers.expect(shifted(&indices, range, by), by, instances, draw),
                (true, false) => numbers.expect(range, first as i32, instances, draw),
                (false, _) => {}
            }
        }
        let (draws, index_buffer, counts) =
            (gpu.upload(&words), gpu.upload(&indices), gpu.upload(&[9, count.unwrap_or(0)]));
        numbers.check(gpu, (is_indexed, most, count), |commands| {
            commands.indices(&index_buffer, 0, vk::IndexType::UINT32);
            commands.draw_indirect(is_indexed, (&draws, 8), count.map(|_| (&counts, 4)), most, 4 * STRIDE as u32);
        });
    }
}

fn indirect(gpu: &Gpu) {
    [0, 1, 5].into_iter().for_each(|most| check_indirect(gpu, most, None));
}

fn counted(gpu: &Gpu) {
    needs!(gpu, v12.draw_indirect_count);
    [(5, 3), (4, 1000), (5, 0)].into_iter().for_each(|(most, count)| check_indirect(gpu, most, Some(count)));
}

/// Arrays, matrices, blocks and shared locations, up to the least limit that a device may have.
fn many_varyings(gpu: &Gpu) {
    let varyings = |way: &str| {
        format!(
            "layout(location = 1) {way} vec3 list[4];
            layout(location = 12) {way} vec3 three;
            layout(location = 12, component = 3) {way} float beside;
            layout(location = 5) {way} mat3x2 matrix;
            layout(location = 8) {way} Block {{ flat ivec2 whole; noperspective vec4 wide[3]; }} block;
            layout(location = 14) flat {way} uint last;"
        )
    };
    let body = "int v = gl_VertexIndex; seen = uvec4(0);
        for (int i = 0; i < 4; i++) list[i] = vec3(v, i, v * i);
        for (int i = 0; i < 3; i++) { matrix[i] = vec2(i, v + i); block.wide[i] = vec4(v + 7 * i); }
        three = vec3(v); beside = 2 * v; block.whole = ivec2(-v, v); last = ~v;";
    let changes = "int v = block.whole.y;
        result = uvec4(round(vec3(list[v % 4].z + three.z + beside, matrix[v % 3].y, block.wide[v % 3].w)),
            last + block.whole.x);";
    let probe = Probe {
        declarations: varyings("out"),
        body: body.into(),
        fragment: [varyings("in"), changes.into()],
        ..Probe::default()
    };
    let expected = Vec::from_iter((0..COLUMNS).map(|v| [v * (v % 4) + 3 * v, v + v % 3, v + 7 * (v % 3), !v - v]));
    assert_same(
        &probe.run(gpu, |commands| _ = commands.draw(0..COLUMNS, 0..1))[..COLUMNS as usize],
        &expected,
        "varyings",
    );
}

/// A vertex may be shaded more than once, so these stores are the same however often they happen.
fn stores(gpu: &Gpu) {
    needs!(gpu, v10.vertex_pipeline_stores_and_atomics);
    let buffer = gpu.zeroed(4 * (ROWS + COLUMNS * ROWS) as usize);
    let probe = Probe {
        declarations: format!("layout(binding = 0) buffer Marks {{ uint most[{ROWS}]; uint marks[]; }};"),
        body: format!(
            "marks[gl_InstanceIndex * {COLUMNS} + gl_VertexIndex] = 7;
            atomicMax(most[gl_InstanceIndex], gl_VertexIndex); seen = uvec4(1);"
        ),
        bindings: vec![buffer.storage()],
        ..Probe::default()
    };
    probe.run(gpu, |commands| _ = commands.draw(2..37, 1..4));
    let most = (0..ROWS).map(|row| if (1..4).contains(&row) { 36 } else { 0 });
    let marks = (0..COLUMNS * ROWS)
        .map(|at| if (1..4).contains(&(at / COLUMNS)) && (2..37).contains(&(at % COLUMNS)) { 7 } else { 0 });
    assert_same(&buffer.read::<u32>(), &Vec::from_iter(most.chain(marks)), "marks");
}

/// A read past the end gives zero, or something from within the buffer.
fn beyond_the_buffer(gpu: &Gpu) {
    needs!(gpu, v11.shader_draw_parameters);
    let words = random_words(10);
    let indices = Vec::from_iter(
        (0..COLUMNS).map(|column| if column < 20 { column } else { column + COLUMNS * fastrand::u32(..30_000_000) }),
    );
    let (buffer, index_buffer) = (gpu.upload(&words), gpu.upload(&indices));
    let seen = numbering().run(gpu, |commands| {
        commands.vertices(0, &buffer, 0).vertices(1, &buffer, 0).indices(&index_buffer, 0, vk::IndexType::UINT32);
        commands.draw_indexed(0..COLUMNS, 0, 0..1);
    });
    for (column, [own, ..]) in seen[..COLUMNS as usize].iter().enumerate() {
        assert!(
            words.get(column).map_or(*own == 0 || words.contains(own), |word| own == word),
            "vertex {column} read {own:#x}"
        );
    }
}

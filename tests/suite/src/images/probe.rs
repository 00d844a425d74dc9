//! A shader that does one thing to an image for each of a list of queries.

use std::cell::OnceCell;

use scoria_harness::{Binding, Gpu, Pipeline, vk};
use zerocopy::{Immutable, IntoBytes};

use super::bounds::Bounds;
use super::format::Class;
use super::{Verdict, first_failure};
use crate::case::require;
use crate::glsl;

const GROUP_SIZE: usize = 32;
/// Scoria specialises a shader on the state of a descriptor only in an array that is shorter than this.
const LONG_ARRAY: usize = 17;

/// Each use takes the fields that it needs.
#[derive(Clone, Copy, Debug, Default, IntoBytes, Immutable)]
#[repr(C)]
pub struct Query {
    /// The fourth divides a projection.
    pub at: [f32; 4],
    pub along_x: [f32; 4],
    pub along_y: [f32; 4],
    /// A texel's column, row, slice, and level or sample. For sampling, an offset.
    pub place: [i32; 4],
    pub texel: [u32; 4],
    pub layer: f32,
    pub lod: f32,
    pub min_lod: f32,
    pub reference: f32,
}

impl Query {
    pub fn of_texel([x, y, z]: [u32; 3], level: u32) -> Self {
        Self { place: [x, y, z, level].map(|index| index as i32), ..Self::default() }
    }
}

const SOURCE: &str = "layout(local_size_x = 32) in;
    struct Query { vec4 at, along_x, along_y; ivec4 place; uvec4 texel; float layer, lod, min_lod, reference; };
    layout(binding = 0) readonly buffer Queries { Query queries[]; };
    layout(binding = 1) writeonly buffer Results { uvec4 results[]; };
    uvec4 bits(vec4 texel) { return floatBitsToUint(texel); }
    uvec4 bits(ivec4 texel) { return uvec4(texel); }
    uvec4 bits(uvec4 texel) { return texel; }
    void main() {
        uint i = gl_GlobalInvocationID.x;
        if (i >= queries.length()) return;
        Query q = queries[i];
        uvec4 result = uvec4(0);
        STATEMENT;
        results[i] = result;
    }";

/// The two ways in which Scoria compiles a shader's use of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Specialised,
    /// Each resource fills a long array.
    General,
}

pub struct Probe<'g> {
    gpu: &'g Gpu,
    pub form: Form,
    source: String,
    pipeline: OnceCell<Pipeline<'g>>,
}

impl<'g> Probe<'g> {
    /// The resources are GLSL declarations, such as `sampler2D image`. The statement has `q`, and may set `result`.
    pub fn new(gpu: &'g Gpu, form: Form, resources: &[&str], statement: &str) -> Self {
        let declare = |(binding, resource): (u32, &&str)| {
            let name = resource.rsplit(' ').next().unwrap_or_default();
            match form {
                Form::Specialised => format!("layout(binding = {binding}) uniform {resource};\n"),
                Form::General => format!(
                    "layout(binding = {binding}) uniform {resource}_array[{LONG_ARRAY}];
                    #define {name} {name}_array[gl_WorkGroupID.x % {LONG_ARRAY}]\n"
                ),
            }
        };
        let source = (2..).zip(resources).map(declare).collect::<String>() + &SOURCE.replace("STATEMENT", statement);
        Self { gpu, form, source, pipeline: OnceCell::new() }
    }

    pub fn in_both_forms(gpu: &'g Gpu, resources: &[&str], statement: &str) -> [Self; 2] {
        let features = &gpu.features.v10;
        let indexing =
            features.shader_sampled_image_array_dynamic_indexing & features.shader_storage_image_array_dynamic_indexing;
        require(indexing == vk::TRUE, "indexing of image arrays");
        [Form::Specialised, Form::General].map(|form| Self::new(gpu, form, resources, statement))
    }

    /// For each query, the value of an expression that is a vector of four.
    pub fn evaluating(gpu: &'g Gpu, resources: &[&str], expression: &str) -> [Self; 2] {
        Self::in_both_forms(gpu, resources, &format!("result = bits({expression})"))
    }

    pub fn run(&self, resources: &[Binding], queries: &[Query]) -> Vec<[u32; 4]> {
        self.run_after(resources, queries, &[])
    }

    /// As [`Self::run`], but `replacements` take the place of the resources between recording and submission.
    pub fn run_after(&self, resources: &[Binding], queries: &[Query], replacements: &[Binding]) -> Vec<[u32; 4]> {
        let gpu = self.gpu;
        let copies = if self.form == Form::General { LONG_ARRAY } else { 1 };
        let spread = |resource: &Binding| Binding::array(vec![resource.clone(); copies]);
        let (input, results) = (gpu.upload(queries), gpu.zeroed(16 * queries.len()));
        let bindings: Vec<_> =
            [input.storage(), results.storage()].into_iter().chain(resources.iter().map(spread)).collect();
        let set = gpu.descriptor_set(&bindings);
        let pipeline = self.pipeline.get_or_init(|| gpu.pipeline(&glsl::compile(gpu, &self.source), &[&set]));
        let groups = [queries.len().div_ceil(GROUP_SIZE) as u32, 1, 1];
        let commands = gpu.record(|commands| _ = commands.bind(pipeline, &[&set]).dispatch(groups));
        (2..).zip(replacements).for_each(|(index, resource)| set.update(index, 0, &spread(resource)));
        gpu.run_recorded(&commands);
        results.read()
    }
}

/// Runs each probe, and compares its results with the bounds of each query.
pub fn check(
    probes: &[Probe<'_>],
    resources: &[Binding],
    class: Class,
    queries: &[Query],
    bounds: &[Bounds],
) -> Verdict {
    probes.iter().try_for_each(|probe| {
        compare(&probe.run(resources, queries), class, queries, bounds)
            .map_err(|why| format!("{:?} form: {why}", probe.form))
    })
}

pub fn compare(results: &[[u32; 4]], class: Class, queries: &[Query], bounds: &[Bounds]) -> Verdict {
    assert_eq!(results.len(), bounds.len());
    first_failure(results.iter().zip(bounds).zip(queries).map(|((&words, bounds), query)| {
        let got = class.texel(words);
        if bounds.hold(got) { Ok(()) } else { Err(format!("{got:?} is outside {bounds:?}\n    for {query:?}")) }
    }))
}

//! The ways in which images and samplers reach a shader, which decide what a driver can know of them and when.

use scoria_harness::{Binding, Commands, Gpu, vk};

use super::bounds::Bounds;
use super::check_each;
use super::format::{Class, Format};
use super::formats::Family;
use super::probe::{self, Form, Probe, Query};
use super::reference::{Operation, Reference};
use super::texture::Kind::Plane;
use super::texture::Texture;
use super::trial::{any_query, sampler_for, trials};
use crate::case::{Cases, add_functions, is_on_a_model, require};
use crate::glsl;

type Name = vk::Format;

pub fn add(cases: &mut Cases) {
    add_functions!(cases => one_sampler_with_many_images, immutable_samplers, changed_after_recording);
    add_functions!(cases => changed_between_dispatches, changed_between_submissions, passed_to_functions);
    for (name, count, formats) in [("alike", 4, 1), ("different", 4, 4), ("long", 20, 4)] {
        cases.add(format!("varying_index::{name}"), move |gpu| varying_index(gpu, count, formats));
    }
    cases.add("chosen_between_bindings", chosen_between_bindings).scoria_only();
    cases.add("ten_thousand_states", ten_thousand_states).scoria_only();
}

const FORMATS: [Name; 4] = [Name::R8G8B8A8_UNORM, Name::R16G16_SFLOAT, Name::B8G8R8A8_SRGB, Name::R8_SNORM];
const SAMPLE: &str = "textureLod(image, q.at.xy, q.lod)";
const SAMPLE_SEPARATELY: &str = "textureLod(sampler2D(image, state), q.at.xy, q.lod)";

fn texture(gpu: &Gpu, number: usize) -> Texture<'_> {
    Texture::new(gpu, Plane, Format::of(FORMATS[number % FORMATS.len()]), [5 + number as u32, 8, 1])
}

fn one_sampler_with_many_images(gpu: &Gpu) {
    let probes = Probe::evaluating(gpu, &["texture2D image", "sampler state"], SAMPLE_SEPARATELY);
    let info = sampler_for(gpu, Format::of(FORMATS[0]), 8);
    let sampler = gpu.sampler(info);
    check_each(0..8, |&number| {
        let texture = texture(gpu, number);
        let (queries, bounds) = trials(gpu, &texture.contents, info, Operation::default());
        probe::check(&probes, &[texture.view().sampled(), sampler.separate()], Class::Float, &queries, &bounds)
    });
}

fn immutable_samplers(gpu: &Gpu) {
    let texture = texture(gpu, 0);
    let info = sampler_for(gpu, texture.contents.format, 1);
    let (sampler, (queries, bounds)) = (gpu.sampler(info), trials(gpu, &texture.contents, info, Operation::default()));
    let combined = Probe::evaluating(gpu, &["sampler2D image"], SAMPLE);
    probe::check(&combined, &[texture.view().combined(&sampler).immutable()], Class::Float, &queries, &bounds).unwrap();
    let separate = Probe::evaluating(gpu, &["texture2D image", "sampler state"], SAMPLE_SEPARATELY);
    let resources = [texture.view().sampled(), sampler.separate().immutable()];
    probe::check(&separate, &resources, Class::Float, &queries, &bounds).unwrap();
}

fn require_update_after_bind(gpu: &Gpu) {
    let has = gpu.features.v12.descriptor_binding_sampled_image_update_after_bind;
    require(has == vk::TRUE, "descriptorBindingSampledImageUpdateAfterBind");
}

/// The image changes, or the sampler, or both, or only the size and texels.
fn changed_after_recording(gpu: &Gpu) {
    require_update_after_bind(gpu);
    let probe = Probe::new(
        gpu,
        Form::Specialised,
        &["texture2D image", "sampler state"],
        &format!("result = bits({SAMPLE_SEPARATELY})"),
    );
    let (old, format) = (texture(gpu, 0), Format::of(FORMATS[0]));
    let infos = [0, 7].map(|round| sampler_for(gpu, format, round));
    let samplers = infos.map(|info| gpu.sampler(info));
    let recorded = [old.view().sampled(), samplers[0].separate()].map(Binding::update_after_bind);
    let changes = [(1, 0), (0, 1), (2, 1), (4, 0)];
    check_each(0..changes.len(), |&change| {
        let (new, sampler) = (texture(gpu, changes[change].0), changes[change].1);
        let (queries, bounds) = trials(gpu, &new.contents, infos[sampler], Operation::default());
        let results = probe.run_after(&recorded, &queries, &[new.view().sampled(), samplers[sampler].separate()]);
        probe::compare(&results, Class::Float, &queries, &bounds)
    });
}

/// Samples once, into the place that it is given.
const ONE_SAMPLE: &str = "layout(binding = 0) uniform sampler2D image;
    layout(binding = 1) writeonly buffer Results { vec4 results[]; };
    layout(push_constant) uniform Params { vec2 at; float lod; uint place; };
    void main() { results[place] = textureLod(image, at, lod); }";

fn one_sample(query: &Query, place: usize) -> [u32; 4] {
    [query.at[0].to_bits(), query.at[1].to_bits(), query.lod.to_bits(), place as u32]
}

fn one_trial(gpu: &Gpu, texture: &Texture<'_>, info: vk::SamplerCreateInfo<'static>) -> (Query, Bounds) {
    let query = any_query(&texture.contents, Operation::default());
    (query, Reference::new(gpu, &texture.contents, info).sample(Operation::default(), &query))
}

/// The pipeline stays bound while the sets change, in a primary and in a secondary command buffer.
fn changed_between_dispatches(gpu: &Gpu) {
    let (textures, results) = ([0, 1, 2, 3].map(|number| texture(gpu, number)), gpu.zeroed(16 * 24));
    let infos = [0, 1, 2, 3].map(|round| sampler_for(gpu, textures[round].contents.format, round));
    let samplers = infos.map(|info| gpu.sampler(info));
    let sets =
        [0, 1, 2, 3].map(|at| gpu.descriptor_set(&[textures[at].view().combined(&samplers[at]), results.storage()]));
    let pipeline = gpu.pipeline(&glsl::compile(gpu, ONE_SAMPLE), &[&sets[0]]);
    let order: Vec<_> = (0..24).map(|_| fastrand::usize(..4)).collect();
    let (queries, bounds): (Vec<_>, Vec<_>) = order.iter().map(|&at| one_trial(gpu, &textures[at], infos[at])).unzip();
    let record = |commands: &mut Commands<'_>, places: std::ops::Range<usize>| {
        commands.bind(&pipeline, &[]);
        for place in places {
            commands
                .bind_set(0, &sets[order[place]], &[])
                .push(0, &one_sample(&queries[place], place))
                .dispatch([1; 3]);
        }
    };
    let secondary = gpu.record_secondary(|commands| record(commands, 8..16));
    gpu.run(|commands| {
        record(commands, 0..8);
        record(commands.execute(&[&secondary]), 16..24);
    });
    probe::compare(&results.read(), Class::Float, &queries, &bounds).unwrap();
}

/// A command buffer is recorded once, before its descriptor is first changed. It is primary, and then secondary.
fn changed_between_submissions(gpu: &Gpu) {
    require_update_after_bind(gpu);
    let (textures, results) = ([0, 1, 2].map(|number| texture(gpu, number)), gpu.zeroed(16));
    let infos = [0, 7, 3].map(|round| sampler_for(gpu, textures[0].contents.format, round));
    let samplers = infos.map(|info| gpu.sampler(info));
    let binding = |at: usize| textures[at].view().combined(&samplers[at]).update_after_bind();
    let set = gpu.descriptor_set(&[binding(0), results.storage()]);
    let pipeline = gpu.pipeline(&glsl::compile(gpu, ONE_SAMPLE), &[&set]);
    let query = Query { at: [0.37, 0.61, 0.0, 0.0], lod: 0.3, ..Query::default() };
    let record = |commands: &mut Commands<'_>| {
        commands.bind(&pipeline, &[&set]).push(0, &one_sample(&query, 0)).dispatch([1; 3]);
    };
    let secondary = gpu.record_secondary(record);
    for commands in [gpu.record(record), gpu.record(|commands| _ = commands.execute(&[&secondary]))] {
        check_each([0, 1, 0, 2], |&at| {
            set.update(0, 0, &binding(at));
            gpu.run_recorded(&commands);
            let bounds = Reference::new(gpu, &textures[at].contents, infos[at]).sample(Operation::default(), &query);
            probe::compare(&results.read(), Class::Float, &[query], &[bounds])
        });
    }
}

/// One function samples two images, in a loop and under a branch that only some invocations take.
fn passed_to_functions(gpu: &Gpu) {
    let resources = [
        "sampler2D image",
        "sampler2D other; vec4 read(sampler2D from, vec3 at) { return textureLod(from, at.xy, at.z); }
        const int TURNS = 3",
    ];
    let statement = "for (int turn = 0; turn < TURNS; turn++) if (turn == i % TURNS)
        result = bits(turn == 1 ? read(other, vec3(q.at.xy, q.lod)) : read(image, vec3(q.at.xy, q.lod)))";
    let textures = [0, 1].map(|number| texture(gpu, number));
    let infos = [0, 7].map(|round| sampler_for(gpu, textures[0].contents.format, round));
    let samplers = infos.map(|info| gpu.sampler(info));
    let which = (0..90).map(|index| usize::from(index % 3 == 1));
    let (queries, bounds): (Vec<_>, Vec<_>) = which.map(|at| one_trial(gpu, &textures[at], infos[at])).unzip();
    let bindings = [0, 1].map(|at| textures[at].view().combined(&samplers[at]));
    probe::check(
        &[Probe::new(gpu, Form::Specialised, &resources, statement)],
        &bindings,
        Class::Float,
        &queries,
        &bounds,
    )
    .unwrap();
}

/// Two images and samplers change places `turns` times, through `OpSelect` and `OpPhi`. Vulkan asks for an array.
const CHOOSER: &str = r#"OpCapability Shader
    OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %main "main" %id %first %second %io
    OpExecutionMode %main LocalSize 32 1 1
    OpDecorate %id BuiltIn GlobalInvocationId
    OpDecorate %first DescriptorSet 0  OpDecorate %first Binding 0
    OpDecorate %second DescriptorSet 0  OpDecorate %second Binding 1
    OpDecorate %io DescriptorSet 0  OpDecorate %io Binding 2
    OpDecorate %Vectors ArrayStride 16  OpDecorate %Io Block  OpMemberDecorate %Io 0 Offset 0
    %void = OpTypeVoid  %Main = OpTypeFunction %void  %bool = OpTypeBool  %uint = OpTypeInt 32 0  %float = OpTypeFloat 32
    %uvec3 = OpTypeVector %uint 3  %vec2 = OpTypeVector %float 2  %vec4 = OpTypeVector %float 4
    %Image = OpTypeImage %float 2D 0 0 0 1 Unknown  %Sampled = OpTypeSampledImage %Image
    %Vectors = OpTypeRuntimeArray %vec4  %Io = OpTypeStruct %Vectors
    %ToIo = OpTypePointer StorageBuffer %Io  %ToVector = OpTypePointer StorageBuffer %vec4
    %ToId = OpTypePointer Input %uvec3  %ToSampled = OpTypePointer UniformConstant %Sampled
    %id = OpVariable %ToId Input  %io = OpVariable %ToIo StorageBuffer
    %first = OpVariable %ToSampled UniformConstant  %second = OpVariable %ToSampled UniformConstant
    %zero = OpConstant %uint 0  %one = OpConstant %uint 1
    %main = OpFunction %void None %Main
    %entry = OpLabel
    %ids = OpLoad %uvec3 %id  %index = OpCompositeExtract %uint %ids 0
    %place = OpAccessChain %ToVector %io %zero %index  %query = OpLoad %vec4 %place
    %at = OpVectorShuffle %vec2 %query %query 0 1  %lod = OpCompositeExtract %float %query 2
    %wanted = OpCompositeExtract %float %query 3  %turns = OpConvertFToU %uint %wanted
    %a = OpLoad %Sampled %first  %b = OpLoad %Sampled %second
    OpBranch %loop
    %loop = OpLabel
    %front = OpPhi %Sampled %a %entry %back %loop  %back = OpPhi %Sampled %b %entry %front %loop
    %turn = OpPhi %uint %zero %entry %next %loop
    %next = OpIAdd %uint %turn %one  %again = OpULessThan %bool %next %turns
    OpLoopMerge %done %loop None
    OpBranchConditional %again %loop %done
    %done = OpLabel
    %stays = OpIEqual %bool %turns %zero  %chosen = OpSelect %Sampled %stays %front %back
    %colour = OpImageSampleExplicitLod %vec4 %chosen %at Lod %lod
    OpStore %place %colour
    OpReturn
    OpFunctionEnd"#;

/// With one state, and then with two.
fn chosen_between_bindings(gpu: &Gpu) {
    let spirv = scoria_harness::shader::assembly_for(gpu.shader_environment(), CHOOSER);
    check_each([true, false], |&are_alike| {
        let textures = [0, if are_alike { FORMATS.len() } else { 1 }].map(|number| texture(gpu, number));
        let infos = [0, 7].map(|round| sampler_for(gpu, textures[0].contents.format, round));
        let infos = if are_alike { [infos[0]; 2] } else { infos };
        let (samplers, turns) = (infos.map(|info| gpu.sampler(info)), [0; 64].map(|_| fastrand::usize(..5)));
        let (queries, bounds): (Vec<_>, Vec<_>) =
            turns.iter().map(|turns| one_trial(gpu, &textures[turns % 2], infos[turns % 2])).unzip();
        let inputs =
            queries.iter().zip(turns).map(|(query, turns)| [query.at[0], query.at[1], query.lod, turns as f32]);
        let io = gpu.upload(&inputs.collect::<Vec<_>>());
        let [first, second] = [0, 1].map(|at| textures[at].view().combined(&samplers[at]));
        gpu.compute(&spirv, &[first, second, io.storage()], &[], [2, 1, 1]);
        probe::compare(&io.read(), Class::Float, &queries, &bounds)
    });
}

/// Each invocation picks an image and a sampler of its own, from arrays that have this many different states.
fn varying_index(gpu: &Gpu, count: usize, states: usize) {
    let resources = [format!("texture2D images[{count}]"), format!("sampler states[{count}]")];
    let statement = "result = bits(textureLod(nonuniformEXT(sampler2D(images[nonuniformEXT(q.place.x)],
        states[nonuniformEXT(q.place.y)])), q.at.xy, q.lod))";
    let probe = Probe::new(gpu, Form::Specialised, &[&resources[0], &resources[1]], statement);
    let textures: Vec<_> = (0..count).map(|at| texture(gpu, at * FORMATS.len() + at % states)).collect();
    let infos: Vec<_> = (0..states).map(|round| sampler_for(gpu, textures[0].contents.format, round)).collect();
    let samplers: Vec<_> = (0..count).map(|at| gpu.sampler(infos[at % states])).collect();
    let trial = |_| {
        let [image, sampler] = [0; 2].map(|_| fastrand::usize(..count));
        let (query, bounds) = one_trial(gpu, &textures[image], infos[sampler % states]);
        (Query { place: [image as i32, sampler as i32, 0, 0], ..query }, bounds)
    };
    let (queries, bounds): (Vec<_>, Vec<_>) = (0..100).map(trial).unzip();
    let images = Binding::array(textures.iter().map(|texture| texture.view().sampled()));
    let bindings = [images, Binding::array(samplers.iter().map(|sampler| sampler.separate()))];
    probe::check(&[probe], &bindings, Class::Float, &queries, &bounds).unwrap();
}

fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").expect("cannot read the process's status");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("no resident size");
    1024 * line.trim_end_matches("kB").trim().parse::<usize>().expect("the resident size is not a number")
}

/// Every pair is a new state. Once the driver has stopped specialising, thousands more must cost no memory.
fn ten_thousand_states(gpu: &Gpu) {
    const PAIRS: usize = 10_000;
    /// A page of code for each state would be eight times as much.
    const GROWTH: usize = 4 << 20;
    let formats = Family::Plain.formats(gpu, vk::FormatFeatureFlags::SAMPLED_IMAGE_FILTER_LINEAR);
    let textures: Vec<_> = formats.map(|format| Texture::new(gpu, Plane, format, [4, 3, 1])).collect();
    let (results, any) = (gpu.zeroed(16 * textures.len()), gpu.sampler(Default::default()));
    let sets: Vec<_> = textures
        .iter()
        .map(|texture| gpu.descriptor_set(&[texture.view().combined(&any), results.storage()]))
        .collect();
    let pipeline = gpu.pipeline(&glsl::compile(gpu, ONE_SAMPLE), &[&sets[0]]);
    let (rounds, mut sizes) = (PAIRS.div_ceil(textures.len()), Vec::new());
    check_each(0..rounds, |&round| {
        let [u, v] = [round / 8 % 5, round / 40 % 5].map(|mode| vk::SamplerAddressMode::from_raw(mode as i32));
        let info = sampler_for(gpu, textures[0].contents.format, round).address_mode_u(u).address_mode_v(v);
        let sampler = gpu.sampler(info);
        sets.iter().zip(&textures).for_each(|(set, texture)| set.update(0, 0, &texture.view().combined(&sampler)));
        let (queries, bounds): (Vec<_>, Vec<_>) = textures.iter().map(|texture| one_trial(gpu, texture, info)).unzip();
        gpu.run(|commands| {
            for (place, set) in sets.iter().enumerate() {
                commands.bind(&pipeline, &[set]).push(0, &one_sample(&queries[place], place)).dispatch([1; 3]);
            }
        });
        sizes.push(resident_bytes());
        probe::compare(&results.read(), Class::Float, &queries, &bounds)
    });
    let growth = sizes[rounds - 1].saturating_sub(sizes[rounds / 5]);
    // A model may run in this process, and keep its own decoded copy of a kernel for each address that it has had.
    assert!(growth < GROWTH || is_on_a_model(), "the last four fifths of the states took {growth} bytes");
}

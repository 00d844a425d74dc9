//! The refusals in `docs/limits.md`: each capacity is there, and one more is refused by name, quickly and cheaply.

use std::fmt::Write;
use std::time::Duration;

use ash::prelude::VkResult;
use scoria_harness::graphics::{Graphics, State, Stream};
use scoria_harness::present::NativeWindow;
use scoria_harness::rendering::{Pass, PassKind};
use scoria_harness::{Binding, Gpu, Options, Specialisation, image_info, shader, target_info, vk};
use scoria_suite::case::{Cases, require};
use scoria_suite::glsl::{self, find};
use spirv::Op;

use crate::process::cost_of;
use crate::work::assert_computes;

const MAX_REFUSAL_TIME: Duration = Duration::from_secs(1);
/// The longest module alone takes 128 MiB.
const MAX_REFUSAL_BYTES: u64 = 256 << 20;
const COLOUR: vk::Format = vk::Format::R8G8B8A8_UNORM;

type Attempt = fn(&Gpu, u32) -> VkResult<()>;
/// A name, the limit, what the log says past it, and a way to ask for so many.
type Capacity = (&'static str, fn(&Gpu) -> u32, &'static [&'static str], Attempt);

const CAPACITIES: &[Capacity] = &[
    ("ids", |_| 4_194_303, &["id bound"], ids),
    ("words", |_| 1 << 25, &["number of words"], words),
    ("private_words", |gpu| if is_gen9(gpu) { 1 << 16 } else { 1 << 22 }, &["private variables"], private_words),
    ("constant_rows", |_| 2048, &["constant arrays"], constant_rows),
    ("scratch_kibibytes", scratch_limit, &["private memory"], scratch_kibibytes),
    ("shared_words", |_| 1 << 14, &["workgroup variables"], shared_words),
    ("invocations", |gpu| gpu.properties.limits.max_compute_work_group_invocations, &["workgroup"], invocations),
    ("image_choices", image_choice_limit, &["over 64 bindings"], image_choices),
    ("sets", |_| 8, &["8 sets"], |gpu, count| layout(gpu, count, vk::DescriptorType::STORAGE_BUFFER, 1, 4)),
    (
        "set_descriptors",
        |_| 1 << 20,
        &["maxpersetdescriptors"],
        |gpu, count| layout(gpu, 1, vk::DescriptorType::STORAGE_BUFFER, count, 4),
    ),
    (
        "dynamic_buffers",
        |_| 32,
        &["32 dynamic buffers"],
        |gpu, count| layout(gpu, 1, vk::DescriptorType::STORAGE_BUFFER_DYNAMIC, count, 4),
    ),
    (
        "push_constant_words",
        |_| 64,
        &["push constants"],
        |gpu, count| layout(gpu, 1, vk::DescriptorType::STORAGE_BUFFER, 1, 4 * count),
    ),
    ("image_width", |_| 16_384, &["image refused"], |gpu, width| image(gpu, image_info(COLOUR, [width, 1, 1]))),
    ("image_height", |_| 16_384, &["image refused"], |gpu, height| image(gpu, image_info(COLOUR, [1, height, 1]))),
    (
        "image_depth",
        |_| 2048,
        &["image refused"],
        |gpu, depth| image(gpu, image_info(COLOUR, [1, 1, depth]).image_type(vk::ImageType::TYPE_3D)),
    ),
    (
        "image_layers",
        |_| 2048,
        &["image refused"],
        |gpu, count| image(gpu, image_info(COLOUR, [1; 3]).array_layers(count)),
    ),
    (
        "image_rows_of_256_kibibytes",
        |_| 8192,
        &["2147483648 bytes"],
        |gpu, rows| image(gpu, image_info(vk::Format::R32G32B32A32_SFLOAT, [16_384, rows, 1])),
    ),
    ("swapchain_images", |_| 32, &["32 images"], swapchain_images),
    ("vertex_attributes", |_| 32, &["location"], vertex_attributes),
    ("vertex_buffers", |_| 32, &["binding"], vertex_buffers),
    ("varyings", |_| 32, &["locations"], varyings),
    ("clip_distances", |_| 8, &["clip or cull"], clip_distances),
    ("colour_outputs", |_| 8, &["colour"], colour_outputs),
    ("nesting_of_outputs", |_| 64, &["nesting"], nested_output),
];

pub fn add(cases: &mut Cases) {
    for &(name, limit, phrases, attempt) in CAPACITIES {
        let case = cases.add(name, move |gpu| {
            attempt(gpu, limit(gpu)).expect("refused at the limit");
            assert_refused(gpu, || attempt(gpu, limit(gpu) + 1));
        });
        case.scoria_only().logs(phrases);
    }
    cases.add("groups", groups).scoria_only();
    cases.add("copies_of_functions", copies_of_functions).scoria_only().logs(&["copies of functions"]);
    cases.add("scalars_in_composites", scalars_in_composites).scoria_only().logs(&["number of scalars"]);
}

fn assert_refused(gpu: &Gpu, attempt: impl FnOnce() -> VkResult<()>) {
    let (time, bytes) = cost_of(|| assert!(attempt().is_err_and(|code| code.as_raw() < 0), "accepted past the limit"));
    eprintln!("refused in {time:?} and {bytes} bytes");
    assert!(time < MAX_REFUSAL_TIME && bytes < MAX_REFUSAL_BYTES);
    assert_computes(gpu);
}

fn is_gen9(gpu: &Gpu) -> bool {
    gpu.properties.device_type == vk::PhysicalDeviceType::INTEGRATED_GPU
}

fn require_vector_code(gpu: &Gpu) {
    require(!is_gen9(gpu) && !gpu.name().contains("interpreter"), "code for a vector processor");
}

fn compiles(gpu: &Gpu, words: &[u32]) -> VkResult<()> {
    let buffer = gpu.zeroed(4);
    gpu.try_pipeline(words, &[&gpu.descriptor_set(&[buffer.storage()])], &Specialisation::default()).map(drop)
}

fn kernel(gpu: &Gpu, group: u32, declarations: &str, body: &str) -> Vec<u32> {
    let frame = "layout(binding = 0) buffer Words { uint words[]; };\n#define LOCAL gl_LocalInvocationID.x";
    glsl::compile(gpu, &format!("layout(local_size_x = {group}) in; {frame}\n{declarations} void main() {{ {body} }}"))
}

/// Makes a module `length` words long, with empty strings.
fn padded(module: &[u32], length: usize) -> Vec<u32> {
    let (head, tail) = module.split_at(find(module, Op::Decorate).next().unwrap());
    let (mut words, end) = (vec![0; length], length - tail.len());
    words[..head.len()].copy_from_slice(head);
    words[end..].copy_from_slice(tail);
    for at in (head.len()..end).step_by(50_000) {
        words[at] = ((end - at).min(50_000) as u32) << 16 | Op::SourceExtension as u32;
    }
    words
}

fn ids(gpu: &Gpu, bound: u32) -> VkResult<()> {
    let mut words = kernel(gpu, 1, "", "words[0] = 1;");
    words[3] = bound;
    compiles(gpu, &words)
}

fn words(gpu: &Gpu, length: u32) -> VkResult<()> {
    compiles(gpu, &padded(&kernel(gpu, 1, "", "words[0] = 1;"), length as usize))
}

fn private_words(gpu: &Gpu, count: u32) -> VkResult<()> {
    compiles(gpu, &kernel(gpu, 1, "", &format!("uint own[{count}]; own[words[0]] = 1; words[1] = own[words[2]];")))
}

/// The frame's header takes the last kibibyte.
fn scratch_limit(gpu: &Gpu) -> u32 {
    require_vector_code(gpu);
    1023
}

/// Each of 1,024 invocations keeps so many across a barrier.
fn scratch_kibibytes(gpu: &Gpu, count: u32) -> VkResult<()> {
    let body = format!("uint own[{count} * 256]; own[words[LOCAL]] = 1; barrier(); words[LOCAL] = own[words[0]];");
    compiles(gpu, &kernel(gpu, 1024, "", &body))
}

fn shared_words(gpu: &Gpu, count: u32) -> VkResult<()> {
    let body = "pool[words[LOCAL]] = 1; barrier(); words[LOCAL] = pool[LOCAL];";
    compiles(gpu, &kernel(gpu, 8, &format!("shared uint pool[{count}];"), body))
}

/// The size is patched in, as glslang has a limit of its own.
fn invocations(gpu: &Gpu, count: u32) -> VkResult<()> {
    let mut words = assembled("", "OpStore %word %one");
    let at = find(&words, Op::ExecutionMode).next().unwrap();
    words[at + 3] = count;
    compiles(gpu, &words)
}

/// `%word` points into the buffer, and `%index` is what it held.
fn assembled(declarations: &str, body: &str) -> Vec<u32> {
    let (decorations, declarations) = declarations.split_once('|').unwrap_or(("", declarations));
    shader::assembly(&format!(
        "OpCapability Shader OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main \"main\" %data OpExecutionMode %main LocalSize 1 1 1
        OpDecorate %block Block OpMemberDecorate %block 0 Offset 0
        OpDecorate %data DescriptorSet 0 OpDecorate %data Binding 0 {decorations}
        %void = OpTypeVoid %main_type = OpTypeFunction %void %uint = OpTypeInt 32 0 %block = OpTypeStruct %uint
        %block_pointer = OpTypePointer StorageBuffer %block %word_pointer = OpTypePointer StorageBuffer %uint
        %zero = OpConstant %uint 0 %one = OpConstant %uint 1 %data = OpVariable %block_pointer StorageBuffer
        {declarations}
        %main = OpFunction %void None %main_type %entry = OpLabel
        %word = OpAccessChain %word_pointer %data %zero %index = OpLoad %uint %word
        {body} OpReturn OpFunctionEnd"
    ))
}

/// A constant table of so many rows of 8 KiB.
fn table(rows: u32) -> Vec<u32> {
    let declarations = format!(
        "%width = OpConstant %uint 2048 %height = OpConstant %uint {rows}
        %row_type = OpTypeArray %uint %width %table_type = OpTypeArray %row_type %height
        %row = OpConstantComposite %row_type {} %rows = OpConstantComposite %table_type {}
        %table_pointer = OpTypePointer Private %table_type %entry_pointer = OpTypePointer Private %uint
        %table = OpVariable %table_pointer Private %rows",
        "%zero %one ".repeat(1024),
        "%row ".repeat(rows as usize),
    );
    let body =
        "%place = OpAccessChain %entry_pointer %table %index %index %value = OpLoad %uint %place OpStore %word %value";
    assembled(&declarations, body)
}

/// The padding pays for the scalars.
fn constant_rows(gpu: &Gpu, rows: u32) -> VkResult<()> {
    compiles(gpu, &padded(&table(rows), 1 << 18))
}

/// A module may have 2^20 scalars and 64 for each word. Each use of a value counts again, so the edge is not sharp.
fn scalars_in_composites(gpu: &Gpu) {
    compiles(gpu, &table(128)).expect("refused within the limit");
    assert_refused(gpu, || compiles(gpu, &table(1024)));
}

/// Each function calls the one before it twice. At the limit itself, a compile would take a minute.
fn copies_of_functions(gpu: &Gpu) {
    require(!gpu.name().contains("interpreter"), "a compiler");
    let doubled = |levels: u32| {
        let functions = (1..=levels).map(|level| format!("void f{level}() {{ f{0}(); f{0}(); }}", level - 1));
        let functions = format!("void f0() {{ words[0]++; barrier(); }} {}", String::from_iter(functions));
        compiles(gpu, &kernel(gpu, 1, &functions, &format!("f{levels}();")))
    };
    doubled(8).expect("refused within the limit");
    assert_refused(gpu, || doubled(20));
}

fn image_choice_limit(gpu: &Gpu) -> u32 {
    require(gpu.properties.limits.max_per_stage_descriptor_storage_images > 64, "more than 64 images in a shader");
    64
}

fn image_choices(gpu: &Gpu, count: u32) -> VkResult<()> {
    let (mut decorations, mut body) = (String::new(), String::from("%chosen1 = OpLoad %image %image1"));
    let mut declarations = String::from(
        "%bool = OpTypeBool %texel = OpTypeVector %uint 4 %image = OpTypeImage %uint Buffer 0 0 0 1 Unknown
        %image_pointer = OpTypePointer UniformConstant %image",
    );
    for n in 1..=count {
        _ = write!(decorations, " OpDecorate %image{n} DescriptorSet 0 OpDecorate %image{n} Binding {n}");
        _ = write!(declarations, " %image{n} = OpVariable %image_pointer UniformConstant %n{n} = OpConstant %uint {n}");
        if n > 1 {
            _ = write!(body, " %is{n} = OpIEqual %bool %index %n{n} %loaded{n} = OpLoad %image %image{n}");
            _ = write!(body, " %chosen{n} = OpSelect %image %is{n} %loaded{n} %chosen{}", n - 1);
        }
    }
    _ = write!(body, " %four = OpImageFetch %texel %chosen{count} %index %x = OpCompositeExtract %uint %four 0");
    let words = assembled(&format!("{decorations}|{declarations}"), &format!("{body} OpStore %word %x"));
    let (buffer, mut bindings) =
        (gpu.zeroed(4), vec![Binding::null(vk::DescriptorType::UNIFORM_TEXEL_BUFFER); count as usize]);
    bindings.insert(0, buffer.storage());
    gpu.try_pipeline(&words, &[&gpu.descriptor_set(&bindings)], &Specialisation::default()).map(drop)
}

/// The behaviour suite runs the most groups that there may be. A card logs the refusal on its own side.
fn groups(gpu: &Gpu) {
    let (words, spirv) = (gpu.zeroed(4), kernel(gpu, 1, "", "words[0] = 1;"));
    for (axis, limit) in [4_194_303, 65_535, 65_535].into_iter().enumerate() {
        assert_eq!(gpu.properties.limits.max_compute_work_group_count[axis], limit);
        gpu.compute(&spirv, &[words.storage()], &[], std::array::from_fn(|at| if at == axis { limit + 1 } else { 1 }));
        assert_eq!(words.read::<u32>(), [0]);
    }
}

fn layout(gpu: &Gpu, sets: u32, kind: vk::DescriptorType, descriptors: u32, push_bytes: u32) -> VkResult<()> {
    let (device, stage) = (&gpu.device, vk::ShaderStageFlags::COMPUTE);
    let bindings = [vk::DescriptorSetLayoutBinding::default().descriptor_type(kind).descriptor_count(descriptors)];
    let constants = [vk::PushConstantRange::default().stage_flags(stage).size(push_bytes)];
    // SAFETY: both layouts are used only here.
    unsafe {
        let set = device
            .create_descriptor_set_layout(&vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings), None)?;
        let sets = vec![set; sets as usize];
        let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(&constants);
        let made =
            device.create_pipeline_layout(&info, None).map(|layout| device.destroy_pipeline_layout(layout, None));
        device.destroy_descriptor_set_layout(set, None);
        made
    }
}

fn image(gpu: &Gpu, info: vk::ImageCreateInfo) -> VkResult<()> {
    // SAFETY: the image is used only here.
    unsafe { gpu.device.create_image(&info, None).map(|image| gpu.device.destroy_image(image, None)) }
}

fn swapchain_images(_: &Gpu, count: u32) -> VkResult<()> {
    let gpu = Gpu::new(Options { presents: true, ..Options::default() });
    // SAFETY: this window has no pointers.
    let surface = unsafe { gpu.surface(NativeWindow::Headless) };
    let swapchain = surface.swapchain(surface.swapchain_info(COLOUR, [8, 8]).min_image_count(count))?;
    assert_eq!(swapchain.images.len(), count as usize);
    Ok(())
}

fn links(gpu: &Gpu, vertex: Vec<u32>, fragment: Option<Vec<u32>>, streams: &[Stream]) -> VkResult<()> {
    require(gpu.draws(), "drawing");
    let target = gpu.image(target_info(COLOUR, [8, 8]));
    let rendering = gpu.rendering(PassKind::RenderPass, Pass::over(vec![target.loaded()]));
    rendering.try_pipeline(0, &Graphics::new(vertex, fragment, streams, State::default()), &[]).map(drop)
}

pub fn stage(stage: &str, source: &str) -> Vec<u32> {
    shader::stage(stage, "vulkan1.2", &format!("#version 450\n{source}"))
}

fn vertex_attributes(gpu: &Gpu, count: u32) -> VkResult<()> {
    let source = format!("layout(location = {count} - 1) in vec4 last; void main() {{ gl_Position = last; }}");
    links(gpu, stage("vert", &source), None, &[Stream::per_vertex(4, &vec![(COLOUR, 0); count as usize])])
}

fn vertex_buffers(gpu: &Gpu, count: u32) -> VkResult<()> {
    let mut streams = vec![Stream::per_vertex(4, &[]); count as usize - 1];
    streams.push(Stream::per_vertex(4, &[(COLOUR, 0)]));
    links(gpu, stage("vert", "layout(location = 0) in vec4 only; void main() { gl_Position = only; }"), None, &streams)
}

fn varyings(gpu: &Gpu, count: u32) -> VkResult<()> {
    let vertex =
        format!("layout(location = {count} - 1) out vec4 last; void main() {{ gl_Position = last = vec4(1); }}");
    let fragment = format!(
        "layout(location = {count} - 1) in vec4 last; layout(location = 0) out vec4 colour; void main() {{ colour = last; }}"
    );
    links(gpu, stage("vert", &vertex), Some(stage("frag", &fragment)), &[])
}

fn colour_outputs(gpu: &Gpu, count: u32) -> VkResult<()> {
    let fragment = format!("layout(location = {count} - 1) out vec4 last; void main() {{ last = vec4(1); }}");
    links(gpu, stage("vert", "void main() { gl_Position = vec4(1); }"), Some(stage("frag", &fragment)), &[])
}

/// A vertex shader with one output: a float in `depth` arrays, of which the outermost has `length` elements.
fn array_output(gpu: &Gpu, decoration: &str, depth: u32, length: u32) -> VkResult<()> {
    let arrays = (1..depth).map(|level| format!("%type{level} = OpTypeArray %type{} %one ", level - 1));
    let source = format!(
        "OpCapability Shader OpCapability ClipDistance OpMemoryModel Logical GLSL450
        OpEntryPoint Vertex %main \"main\" %output OpDecorate %output {decoration}
        %void = OpTypeVoid %main_type = OpTypeFunction %void %uint = OpTypeInt 32 0 %type0 = OpTypeFloat 32
        %one = OpConstant %uint 1 %length = OpConstant %uint {length} {}
        %whole = OpTypeArray %type{} %length %pointer = OpTypePointer Output %whole %null = OpConstantNull %whole
        %output = OpVariable %pointer Output
        %main = OpFunction %void None %main_type %entry = OpLabel OpStore %output %null OpReturn OpFunctionEnd",
        String::from_iter(arrays),
        depth - 1,
    );
    links(gpu, shader::assembly(&source), None, &[])
}

fn clip_distances(gpu: &Gpu, count: u32) -> VkResult<()> {
    array_output(gpu, "BuiltIn ClipDistance", 1, count)
}

pub fn nested_output(gpu: &Gpu, depth: u32) -> VkResult<()> {
    array_output(gpu, "Location 0", depth, 1)
}

//! Whatever words it is given, the front end gives an error or valid IR.

use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use scoria_core::abi::{BufferBinding, DescriptorTable};
use scoria_core::ir::stage::Output;
use scoria_core::ir::{Builder, Inst, Module, Op, Scoping, Space, validate};
use scoria_core::kernels::image::ImageBinding;
use scoria_core::spirv::{Cause, Error, ExecutionModel, Options, translate};
use scoria_core::storage::Arena;
use scoria_harness::shader::{assembly, glsl, optimised, stage};

const CAPACITY: usize = 100_000;
const HEADER_WORDS: usize = 5;

struct Workspace(Box<[MaybeUninit<u8>]>);

impl Workspace {
    fn new() -> Self {
        Self(Box::new_uninit_slice(64 << 20))
    }

    fn translate(&mut self, words: &[u32]) -> Result<Vec<Inst>, Error> {
        self.translate_as(ExecutionModel::GLCompute, words)
    }

    /// The instructions of a module that is accepted. Panics unless they are valid.
    fn translate_as(&mut self, model: ExecutionModel, words: &[u32]) -> Result<Vec<Inst>, Error> {
        let mut arena = Arena::new(&mut self.0);
        let (mut module, builder) = (Module::new(&mut arena, CAPACITY)?, Builder::new(&mut arena, CAPACITY)?);
        let buffers = BufferBinding { table: DescriptorTable::Set(0), offset: 0, count: 2 };
        let options = Options {
            model,
            entry_point: b"main",
            specialization: &|_| None,
            binding: &|set, _| (set == 0).then_some(buffers),
            image_binding: &|set, _| (set == 2).then_some(ImageBinding { set: 2, offset: 0, count: 1 }),
            image_states: &|_, _| Default::default(),
            accepts: &|capability| capability != spirv::Capability::Kernel,
            max_group_size: [1024; 3],
            max_invocations: 1024,
            max_shared_bytes: 1 << 15,
            watch: None,
        };
        translate(words, &options, 8, &builder, arena.scope())?;
        builder.finish(&mut module)?;
        if let Err(fault) = validate(&module, Scoping::Loose, arena) {
            panic!("{fault}\n{module}");
        }
        Ok(module.insts().to_vec())
    }
}

fn samples() -> Vec<(ExecutionModel, Vec<u32>)> {
    let sources = [
        (ExecutionModel::GLCompute, "comp", include_str!("shaders/flow.comp")),
        (ExecutionModel::GLCompute, "comp", include_str!("shaders/numbers.comp")),
        (ExecutionModel::Vertex, "vert", include_str!("shaders/stage.vert")),
        (ExecutionModel::Fragment, "frag", include_str!("shaders/stage.frag")),
    ];
    let forms = |(model, kind, source)| {
        let [old, new] = ["vulkan1.1", "vulkan1.3"].map(|environment| stage(kind, environment, source));
        [old, optimised(&new), new].map(|words| (model, words))
    };
    sources.into_iter().flat_map(forms).collect()
}

fn instruction_starts(words: &[u32]) -> Vec<usize> {
    let next = |&start: &usize| Some(start + (words[start] >> 16) as usize).filter(|&next| next < words.len());
    std::iter::successors(Some(HEADER_WORDS), next).collect()
}

/// Most changes keep the framing, so that the module is read well past them.
fn mutate(words: &mut [u32], starts: &[usize], random: &mut fastrand::Rng) {
    let (at, other) = (random.usize(..words.len()), random.usize(..words.len()));
    let (start, other_start) = (starts[random.usize(..starts.len())], starts[random.usize(..starts.len())]);
    match random.u32(..8) {
        0 => words[at] ^= 1 << random.u32(..32),
        1 => words[at] = [0, 1, 8, 16, 64, 1 << 30, 1 << 31, u32::MAX][random.usize(..8)],
        2 => words[at] = words[other],
        3 => words[start] = words[start] & !0xffff | words[other_start] & 0xffff,
        4 => words[start] = words[start] & !0xffff | random.u32(..404),
        5 => words[at] = random.u32(..=words[3]),
        _ => words[at] = words[at].wrapping_add_signed(random.i32(-4..=4)),
    }
}

/// A module with `declarations` after a few common ones, and `body` in its entry point.
fn module(declarations: &str, body: &str) -> Vec<u32> {
    assembly(&format!(
        r#"OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        %void = OpTypeVoid
        %action = OpTypeFunction %void
        %int = OpTypeInt 32 0
        %one = OpConstant %int 1
        %billion = OpConstant %int 1000000000
        {declarations}
        %main = OpFunction %void None %action
        %start = OpLabel
        {body}
        OpReturn
        OpFunctionEnd"#
    ))
}

fn refusal(words: &[u32]) -> String {
    let error = Workspace::new().translate(words).expect_err("the module was accepted");
    assert!(matches!(error, Error::Refused { .. }), "{error}");
    error.to_string()
}

#[test]
fn both_byte_orders_give_the_same_code() {
    let mut workspace = Workspace::new();
    for (model, words) in samples() {
        let swapped: Vec<u32> = words.iter().map(|word| word.swap_bytes()).collect();
        assert_eq!(workspace.translate_as(model, &words).unwrap(), workspace.translate_as(model, &swapped).unwrap());
    }
}

#[test]
fn truncated_modules_are_refused() {
    let mut workspace = Workspace::new();
    for (model, words) in samples() {
        for len in 0..words.len() {
            assert!(matches!(workspace.translate_as(model, &words[..len]), Err(Error::Refused { .. })), "{len} words");
        }
    }
}

#[test]
fn mutated_modules_give_an_error_or_valid_code() {
    let seeds = if std::env::var_os("SCORIA_TEST_FULL").is_some() { 100_000 } else { 4_000 };
    let mut workspace = Workspace::new();
    for (sample, (model, original)) in samples().iter().enumerate() {
        let starts = instruction_starts(original);
        let mut accepted = 0;
        for seed in 0..seeds {
            let (mut words, mut random) = (original.clone(), fastrand::Rng::with_seed(seed));
            (0..random.u32(1..=3)).for_each(|_| mutate(&mut words, &starts, &mut random));
            let outcome = catch_unwind(AssertUnwindSafe(|| workspace.translate_as(*model, &words)));
            accepted += u64::from(outcome.unwrap_or_else(|_| panic!("sample {sample}, seed {seed}")).is_ok());
        }
        assert!((seeds / 50..seeds / 2).contains(&accepted), "{accepted} mutants of sample {sample} were accepted");
    }
}

#[test]
fn a_huge_id_bound_is_refused() {
    let mut words = module("", "");
    words[3] = 4_000_000_000;
    assert!(refusal(&words).contains("id bound"));
}

#[test]
fn huge_objects_are_refused_only_where_used() {
    let types = "%huge = OpTypeArray %int %billion
        %null = OpConstantNull %huge
        %private_pointer = OpTypePointer Private %huge
        %shared_pointer = OpTypePointer Workgroup %huge
        %private = OpVariable %private_pointer Private
        %shared = OpVariable %shared_pointer Workgroup";
    Workspace::new().translate(&module(types, "")).unwrap();
    assert!(refusal(&module(types, "OpStore %private %null")).contains("Private variables"));
    assert!(refusal(&module(types, "OpStore %shared %null")).contains("Workgroup variables"));
    assert!(refusal(&module(types, "%copy = OpCopyObject %huge %null")).contains("scalars"));
}

#[test]
fn deep_nesting_needs_no_stack() {
    const DEPTH: usize = 10_000;
    let types: String = (0..DEPTH).map(|level| format!("%t{} = OpTypeStruct %t{level}\n", level + 1)).collect();
    let declarations = format!(
        "%t0 = OpTypeStruct %int\n{types}%null = OpConstantNull %t{DEPTH}
        %bool = OpTypeBool\n%true = OpConstantTrue %bool"
    );
    let open = |n| format!("OpSelectionMerge %m{n} None\nOpBranchConditional %true %b{n} %m{n}\n%b{n} = OpLabel\n");
    let close = |n| format!("OpBranch %m{n}\n%m{n} = OpLabel\n");
    let body: String = (0..DEPTH).map(open).chain((0..DEPTH).rev().map(close)).collect();
    Workspace::new().translate(&module(&declarations, &format!("{body}%copy = OpCopyObject %t{DEPTH} %null"))).unwrap();
}

#[test]
fn refusals_name_their_cause() {
    assert!(refusal(&module("", "%again = OpFunctionCall %void %main")).contains("recursive"));
    assert!(refusal(&module("%cycle = OpTypeStruct %cycle", "")).contains("not a type"));
    assert!(refusal(&module("", "OpBranch %start\n%never = OpLabel")).contains("not structured"));
    assert!(refusal(&module("OpCapability Kernel", "")).contains("Kernel"));
    let shader = |body: &str| {
        glsl(&format!(
            "#version 460
            layout(binding = 0, r32f) uniform image2D picture;
            layout(set = 1, binding = 3) buffer Data {{ int item; }};
            void main() {{ {body} }}"
        ))
    };
    Workspace::new().translate(&shader("")).unwrap();
    let missing = Workspace::new().translate(&shader("imageStore(picture, ivec2(0), vec4(0));"));
    assert!(matches!(missing, Err(Error::Refused { cause: Cause::NoBinding { set: 0, binding: 0, .. }, .. })));
    let missing = Workspace::new().translate(&shader("item = 1;"));
    assert!(matches!(missing, Err(Error::Refused { cause: Cause::NoBinding { set: 1, binding: 3, .. }, .. })));
}

#[test]
fn constant_arrays_are_never_copied() {
    let insts = Workspace::new()
        .translate(&glsl(
            "#version 460
            layout(binding = 0) buffer Data { int item; };
            const int SQUARES[4] = int[](0, 1, 4, 9);
            void main() { item = SQUARES[item] + SQUARES[item + 1]; }",
        ))
        .unwrap();
    assert_eq!(insts.iter().filter(|inst| inst.op == Op::Load && inst.space == Space::Table).count(), 2);
    assert!(insts.iter().all(|inst| inst.op != Op::Local));
}

fn stage_code(model: ExecutionModel, source: &str) -> Result<Vec<Inst>, Error> {
    let kind = if model == ExecutionModel::Vertex { "vert" } else { "frag" };
    Workspace::new().translate_as(model, &stage(kind, "vulkan1.3", &format!("#version 460\n{source}")))
}

#[test]
fn a_stage_gives_only_what_it_writes() {
    let outputs = |model, source| -> Vec<_> {
        stage_code(model, source).unwrap().iter().filter(|inst| inst.op == Op::Output).filter_map(Output::of).collect()
    };
    let vertex = "layout(location = 1) out vec4 unused;
        layout(location = 2, component = 1) out float used[2];
        void main() { gl_PointSize = gl_Position.x; used[gl_VertexIndex] = 1; }";
    assert_eq!(
        outputs(ExecutionModel::Vertex, vertex),
        [(Output::PointSize, 0), (Output::Varying, 9), (Output::Varying, 13)]
    );
    let plain = "layout(location = 0) sample in float unused; void main() { gl_FragDepth = 0; }";
    assert_eq!(outputs(ExecutionModel::Fragment, plain), [(Output::Depth, 0)]);
    let choosy = "void main() { if (gl_SampleID == 1) discard; }";
    assert_eq!(outputs(ExecutionModel::Fragment, choosy), [(Output::IsDiscarded, 0), (Output::PerSample, 0)]);
}

#[test]
fn locations_past_the_limits_are_refused_by_name() {
    for (model, source, name) in [
        (
            ExecutionModel::Vertex,
            "layout(location = 29) in mat4 m; void main() { gl_Position = m[0]; }",
            "vertex input",
        ),
        (ExecutionModel::Vertex, "layout(location = 31) out dvec3 d; void main() { d.x = 0; }", "between stages"),
        (
            ExecutionModel::Fragment,
            "layout(location = 300) in float f; void main() { gl_FragDepth = f; }",
            "between stages",
        ),
        (ExecutionModel::Fragment, "layout(location = 8) out float f; void main() { f = 0; }", "colour output"),
    ] {
        let error = stage_code(model, source).expect_err(source).to_string();
        assert!(error.contains(name), "{error}");
    }
}

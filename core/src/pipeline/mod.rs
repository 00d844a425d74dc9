//! Shaders to code for one target.

mod bounds;
mod eu;
mod program;
mod uses;

use core::fmt;
use core::mem::MaybeUninit;

use crate::abi::watch::Watch;
use crate::abi::{Isa, KernelInfo, Uses};
use crate::ir::text::ParseError;
use crate::ir::{Inst, Invalid, Op, Type, interpreter, lower, passes};
use crate::kernels::checks::add_checks;
use crate::kernels::image::{ImageTransfer, RowKernel, lower_images};
use crate::kernels::raster::{FixedKernel, Linkage, Stage};
use crate::kernels::{KnownAnswers, Transfer};
use crate::simd::machine::{Home, Location};
use crate::simd::{self, Layout, Target};
use crate::spirv;
use crate::storage::Exhausted;
use bounds::{MAX_WORKSPACE_BYTES, Phase};
use program::Program;

/// What to compile.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Spirv {
        words: &'a [u32],
        options: spirv::Options<'a>,
    },
    /// A vertex or fragment shader, in the fixed function around it. A fragment stage may have none.
    Stage {
        shader: Option<(&'a [u32], spirv::Options<'a>)>,
        stage: &'a Stage,
    },
    Raster(FixedKernel),
    IrText(&'a str),
    Transfer(Transfer),
    KnownAnswers(KnownAnswers),
    ImageTransfer(ImageTransfer),
    /// Its parameters are a [`crate::kernels::image::RowCopy`].
    RowCopy(RowKernel),
}

impl<'a> Source<'a> {
    pub fn shader(&self) -> Option<(&'a [u32], spirv::Options<'a>)> {
        match *self {
            Self::Spirv { words, options } => Some((words, options)),
            Self::Stage { shader, .. } => shader,
            _ => None,
        }
    }

    /// The size of a shader. Text counts as SPIR-V of as many bytes.
    fn words(&self) -> usize {
        match self {
            Self::IrText(text) => text.len() / size_of::<u32>(),
            source => source.shader().map_or(0, |(words, _)| words.len()),
        }
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Debug: u32 {
        /// Check the IR after every pass, and the register allocation.
        const VALIDATE = 1;
        /// Write the IR after every pass to the listing.
        const PASSES = 2;
        /// Write the optimised IR to the listing.
        const IR = 4;
        /// Write Gen9 instructions to the listing, as Intel's assembler reads them.
        const ASSEMBLY = 8;
        /// Lend each phase only the workspace that it declares, and write that to the listing.
        const BOUNDS = 16;
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub source: Source<'a>,
    pub isa: Isa,
    pub debug: Debug,
    /// Whether every buffer has `abi::MEMORY_PADDING` around it. Memory that a program lends has none.
    pub is_memory_padded: bool,
}

/// A compiled shader, still in the workspace. The code does not depend on its address.
pub struct Kernel<'w> {
    pub code: &'w [u8],
    pub info: KernelInfo,
    /// Worked out only for a card.
    pub uses: Uses,
    pub linkage: Linkage,
    pub stats: Stats,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub ir_instructions: u32,
    pub machine_instructions: u32,
    /// The instructions come first in the code; data follows.
    pub code_bytes: u32,
    /// Invocations that run together.
    pub lanes: u32,
    pub spills: u32,
    pub reloads: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The workspace was too small. A larger one gives the code that any other would.
    Workspace(Exhausted),
    Spirv(spirv::Error),
    Text(ParseError),
    /// IR text breaks a rule, or `Debug::VALIDATE` caught the compiler breaking one.
    Invalid {
        after: &'static str,
        fault: Invalid,
    },
    /// `Debug::VALIDATE` caught the register allocator breaking a rule.
    Allocation(simd::allocate::Fault),
    EuAllocation(crate::eu::allocate::Fault),
    Refused(crate::eu::Refusal),
}

impl From<Exhausted> for Error {
    fn from(what: Exhausted) -> Self {
        Self::Workspace(what)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Workspace(what) => what.fmt(f),
            Self::Spirv(error) => error.fmt(f),
            Self::Text(error) => error.fmt(f),
            Self::Invalid { after, fault } => write!(f, "invalid code after {after}: {fault}"),
            Self::Allocation(fault) => write!(f, "invalid register allocation: {fault}"),
            Self::EuAllocation(fault) => write!(f, "invalid register allocation: {fault}"),
            Self::Refused(reason) => reason.fmt(f),
        }
    }
}

impl core::error::Error for Error {}

impl Error {
    /// The workspace to try next, if this came from one of `bytes` and a larger one may help.
    pub fn larger_workspace(&self, bytes: usize) -> Option<usize> {
        (matches!(self, Self::Workspace(_)) && bytes < MAX_WORKSPACE_BYTES).then(|| MAX_WORKSPACE_BYTES.min(4 * bytes))
    }
}

impl Request<'_> {
    /// The workspace to try first. Little of it is touched, so it is best mapped lazily.
    pub fn workspace_bytes(&self) -> usize {
        // Room for unrolling, and for each word to become a few instructions once lowered.
        let insts = self.source.words().saturating_mul(4).saturating_add(50_000);
        insts.saturating_mul(Program::BYTES_PER_INST).min(MAX_WORKSPACE_BYTES).next_power_of_two()
    }
}

/// Compiles a kernel. `listing` takes what `request.debug` asks to be written.
pub fn compile<'w>(
    request: &Request,
    workspace: &'w mut [MaybeUninit<u8>],
    listing: &mut dyn fmt::Write,
) -> Result<Kernel<'w>, Error> {
    compile_unless(request, workspace, listing, &|| false)
}

/// Stops early if `knows_enough` once the shader has been checked and the states of its images have been asked for.
/// The kernel then has its linkage, and no code.
pub fn compile_unless<'w>(
    request: &Request,
    workspace: &'w mut [MaybeUninit<u8>],
    listing: &mut dyn fmt::Write,
    knows_enough: &dyn Fn() -> bool,
) -> Result<Kernel<'w>, Error> {
    let mut program = Program::read(request, workspace, listing)?;
    program.begin(Phase::Optimising);
    if let Some((_, spirv::Options { watch: Some(watch @ Watch { findings: Some(findings), .. }), model, .. })) =
        request.source.shader()
    {
        join_functions(&mut program)?;
        program.run("prune", passes::prune)?;
        let is_compute = model == spirv::ExecutionModel::GLCompute;
        program.run("add_checks", |ir, out, arena| add_checks(ir, out, arena, (watch, findings), is_compute))?;
        program.run("build_ssa", passes::build_ssa)?;
    }
    if let Source::Stage { stage, .. } = request.source {
        wrap(&mut program, stage, request.isa.subgroup_size())?;
    }
    if program.module.contains(Inst::is_image_operation) {
        resolve_images(&mut program, request)?;
    }
    if knows_enough() {
        let info = KernelInfo::new(program.module.interface.group_size);
        let stats = Stats { ir_instructions: program.module.insts().len() as u32, ..Stats::default() };
        return Ok(Kernel { code: &[], info, uses: Uses::UNKNOWN, linkage: program.linkage, stats });
    }
    let target = match request.isa {
        Isa::Avx512 => Target::Avx512,
        Isa::Avx2 => Target::Avx2,
        Isa::Imci => Target::Imci,
        Isa::Gen9(target) => return optimise(&mut program, request.isa).and_then(|()| eu::compile(program, target)),
        Isa::Interpreter { subgroup_size } => return prepare_to_interpret(program, subgroup_size),
    };
    optimise(&mut program, request.isa)?;
    let uses = if target == Target::Imci { uses::find(&program.module) } else { Uses::UNKNOWN };
    let layout = lower_to_lanes(&mut program, request, target)?;
    generate(program, layout, uses)
}

/// Inlines until the shader's inputs are all in its entry point, and puts its stage's fixed function around that.
fn wrap(program: &mut Program, stage: &Stage, subgroup_size: u32) -> Result<(), Error> {
    join_functions(program)?;
    program.run("prune", passes::prune)?;
    let mut linkage = Linkage::NONE;
    program
        .run("wrap_stage", |ir, out, arena| stage.wrap(ir, out, arena, subgroup_size).map(|found| linkage = found))?;
    program.linkage = linkage;
    Ok(())
}

/// Inlines until each operation on an image names its binding, and then spells it out.
fn resolve_images(program: &mut Program, request: &Request) -> Result<(), Error> {
    join_functions(program)?;
    let known = match request.source.shader() {
        Some((_, options)) => options.image_states,
        None => &|_, _| Default::default(),
    };
    if program.try_run("lower_images", |ir, out, arena| lower_images(ir, out, arena, known))? {
        return Ok(());
    }
    let cause = spirv::Cause::Unsupported("choosing between over 64 bindings of images, or keeping images in memory");
    Err(Error::Spirv(cause.into()))
}

/// The referee shares no pass with what it judges, unless the shader uses images.
fn prepare_to_interpret<'w>(mut program: Program<'_, 'w>, subgroup_size: u32) -> Result<Kernel<'w>, Error> {
    program.list(Debug::IR, "reading");
    program.begin(Phase::PreparingToInterpret);
    let linkage = program.linkage;
    let (module, mut arena) = program.finish();
    let (code, info) = interpreter::prepare(&module, subgroup_size, &mut arena)?;
    let stats = Stats { ir_instructions: module.insts().len() as u32, lanes: subgroup_size, ..Stats::default() };
    Ok(Kernel { code, info, uses: Uses::UNKNOWN, linkage, stats })
}

/// Unrolling a loop can fix the length of the loops inside it.
const UNROLL_ROUNDS: usize = 3;

/// Does nothing the second time, so that what `lower_images` calls stays one copy.
fn join_functions(program: &mut Program) -> Result<(), Error> {
    if core::mem::replace(&mut program.is_joined, true) {
        return Ok(());
    }
    program.run("build_ssa", passes::build_ssa)?;
    if program.module.functions().count() > 1 {
        program.run("inline", passes::inline)?;
        program.run("build_ssa", passes::build_ssa)?;
    }
    Ok(())
}

/// The passes that every target shares.
fn optimise(program: &mut Program, isa: Isa) -> Result<(), Error> {
    join_functions(program)?;
    for round in 0..=UNROLL_ROUNDS {
        program.run("prune", passes::prune)?;
        program.try_run("flatten_branches", passes::flatten_branches)?;
        if round == UNROLL_ROUNDS || !program.has(Op::Loop) || !program.try_run("unroll", passes::unroll)? {
            break;
        }
        if program.has(Op::Local) {
            program.run("build_ssa", passes::build_ssa)?;
        }
    }
    if program.try_run("pick_elements", passes::pick_elements)? {
        program.run("build_ssa", passes::build_ssa)?;
    }
    let module = &program.module;
    if module.insts().iter().chain(module.constants()).any(|inst| matches!(inst.ty, Type::B8 | Type::B16)) {
        program.run("widen_narrow_types", lower::widen_narrow_types)?;
    }
    program.run("hoist_invariants", passes::hoist_invariants)?;
    let gathers_are_slow = matches!(isa, Isa::Avx512 | Isa::Avx2);
    if program.try_run("jam_rounds", |ir, out, arena| passes::jam_rounds(ir, out, arena, gathers_are_slow))? {
        program.run("prune", passes::prune)?;
    }
    program.list(Debug::IR, "optimising");
    Ok(())
}

fn lower_to_lanes(program: &mut Program, request: &Request, target: Target) -> Result<Layout, Error> {
    let is_fragment = matches!(request.source, Source::Stage { stage: Stage::Fragment(_), .. });
    program.begin(Phase::Lowering);
    let (module, arena, _) = program.parts();
    let mut layout = Layout::new(module, target, is_fragment, arena)?;
    layout.is_memory_padded = request.is_memory_padded;
    layout.has_aligned_buffers &=
        matches!(request.source, Source::Spirv { .. } | Source::Stage { .. } | Source::IrText(_));
    program.run("split_into_regions", |ir, out, arena| simd::split_into_regions(ir, out, arena, &mut layout))?;
    program.run("vectorise", |ir, out, arena| simd::vectorise(ir, out, arena, &mut layout))?;
    program.begin(Phase::Legalising);
    program.run("build_ssa", passes::build_ssa)?;
    program.run("legalise", |ir, out, arena| simd::legalise(ir, out, arena, target))?;
    if target == Target::Imci {
        program.try_run("split_wide_lanes", simd::split_wide_lanes)?;
    }
    program.run("hoist_invariants", passes::hoist_invariants)?;
    Ok(layout)
}

fn generate<'w>(mut program: Program<'_, 'w>, mut layout: Layout, uses: Uses) -> Result<Kernel<'w>, Error> {
    program.begin(Phase::Generating);
    let Program { debug, linkage, .. } = program;
    let (module, mut arena) = program.finish();
    let mut code = simd::select(&module, &mut layout, &mut arena)?;
    if layout.target == Target::Imci {
        simd::combine(&mut code, arena.scope())?;
        simd::schedule(&mut code, arena.scope())?;
    }
    simd::allocate::allocate(&mut code, arena.scope())?;
    if debug.contains(Debug::VALIDATE) {
        simd::allocate::check(&code, arena.scope())?.map_err(Error::Allocation)?;
    }
    let encoded = simd::x86::encode(&code, module.tables(), &mut arena)?;
    let info = KernelInfo {
        group_size: module.interface.group_size,
        scratch_bytes: u64::from(code.slot_bytes) + layout.frame.bytes()?,
        group_cost: simd::group_cost(&module, &layout),
        groups_per_vector: layout.walk.groups_per_vector() as u16,
        locks: module
            .contains(|inst| matches!(inst.op, Op::LockedAdd | Op::LockedExchange | Op::LockedCompareExchange)),
    };
    let stats = Stats {
        ir_instructions: module.insts().len() as u32,
        machine_instructions: encoded.instructions,
        code_bytes: encoded.code_bytes,
        lanes: layout.walk.lanes,
        spills: code.regs.iter().filter(|reg| matches!(reg.home, Home::Slot(_))).count() as u32,
        reloads: code.moves.iter().filter(|copy| matches!(copy.from, Location::HomeOf(_))).count() as u32,
    };
    Ok(Kernel { code: encoded.bytes, info, uses, linkage, stats })
}

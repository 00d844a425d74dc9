//! From optimised IR to code for Intel's execution units.

use super::bounds::Phase;
use super::program::Program;
use super::{Debug, Error, Kernel, Stats, Uses};
use crate::abi::KernelInfo;
use crate::abi::gen9::{Part, Target};
use crate::eu::allocate::{self, lives};
use crate::eu::{self, Code, Layout, Refusal, encode, lower};
use crate::ir::{Class, Inst, Module, Op, Type, passes};
use crate::kernels::raster::Linkage;
use crate::storage::List;

/// Of a thread, for an instruction of sixteen lanes.
const CYCLES_PER_INSTRUCTION: u32 = 4;

pub(super) fn compile<'w>(mut program: Program<'_, 'w>, target: Target) -> Result<Kernel<'w>, Error> {
    let optimised = program.set_aside()?;
    let mut out = program.code_list()?;
    let mut widths = eu::widths(&optimised, target, program.parts().1)?.peekable();
    while let Some(width) = widths.next() {
        let may_spill = widths.peek().is_none();
        let mut layout = match Layout::new(&optimised, target, width) {
            Err(Refusal::Scratch) if !may_spill => continue,
            layout => layout.map_err(Error::Refused)?,
        };
        lower_for(&mut program, &optimised, &mut layout)?;
        if let Some(stats) = generate(&mut program, &mut layout, may_spill, &mut out)? {
            let is_straight = !program.has(Op::Loop) && !program.has(Op::Call);
            let cycles = stats.machine_instructions.checked_mul(CYCLES_PER_INSTRUCTION * layout.threads());
            let (group_size, group_cost) = (layout.interface.group_size, cycles.filter(|_| is_straight));
            let info = KernelInfo { group_cost, ..KernelInfo::new(group_size) };
            return Ok(Kernel { code: out.into_slice(), info, uses: Uses::UNKNOWN, linkage: Linkage::NONE, stats });
        }
    }
    Err(Error::Refused(Refusal::Group))
}

fn lower_for<'w>(program: &mut Program<'_, 'w>, optimised: &Module<'w>, layout: &mut Layout) -> Result<(), Error> {
    program.declare(Phase::Lowering, optimised.insts().len());
    let part = layout.part();
    program.run("lower", |_, out, arena| lower::lower(optimised, out, arena, layout))?;
    let module = &program.module;
    let is_wide = |inst: &Inst| {
        let computes = inst.op.class() != Class::Structure && !inst.is_access();
        inst.ty == Type::B64 || (computes && module.ty(inst.args[0]) == Type::B64)
    };
    if module.contains(is_wide) {
        program.run("expand_wide", |ir, out, arena| lower::expand_wide(ir, out, arena, part))?;
        if part == Part::IceLake {
            program.run("split_pairs", lower::split_pairs)?;
        }
    }
    program.run("hoist_invariants", passes::hoist_invariants)?;
    if program.has(Op::Loop)
        && program.try_run("tune_loops", |ir, out, arena| lower::tune_loops(ir, out, arena, layout.lanes))?
    {
        program.run("hoist_invariants", passes::hoist_invariants)?;
    }
    Ok(())
}

/// Gives nothing where it would have to spill and may not.
fn generate(
    program: &mut Program,
    layout: &mut Layout,
    may_spill: bool,
    out: &mut List<u8>,
) -> Result<Option<Stats>, Error> {
    program.begin(Phase::Generating);
    let debug = program.debug;
    let (module, mut arena, listing) = program.parts();
    let mut code = Code::new(layout.part(), layout.lanes, &mut arena)?;
    eu::select(module, layout, &mut code, arena.scope())?;
    eu::remove_dead_code(&mut code);
    layout.place_inputs(&mut code);
    eu::coalesce(&mut code, arena.scope())?;
    eu::simplify_branches(&mut code, arena.scope())?;

    let peak = {
        let mut arena = arena.scope();
        let (mut lives, mut pressure) = lives::measure(&code, &mut arena)?;
        if eu::hoist(&mut code, lives, pressure, arena.scope())? {
            (lives, pressure) = lives::measure(&code, &mut arena)?;
        }
        let peak = pressure.iter().copied().max().unwrap_or(0);
        if peak > allocate::USABLE_BYTES && !may_spill {
            return Ok(None);
        }
        eu::schedule(&mut code, lives, pressure, arena)?;
        peak
    };
    if !allocate::allocate(&mut code, may_spill, peak < allocate::USABLE_BYTES / 2, arena.scope())? {
        return Ok(None);
    }
    layout.scratch_bytes(code.spill_bytes).map_err(Error::Refused)?;
    if debug.contains(Debug::VALIDATE) {
        allocate::check(&code, arena.scope())?.map_err(Error::EuAllocation)?;
    }

    let listing = debug.contains(Debug::ASSEMBLY).then_some(listing);
    let counts = encode::encode(&code, out, listing, arena.scope())?;
    let stats = Stats {
        ir_instructions: module.insts().len() as u32,
        machine_instructions: counts.instructions,
        code_bytes: out.len() as u32,
        lanes: layout.lanes,
        spills: counts.spills,
        reloads: counts.reloads,
    };
    layout.describe(module.tables(), code.spill_bytes, out)?;
    Ok(Some(stats))
}

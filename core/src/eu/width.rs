//! Chooses how many invocations a thread runs.

use crate::abi::gen9::{MIN_SUBGROUP_SIZE, SUBGROUP_SIZE, Target};
use crate::ir::uniformity::{Scope, Uniformity};
use crate::ir::{Class, Module, Op};
use crate::storage::{Arena, Exhausted};

/// Longer code seldom fits the registers at 32 lanes, and finding that out takes a compile.
const MAX_WIDEST_INSTS: usize = 1500;
/// Half the register file.
const MAX_PRIVATE_REGISTER_BYTES: u64 = 2048;

#[derive(Clone, Copy)]
pub struct Width {
    pub lanes: u32,
    /// What the shader is told. It is more than `lanes` only where one thread runs the whole group.
    pub subgroup_size: u32,
    pub private_in_registers: bool,
}

/// The widths to try, best first. Each later one is for when the one before would spill, as only the last may.
pub fn widths(module: &Module, target: Target, arena: Arena) -> Result<impl Iterator<Item = Width> + use<>, Exhausted> {
    let invocations = module.interface.invocations();
    let fitting = invocations.div_ceil(target.group_threads.into()).next_power_of_two().max(MIN_SUBGROUP_SIZE);
    let promised = target.subgroup_size.filter(|_| sees_subgroups(module)).map(u32::from);
    let (narrowest, widest) = match promised {
        Some(size) => {
            let lanes = size.min(invocations.next_power_of_two()).max(MIN_SUBGROUP_SIZE);
            (fitting.max(lanes), lanes)
        }
        None => (fitting, preferred(module, arena)?.max(fitting)),
    };
    let lanes = [32, 16, 8].into_iter().filter(move |lanes| (narrowest..=widest).contains(lanes));
    let private_bytes = if module.functions().count() == 1 { private_bytes(module) } else { 0 };
    let holds_private =
        move |lanes: u32| (1..=MAX_PRIVATE_REGISTER_BYTES).contains(&(private_bytes * u64::from(lanes)));
    // Keeping arrays in registers is worth one step down, but not down to the narrowest.
    let lanes = lanes.filter(move |&lanes| {
        lanes != SUBGROUP_SIZE || lanes == narrowest || holds_private(lanes) == holds_private(lanes / 2)
    });
    let last_resort = (narrowest <= widest && holds_private(narrowest)).then_some((narrowest, false));
    let choices = lanes.map(move |lanes| (lanes, holds_private(lanes))).chain(last_resort);
    Ok(choices.map(move |(lanes, private_in_registers)| Width {
        lanes,
        subgroup_size: promised.unwrap_or(lanes),
        private_in_registers,
    }))
}

/// Of one invocation.
pub(super) fn private_bytes(module: &Module) -> u64 {
    module.insts().iter().filter(|inst| inst.op == Op::Local).map(|local| local.imm).sum()
}

fn sees_subgroups(module: &Module) -> bool {
    let asks =
        |op: Op| op.class() == Class::Subgroup || matches!(op, Op::SubgroupId | Op::SubgroupSize | Op::LaneIndex);
    // A subgroup's barrier is a fence with no barrier after it. Its user counts on who runs in lock step.
    let synchronises = || {
        let mut ops = module.insts().iter().map(|inst| inst.op).filter(|&op| op != Op::Nop).peekable();
        core::iter::from_fn(|| Some((ops.next()?, *ops.peek()?)))
            .any(|(op, next)| op == Op::Fence && !matches!(next, Op::Fence | Op::Barrier))
    };
    module.contains(|inst| asks(inst.op)) || (module.interface.shared_bytes != 0 && synchronises())
}

/// A wider thread shares its branches and its scalar work among more lanes.
fn preferred(module: &Module, mut arena: Arena) -> Result<u32, Exhausted> {
    let (invocations, row) = (module.interface.invocations(), module.interface.group_size[0]);
    let half = SUBGROUP_SIZE / 2;
    if invocations <= MIN_SUBGROUP_SIZE {
        return Ok(MIN_SUBGROUP_SIZE);
    }
    let idles = (1..=half).contains(&(invocations % SUBGROUP_SIZE));
    if idles || module.insts().len() > MAX_WIDEST_INSTS {
        return Ok(half);
    }
    if !module.contains(|inst| inst.op == Op::Loop) {
        return Ok(SUBGROUP_SIZE);
    }
    // In a thread that is one row, all that depends on y alone is scalar.
    if row % SUBGROUP_SIZE == half {
        return Ok(half);
    }
    // A divergent loop lasts as long as its slowest lane.
    let uniformity = Uniformity::analyse(module, Scope::Row, 0, &mut arena)?;
    let has_divergent_loop = module.iter().any(|(block, inst)| {
        let ends_in_loop = || module.insts()[module.end(block).index() - 1].op == Op::End;
        inst.op == Op::Block && uniformity.diverges(block) && ends_in_loop()
    });
    Ok(if has_divergent_loop { half } else { SUBGROUP_SIZE })
}

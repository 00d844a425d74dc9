//! Finds what each fence and barrier has to wait for.
//!
//! All threads share one data cache, so a fence has only the thread's own earlier accesses to wait for. Before Gen11,
//! accesses to shared memory are made in order, and need none.

use crate::abi::gen9::Part;
use crate::eu::layout::STATELESS;
use crate::ir::{Flags, Inst, Module, Op, Space};
use crate::storage::{Arena, Exhausted};

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(super) struct Memories: u8 {
        const GLOBAL = 1;
        const SHARED = 2;
    }
}

/// The surfaces that the kernel writes. The last stands for addresses, and entries that are picked as it runs.
struct Written([bool; 257]);

impl Written {
    const ANY: usize = 256;

    fn surface(module: &Module, access: &Inst) -> usize {
        let entry = module.constant(access.args[0]).filter(|_| access.space == Space::Buffer);
        entry.map_or(Self::ANY, |entry| usize::from(entry as u8))
    }

    fn new(module: &Module) -> Self {
        let mut written = [false; 257];
        let writes = module.insts().iter().filter(|inst| {
            inst.is_access() && inst.op != Op::Load && !matches!(inst.space, Space::Shared | Space::Private)
        });
        writes.for_each(|write| written[Self::surface(module, write)] = true);
        Self(written)
    }

    /// The memories in which another invocation could tell that `inst` was late.
    fn touched_by(&self, module: &Module, inst: &Inst, part: Part) -> Memories {
        let shared = if part == Part::IceLake { Memories::SHARED } else { Memories::empty() };
        let may_race = |surface| {
            surface == Self::ANY || self.0[surface] || self.0[Self::ANY] || inst.flags.contains(Flags::VOLATILE)
        };
        match inst.space {
            _ if matches!(inst.op, Op::Call | Op::Function) && inst.function_id() != 0 => Memories::GLOBAL | shared,
            _ if !inst.is_access() || inst.flags.contains(Flags::READ_ONLY) => Memories::empty(),
            Space::Shared => shared,
            Space::Private => Memories::empty(),
            _ => match Self::surface(module, inst) {
                surface if surface != STATELESS as usize && may_race(surface) => Memories::GLOBAL,
                _ => Memories::empty(),
            },
        }
    }
}

pub(super) fn find_needed<'a>(module: &Module, part: Part, arena: &mut Arena<'a>) -> Result<&'a [Memories], Exhausted> {
    if !module.contains(|inst| matches!(inst.op, Op::Fence | Op::Barrier)) {
        return Ok(&[]);
    }
    let needed = arena.slice(module.insts().len(), Memories::empty(), "fences")?;
    let (written, arena) = (Written::new(module), &mut arena.scope());
    let parents = module.parents(arena)?;
    let inside = arena.slice(module.insts().len(), Memories::empty(), "fences")?;
    for (value, inst) in module.iter().rev().filter(|(value, _)| !parents[value.index()].is_constant()) {
        let touched = inside[value.index()] | written.touched_by(module, inst, part);
        inside[parents[value.index()].index()] |= touched;
    }

    // A block's or an `If`'s entry gathers what is pending on the ways to its end.
    let mut pending = Memories::empty();
    for (value, inst) in module.iter() {
        match inst.op {
            Op::Function => pending = Memories::empty(),
            Op::If => needed[value.index()] = pending,
            Op::Jump => needed[inst.args[0].index()] |= pending,
            Op::End => pending = needed[inst.args[0].index()],
            Op::Loop => pending |= inside[value.index()],
            Op::Fence | Op::Barrier => needed[value.index()] = core::mem::replace(&mut pending, Memories::empty()),
            _ => {}
        }
        pending |= written.touched_by(module, inst, part);
    }
    Ok(needed)
}

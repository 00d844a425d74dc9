//! Finds the loads, and the stores, that one message can make together.

use super::survey::Survey;
use crate::abi::gen9::Target;
use crate::eu::layout::STATELESS;
use crate::eu::machine::Operand;
use crate::ir::uniformity::Uniformity;
use crate::ir::{Class, Flags, Inst, Module, Op, Space, Type, Value};
use crate::storage::{Arena, Exhausted, List};

/// Four channels.
const MAX_BYTES: i64 = 16;
/// A word to each lane of a message.
const MAX_UNIFORM_BYTES: i64 = 64;
const NO_BUNDLE: u32 = u32::MAX;

/// Accesses with the same key differ only in their displacements, and nothing between them keeps them apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    epoch: u32,
    handle: Value,
    offset: Value,
    /// Whether it is known where in its word each starts.
    is_placed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Member {
    key: Key,
    pub displacement: i32,
    pub access: Value,
}

#[derive(Clone, Copy)]
pub(super) struct Bundle {
    first: u32,
    count: u32,
    /// The first load or the last store.
    pub at: Value,
    pub displacement: i32,
    pub bytes: u32,
    /// Whether it is whole aligned words, and not just up to four bytes.
    pub in_words: bool,
    /// What a store sends, once something has been put there.
    pub data: Option<Operand>,
}

pub(super) struct Bundles<'a> {
    members: &'a [Member],
    bundles: List<'a, Bundle>,
    /// For an access, its bundle. For arithmetic, the store in whose message it is best computed.
    links: &'a mut [u32],
}

impl<'a> Bundles<'a> {
    pub fn find(
        module: &Module,
        uniformity: &Uniformity,
        survey: &Survey,
        target: Target,
        arena: &mut Arena<'a>,
    ) -> Result<Self, Exhausted> {
        let members = list_members(module, survey, arena)?;
        let (bundles, links) =
            (arena.list(members.len(), "messages")?, arena.slice(module.insts().len(), NO_BUNDLE, "messages")?);
        let (mut found, mut first) = (Self { members, bundles, links }, 0);
        for mut alike in members.chunk_by(|a, b| a.key == b.key) {
            let is_store = module[alike[0].access].op == Op::Store;
            let overlap = is_store && alike.windows(2).any(|pair| end(module, &pair[0]) > pair[1].displacement.into());
            while !alike.is_empty() {
                let candidates = if overlap { &alike[..1] } else { alike };
                let bundle = Bundle { first, ..gather(module, uniformity, survey, target, candidates) };
                found.add(module, uniformity, bundle)?;
                (first, alike) = (first + bundle.count, &alike[bundle.count as usize..]);
            }
        }
        Ok(found)
    }

    fn add(&mut self, module: &Module, uniformity: &Uniformity, bundle: Bundle) -> Result<(), Exhausted> {
        for member in self.members(&bundle) {
            self.links[member.access.index()] = self.bundles.len() as u32;
            let (access, value) = (&module[member.access], module[member.access].args[2]);
            // What is computed long before would keep the whole message alive.
            let is_near = || member.access.index() - value.index() < 128;
            let is_vector = module[value].op.is_arithmetic() && !uniformity.is_uniform(value);
            if access.op == Op::Store && access.stored == Type::B32 && bundle.count > 1 && is_vector && is_near() {
                self.links[value.index()] = member.access.index() as u32;
            }
        }
        self.bundles.push(bundle)
    }

    pub fn of(&mut self, access: Value) -> &mut Bundle {
        &mut self.bundles[self.links[access.index()] as usize]
    }

    pub fn members(&self, bundle: &Bundle) -> &'a [Member] {
        &self.members[bundle.first as usize..][..bundle.count as usize]
    }

    /// The store in whose message this arithmetic is best computed.
    pub fn store_of(&self, arithmetic: Value) -> Option<Value> {
        Some(self.links[arithmetic.index()]).filter(|&link| link != NO_BUNDLE).map(|link| Value::at(link as usize))
    }
}

fn end(module: &Module, member: &Member) -> i64 {
    i64::from(member.displacement) + i64::from(module[member.access].stored.bytes())
}

/// The longest bundle that starts with the first of `alike`.
fn gather(module: &Module, uniformity: &Uniformity, survey: &Survey, target: Target, alike: &[Member]) -> Bundle {
    let (Member { key, displacement, access }, inst) = (alike[0], &module[alike[0].access]);
    let (is_load, offset) = (inst.op == Op::Load, survey.of(module, key.offset));
    let is_uniform = uniformity.is_uniform(access) && is_load && inst.space != Space::Address;
    let rounds_down = is_load && key.is_placed && inst.stored != Type::B32;
    let start = i64::from(if rounds_down { displacement & !3 } else { displacement });
    let in_words = key.is_placed && (is_load || inst.stored == Type::B32 || start % 4 == 0);

    // A message whose start is out of range may lose the rest too, though that has wrapped around into range.
    let cannot_wrap = |end: i64| {
        let period = 1i64 << offset.zeros;
        start.div_euclid(period) == (end - 1).div_euclid(period)
            || (start >= 0 && end + i64::from(offset.max) <= 1 << 32)
    };
    let is_safe = |end: i64| match in_words {
        _ if inst.space == Space::Address || (!target.robust && start >= 0) => true,
        true => is_uniform || cannot_wrap(end),
        false => key.is_placed && start.div_euclid(4) == (end - 1).div_euclid(4),
    };
    let limit = if !in_words {
        4
    } else if is_uniform {
        MAX_UNIFORM_BYTES
    } else {
        MAX_BYTES
    };

    let (mut count, mut bytes, mut reached) = (1, end(module, &alike[0]) - start, i64::from(displacement));
    for (taken, member) in (1..).zip(alike) {
        let (from, to) = (i64::from(member.displacement), end(module, member));
        let is_aligned = (from - start) % (to - from) == 0;
        let may_skip = is_load && in_words;
        if to - start > limit || !is_aligned || (from > reached && !may_skip) || (taken > 1 && !is_safe(to)) {
            break;
        }
        reached = reached.max(to);
        if may_skip || (reached - start) % 4 == 0 || reached - start <= 2 {
            (count, bytes) = (taken, reached - start);
        }
    }
    let accesses = alike[..count].iter().map(|member| member.access);
    let at = if is_load { accesses.min() } else { accesses.max() }.unwrap_or(access);
    let in_words = in_words && (is_load || bytes % 4 == 0);
    Bundle { first: 0, count: count as u32, at, displacement: start as i32, bytes: bytes as u32, in_words, data: None }
}

/// Memories of which none can alias another.
#[derive(Clone, Copy)]
enum Memory {
    Global,
    Shared,
    Private,
    ReadOnly,
}

fn memory_of(module: &Module, access: &Inst) -> Memory {
    match access.space {
        _ if access.flags.contains(Flags::READ_ONLY) && access.op == Op::Load => Memory::ReadOnly,
        Space::Shared => Memory::Shared,
        Space::Buffer if module.constant(access.args[0]) == Some(STATELESS.into()) => Memory::Private,
        _ => Memory::Global,
    }
}

/// All loads and stores, sorted. A load may move up to the start of its epoch, and a store down to the end of its.
fn list_members<'a>(module: &Module, survey: &Survey, arena: &mut Arena<'a>) -> Result<&'a [Member], Exhausted> {
    let mut members = arena.list(module.insts().len(), "messages")?;
    // An epoch is named after its first access.
    let (mut loads, mut stores) = ([None; 4], [None::<Key>; 4]);
    for (value, inst) in module.iter() {
        let is_plain = matches!(inst.op, Op::Load | Op::Store) && !inst.flags.contains(Flags::VOLATILE);
        let is_boundary = inst.op.class() == Class::Structure && !matches!(inst.op, Op::Nop | Op::Block);
        if is_boundary || (!is_plain && inst.disturbs() != 0) {
            (loads, stores) = ([None; 4], [None; 4]);
        }
        if !matches!(inst.op, Op::Load | Op::Store) || inst.space == Space::Private {
            continue;
        }
        let (access, memory) = (inst.access(), memory_of(module, inst) as usize);
        let is_aligned = access.space != Space::Address && survey.of(module, access.offset).zeros >= 2;
        let (handle, offset, is_placed) = (access.handle, access.offset, inst.stored == Type::B32 || is_aligned);
        let mut key = Key { epoch: value.index() as u32, handle, offset, is_placed };
        if is_plain && inst.op == Op::Load {
            (key.epoch, stores[memory]) = (*loads[memory].get_or_insert(key.epoch), None);
        } else if is_plain {
            key = stores[memory].filter(|open| *open == Key { epoch: open.epoch, ..key }).unwrap_or(key);
            (loads[memory], stores[memory]) = (None, Some(key));
        }
        members.push(Member { key, displacement: access.displacement, access: value })?;
    }
    members.sort_unstable();
    Ok(members.into_slice())
}

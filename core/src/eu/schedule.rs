//! Starts messages and other slow instructions early, as far as free registers allow.
//!
//! A thread issues in order, and stalls at the first instruction whose operand is not ready.

use super::allocate::lives::Life;
use super::machine::{Code, GRF, Inst, Opcode};
use crate::storage::{Arena, Exhausted};

/// Instructions that are ordered together, each a bit of a set.
const WINDOW: usize = u64::BITS as usize;
/// What scheduling may fill of the register file. The rest is for the gaps between registers of unlike sizes.
const ROOM_BYTES: u32 = 104 * GRF;

/// In cycles, roughly.
fn latency(inst: &Inst) -> u32 {
    match inst.op {
        Opcode::Send(message) if message.is_shared => 60,
        Opcode::Send(_) => 200,
        Opcode::Math(_) | Opcode::MulHigh | Opcode::Shuffle => 24,
        _ => 12,
    }
}

fn issue_cycles(inst: &Inst) -> u32 {
    (u32::from(inst.lanes) / 4).max(2)
}

fn members(mut set: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        first
    })
}

/// The instructions of the window that have used something since it was last written.
#[derive(Clone, Copy, Default)]
struct Users {
    writer: u64,
    readers: u64,
}

impl Users {
    /// Gives the instructions that must come first.
    fn note(&mut self, own: u64, writes: bool) -> u64 {
        let Self { writer, readers } = *self;
        *self = if writes { Self { writer: own, readers: 0 } } else { Self { writer, readers: readers | own } };
        (writer | if writes { readers } else { 0 }) & !own
    }
}

#[derive(Clone, Copy, Default)]
struct Node {
    after: u64,
    /// Those of `after` whose result it waits for.
    awaits: u64,
    /// Cycles from its start to the end of the longest chain that follows it.
    height: u32,
    ready_at: u32,
    /// Of the register whose life it starts.
    bytes: u32,
}

/// `pressure` has the bytes that are live at each instruction.
pub fn schedule(code: &mut Code, lives: &[Life], pressure: &[u32], mut arena: Arena) -> Result<(), Exhausted> {
    let users = arena.slice(code.regs.len(), Users::default(), "scheduling")?;
    let mut start = 0;
    while start < code.insts.len() {
        let len = code.insts[start..].iter().take(WINDOW).take_while(|inst| !inst.is_fixed()).count();
        let window = &code.insts[start..start + len];
        let peak = pressure[start..start + len].iter().copied().max().unwrap_or(0);
        if peak < ROOM_BYTES && window.iter().skip(1).any(|inst| matches!(inst.op, Opcode::Send(_) | Opcode::Math(_))) {
            let mut nodes = [Node::default(); WINDOW];
            link(window, &mut nodes, users);
            for ((node, inst), position) in nodes.iter_mut().zip(window).zip(start as u32..) {
                let born = inst.dst.reg().filter(|reg| lives[reg.index()].start == position);
                node.bytes = born.map_or(0, |reg| code[reg].bytes());
            }
            code.spare.clear();
            order(window, &mut nodes[..len], ROOM_BYTES - peak, |inst| code.spare.push(*inst))?;
            code.insts[start..start + len].copy_from_slice(&code.spare);
        }
        start += len.max(1);
    }
    Ok(())
}

fn link(window: &[Inst], nodes: &mut [Node], users: &mut [Users]) {
    let (mut flags, mut memories) = ([Users::default(); 2], [Users::default(); 2]);
    for (index, (inst, node)) in window.iter().zip(nodes.iter_mut()).enumerate() {
        let own = 1 << index;
        node.awaits = inst.reads().fold(0, |set, reg| set | users[reg.index()].note(own, false));
        node.after = node.awaits | inst.dst.reg().map_or(0, |reg| users[reg.index()].note(own, true));
        for flag in members((inst.flags_read() | inst.flags_written()).into()) {
            node.after |= flags[flag].note(own, inst.flags_written() >> flag & 1 == 1);
        }
        if let Opcode::Send(message) = inst.op {
            node.after |= memories[usize::from(message.is_shared)].note(own, message.has_effect);
        }
    }
    window.iter().flat_map(Inst::regs).for_each(|reg| users[reg.index()] = Users::default());
    for (index, inst) in window.iter().enumerate().rev() {
        nodes[index].height += latency(inst);
        let Node { after, height, .. } = nodes[index];
        members(after).for_each(|earlier| nodes[earlier].height = nodes[earlier].height.max(height));
    }
}

/// Instructions that go ahead of their turn may hold `room` bytes between them.
fn order(
    window: &[Inst],
    nodes: &mut [Node],
    room: u32,
    mut issue: impl FnMut(&Inst) -> Result<(), Exhausted>,
) -> Result<(), Exhausted> {
    let (mut waiting, mut now, mut held) = (u64::MAX >> (WINDOW - window.len()), 0, 0);
    while waiting != 0 {
        let oldest = waiting.trailing_zeros() as usize;
        let may_go = |&index: &usize| {
            nodes[index].after & waiting == 0 && (index == oldest || held + nodes[index].bytes <= room)
        };
        let urgency = |&index: &usize| (nodes[index].ready_at.max(now), !nodes[index].height);
        let chosen = members(waiting).filter(may_go).min_by_key(urgency).unwrap_or(oldest);
        issue(&window[chosen])?;
        waiting &= !(1 << chosen);
        now = now.max(nodes[chosen].ready_at) + issue_cycles(&window[chosen]);
        for index in members(waiting) {
            if nodes[index].awaits >> chosen & 1 == 1 {
                nodes[index].ready_at = nodes[index].ready_at.max(now + latency(&window[chosen]));
            }
        }
        held += nodes[chosen].bytes;
        held -= nodes[oldest..window.len().min(waiting.trailing_zeros() as usize)]
            .iter()
            .map(|node| node.bytes)
            .sum::<u32>();
    }
    Ok(())
}

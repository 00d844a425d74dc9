//! Branches, and the other instructions that concern the whole thread.
//!
//! Lanes that take a `goto` wait at its target until the thread gets to the `join` there. So both name the next
//! place where some may be waiting, for when no lane is left. Where all lanes agree, `jmpi` moves the thread.

use super::Encoder;
use super::native::{Form, Native, Region, Send, Special, Spot};
use crate::abi::gen9::Part;
use crate::eu::machine::{Alu, Code, Inst, Label, Opcode, Predicate, SPARE_REGISTER, Ty, Unit};
use crate::storage::{Arena, Exhausted};

/// The bits of `cr0` that keep denormals of 64, 32 and 16 bits.
const KEEP_DENORMALS: u32 = 0x4c0;
/// With a header, and a reply once the accesses are done.
const FENCE: u32 = 0x0219_e000;
const SIGNAL_BARRIER: u32 = 0x0200_0004;
const END_THREAD: u32 = 0x0200_0010;

pub(super) fn find_joins<'a>(code: &Code, arena: &mut Arena<'a>) -> Result<&'a [Option<Label>], Exhausted> {
    let joins = arena.slice(code.labels.len(), None, "labels")?;
    for inst in code.insts.iter() {
        if let Opcode::Branch { target, .. } | Opcode::Repeat { exit: Some(target), .. } = inst.op {
            joins[target.0 as usize] = code[target].diverges.then_some(target);
        }
    }
    for (index, label) in code.labels.iter().enumerate() {
        joins[index] = joins[index].or(label.outer.and_then(|outer| joins[outer.0 as usize]));
    }
    Ok(joins)
}

pub(super) fn send(unit: Unit, descriptor: u32, lanes: u8, reply: Region, source: Region) -> Native {
    let send = Send { unit, descriptor: Some(descriptor), second_length: 0, ends_thread: unit == Unit::Spawner };
    Native::new(Form::Send(send), lanes, reply, [source])
}

impl Encoder<'_, '_, '_> {
    fn join_at(&self, label: Label) -> Option<Label> {
        self.joins[label.0 as usize]
    }

    fn for_all_lanes(&self, form: Form, predicate: Option<Predicate>) -> Native {
        Native { lanes: self.code.lanes, is_masked: true, predicate, ..Native::bare(form) }
    }

    /// Neighbouring labels share one join.
    pub(super) fn labels(&mut self, run: &[Inst]) -> Result<(), Exhausted> {
        let mut outermost = None;
        for inst in run {
            let Opcode::Label(label) = inst.op else { continue };
            self.mark(label);
            outermost = self.join_at(label).filter(|&join| join == label).or(outermost);
        }
        let Some(outermost) = outermost else { return Ok(()) };
        let onward = self.code[outermost].outer.and_then(|outer| self.join_at(outer));
        self.emit(self.for_all_lanes(Form::Join(onward.map_or(Spot::Next, Spot::Label)), None))
    }

    pub(super) fn control(&mut self, inst: &Inst) -> Result<(), Exhausted> {
        let (dst, source, predicate) = (self.destination(inst, 0), self.source(inst.sources[0], 0, 1), inst.predicate);
        let native = match inst.op {
            Opcode::KeepDenormals => {
                let control = Region::special(Special::Control, Ty::UD);
                let modes = Region::immediate(KEEP_DENORMALS, Ty::UD);
                Native { switches: true, ..Native::new(Form::Alu(Alu::Or), 1, control, [control, modes]) }
            }
            Opcode::Fence(entry) => {
                self.emit(send(Unit::Data0, FENCE | u32::from(entry), 8, dst, Region::register(0)))?;
                Native::new(Form::Alu(Alu::Mov), 8, Region::NULL, [dst.packed()])
            }
            Opcode::Barrier => {
                self.emit(send(Unit::Gateway, SIGNAL_BARRIER, 1, Region::NULL, source))?;
                Native::new(Form::Wait, 1, Region::special(Special::Notification, Ty::UD), [])
            }
            Opcode::Label(label) | Opcode::Loop(label) => {
                self.mark(label);
                return Ok(());
            }
            Opcode::Repeat { head, exit: Some(exit) } if self.code[exit].diverges => {
                self.for_all_lanes(Form::Goto { join: exit, target: head, is_backward: true }, predicate)
            }
            Opcode::Branch { target, within, .. } if self.code[target].diverges => {
                let join = self.join_at(within).unwrap_or(target);
                let form = Form::Goto { join, target, is_backward: false };
                // On Gen11 the predicate names the lanes that go, and on Gen9 those that stay.
                if self.code.part == Part::IceLake {
                    return self.emit(self.for_all_lanes(form, predicate));
                }
                if predicate.is_none() {
                    let flag = Region::special(Special::Flag0, Ty::UD);
                    self.emit(Native::new(Form::Alu(Alu::Mov), 1, flag, [Region::immediate(0, Ty::UD)]))?;
                }
                let stays = predicate.map_or(Predicate { flag: 0, inverted: false }, |goes| goes.inverted_if(true));
                self.for_all_lanes(form, Some(stays))
            }
            Opcode::Repeat { head: target, .. } | Opcode::Branch { target, .. } | Opcode::Call(target) => {
                Native { predicate, ..Native::bare(Form::Jump(Some(target))) }
            }
            Opcode::Link { from, to } => Native::new(Form::Distance { from, to }, 1, dst, []),
            Opcode::Return => Native::new(Form::Jump(None), 1, Region::NULL, [source]),
            _ => {
                // The last message must come from one of the last registers.
                let spare = Region::register(SPARE_REGISTER);
                self.emit(Native::new(Form::Alu(Alu::Mov), 8, spare, [Region::register(0)]))?;
                send(Unit::Spawner, END_THREAD, 8, Region::NULL, spare)
            }
        };
        self.emit(native)
    }
}

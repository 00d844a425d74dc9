//! Built-in inputs. The hardware gives only a group's id, so all else is pushed.

use super::Lowering;
use crate::abi::gen9::Parameter;
use crate::eu::layout::{Id, Input};
use crate::ir::{Inst, Op, Value};

/// The words of `r0` that hold a group's id.
const GROUP_ID_WORDS: [u8; 3] = [1, 6, 7];

impl Lowering<'_, '_> {
    pub(super) fn id(&mut self, inst: &Inst) -> Option<Value> {
        let (b, axis) = (self.b, inst.imm as u8);
        Some(match inst.op {
            Op::LocalId => self.local_id(axis),
            Op::GroupId => self.group_id(axis),
            Op::GlobalId => {
                let first = b.mul(self.group_id(axis), self.layout.interface.group_size[usize::from(axis)]);
                b.add(first, self.local_id(axis))
            }
            Op::GroupCount => self.pushed(Input::Word(Parameter::GroupCount(axis))),
            Op::LocalIndex => self.local_index(),
            Op::SubgroupId if self.layout.threads() == 1 => b.u32(0),
            Op::SubgroupId => self.pushed(Input::Thread(Id::Thread)),
            Op::SubgroupSize => b.u32(self.layout.subgroup_size),
            Op::LaneIndex => self.lane(),
            _ => return None,
        })
    }

    fn group_id(&mut self, axis: u8) -> Value {
        let walked = self.pushed(Input::Header(GROUP_ID_WORDS[usize::from(axis)]));
        self.b.add(walked, self.pushed(Input::Word(Parameter::BaseGroup(axis))))
    }

    fn local_id(&mut self, axis: u8) -> Value {
        match self.layout.interface.group_size[usize::from(axis)] {
            1 => self.b.u32(0),
            size if size == self.layout.interface.invocations() => self.local_index(),
            _ if self.layout.axis_step(axis).is_multiple_of(self.layout.lanes) => {
                self.pushed(Input::Thread(Id::Axis(axis)))
            }
            _ => self.pushed(Input::Lanes(Id::Axis(axis))),
        }
    }

    fn local_index(&mut self) -> Value {
        if self.layout.interface.invocations() == 1 { self.b.u32(0) } else { self.pushed(Input::Lanes(Id::Index)) }
    }

    pub(super) fn lane(&mut self) -> Value {
        if self.layout.threads() == 1 { self.local_index() } else { self.pushed(Input::Lanes(Id::Lane)) }
    }
}

//! Operations across the running invocations of each subgroup.

use super::{Group, Step};
use crate::ir::{Inst, Op, evaluate, identity};

impl Group<'_> {
    pub(super) fn communicate(&self, index: usize, step: &Step) {
        let (inst, lanes) = (step.inst(), self.code.header.subgroup_size);
        let ([values, sources, ..], results) = (self.operands(step), self.row(index));
        let value = |invocation: u32| values[invocation as usize].get();
        let set = |invocation: u32, bits: u64| results[invocation as usize].set(bits);
        let combiner = Inst::new(inst.combine, inst.ty, []);
        let combine = |a: u64, b: u64| evaluate(&combiner, inst.ty, [a, b, 0]);
        let span = if inst.op == Op::Reduce && inst.imm != 0 { inst.imm.min(lanes.into()) as u32 } else { lanes };
        for members in self.active[..self.active_count].chunk_by(|a, b| a / span == b / span) {
            let set_all = |bits: u64| members.iter().for_each(|&member| set(member, bits));
            match inst.op {
                Op::Ballot => set_all(members.iter().map(|&member| (value(member) & 1) << (member % lanes)).sum()),
                Op::Reduce => members.iter().copied().map(value).reduce(combine).into_iter().for_each(set_all),
                Op::Shuffle => {
                    for &member in members {
                        let lane = sources[member as usize].get();
                        let source = members.iter().find(|&&other| u64::from(other % lanes) == lane);
                        set(member, source.copied().map_or(0, value));
                    }
                }
                op => {
                    let mut below = None;
                    for &member in members {
                        let including = below.map_or(value(member), |below| combine(below, value(member)));
                        let excluding = below.unwrap_or_else(|| identity(inst.combine, inst.ty));
                        set(member, if op == Op::InclusiveScan { including } else { excluding });
                        below = Some(including);
                    }
                }
            }
        }
    }
}

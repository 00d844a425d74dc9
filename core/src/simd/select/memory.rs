//! The lowered accesses.

use super::{Selected, Selector};
use crate::abi::MEMORY_PADDING;
use crate::ir::{self, Flags, Op, Space, Type};
use crate::simd::Target;
use crate::simd::kinds::Kind;
use crate::simd::machine::{BASE, File, INDEX, Inst, Opcode, Reg, SOURCES, Scalar, Vector};

impl Selector<'_, '_, '_> {
    pub(super) fn memory(&mut self, inst: &ir::Inst) -> Selected {
        let ([base, offset, value, last], stored) = (inst.args, inst.stored);
        let step = i64::from(inst.access().scale as i32);
        let run_bytes = (self.target.lanes() * stored.bytes().min(4)) as i32;
        let quads_bytes = step as i32 * self.target.lanes() as i32 / 4;
        let is_aligned = self.is_aligned(inst, run_bytes as u32);
        let is_masked = inst.op == Op::WriteRun && self.module.constant(last) != Some(1);
        let scalar = match inst.op {
            Op::Fence => return Ok(()),
            Op::Poll => {
                let flag = self.general(base)?;
                return self.code.insts.push(Inst::new(Opcode::Poll, Type::B32, &[flag]));
            }
            Op::Window => {
                let sources = [self.general(base)?, self.general(offset)?, self.general(value)?];
                let displacement = self.layout.frame.take(inst.imm + MEMORY_PADDING as u64);
                Inst { displacement, ..Inst::new(Opcode::Window, Type::B64, &sources).with_imm(inst.imm as i64) }
            }
            Op::Read if self.kinds.of(self.at) == Kind::Scalar => self.addressed(Opcode::Load, inst, &[])?,
            Op::Read if stored == Type::B64 && !self.is_aligned(inst, 8) => {
                let load = self.addressed(Opcode::Load, inst, &[])?;
                let scalar = self.emit(File::General, load)?;
                let splat = self.emit(File::Vector, Inst::new(Opcode::Splat, stored, &[scalar]))?;
                return self.define(self.at, &[splat], false);
            }
            Op::Read | Op::ReadRun | Op::ReadQuads => {
                let as_single = self.survey.is_read_as_single[self.at.index()];
                let (opcode, part_bytes) = match inst.op {
                    Op::Read => (Opcode::LoadSplat, 0),
                    Op::ReadRun if as_single => (Opcode::LoadHalves, run_bytes * step as i32),
                    Op::ReadRun => (Opcode::LoadRun, run_bytes * step as i32),
                    _ if step == 16 && self.target != Target::Imci => (Opcode::LoadRun, quads_bytes),
                    _ => (Opcode::LoadQuads, quads_bytes),
                };
                let load = Inst { is_aligned, ..self.addressed(opcode, inst, &[])?.with_imm(step) };
                if as_single && inst.op == Op::Read {
                    let halves = self.emit(File::Vector, load)?;
                    let singles = self.vector(Vector::FromHalves, Type::B32, &[halves])?;
                    return self.define(self.at, &[singles], false);
                }
                if step == 0 {
                    let words = self.emit(File::Vector, load)?;
                    return self.define(self.at, &[words], false);
                }
                return self
                    .define_parts(self.at, false, |this, part| this.emit(File::Vector, moved(load, part, part_bytes)));
            }
            Op::Scatter => {
                let base = self.general(base)?;
                return self.scatter(inst, base, inst.access().scale, |this, part| this.part(offset, part));
            }
            // A mask packs the lanes of an unaligned store together, and does not keep a wild one from faulting.
            Op::WriteRun
                if is_masked && self.target.aligns_elements() && (!is_aligned || inst.space == Space::Address) =>
            {
                let (mut base, lanes) = (self.general(base)?, self.target.lanes());
                if self.module.constant(offset) != Some(0) {
                    let offset = self.general(offset)?;
                    base = self.scalar_op(Scalar::Add, Type::B64, &[base, offset], 0)?;
                }
                return self
                    .scatter(inst, base, 4, |this, part| this.vector_constant(|lane| part as u32 * lanes + lane));
            }
            Op::Gather | Op::GatherQuads => return self.gather(inst),
            Op::Prefetch => {
                let prefetch = self.addressed(Opcode::Prefetch, inst, &[])?.with_imm(step);
                return self.code.insts.push(prefetch);
            }
            Op::Write => {
                let value = self.general(value)?;
                let store = self.addressed(Opcode::Store, inst, &[value])?;
                return self.code.insts.push(store);
            }
            Op::WriteRun | Op::WriteQuads => {
                let (opcode, part_bytes) = if inst.op == Op::WriteRun {
                    (Opcode::StoreRun, run_bytes * step as i32)
                } else {
                    (Opcode::StoreQuads, quads_bytes)
                };
                let mut store = Inst { is_aligned, ..self.addressed(opcode, inst, &[])?.with_imm(step) };
                for part in 0..self.parts_of(stored) {
                    store.operands[SOURCES[0]] = self.narrowed(value, part, stored)?;
                    store.operands[SOURCES[1]] = if is_masked { self.part(last, part)? } else { Reg::NONE };
                    self.code.insts.push(moved(store, part, part_bytes))?;
                }
                return Ok(());
            }
            Op::LockedCompareExchange => {
                let sources = [self.general(value)?, self.general(last)?];
                self.addressed(Opcode::LockedCompareExchange, inst, &sources)?
            }
            Op::LockedAdd | Op::LockedExchange => {
                let value = self.general(value)?;
                self.addressed(
                    if inst.op == Op::LockedAdd { Opcode::LockedAdd } else { Opcode::LockedExchange },
                    inst,
                    &[value],
                )?
            }
            op => unreachable!("{op:?} is not a lowered access"),
        };
        let result = self.emit(File::General, scalar)?;
        self.define(self.at, &[result], false)
    }

    /// True also where the target does not care.
    fn is_aligned(&self, inst: &ir::Inst, bytes: u32) -> bool {
        self.alignments.as_ref().is_none_or(|alignments| alignments.is_aligned(inst, bytes))
    }

    fn addressed(&mut self, opcode: Opcode, inst: &ir::Inst, sources: &[Reg]) -> Selected<Inst> {
        let (module, access) = (self.module, inst.access());
        let mut selected = Inst { displacement: access.displacement, ..Inst::new(opcode, inst.stored, sources) };
        selected.is_volatile = access.flags.contains(Flags::VOLATILE);
        selected.operands[BASE] = self.general(access.handle)?;
        let index = &module[access.offset];
        match module.constant(index.args[1]) {
            _ if module.constant(access.offset) == Some(0) => {}
            // A lane's number is too small to overflow.
            Some(shift @ 1..=3) if index.op == Op::Shl && module[index.args[0]].op == Op::TrailingZeros => {
                (selected.operands[INDEX], selected.shift) = (self.general(index.args[0])?, shift as u8);
            }
            _ => selected.operands[INDEX] = self.general(access.offset)?,
        }
        Ok(selected)
    }

    fn gather(&mut self, inst: &ir::Inst) -> Selected {
        let (access, base) = (inst.access(), self.general(inst.args[0])?);
        self.define_parts(self.at, false, |this, part| {
            let offsets = this.part(access.offset, part)?;
            let mut gather = if inst.op == Op::Gather {
                let sources = [offsets, this.part(inst.args[2], part)?];
                Inst { shift: access.scale.ilog2() as u8, ..Inst::new(Opcode::Gather, inst.stored, &sources) }
            } else {
                Inst::new(Opcode::GatherQuads, Type::B32, &[offsets]).with_imm(access.scale.into())
            };
            (gather.operands[BASE], gather.displacement) = (base, access.displacement);
            this.emit(File::Vector, gather)
        })
    }

    /// Stores the value and mask of a `Scatter` or a `WriteRun`.
    fn scatter(
        &mut self,
        inst: &ir::Inst,
        base: Reg,
        scale: u32,
        offsets: impl Fn(&mut Self, usize) -> Selected<Reg>,
    ) -> Selected {
        let [_, _, value, mask] = inst.args;
        for part in 0..self.parts_of(Type::B32) {
            let sources = [self.narrowed(value, part, inst.stored)?, offsets(self, part)?, self.part(mask, part)?];
            let mut scatter = Inst { shift: scale.ilog2() as u8, ..Inst::new(Opcode::Scatter, inst.stored, &sources) };
            (scatter.operands[BASE], scatter.displacement) = (base, inst.access().displacement);
            self.code.insts.push(scatter)?;
        }
        Ok(())
    }
}

fn moved(access: Inst, part: usize, part_bytes: i32) -> Inst {
    Inst { displacement: access.displacement.wrapping_add(part as i32 * part_bytes), ..access }
}

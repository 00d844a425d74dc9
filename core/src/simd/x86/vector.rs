//! Instructions on vector and mask registers: under VEX for AVX2, EVEX for AVX-512 and MVEX for IMCI.

use super::assembler::{Form, Operand, Operands};
use super::{Encoder, RAX, imci};
use crate::ir::Type;
use crate::simd::Target;
use crate::simd::machine::{BASE, Comparison, Home, Inst, Mask, Opcode, RESULT, Reading, Reg, SOURCES, Vector};
use Operand::Register;

pub(super) const PLAIN: u8 = 0;
pub(super) const P66: u8 = 1;
pub(super) const PF3: u8 = 2;
pub(super) const PF2: u8 = 3;
const QUAD_BYTES: u32 = 16;
/// A gather clears its mask, so it gets a copy here.
pub(super) const GATHER_MASK: u8 = 7;

pub(super) const fn map_0f(prefix: u8, opcode: u8) -> Form {
    Form { prefix, map: 1, opcode, w: false }
}

pub(super) const fn map_38(opcode: u8) -> Form {
    Form { prefix: P66, map: 2, opcode, w: false }
}

pub(super) const fn map_3a(opcode: u8) -> Form {
    Form { prefix: P66, map: 3, opcode, w: false }
}

impl Form {
    pub(super) const fn w(self, w: bool) -> Self {
        Self { w, ..self }
    }
}

impl Operands {
    pub(super) const fn imm(self, imm: u8) -> Self {
        Self { imm: Some(imm), ..self }
    }

    const fn reaching(self, reached: u32) -> Self {
        Self { reached, ..self }
    }

    /// On the low `length` bytes of the registers.
    const fn narrowed(self, length: u32) -> Self {
        Self { length, reached: length, ..self }
    }

    pub(super) const fn masked(self, mask: u8) -> Self {
        Self { mask, ..self }
    }
}

impl Encoder<'_, '_> {
    /// IMCI counts as EVEX, whose opcodes it mostly shares.
    fn is_evex(&self) -> bool {
        self.target != Target::Avx2
    }

    pub(super) fn spare_vector(&self) -> u8 {
        self.target.vector_registers() as u8 - 1
    }

    /// Whole registers, unmasked.
    pub(super) fn whole(&self, reg: u8, vvvv: u8, rm: Operand) -> Operands {
        Operands::scalar(reg, vvvv, rm).narrowed(self.target.vector_bytes())
    }

    pub(super) fn emit(&mut self, form: Form, operands: Operands) {
        match self.target {
            Target::Avx2 => self.asm.vex(form, operands),
            Target::Avx512 => self.asm.evex(form, operands),
            Target::Imci => self.asm.mvex(form, operands),
        }
    }

    /// A load's opcode; a store's follows it. IMCI has only the aligned form.
    fn plain_move(&self) -> u8 {
        if self.target == Target::Imci { 0x28 } else { 0x10 }
    }

    /// The AVX-512 instructions on masks have VEX prefixes, with L set where there are two sources.
    pub(super) fn mask_op(&mut self, form: Form, reg: u8, vvvv: Option<u8>, rm: Operand) {
        let length = if vvvv.is_some() { 32 } else { 0 };
        self.asm.vex(form, self.whole(reg, vvvv.unwrap_or(0), rm).narrowed(length));
    }

    pub(super) fn move_vector(&mut self, to: u8, from: Operand) {
        if from != Register(to) {
            self.emit(map_0f(PLAIN, self.plain_move()), self.whole(to, 0, from));
        }
    }

    /// Stores the register's low `bytes`.
    pub(super) fn store_vector(&mut self, to: Operand, from: u8, bytes: u32, mask: u8) {
        let form = if bytes == 8 { map_0f(P66, 0xd6) } else { map_0f(PLAIN, self.plain_move() + 1) };
        self.emit(form, self.whole(from, 0, to).narrowed(bytes).masked(mask));
    }

    pub(super) fn move_mask(&mut self, to: u8, from: Operand) {
        match from {
            Register(from) if from == to => {}
            Operand::Memory { .. } if self.target == Target::Imci => {
                self.load(Type::B32, RAX, from);
                self.general_to_mask(to, RAX);
            }
            _ => self.mask_op(map_0f(PLAIN, 0x90), to, None, from),
        }
    }

    pub(super) fn store_mask(&mut self, to: Operand, from: u8) {
        if self.target == Target::Imci {
            self.mask_to_general(RAX, from);
            self.store(Type::B32, to, RAX);
        } else {
            self.mask_op(map_0f(PLAIN, 0x91), from, None, to);
        }
    }

    pub(super) fn mask_to_general(&mut self, to: u8, from: u8) {
        self.mask_op(map_0f(PLAIN, 0x93), to, None, Register(from));
    }

    pub(super) fn general_to_mask(&mut self, to: u8, from: u8) {
        self.mask_op(map_0f(PLAIN, 0x92), to, None, Register(from));
    }

    pub(super) fn broadcast(&mut self, to: u8, from: Operand, size: Type) {
        let wide = size == Type::B64;
        let form = map_38(if size == Type::B16 { 0x79 } else { 0x58 + u8::from(wide) }).w(wide && self.is_evex());
        self.emit(form, self.whole(to, 0, from).reaching(size.bytes()));
    }

    pub(super) fn vector(&mut self, inst: &Inst) {
        let (evex, wide, [first, second, third]) = (self.is_evex(), inst.size == Type::B64, SOURCES);
        let register = |position: usize| inst.places[position].number();
        match inst.opcode {
            Opcode::Vector(op) => self.lanewise(op, inst),
            Opcode::Fused { negate_product, negate_addend } => {
                self.fused(inst, 4 * u8::from(negate_product) + 2 * u8::from(negate_addend));
            }
            Opcode::Mask(op) => self.on_masks(op, inst),
            Opcode::CompareLanes(comparison) => self.compare(comparison, inst),
            Opcode::Blend => {
                let operands = self.whole(register(RESULT), register(first), self.operand(inst, second));
                if evex {
                    self.emit(map_38(0x64).w(wide), operands.masked(register(third)).decorated(inst));
                } else {
                    self.emit(map_3a(0x4a), operands.imm(register(third) << 4));
                }
            }
            Opcode::TestAny | Opcode::TestAll if evex => {
                self.mask_op(map_0f(PLAIN, 0x98), register(first), None, self.operand(inst, second));
            }
            Opcode::TestAny | Opcode::TestAll => {
                self.emit(map_38(0x0e), self.whole(register(first), 0, self.operand(inst, second)));
            }
            Opcode::Splat => match (register(RESULT), self.operand(inst, first)) {
                (to, from @ Register(_)) if evex => self.emit(map_38(0x7c).w(wide), self.whole(to, 0, from)),
                (to, from @ Register(_)) => {
                    self.emit(map_0f(P66, 0x6e).w(wide), self.whole(to, 0, from).narrowed(QUAD_BYTES));
                    self.broadcast(to, Register(to), inst.size);
                }
                (to, from) => self.broadcast(to, from, inst.size),
            },
            Opcode::FirstLane => {
                let operands = self.whole(register(first), 0, Register(register(RESULT)));
                self.emit(map_0f(P66, 0x7e).w(wide), operands.narrowed(QUAD_BYTES));
            }
            Opcode::MaskBits if evex => self.mask_to_general(register(RESULT), register(first)),
            Opcode::MaskBits => {
                self.emit(map_0f(PLAIN, 0x50), self.whole(register(RESULT), 0, Register(register(first))))
            }
            Opcode::SplatLane => {
                self.broadcast(register(RESULT), self.operand(inst, first).displaced(4 * inst.imm as i32), Type::B32);
            }
            Opcode::LoadHalves => {
                let operands = self.whole(register(RESULT), 0, self.address(inst));
                self.emit(self.form(Vector::FromHalves, Type::B32), operands.reaching(self.target.vector_bytes() / 2));
            }
            Opcode::LoadSplat => self.broadcast(register(RESULT), self.address(inst), inst.size),
            Opcode::LoadRun if inst.size >= Type::B32 => self.move_vector(register(RESULT), self.address(inst)),
            Opcode::LoadRun => {
                let operands = self.whole(register(RESULT), 0, self.address(inst));
                let form = map_38(if inst.size == Type::B8 { 0x31 } else { 0x33 });
                self.emit(form, operands.reaching(self.target.lanes() * inst.size.bytes()));
            }
            Opcode::StoreRun => {
                let (to, bytes) = (self.address(inst), self.target.lanes() * inst.size.bytes().min(4));
                match inst.operands[second] {
                    Reg::NONE => self.store_vector(to, register(first), bytes, 0),
                    _ if evex => self.store_vector(to, register(first), bytes, register(second)),
                    _ => self.emit(map_38(0x2e), self.whole(register(first), register(second), to)),
                }
            }
            Opcode::Gather => self.gather(inst),
            Opcode::Scatter => {
                let (base, index) = (register(BASE), Some((register(second), inst.shift)));
                let to = Operand::Memory { base, index, displacement: inst.displacement };
                self.move_mask(GATHER_MASK, Register(register(third)));
                self.emit(map_38(0xa0), self.whole(register(first), 0, to).reaching(4).masked(GATHER_MASK));
            }
            Opcode::LoadQuads | Opcode::GatherQuads | Opcode::StoreQuads => {
                (0..self.target.lanes() as u8 / 4).for_each(|quad| self.quad(inst, quad));
            }
            opcode => unreachable!("{opcode:?} is not a vector instruction"),
        }
    }

    /// The first source must be in a register, and may change places with the second to get there.
    pub(super) fn binary(&self, inst: &Inst) -> Operands {
        match (self.operand(inst, SOURCES[0]), self.operand(inst, SOURCES[1])) {
            (Register(x), y) | (y, Register(x)) => self.whole(inst.places[RESULT].number(), x, y),
            _ => unreachable!("both sources are in memory"),
        }
    }

    fn lanewise(&mut self, op: Vector, inst: &Inst) {
        let (evex, wide, imm) = (self.is_evex(), inst.size == Type::B64, inst.imm as u8);
        let (to, source, half) =
            (inst.places[RESULT].number(), self.operand(inst, SOURCES[0]), self.target.vector_bytes() / 2);
        let (form, unary) = (self.form(op, inst.size), self.whole(to, 0, source));
        let reversed = || self.whole(inst.places[SOURCES[0]].number(), 0, Register(to));
        let operands = match op {
            Vector::Rotate => self.whole(1, to, source).imm(imm),
            Vector::Shl | Vector::UShr | Vector::SShr if self.second(inst).is_none() => {
                let extension = match op {
                    Vector::Shl => 6,
                    Vector::UShr => 2,
                    _ => 4,
                };
                let form = map_0f(P66, 0x70 + inst.size.bytes().ilog2() as u8).w(wide && evex);
                return self.emit(form, self.whole(extension, to, source).imm(imm).decorated(inst));
            }
            Vector::QuadShuffle => self.binary(inst).imm(imm),
            Vector::Concatenate => self.binary(inst).imm(1).reaching(half),
            Vector::Round => unary.imm(imm),
            Vector::ToHalves => reversed().imm(imm),
            Vector::HighHalf => reversed().imm(1),
            Vector::Truncate => reversed(),
            Vector::FromHalves | Vector::ZeroExtend | Vector::SignExtend => unary.reaching(half),
            Vector::SToF | Vector::UToF | Vector::FToF if wide => unary.reaching(half),
            _ if self.second(inst).is_none() => unary,
            _ => self.binary(inst),
        };
        self.emit(form, operands.decorated(inst));
    }

    pub(super) fn form(&self, op: Vector, size: Type) -> Form {
        if let Some(form) = imci::form(op, size).filter(|_| self.target == Target::Imci) {
            return form;
        }
        let (evex, wide) = (self.is_evex(), size == Type::B64);
        // Where VEX tells the widths apart by opcode or prefix alone, EVEX also wants W.
        let either = |narrow: Form, wider: Form| if wide { wider.w(evex) } else { narrow };
        let integer = |narrow, wider| either(map_0f(P66, narrow), map_0f(P66, wider));
        let float = |opcode| either(map_0f(PLAIN, opcode), map_0f(P66, opcode));
        match op {
            Vector::Add => integer(0xfe, 0xd4),
            Vector::Sub => integer(0xfa, 0xfb),
            Vector::And => map_0f(P66, 0xdb),
            Vector::AndNot => map_0f(P66, 0xdf),
            Vector::Or => map_0f(P66, 0xeb),
            Vector::Xor => map_0f(P66, 0xef),
            Vector::Mul => map_38(0x40),
            Vector::UMulEven => map_0f(P66, 0xf4).w(evex),
            Vector::SMulEven => map_38(0x28).w(evex),
            Vector::DotHalves => map_0f(P66, 0xf5),
            Vector::UMin => map_38(0x3b),
            Vector::UMax => map_38(0x3f),
            Vector::SMin => map_38(0x39),
            Vector::SMax => map_38(0x3d),
            Vector::Shl => map_38(0x47).w(wide),
            Vector::UShr => map_38(0x45).w(wide),
            Vector::SShr => map_38(0x46),
            Vector::Rotate => map_0f(P66, 0x72),
            Vector::FAdd => float(0x58),
            Vector::FSub => float(0x5c),
            Vector::FMul => float(0x59),
            Vector::FDiv => float(0x5e),
            Vector::FMin => float(0x5d),
            Vector::FMax => float(0x5f),
            Vector::QuadShuffle => map_0f(PLAIN, 0xc6),
            Vector::Permute => map_38(0x36),
            Vector::PermuteBytes => map_38(0x00),
            Vector::Concatenate => map_3a(if evex { 0x3a } else { 0x38 }).w(evex),
            Vector::Sqrt => float(0x51),
            Vector::InverseSqrtEstimate if evex => map_38(0x4e),
            Vector::InverseSqrtEstimate => map_0f(PLAIN, 0x52),
            Vector::Round => either(map_3a(0x08), map_3a(0x09)),
            Vector::SToF if wide => map_0f(PF3, 0xe6),
            Vector::SToF => map_0f(PLAIN, 0x5b),
            Vector::UToF => map_0f(if wide { PF3 } else { PF2 }, 0x7a),
            Vector::FToS => either(map_0f(PF3, 0x5b), map_0f(P66, 0xe6)),
            Vector::FToU => map_0f(PLAIN, 0x78).w(wide),
            Vector::FToF if wide => map_0f(PLAIN, 0x5a),
            Vector::FToF => map_0f(P66, 0x5a).w(evex),
            Vector::FromHalves => map_38(0x13),
            Vector::ToHalves => map_3a(0x1d),
            Vector::ZeroExtend => map_38(if wide { 0x35 } else { 0x33 }),
            Vector::SignExtend => map_38(if wide { 0x25 } else { 0x23 }),
            Vector::Truncate => Form { prefix: PF3, ..map_38(if size == Type::B8 { 0x31 } else { 0x33 }) },
            Vector::HighHalf => map_3a(if evex { 0x3b } else { 0x39 }).w(evex),
            _ => unreachable!("only IMCI has {op:?}"),
        }
    }

    /// The result overwrites one source, and which decides the form. `variant` is added to its opcode.
    fn fused(&mut self, inst: &Inst, variant: u8) {
        let to = inst.places[RESULT].number();
        let mut sources = SOURCES.map(|source| self.operand(inst, source));
        if !sources.contains(&Register(to)) {
            // A move cannot broadcast, so such a source stays in memory.
            let prefers_register = inst.reading != Reading::Plain;
            let moved =
                sources.iter().rposition(|source| matches!(source, Register(_)) == prefers_register).unwrap_or(2);
            self.move_vector(to, core::mem::replace(&mut sources[moved], Register(to)));
        }
        let [x, y, addend] = sources;
        let other = if x == Register(to) { y } else { x };
        let (opcode, vvvv, rm) = match (x, y, other, addend) {
            (Register(x), y, _, addend) | (y, Register(x), _, addend) if addend == Register(to) => (0xb8, x, y),
            (_, _, Register(other), addend) => (0xa8, other, addend),
            (_, _, other, Register(addend)) => (0x98, addend, other),
            _ => unreachable!("two sources are in memory"),
        };
        self.emit(map_38(opcode + variant).w(inst.size == Type::B64), self.whole(to, vvvv, rm).decorated(inst));
    }

    fn compare(&mut self, comparison: Comparison, inst: &Inst) {
        const NOT_LESS_OR_EQUAL: u8 = 6;
        let (evex, wide, operands) = (self.is_evex(), inst.size == Type::B64, self.binary(inst));
        let (form, operands) = match (comparison, wide) {
            (Comparison::Equal, false) => (map_0f(P66, 0x76), operands),
            (Comparison::Equal, true) => (map_38(0x29), operands),
            (Comparison::Greater, false) => (map_0f(P66, 0x66), operands),
            (Comparison::Greater, true) => (map_38(0x37), operands),
            (Comparison::Above, _) => (map_3a(0x1e), operands.imm(NOT_LESS_OR_EQUAL)),
            (Comparison::Float, _) => (map_0f(if wide { P66 } else { PLAIN }, 0xc2), operands.imm(inst.imm as u8)),
        };
        self.emit(form.w(wide && evex), operands);
    }

    fn on_masks(&mut self, op: Mask, inst: &Inst) {
        let (to, x) = (inst.places[RESULT].number(), inst.places[SOURCES[0]].number());
        let y = || inst.places[SOURCES[1]].number();
        match op {
            Mask::And => self.mask_op(map_0f(PLAIN, 0x41), to, Some(x), Register(y())),
            Mask::AndNot => self.mask_op(map_0f(PLAIN, 0x42), to, Some(x), Register(y())),
            Mask::Or => self.mask_op(map_0f(PLAIN, 0x45), to, Some(x), Register(y())),
            Mask::Xor => self.mask_op(map_0f(PLAIN, 0x47), to, Some(x), Register(y())),
            Mask::Concatenate => self.mask_op(map_0f(P66, 0x4b), to, Some(y()), Register(x)),
            Mask::Not => self.mask_op(map_0f(PLAIN, 0x44), to, None, Register(x)),
            Mask::FromBits => self.general_to_mask(to, x),
            Mask::HighHalf => self.asm.vex(map_3a(0x30).w(true), self.whole(to, 0, Register(x)).narrowed(0).imm(8)),
        }
    }

    fn gather(&mut self, inst: &Inst) {
        let [to, base, offsets, mask] =
            [RESULT, BASE, SOURCES[0], SOURCES[1]].map(|position| inst.places[position].number());
        let from = Operand::Memory { base, index: Some((offsets, inst.shift)), displacement: inst.displacement };
        self.emit(self.form(Vector::Xor, Type::B32), self.whole(to, to, Register(to)).narrowed(QUAD_BYTES));
        if self.is_evex() {
            self.move_mask(GATHER_MASK, Register(mask));
            self.emit(map_38(0x90), self.whole(to, 0, from).reaching(4).masked(GATHER_MASK));
        } else {
            self.move_vector(self.spare_vector(), Register(mask));
            self.emit(map_38(0x90), self.whole(to, self.spare_vector(), from));
        }
    }

    /// Where one lane of a `GatherQuads` reads.
    fn lane_place(&mut self, inst: &Inst, lane: usize) -> Operand {
        if let Home::Constant(at) = self.code.regs[inst.operands[SOURCES[0]].0 as usize].home
            && let Ok(offset) =
                i16::try_from(u32::from_le_bytes(self.code.constants[at as usize..].as_chunks().0[lane]))
            && inst.displacement.checked_add(offset.into()).is_some()
        {
            return self.address(inst).displaced(offset.into());
        }
        self.load(Type::B32, RAX, self.operand(inst, SOURCES[0]).displaced(4 * lane as i32));
        Operand::indexed(inst.places[BASE].number(), RAX, inst.displacement)
    }

    /// Loads or stores sixteen bytes of a register.
    fn quad(&mut self, inst: &Inst, quad: u8) {
        let place = if inst.opcode == Opcode::GatherQuads {
            self.lane_place(inst, 4 * usize::from(quad) + inst.imm as usize)
        } else {
            self.address(inst).displaced(i32::from(quad) * inst.imm as i32)
        };
        let stores = inst.opcode == Opcode::StoreQuads;
        let register = inst.places[if stores { SOURCES[0] } else { RESULT }].number();
        let operands = self.whole(register, 0, place).reaching(QUAD_BYTES);
        match (quad, stores) {
            (0, _) => self.emit(map_0f(PLAIN, 0x10 + u8::from(stores)), operands.narrowed(QUAD_BYTES)),
            (_, true) => self.emit(map_3a(0x19), operands.imm(quad)),
            (_, false) => self.emit(map_3a(0x18), Operands { vvvv: register, ..operands }.imm(quad)),
        }
    }
}

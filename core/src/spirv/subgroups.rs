//! Subgroup operations. A subgroup has at most 32 lanes, so only the first word of a ballot counts.

use spirv::{GroupOperation, Op as Spv};

use super::dispatch::{Operation, within};
use super::error::{Cause, Result, require};
use super::glsl::highest_bit;
use super::inputs::{all_lanes, lanes_below, lanes_through};
use super::reader::Operands;
use super::translator::Translator;
use super::types::Number::{self, Bool, Float, Integer};
use super::values::Numbers;
use crate::ir::{Builder, Inst, Op, Type, Value};

const QUAD: u32 = 4;
const MAX_LANES: u32 = 32;

fn ballot(b: &Builder, vote: Value) -> Value {
    b.convert(Op::Ballot, Type::B32, vote)
}

fn first_lane(b: &Builder) -> Value {
    b.unary(Op::TrailingZeros, ballot(b, b.bool(true)))
}

fn shuffle(b: &Builder, values: &Numbers, lane: Value) -> Numbers {
    values.map(|value| b.emit(Inst::new(Op::Shuffle, b.ty(value), [value, lane])))
}

fn bit(b: &Builder, word: Value, index: Value) -> Value {
    b.ne(b.and(b.ushr(word, index), 1), 0)
}

/// `inst` is a reduction or a scan that lacks its operand and type.
fn combine_lanes(b: &Builder, inst: Inst, value: Value) -> Value {
    let emit = |value| b.emit(Inst { ty: b.ty(value), args: [value, Value::NONE, Value::NONE, Value::NONE], ..inst });
    match inst.combine {
        _ if b.ty(value) == Type::Bool => b.ne(emit(b.select(value, b.u32(u32::MAX), 0)), 0),
        // A NaN must lose against any number.
        Op::FMin => emit(b.fmin(value, f64::INFINITY)),
        Op::FMax => emit(b.fmax(value, f64::NEG_INFINITY)),
        _ => emit(value),
    }
}

fn combination(op: Spv) -> Option<(Number, Op)> {
    Some(match op {
        Spv::GroupNonUniformIAdd => (Integer, Op::Add),
        Spv::GroupNonUniformIMul => (Integer, Op::Mul),
        Spv::GroupNonUniformSMin => (Integer, Op::SMin),
        Spv::GroupNonUniformUMin => (Integer, Op::UMin),
        Spv::GroupNonUniformSMax => (Integer, Op::SMax),
        Spv::GroupNonUniformUMax => (Integer, Op::UMax),
        Spv::GroupNonUniformBitwiseAnd => (Integer, Op::And),
        Spv::GroupNonUniformBitwiseOr => (Integer, Op::Or),
        Spv::GroupNonUniformBitwiseXor => (Integer, Op::Xor),
        Spv::GroupNonUniformFAdd => (Float, Op::FAdd),
        Spv::GroupNonUniformFMul => (Float, Op::FMul),
        Spv::GroupNonUniformFMin => (Float, Op::FMin),
        Spv::GroupNonUniformFMax => (Float, Op::FMax),
        Spv::GroupNonUniformLogicalAnd => (Bool, Op::And),
        Spv::GroupNonUniformLogicalOr => (Bool, Op::Or),
        Spv::GroupNonUniformLogicalXor => (Bool, Op::Xor),
        _ => return None,
    })
}

impl Translator<'_, '_, '_> {
    pub(super) fn subgroup(&mut self, operation: Operation) -> Result {
        use Spv::*;
        let (b, op) = (self.b, operation.op);
        let has_scope = within(op, GroupNonUniformElect, GroupNonUniformQuadSwap) || op == GroupNonUniformRotateKHR;
        let operands = if has_scope { operation.operands.split::<1>()?.1 } else { operation.operands };
        let result = match (op, combination(op)) {
            (_, Some((number, combine))) => self.combine(operands, number, combine)?,
            (GroupNonUniformElect, _) => Numbers::one(b.eq(b.input(Op::LaneIndex, 0), first_lane(b))),
            (GroupNonUniformAllEqual | SubgroupAllEqualKHR, _) => Numbers::one(self.all_equal(operands)?),
            (GroupNonUniformAll | GroupNonUniformAny | GroupNonUniformBallot, _)
            | (SubgroupAllKHR | SubgroupAnyKHR | SubgroupBallotKHR, _)
            | (GroupNonUniformQuadAllKHR | GroupNonUniformQuadAnyKHR, _) => self.vote(op, operands)?,
            _ if within(op, GroupNonUniformInverseBallot, GroupNonUniformBallotFindMSB) => {
                let answer = self.inspect_ballot(op, operands)?;
                let is_number = b.ty(answer) != Type::Bool;
                let width = if is_number { self.result_width_of(operation, Integer)? } else { Type::Bool };
                Numbers::one(b.resize(answer, width, false))
            }
            _ => {
                let ([values], rest) = operands.split()?;
                shuffle(b, &self.any_numbers(values)?.0, self.source_lane(op, rest)?)
            }
        };
        self.define(operation, &result)
    }

    fn vote(&mut self, op: Spv, operands: Operands) -> Result<Numbers> {
        let b = self.b;
        let vote = self.scalar(operands.take::<1>()?[0], Bool)?;
        let in_quad = |combine| Inst::new(Op::Reduce, Type::Void, []).with_combine(combine).with_imm(QUAD.into());
        Ok(Numbers::one(match op {
            Spv::GroupNonUniformAll | Spv::SubgroupAllKHR => b.eq(ballot(b, b.not(vote)), 0),
            Spv::GroupNonUniformAny | Spv::SubgroupAnyKHR => b.ne(ballot(b, vote), 0),
            Spv::GroupNonUniformQuadAllKHR => combine_lanes(b, in_quad(Op::And), vote),
            Spv::GroupNonUniformQuadAnyKHR => combine_lanes(b, in_quad(Op::Or), vote),
            _ => return Ok([ballot(b, vote), b.u32(0), b.u32(0), b.u32(0)].into_iter().collect()),
        }))
    }

    fn all_equal(&mut self, operands: Operands) -> Result<Value> {
        let b = self.b;
        let (values, number) = self.any_numbers(operands.take::<1>()?[0])?;
        let compare = match number {
            Bool => Op::Xor,
            Integer => Op::Ne,
            Float => Op::FNe,
        };
        let differences = values.zip(&shuffle(b, &values, first_lane(b)), |own, first| b.binary(compare, own, first));
        Ok(b.eq(ballot(b, differences[1..].iter().fold(differences[0], |x, &y| b.or(x, y))), 0))
    }

    fn inspect_ballot(&mut self, op: Spv, mut operands: Operands) -> Result<Value> {
        let b = self.b;
        let mut how = GroupOperation::Reduce as u32;
        if op == Spv::GroupNonUniformBallotBitCount {
            ([how], operands) = operands.split()?;
        }
        let ([words], rest) = operands.split()?;
        let word = b.resize(self.integers(words)?[0], Type::B32, false);
        let lanes = match GroupOperation::from_u32(how) {
            Some(GroupOperation::InclusiveScan) => lanes_through,
            Some(GroupOperation::ExclusiveScan) => lanes_below,
            _ => all_lanes,
        };
        Ok(match op {
            Spv::GroupNonUniformInverseBallot => bit(b, word, b.input(Op::LaneIndex, 0)),
            Spv::GroupNonUniformBallotBitExtract => bit(b, word, self.amount(rest.take::<1>()?[0], Type::B32)?),
            Spv::GroupNonUniformBallotBitCount => b.unary(Op::BitCount, b.and(word, lanes(b))),
            Spv::GroupNonUniformBallotFindLSB => b.unary(Op::TrailingZeros, word),
            _ => highest_bit(b, b.and(word, lanes(b))),
        })
    }

    /// The lane that a broadcast or shuffle reads.
    fn source_lane(&mut self, op: Spv, operands: Operands) -> Result<Value> {
        let b = self.b;
        if matches!(op, Spv::GroupNonUniformBroadcastFirst | Spv::SubgroupFirstInvocationKHR) {
            return Ok(first_lane(b));
        }
        let ([amount], rest) = operands.split()?;
        let amount = self.amount(amount, Type::B32)?;
        let lane = || b.input(Op::LaneIndex, 0);
        Ok(match op {
            Spv::GroupNonUniformShuffleXor => b.xor(lane(), amount),
            Spv::GroupNonUniformShuffleUp => b.sub(lane(), amount),
            Spv::GroupNonUniformShuffleDown => b.add(lane(), amount),
            Spv::GroupNonUniformQuadBroadcast => b.or(b.and(lane(), !(QUAD - 1)), amount),
            Spv::GroupNonUniformQuadSwap => b.xor(lane(), b.add(amount, 1)),
            Spv::GroupNonUniformRotateKHR => {
                let cluster = match rest.0.first() {
                    Some(&size) => self.amount(size, Type::B32)?,
                    None => b.input(Op::SubgroupSize, 0),
                };
                let within = b.sub(cluster, 1);
                b.or(b.and(lane(), b.not(within)), b.and(b.add(lane(), amount), within))
            }
            _ => amount,
        })
    }

    fn combine(&mut self, operands: Operands, number: Number, combine: Op) -> Result<Numbers> {
        let ([how, values], rest) = operands.split()?;
        let (op, cluster) = match GroupOperation::from_u32(how) {
            Some(GroupOperation::Reduce) => (Op::Reduce, 0),
            Some(GroupOperation::InclusiveScan) => (Op::InclusiveScan, 0),
            Some(GroupOperation::ExclusiveScan) => (Op::ExclusiveScan, 0),
            Some(GroupOperation::ClusteredReduce) => {
                let size = self.constant_u32(rest.take::<1>()?[0])?;
                require(size.is_power_of_two(), "the size of a cluster is not a power of two")?;
                (Op::Reduce, if size < MAX_LANES { size } else { 0 })
            }
            _ => return Cause::Unsupported("a partitioned group operation").into(),
        };
        let inst = Inst::new(op, Type::Void, []).with_combine(combine).with_imm(cluster.into());
        Ok(self.numbers(values, number)?.map(|value| combine_lanes(self.b, inst, value)))
    }
}

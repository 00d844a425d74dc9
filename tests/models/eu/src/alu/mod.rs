//! Arithmetic, a lane at a time, for every type and region. [`Quick`] is a short cut for the common cases.

mod float;
mod integer;
mod math;
mod operands;
mod quick;

use float::{Mode, Real};
use operands::Context;
pub(crate) use quick::Quick;

use crate::Counters;
use crate::isa::{
    Condition, Function, Instruction, Opcode, Operand, Place, REGISTER_BYTES, Rule, Type, lanes_of, require,
};
use crate::kernel::Step;
use crate::thread::Thread;

/// A result before it takes the destination's type.
#[derive(Clone, Copy)]
enum Value {
    Integer(i128),
    Float(Real),
    /// The outcome of a comparison.
    Truth(bool),
}

/// What one lane leaves behind.
#[derive(Clone, Copy, Default)]
struct Outcome {
    /// Integers keep the bits above their type, for the accumulator.
    bits: u64,
    /// The carry, the whole product, or the remainder.
    second: u64,
    flag: bool,
}

pub(crate) fn execute(step: &Step, thread: &mut Thread, counters: &Counters) -> Result<(), Rule> {
    let context =
        Context { address: step.address, first_lane: step.instruction.lanes.first, clock: counters.instructions };
    execute_in(&step.instruction, thread, &context)
}

fn execute_in(instruction: &Instruction, thread: &mut Thread, context: &Context) -> Result<(), Rule> {
    let (opcode, lanes, destination) = (instruction.opcode, &instruction.lanes, &instruction.destination);
    let predicate = thread.predicate(lanes);
    let enabled = thread.enabled(lanes) & if opcode == Opcode::Sel { u32::MAX } else { predicate };
    require!(opcode != Opcode::Madm || enabled == 0, "madm is not modelled");
    let accumulator_slot =
        |lane| (destination.offset(lane) - destination.start / REGISTER_BYTES * REGISTER_BYTES) / 2 % 32;

    let mut outcomes = [Outcome::default(); 32];
    let raw = instruction.is_raw();
    for lane in lanes_of(enabled) {
        let mut bits = [0; 3];
        for (bits, source) in bits.iter_mut().zip(instruction.sources()) {
            *bits = operands::read(thread, context, source, lane)?;
        }
        let chosen = predicate >> lane & 1 == 1;
        if !raw || instruction.condition.is_some() {
            outcomes[lane] =
                evaluate(instruction, Mode(thread.control), bits, thread.accumulator[accumulator_slot(lane)], chosen);
        }
        if raw {
            outcomes[lane].bits = destination.ty.widen(bits[usize::from(!chosen)]) as u64;
        }
    }

    let mut flags = 0;
    for lane in lanes_of(enabled) {
        let outcome = outcomes[lane];
        operands::write(thread, destination, lane, outcome.bits)?;
        flags |= u32::from(outcome.flag) << lane;
        if matches!(opcode, Opcode::Mach | Opcode::Addc | Opcode::Subb) {
            thread.accumulator[accumulator_slot(lane)] = outcome.second;
        } else if instruction.writes_accumulator {
            thread.accumulator[accumulator_slot(lane)] = outcome.bits;
        } else if instruction.function == Some(Function::QuotientAndRemainder) && destination.place == Place::General {
            let remainders = Operand { start: destination.start + REGISTER_BYTES, ..*destination };
            operands::write(thread, &remainders, lane, outcome.second)?;
        }
    }
    if instruction.function.is_some_and(Function::is_macro) {
        // The model always takes the early way out, which says that the result is already final.
        thread.set_flags(lanes, enabled, u32::MAX);
    } else if instruction.condition.is_some() && !matches!(opcode, Opcode::Sel | Opcode::Csel) {
        thread.set_flags(lanes, enabled, flags);
    }
    Ok(())
}

#[inline(always)]
fn evaluate(instruction: &Instruction, mode: Mode, bits: [u64; 3], accumulator: u64, chosen: bool) -> Outcome {
    let (value, second) = if instruction.operands[0].ty.is_float() {
        (float::evaluate(instruction, mode, bits, accumulator, chosen), 0)
    } else {
        integer::evaluate(instruction, bits, accumulator, chosen)
    };
    let ty = instruction.destination.ty;

    let integer = |exact: i128, kept: i128| {
        let stored = ty.widen(kept as u64);
        let flag = instruction
            .condition
            .is_some_and(|condition| condition.holds(stored, 0) || condition == Condition::Overflow && stored != exact);
        Outcome { bits: kept as u64, second, flag }
    };
    let real = |real: Real| {
        let real = if instruction.saturate { real.saturated() } else { real };
        let bits = float::encode(real, ty, mode, keeps_denormals(instruction, mode, ty));
        Outcome {
            bits,
            second,
            flag: instruction.condition.is_some_and(|condition| condition.holds(float::decode(bits, ty, true), 0.0)),
        }
    };
    match value {
        Value::Truth(flag) => Outcome { bits: u64::from(flag).wrapping_neg(), second, flag },
        Value::Integer(value) if ty.is_float() => real(Real::from_integer(value)),
        Value::Integer(value) => integer(value, if instruction.saturate { ty.clamp(value) } else { value }),
        Value::Float(value) if ty.is_float() => real(value),
        Value::Float(value) => {
            let whole = value.nearest as i128;
            integer(whole, ty.clamp(whole))
        }
    }
}

/// Conversions keep half-precision denormals whatever cr0 says.
fn keeps_denormals(instruction: &Instruction, mode: Mode, ty: Type) -> bool {
    mode.keeps_denormals(ty) || ty == Type::Hf && instruction.opcode == Opcode::Mov
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Part, isa};

    /// Random bits, with the fields that are seldom legal made likelier.
    fn likely_instruction(random: &mut fastrand::Rng) -> u128 {
        let mut word = random.u128(..);
        let types: &[u128] = if random.bool() { &[7] } else { &[0, 1, 2, 3, 4, 5] };
        let mut set = |high: u32, low: u32, choices: &[u128]| {
            let mask = ((1 << (high - low + 1)) - 1) << low;
            word = word & !mask | choices[random.usize(..choices.len())] << low;
        };
        set(7, 0, &[1, 1, 2, 4, 5, 6, 7, 8, 9, 12, 16, 16, 56, 64, 65, 67, 68, 69, 70, 71, 91]);
        set(15, 8, &[0, 0, 0, 1, 0x20]);
        set(19, 16, &[0, 0, 1, 8]);
        set(23, 21, &[0, 2, 3, 4]);
        set(30, 24, &[0, 0, 0, 0, 1, 2, 3, 4, 5, 6]);
        set(31, 31, &[0, 0, 0, 1]);
        set(36, 35, &[1]);
        set(63, 60, &[2, 2, 4]);
        set(52, 48, &[0, 0, 4, 0x1e]);
        set(40, 37, &[0, 1, 2, 3, 4, 7, 7]);
        for (kind, low) in [(41, 64), (89, 96)] {
            set(kind + 1, kind, &[1, 1, 3]);
            set(kind + 5, kind + 2, types);
            set(low + 4, low, &[0, 0, 4]);
            set(low + 12, low + 12, &[0]);
            set(low + 14, low + 13, &[0, 0, 0, 1, 2, 3]);
            set(low + 24, low + 15, &[0, 0x11a, 0x11a, 0x80, 0x114]);
        }
        word
    }

    #[test]
    fn the_short_cut_agrees_with_the_general_path() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges =
            [0, 1, 1 << 31, u32::MAX, 0x7f80_0000, 0x7fc0_0000, 0x3f80_0000, 0x0080_0000, 0x4f00_0000, 0xbf00_0000];
        let mut compared = 0;
        while compared < 20_000 {
            let Ok(instruction) = isa::decode(Part::Skylake, likely_instruction(&mut random)) else { continue };
            let Some(quick) = isa::check(Part::Skylake, &instruction).ok().and_then(|()| Quick::new(&instruction))
            else {
                continue;
            };
            let mut general = Thread::new();
            general.start(compared, random.u32(..) | random.u32(..), u32::from(random.bool()) << 7);
            (0..512)
                .for_each(|_| general.write(4 * random.usize(..1024), 4, edges[random.usize(..edges.len())].into()));
            let mut short = general.clone();
            assert!(quick.execute(&mut short));
            execute_in(&instruction, &mut general, &Context { address: 0, first_lane: 0, clock: 0 }).unwrap();
            assert!(short == general, "{instruction}");
            compared += 1;
        }
    }
}

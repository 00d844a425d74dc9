//! A kernel whose right results are known. It tries what the compilers assume of hardware that they have not met.
//!
//! One group runs on dynamic buffer 0, which holds rows of a word for each invocation: the inputs, then the results.

use super::transfer::dynamic_buffer;
use crate::caps::Features;
use crate::ir::{Access, Builder, Flags, Inst, Interface, Op, Space, Type, Value};

const INVOCATIONS: u32 = 32;
const ROW_BYTES: u32 = 4 * INVOCATIONS;
/// A row for each calculation, two of [`ramp`], and one of zeroes to count in.
const RAMP_ROW: u32 = CALCULATIONS.len() as u32;
const COUNTER_ROW: u32 = RAMP_ROW + 2;
const FIRST_RESULT_ROW: u32 = COUNTER_ROW + 1;
const ROWS: u32 = FIRST_RESULT_ROW + 2 * CALCULATIONS.len() as u32 + MOVES.len() as u32;

/// Done twice: on a value that varies, and on one that is uniform.
struct Calculation {
    name: &'static str,
    needs: Features,
    input: u32,
    answer: u32,
    /// How far the result's bits may be from the answer's.
    slack: u32,
    emit: fn(&Builder, Value) -> Value,
}

const fn exact(name: &'static str, input: u32, answer: u32, emit: fn(&Builder, Value) -> Value) -> Calculation {
    Calculation { name, needs: Features::empty(), input, answer, slack: 0, emit }
}

const fn float(
    name: &'static str,
    input: f32,
    answer: f32,
    slack: u32,
    emit: fn(&Builder, Value) -> Value,
) -> Calculation {
    Calculation { slack, ..exact(name, input.to_bits(), answer.to_bits(), emit) }
}

impl Calculation {
    const fn with(self, needs: Features) -> Self {
        Self { needs, ..self }
    }
}

const CALCULATIONS: &[Calculation] = {
    use core::f32::consts::{FRAC_1_SQRT_2, LOG2_10, SQRT_2};
    const DENORMAL_HALF: Features = Features::FLOAT16.union(Features::EXACT_FLOATS);
    &[
        exact("leading zeroes of zero", 0, 32, |b, x| b.unary(Op::LeadingZeros, x)),
        exact("trailing zeroes of zero", 0, 32, |b, x| b.unary(Op::TrailingZeros, x)),
        exact("leading zeroes", 0x1200, 19, |b, x| b.unary(Op::LeadingZeros, x)),
        exact("a count of bits", 0xf00f_0001, 9, |b, x| b.unary(Op::BitCount, x)),
        exact("a high product", 0xffff_fffe, 0xffff_fffc, |b, x| b.binary(Op::UMulHigh, x, x)),
        exact("an integer division", 7, 613_566_756, |b, x| b.udiv(b.u32(u32::MAX), x)),
        exact("a signed shift", 4, 0xf800_0000, |b, x| b.sshr(b.u32(1 << 31), x)),
        exact("a carry", 0xffff_ffff, 5, |b, x| b.halves(b.add(b.join(x, b.u32(4)), 1_u64))[1]).with(Features::INT64),
        exact("a float made an integer", (-7.75_f32).to_bits(), -7_i32 as u32, |b, x| {
            b.convert(Op::FToS, Type::B32, x)
        }),
        exact("an integer made a float", 0xffff_ff00, 0x4f7f_ffff, |b, x| b.convert(Op::UToF, Type::B32, x)),
        exact("a denormal sum", 3, 6, |b, x| b.binary_with(Op::FAdd, x, x, Flags::DENORMALS))
            .with(Features::EXACT_FLOATS),
        exact("a denormal made narrow", 0x3440_0000, 3, |b, x| b.convert(Op::ToHalf, Type::B32, x)).with(DENORMAL_HALF),
        exact("a denormal made wide", 3, 0x3440_0000, |b, x| b.convert(Op::FromHalf, Type::B32, x)).with(DENORMAL_HALF),
        float("rounding to even", 2.5, 2.0, 0, |b, x| b.round_even(x)),
        float("rounding down", -2.25, -3.0, 0, |b, x| b.floor(x)),
        float("a division", 3.0, 7.0 / 3.0, 3, |b, x| b.fdiv(b.float(Type::B32, 7.0), x)),
        float("a square root", 2.0, SQRT_2, 5, |b, x| b.sqrt(x)),
        float("an inverse square root", 2.0, FRAC_1_SQRT_2, 3, |b, x| b.unary(Op::InverseSqrt, x)),
        float("a logarithm", 10.0, LOG2_10, 4, |b, x| b.unary(Op::Log2, x)),
        float("a power of two", 0.5, SQRT_2, 5, |b, x| b.unary(Op::Exp2, x)),
        float("a power that overflows", 1e6, f32::INFINITY, 0, |b, x| b.unary(Op::Exp2, x)),
        float("a power that underflows", -1e6, 0.0, 0, |b, x| b.unary(Op::Exp2, x)),
    ]
};

const fn ramp(index: u32) -> u32 {
    0x0101_0101 * index + 0x80
}

/// Moves words between invocations. It writes its own row of results, which starts as zeroes.
struct Move {
    name: &'static str,
    answer: fn(u32) -> u32,
    emit: fn(&Rows, u32),
}

const MOVES: &[Move] = &[
    Move {
        name: "an unaligned load",
        answer: |own| ramp(own + 3),
        emit: |rows, row| rows.store(row, rows.own, rows.load(RAMP_ROW, rows.b.add(rows.own, 3))),
    },
    Move {
        name: "an unaligned store under a mask",
        answer: |own| if own % 2 == 1 { ramp(own - 1) } else { 0 },
        emit: |rows @ &Rows { b, own, .. }, row| {
            let value = rows.load(RAMP_ROW, own);
            b.when(b.eq(b.and(own, 1), 0), || rows.store(row, b.add(own, 1), value));
        },
    },
    Move {
        name: "a gather and a scatter",
        answer: |own| ramp((own ^ 21) * (own ^ 21) % 64),
        emit: |rows @ &Rows { b, own, .. }, row| {
            rows.store(row, b.xor(own, 21), rows.load(RAMP_ROW, b.and(b.mul(own, own), 63)))
        },
    },
    Move {
        name: "shared memory and a barrier",
        answer: |own| ramp(INVOCATIONS - 1 - own),
        emit: |rows @ &Rows { b, own, .. }, row| {
            let shared = |index| Access::new(Space::Shared, Value::NONE, b.mul(index, 4));
            b.store(shared(own), rows.load(RAMP_ROW, own));
            b.emit(Inst::new(Op::Barrier, Type::Void, []));
            rows.store(row, own, b.load(Type::B32, shared(b.xor(own, INVOCATIONS - 1))));
        },
    },
    Move {
        name: "an atomic sum",
        answer: |own| (0..INVOCATIONS).filter(|other| other % 2 == own % 2).sum(),
        emit: |rows @ &Rows { b, own, .. }, row| {
            let counter = Access { flags: Flags::VOLATILE, ..rows.place(COUNTER_ROW, b.and(own, 1)) };
            b.atomic(Op::Add, counter, own);
            b.emit(Inst::new(Op::Barrier, Type::Void, []));
            rows.store(row, own, b.load(Type::B32, counter));
        },
    },
];

struct Rows<'b, 'w> {
    b: &'b Builder<'w>,
    buffer: Value,
    /// The invocation's index.
    own: Value,
}

impl Rows<'_, '_> {
    fn place(&self, row: u32, index: Value) -> Access {
        Access::new(Space::Buffer, self.buffer, self.b.mul(index, 4)).displaced((row * ROW_BYTES) as i32)
    }

    fn load(&self, row: u32, index: Value) -> Value {
        self.b.load(Type::B32, self.place(row, index))
    }

    fn store(&self, row: u32, index: Value, value: Value) {
        self.b.store(self.place(row, index), value);
    }
}

/// The check for a device with these features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownAnswers(pub Features);

/// A result that is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongAnswer {
    pub name: &'static str,
    pub found: u32,
    pub answer: u32,
}

impl KnownAnswers {
    /// Of the buffer.
    pub const WORDS: usize = (ROWS * INVOCATIONS) as usize;

    /// What the buffer must hold before the kernel runs.
    pub fn inputs() -> [u32; Self::WORDS] {
        core::array::from_fn(|index| match index as u32 / INVOCATIONS {
            row @ ..RAMP_ROW => CALCULATIONS[row as usize].input,
            RAMP_ROW..COUNTER_ROW => ramp(index as u32 - RAMP_ROW * INVOCATIONS),
            _ => 0,
        })
    }

    /// Each with its row of inputs and the first of its two rows of results.
    fn calculations(self) -> impl Iterator<Item = (u32, u32, &'static Calculation)> {
        let rows = (0..).zip(CALCULATIONS).map(|(row, calculation)| (row, FIRST_RESULT_ROW + 2 * row, calculation));
        rows.filter(move |(.., calculation)| self.0.contains(calculation.needs))
    }

    fn moves() -> impl Iterator<Item = (u32, &'static Move)> {
        (ROWS - MOVES.len() as u32..).zip(MOVES)
    }

    pub(crate) fn build(self, b: &Builder) {
        b.set_interface(Interface { group_size: [INVOCATIONS, 1, 1], shared_bytes: ROW_BYTES });
        b.begin_function(0);

        let rows = Rows { b, buffer: dynamic_buffer(b, 0), own: b.input(Op::LocalId, 0) };
        for (inputs, results, calculation) in self.calculations() {
            for (row, index) in (results..).zip([rows.own, b.u32(0)]) {
                rows.store(row, rows.own, (calculation.emit)(b, rows.load(inputs, index)));
            }
        }
        Self::moves().for_each(|(row, moved)| (moved.emit)(&rows, row));
        b.ret();
        b.end();
    }

    /// Judges what the buffer holds after the kernel has run.
    pub fn check(self, words: &[u32; Self::WORDS]) -> Result<(), WrongAnswer> {
        let compare = |name, row: u32, own: u32, answer: u32, slack: u32| {
            let found = words[(row * INVOCATIONS + own) as usize];
            if found.abs_diff(answer) <= slack { Ok(()) } else { Err(WrongAnswer { name, found, answer }) }
        };
        for (_, row, &Calculation { name, answer, slack, .. }) in self.calculations() {
            (0..2 * INVOCATIONS).try_for_each(|own| compare(name, row, own, answer, slack))?;
        }
        for (row, moved) in Self::moves() {
            (0..INVOCATIONS).try_for_each(|own| compare(moved.name, row, own, (moved.answer)(own), 0))?;
        }
        Ok(())
    }
}

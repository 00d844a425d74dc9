//! One texel of a compressed block, as the Khronos Data Format Specification has it.

mod bc6h;
mod bc7;
mod bptc;
mod etc;
mod s3tc;

use super::texel::{Channels, Words};
use crate::format::Compression;
use crate::ir::{Access, Builder, Flags, Op, Operand, Space, Value};
use crate::kernels::floats::Floats;
use crate::kernels::flow::{params, switch};

/// The function that has every decoder, so that the general form needs only one copy of them.
const DECODER: u32 = u32::MAX - 1;
const ALL: [Compression; 13] = {
    use Compression::*;
    [Bc1Opaque, Bc1, Bc2, Bc3, Bc4, Bc5, Bc6h, Bc7, Etc2Opaque, Etc2Punched, Etc2, EacRed, EacRedGreen]
};

/// The floats of the texel at `position`, which is below four. They are still on the sRGB curve, if the format is.
pub fn decode(b: &Builder, compression: Value, is_signed: Value, block: Words, position: [Value; 2]) -> Channels {
    if compression.is_constant() {
        return decode_here(b, compression, is_signed, block, position);
    }
    let is_signed = b.select(is_signed, b.u32(1), 0);
    [compression, is_signed].into_iter().chain(block).chain(position).for_each(|value| b.arg(value));
    b.call(DECODER);
    params(b)
}

/// Follows the module's other functions.
pub fn add_decoder_if_called(b: &Builder) {
    if !b.inspect(|module| module.contains(|inst| inst.op == Op::Call && inst.function_id() == DECODER)) {
        return;
    }
    b.begin_function(DECODER);
    let ([compression, is_signed], block, position) = (params(b), params(b), params(b));
    decode_here(b, compression, b.ne(is_signed, 0), block, position).into_iter().for_each(|channel| b.arg(channel));
    b.ret();
    b.end();
}

fn decode_here(b: &Builder, compression: Value, is_signed: Value, block: Words, position: [Value; 2]) -> Channels {
    use Compression::*;
    let ([first, second], zero) = ([[block[0], block[1]], [block[2], block[3]]], b.u32(0));
    // BC counts the texels of a block by rows, and ETC by columns.
    let [by_rows, by_columns] =
        [[0, 1], [1, 0]].map(|[minor, major]| b.add(position[minor], b.shl(position[major], 2)));
    let with_alpha = |[red, green, blue, _]: Channels, alpha| [red, green, blue, alpha];
    let ramp = |half, is_signed| s3tc::ramp(b, half, by_rows, is_signed);
    let eleven_bits = |half| etc::eleven_bits(b, half, by_columns, is_signed);
    switch(b, compression, &ALL.map(|compression| compression as u32), |number| match ALL[number as usize - 1] {
        Bc1Opaque | Bc1 => s3tc::colour(b, first, by_rows, true),
        Bc2 => with_alpha(s3tc::colour(b, second, by_rows, false), s3tc::plain_alpha(b, first, by_rows)),
        Bc3 => with_alpha(s3tc::colour(b, second, by_rows, false), ramp(first, b.bool(false))),
        Bc4 => [ramp(first, is_signed), zero, zero, zero],
        Bc5 => [ramp(first, is_signed), ramp(second, is_signed), zero, zero],
        Bc6h => bc6h::decode(b, block, by_rows, is_signed),
        Bc7 => bc7::decode(b, block, by_rows),
        Etc2Opaque => etc::colour(b, first, position, false),
        Etc2Punched => etc::colour(b, first, position, true),
        Etc2 => with_alpha(etc::colour(b, second, position, false), etc::alpha(b, first, by_columns)),
        EacRed => [eleven_bits(first), zero, zero, zero],
        EacRedGreen => [eleven_bits(first), eleven_bits(second), zero, zero],
    })
}

/// The low `bits` of `word`, at most 31.
fn low_bits(b: &Builder, word: Value, bits: impl Operand) -> Value {
    b.and(word, b.sub(b.shl(b.u32(1), bits), 1))
}

fn field(b: &Builder, word: Value, shift: impl Operand, bits: impl Operand) -> Value {
    low_bits(b, b.ushr(word, shift), bits)
}

/// The low `bits` of `word` as a signed number.
fn sign_extended(b: &Builder, word: Value, bits: impl Operand) -> Value {
    let spare = b.sub(b.u32(32), bits);
    b.sshr(b.shl(word, spare), spare)
}

/// `table[index]`, where the table fits one word.
fn look_up(b: &Builder, table: [u32; 8], index: Value) -> Value {
    field(b, b.u32(nibbles(table)), b.shl(index, 2), 4)
}

fn nibbles(table: [u32; 8]) -> u32 {
    table.iter().rev().fold(0, |packed, entry| packed << 4 | entry)
}

/// Adds the words to the module's constant tables, and gives where that at `index` is.
fn table_entry(b: &Builder, words: impl Iterator<Item = u32>, index: Value) -> Access {
    b.add_table(&[0; 4][..b.add_table(&[]).wrapping_neg() as usize % 4]);
    let start = b.add_table(&[]);
    words.for_each(|word| _ = b.add_table(&word.to_le_bytes()));
    Access { flags: Flags::READ_ONLY, ..Access::new(Space::Table, Value::NONE, b.shl(index, 2)) }
        .displaced(start as i32)
}

/// `number / whole`, where a `number` that is `whole` gives exactly one.
fn fraction(b: &Builder, number: Value, whole: u32) -> Value {
    b.times(b.to_float(number), inverse(whole))
}

/// The bits of a float that gives one when multiplied by `whole`.
fn inverse(whole: u32) -> u32 {
    let nearest = 1.0 / whole as f32;
    if nearest * whole as f32 == 1.0 { nearest } else { nearest.next_up() }.to_bits()
}

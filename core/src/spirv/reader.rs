//! The header, and the framing of instructions.

use spirv::Op;

use super::error::{Cause, Result, require};
use crate::storage::Arena;

pub(super) const HEADER_WORDS: usize = 5;
/// SPIR-V's universal limit.
const MAX_ID_BOUND: u32 = 4_194_303;
const MAX_WORDS: u32 = 1 << 25;

/// A module with a sound header, in the host's byte order.
#[derive(Clone, Copy)]
pub(super) struct Binary<'a> {
    pub words: &'a [u32],
    pub id_bound: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    pub op: Op,
    pub operands: Operands<'a>,
}

#[derive(Clone, Copy)]
pub(super) struct Operands<'a>(pub &'a [u32]);

impl<'a> Binary<'a> {
    pub fn new(mut words: &'a [u32], arena: &mut Arena<'a>) -> Result<Self> {
        require(words.len() >= HEADER_WORDS, "the module is shorter than its header")?;
        if words.len() > MAX_WORDS as usize {
            return Cause::Limit("the number of words", MAX_WORDS).into();
        }
        if words[0] == spirv::MAGIC_NUMBER.swap_bytes() {
            let swapped = arena.slice(words.len(), 0, "a module in the other byte order")?;
            swapped.iter_mut().zip(words).for_each(|(to, from)| *to = from.swap_bytes());
            words = swapped;
        }
        require(words[0] == spirv::MAGIC_NUMBER, "the magic number is wrong")?;
        if !matches!(words[1].to_be_bytes(), [_, 1, 0..=6, _]) {
            return Cause::Unsupported("a version outside 1.0 to 1.6").into();
        }
        if words[3] > MAX_ID_BOUND {
            return Cause::Limit("the id bound", MAX_ID_BOUND).into();
        }
        Ok(Self { words, id_bound: words[3] as usize })
    }

    /// Reads the instruction at `cursor`, and moves past it.
    #[inline]
    pub fn read(&self, cursor: &mut usize) -> Result<Instruction<'a>> {
        let first = *self.words.get(*cursor).ok_or(Cause::Invalid("the module ends inside a function"))?;
        let (count, opcode) = ((first >> 16) as usize, first & 0xffff);
        require(count != 0, "an instruction has a length of zero")?;
        let operands = self.words.get(*cursor + 1..*cursor + count);
        let operands = operands.ok_or(Cause::Invalid("the module ends inside an instruction"))?;
        *cursor += count;
        Ok(Instruction {
            op: Op::from_u32(opcode).ok_or(Cause::Unknown("opcode", opcode))?,
            operands: Operands(operands),
        })
    }
}

impl<'a> Operands<'a> {
    /// The first `N` words.
    #[inline]
    pub fn take<const N: usize>(self) -> Result<[u32; N]> {
        Ok(self.split()?.0)
    }

    /// The first `N` words and the others.
    #[inline]
    pub fn split<const N: usize>(self) -> Result<([u32; N], Self)> {
        let (first, rest) = self.0.split_first_chunk().ok_or(Cause::Invalid("an instruction lacks operands"))?;
        Ok((*first, Self(rest)))
    }

    /// The bytes of the string that starts here.
    pub fn string(self) -> impl Iterator<Item = u8> + 'a {
        self.0.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0)
    }

    pub fn string_starts_with(self, prefix: &str) -> bool {
        self.string().take(prefix.len()).eq(prefix.bytes())
    }
}

/// The value of a literal number of one or two words.
pub(super) fn literal(words: &[u32]) -> u64 {
    words.iter().take(2).rev().fold(0, |high, &word| high << 32 | u64::from(word))
}

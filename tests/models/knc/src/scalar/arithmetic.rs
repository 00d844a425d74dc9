//! Scalar operations and the flags that they leave.

use iced_x86::ConditionCode;

use super::operand::{signed, truncate};

/// The auxiliary carry is missing, since no instruction of the model could show it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flags {
    pub carry: bool,
    pub overflow: bool,
    pub zero: bool,
    pub sign: bool,
    /// The byte whose parity counts.
    pub low_byte: u8,
}

impl Flags {
    #[inline(always)]
    pub(super) fn hold(self, condition: ConditionCode) -> bool {
        use ConditionCode::*;
        let (less, even) = (self.sign != self.overflow, self.low_byte.count_ones().is_multiple_of(2));
        match condition {
            None => true,
            o => self.overflow,
            no => !self.overflow,
            b => self.carry,
            ae => !self.carry,
            e => self.zero,
            ne => !self.zero,
            be => self.carry | self.zero,
            a => !(self.carry | self.zero),
            s => self.sign,
            ns => !self.sign,
            p => even,
            np => !even,
            l => less,
            ge => !less,
            le => less | self.zero,
            g => !(less | self.zero),
        }
    }

    /// Gives the result, truncated.
    #[inline(always)]
    pub(super) fn record<const N: usize>(&mut self, result: u64, carry: bool, overflow: bool) -> u64 {
        let result = truncate::<N>(result);
        *self = Self { carry, overflow, zero: result == 0, sign: top::<N>(result), low_byte: result as u8 };
        result
    }

    /// Sets these two and clears the rest.
    #[inline(always)]
    pub(super) fn set_only(&mut self, zero: bool, carry: bool) {
        *self = Self { carry, overflow: false, zero, sign: false, low_byte: 1 };
    }

    /// For an instruction that leaves zero, sign and parity undefined: they say the opposite of the result.
    #[inline(always)]
    pub(super) fn record_undefined<const N: usize>(&mut self, result: u64, carry: bool, overflow: bool) -> u64 {
        let result = truncate::<N>(result);
        *self = Self { carry, overflow, zero: result != 0, sign: !top::<N>(result), low_byte: result as u8 ^ 1 };
        result
    }

    #[inline(always)]
    pub(super) fn add<const N: usize>(&mut self, a: u64, b: u64, carry: bool) -> u64 {
        let sum = a.wrapping_add(b).wrapping_add(carry.into());
        let carries = (a & b) | ((a | b) & !sum);
        self.record::<N>(sum, top::<N>(carries), top::<N>((a ^ sum) & (b ^ sum)))
    }

    #[inline(always)]
    pub(super) fn subtract<const N: usize>(&mut self, a: u64, b: u64, borrow: bool) -> u64 {
        let difference = a.wrapping_sub(b).wrapping_sub(borrow.into());
        let borrows = (!a & b) | ((!a | b) & difference);
        self.record::<N>(difference, top::<N>(borrows), top::<N>((a ^ b) & (a ^ difference)))
    }

    #[inline(always)]
    fn keeping_carry(&mut self, operate: impl FnOnce(&mut Self) -> u64) -> u64 {
        let carry = self.carry;
        let result = operate(self);
        self.carry = carry;
        result
    }

    /// `shift` gives the result and the last bit out. A count of zero changes nothing.
    #[inline(always)]
    pub(super) fn shift<const N: usize>(&mut self, a: u64, count: u64, shift: impl Fn(u32) -> (u64, bool)) -> u64 {
        match count as u32 % if N == 8 { 64 } else { 32 } {
            0 => a,
            count => {
                let (result, carry) = shift(count);
                self.record::<N>(result, carry, top::<N>(result ^ a))
            }
        }
    }

    /// A rotation changes only carry and overflow.
    #[inline(always)]
    fn rotate<const N: usize>(&mut self, a: u64, count: u64, rotate: impl Fn(u32) -> (u64, bool)) -> u64 {
        let mut shifted = *self;
        let result = shifted.shift::<N>(a, count, |count| rotate(count % (8 * N as u32)));
        (self.carry, self.overflow) = (shifted.carry, shifted.overflow);
        result
    }

    /// Copies a bit to the carry, and gives its mask.
    #[inline(always)]
    fn test_bit<const N: usize>(&mut self, a: u64, position: u64) -> u64 {
        let bit = 1 << (position % (8 * N as u64));
        self.carry = a & bit != 0;
        bit
    }
}

#[inline(always)]
pub(super) fn top<const N: usize>(value: u64) -> bool {
    value >> (8 * N - 1) & 1 != 0
}

/// Makes a new first operand from the old one and the second.
pub(super) trait Operation {
    const KEEPS_TARGET: bool = false;
    /// The second operand numbers a bit, which may lie beyond a first operand in memory.
    const SELECTS_BIT: bool = false;

    fn apply<const N: usize>(flags: &mut Flags, a: u64, b: u64) -> u64;
}

macro_rules! operations {
    ($($name:ident $([$($property:ident),*])?: |$flags:pat_param, $a:pat_param, $b:pat_param| $result:expr;)*) => {$(
        pub(super) struct $name;

        impl Operation for $name {
            $($(const $property: bool = true;)*)?

            #[inline(always)]
            fn apply<const N: usize>($flags: &mut Flags, $a: u64, $b: u64) -> u64 {
                $result
            }
        }
    )*};
}

operations! {
    Add: |flags, a, b| flags.add::<N>(a, b, false);
    Adc: |flags, a, b| flags.add::<N>(a, b, flags.carry);
    Sub: |flags, a, b| flags.subtract::<N>(a, b, false);
    Sbb: |flags, a, b| flags.subtract::<N>(a, b, flags.carry);
    Cmp [KEEPS_TARGET]: |flags, a, b| flags.subtract::<N>(a, b, false);
    And: |flags, a, b| flags.record::<N>(a & b, false, false);
    Or: |flags, a, b| flags.record::<N>(a | b, false, false);
    Xor: |flags, a, b| flags.record::<N>(a ^ b, false, false);
    Test [KEEPS_TARGET]: |flags, a, b| flags.record::<N>(a & b, false, false);
    Inc: |flags, a, _| flags.keeping_carry(|flags| flags.add::<N>(a, 1, false));
    Dec: |flags, a, _| flags.keeping_carry(|flags| flags.subtract::<N>(a, 1, false));
    Neg: |flags, a, _| flags.subtract::<N>(0, a, false);
    Not: |_, a, _| !a;
    Bswap: |_, a, _| a.swap_bytes() >> (64 - 8 * N);
    Imul: |flags, a, b| {
        let (product, wrapped) = signed::<N>(a).overflowing_mul(signed::<N>(b));
        let overflow = wrapped || signed::<N>(product as u64) != product;
        flags.record_undefined::<N>(product as u64, overflow, overflow)
    };
    Shl: |flags, a, b| flags.shift::<N>(a, b, |count| (a << count, top::<N>(a << (count - 1))));
    Shr: |flags, a, b| flags.shift::<N>(a, b, |count| (a >> count, a >> (count - 1) & 1 != 0));
    Sar: |flags, a, b| {
        flags.shift::<N>(a, b, |count| ((signed::<N>(a) >> count) as u64, signed::<N>(a) >> (count - 1) & 1 != 0))
    };
    Rol: |flags, a, b| flags.rotate::<N>(a, b, |count| {
        let result = a << count | a.unbounded_shr(8 * N as u32 - count);
        (result, result & 1 != 0)
    });
    Ror: |flags, a, b| flags.rotate::<N>(a, b, |count| {
        let result = a >> count | a.unbounded_shl(8 * N as u32 - count);
        (result, top::<N>(result))
    });
    Bt [KEEPS_TARGET, SELECTS_BIT]: |flags, a, b| flags.test_bit::<N>(a, b);
    Bts [SELECTS_BIT]: |flags, a, b| a | flags.test_bit::<N>(a, b);
    Btr [SELECTS_BIT]: |flags, a, b| a & !flags.test_bit::<N>(a, b);
    Btc [SELECTS_BIT]: |flags, a, b| a ^ flags.test_bit::<N>(a, b);
    Bsf: |flags, a, b| scanned::<N>(flags, a, b, b.trailing_zeros());
    Bsr: |flags, a, b| scanned::<N>(flags, a, b, 63 ^ b.leading_zeros());
    Blsr: |flags, _, b| flags.record::<N>(b & b.wrapping_sub(1), b == 0, false);
    Popcnt: |flags, _, b| {
        flags.set_only(b == 0, false);
        b.count_ones().into()
    };
    Lzcnt: |flags, _, b| counted::<N>(flags, b.leading_zeros() - (64 - 8 * N as u32));
    Tzcnt: |flags, _, b| counted::<N>(flags, b.trailing_zeros().min(8 * N as u32));
}

/// Other processors keep the destination when there is no bit to find. Nobody has confirmed that the card does.
fn scanned<const N: usize>(flags: &mut Flags, old: u64, source: u64, position: u32) -> u64 {
    flags.set_only(source == 0, true);
    if source == 0 { old ^ 0x5a5a_5a5a_5a5a_5a5a } else { position.into() }
}

fn counted<const N: usize>(flags: &mut Flags, zeroes: u32) -> u64 {
    flags.set_only(zeroes == 0, zeroes == 8 * N as u32);
    zeroes.into()
}

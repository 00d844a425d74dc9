//! A register's bits, seen as lanes of any type.

use std::arch::x86_64::{__m256, _mm256_castps_pd, _mm256_movemask_pd, _mm256_movemask_ps};
use std::{mem, slice};

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Any number of up to 64 bytes.
pub trait Lane: FromBytes + IntoBytes + Immutable + Copy {
    const COUNT: usize = size_of::<Vector>() / size_of::<Self>();
}

impl<T: FromBytes + IntoBytes + Immutable + Copy> Lane for T {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(64))]
pub struct Vector(pub [u32; 16]);

impl Vector {
    #[inline(always)]
    pub fn from_fn<T: Lane>(mut lane: impl FnMut(usize) -> T) -> Self {
        let mut vector = Self::default();
        for (index, slot) in vector.lanes_mut().iter_mut().enumerate() {
            *slot = lane(index);
        }
        vector
    }

    #[inline(always)]
    pub fn lanes<T: Lane>(&self) -> &[T] {
        // SAFETY: the lanes fit, are aligned, and are valid with any bits.
        unsafe { slice::from_raw_parts(self.0.as_ptr().cast(), T::COUNT) }
    }

    #[inline(always)]
    pub fn lanes_mut<T: Lane>(&mut self) -> &mut [T] {
        // SAFETY: as in `lanes`, and a lane has no padding to leave undefined.
        unsafe { slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), T::COUNT) }
    }

    #[inline(always)]
    pub(super) fn halves(&self) -> [__m256; 2] {
        // SAFETY: any bits are valid in both types.
        unsafe { mem::transmute(*self) }
    }

    #[inline(always)]
    pub(super) fn of_halves(halves: [__m256; 2]) -> Self {
        // SAFETY: any bits are valid in both types.
        unsafe { mem::transmute(halves) }
    }

    /// As many lanes as both types have. Any others are zero.
    #[inline(always)]
    pub fn map<T: Lane, R: Lane>(&self, map: impl Fn(T) -> R) -> Self {
        Self::from_fn(|index| if index < T::COUNT { map(self.lanes()[index]) } else { R::new_zeroed() })
    }

    #[inline(always)]
    pub(super) fn zip<T: Lane, U: Lane, R: Lane>(&self, other: &Self, zip: impl Fn(T, U) -> R) -> Self {
        Self::from_fn(|index| zip(self.lanes()[index], other.lanes()[index]))
    }

    /// Takes from `other` the lanes, of 32 or 64 bits, that are in `mask`.
    #[inline(always)]
    pub(super) fn blend<T: Lane>(&self, other: &Self, mask: u16) -> Self {
        let bits = const {
            let (mut bits, mut word) = ([0; 16], 0);
            while word < 16 {
                bits[word] = 1_u32 << (word * T::COUNT / 16);
                word += 1;
            }
            bits
        };
        Self::from_fn(|word| {
            let taken = 0_u32.wrapping_sub((u32::from(mask) & bits[word] != 0).into());
            self.0[word] & !taken | other.0[word] & taken
        })
    }

    /// A bit for each lane, of 32 or 64 bits, that passes.
    #[target_feature(enable = "avx2")]
    #[inline]
    pub(super) fn mask_where<T: Lane>(&self, other: &Self, passes: impl Fn(T, T) -> bool) -> u16 {
        if T::COUNT == 16 {
            let [low, high] = self.zip(other, |a, b| -i32::from(passes(a, b))).halves();
            (_mm256_movemask_ps(low) | _mm256_movemask_ps(high) << 8) as u16
        } else {
            let [low, high] = self.zip(other, |a, b| -i64::from(passes(a, b))).halves();
            (_mm256_movemask_pd(_mm256_castps_pd(low)) | _mm256_movemask_pd(_mm256_castps_pd(high)) << 4) as u16
        }
    }

    /// The lanes for which one of AVX's predicates holds. Integers use the same numbers.
    #[target_feature(enable = "avx2")]
    #[inline]
    pub(super) fn compare<T: Lane + PartialOrd>(&self, other: &Self, predicate: u64) -> u16 {
        let unordered = || self.mask_where(other, |a: T, b| a.partial_cmp(&b).is_none());
        let basic = match predicate & 3 {
            0 => self.mask_where(other, |a: T, b| a == b),
            1 => self.mask_where(other, |a: T, b| a < b),
            2 => self.mask_where(other, |a: T, b| a <= b),
            _ => unordered(),
        };
        let negated = if predicate & 4 != 0 { all::<T>() } else { 0 };
        basic ^ negated ^ if predicate & 8 != 0 { unordered() } else { 0 }
    }

    /// Rearranges each four lanes, by two bits for each.
    #[inline(always)]
    pub(super) fn shuffle<T: Lane>(&self, pattern: u64) -> Self {
        Self::from_fn(|index| self.lanes::<T>()[index & !3 | (pattern >> (index % 4 * 2)) as usize & 3])
    }
}

/// The mask of every lane of 32 bits or more.
pub(super) const fn all<T: Lane>() -> u16 {
    u16::MAX >> (16 - T::COUNT)
}

/// The numbers of the lanes in a mask, from the lowest.
pub(super) fn enabled(mut mask: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

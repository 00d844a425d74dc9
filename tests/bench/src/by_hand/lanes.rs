//! AVX-512 intrinsics under shorter names. Nothing here may run unless [`super::prepare`] has found that extension.

use std::arch::x86_64::*;
use std::ops::{Add, BitXor, Mul, Sub};

pub const LANES: usize = 16;

#[derive(Clone, Copy)]
pub struct Floats(pub __m512);

#[derive(Clone, Copy)]
pub struct Words(pub __m512i);

/// Each line is a function, and its body.
macro_rules! wrap {
    ($($visibility:vis fn $name:ident $parameters:tt $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        $visibility fn $name $parameters $(-> $result)? {
            // SAFETY: the processor has AVX-512, and each access is masked to its slice.
            unsafe { $body }
        }
    )*};
}

fn first(count: usize) -> __mmask16 {
    ((1u32 << count.min(LANES)) - 1) as u16
}

impl Floats {
    wrap! {
        pub fn all(number: f32) -> Self = Self(_mm512_set1_ps(number));
        pub fn load(from: &[f32]) -> Self = Self(_mm512_maskz_loadu_ps(first(from.len()), from.as_ptr()));
        pub fn store(self, to: &mut [f32]) = _mm512_mask_storeu_ps(to.as_mut_ptr(), first(to.len()), self.0);
        pub fn fma(self, factor: Self, addend: Self) -> Self = Self(_mm512_fmadd_ps(self.0, factor.0, addend.0));
        pub fn max(self, other: Self) -> Self = Self(_mm512_max_ps(self.0, other.0));
        pub fn abs(self) -> Self = Self(_mm512_abs_ps(self.0));
        pub fn floor(self) -> Self = Self(_mm512_roundscale_ps::<9>(self.0));
        pub fn inverse_sqrt(self) -> Self = Self(_mm512_rsqrt14_ps(self.0));
        pub fn reciprocal(self) -> Self = Self(_mm512_rcp14_ps(self.0));
        pub fn scaled(self, exponent: Self) -> Self = Self(_mm512_scalef_ps(self.0, exponent.0));
        pub fn exponent(self) -> Self = Self(_mm512_getexp_ps(self.0));
        pub fn sum(self) -> f32 = _mm512_reduce_add_ps(self.0);
        pub fn rounded(self) -> Words = Words(_mm512_cvtps_epi32(self.0));
        pub fn not_above(self, limit: Self, among: u16) -> u16 = _mm512_mask_cmple_ps_mask(among, self.0, limit.0);
    }

    #[inline(always)]
    pub fn counting_from(start: usize) -> Self {
        Self::all(start as f32) + Self::load(&std::array::from_fn::<_, LANES, _>(|lane| lane as f32))
    }

    /// The coefficients start with that of the highest power.
    #[inline(always)]
    pub fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        let mut sum = Self::all(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            sum = sum.fma(self, Self::all(coefficient));
        }
        sum
    }
}

impl Words {
    wrap! {
        pub fn all(number: u32) -> Self = Self(_mm512_set1_epi32(number as i32));
        pub fn load(from: &[u32]) -> Self = Self(_mm512_maskz_loadu_epi32(first(from.len()), from.as_ptr().cast()));
        pub fn store(self, to: &mut [u32]) = _mm512_mask_storeu_epi32(to.as_mut_ptr().cast(), first(to.len()), self.0);
        pub fn up(self, by: u32) -> Self = Self(_mm512_sllv_epi32(self.0, Self::all(by).0));
        pub fn down(self, by: Self) -> Self = Self(_mm512_srlv_epi32(self.0, by.0));
        pub fn counted(self, lanes: u16) -> Self = Self(_mm512_mask_add_epi32(self.0, lanes, self.0, Self::all(1).0));
        pub fn byte(self, at: u32) -> Floats = Self(_mm512_and_si512(self.down(Self::all(8 * at)).0, Self::all(255).0)).float();
        pub fn float(self) -> Floats = Floats(_mm512_cvtepi32_ps(self.0));
    }
}

macro_rules! operators {
    ($($kind:ident $trait:ident $method:ident $intrinsic:ident,)*) => {$(
        impl $trait for $kind {
            type Output = Self;
            wrap! { fn $method(self, other: Self) -> Self = Self($intrinsic(self.0, other.0)); }
        }
    )*};
}

operators! {
    Floats Add add _mm512_add_ps,
    Floats Sub sub _mm512_sub_ps,
    Floats Mul mul _mm512_mul_ps,
    Words Add add _mm512_add_epi32,
    Words Mul mul _mm512_mullo_epi32,
    Words BitXor bitxor _mm512_xor_si512,
}

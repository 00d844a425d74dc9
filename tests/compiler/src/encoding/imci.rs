//! What the machine instructions must decode as on Knights Corner, where that differs from its scalar cousins.
//!
//! The notation is that of `forms`, and also:
//!
//! | Notation | Meaning |
//! |---|---|
//! | `~name` | a swizzle, broadcast or conversion |
//! | `$n` | the memory one line past `$m` |
//! | `$t` | where values pass between the register files |
//! | `$round` | the immediate's low two bits |
//!
//! A form that `merges` is also checked under a mask, and one that `reads` with each such source.

use scoria_core::ir::Type::{self, B8, B16, B32, B64};
use scoria_core::simd::machine::{Comparison, Condition, Mask, Opcode, Reading, Scalar, Vector};

use super::forms::{BOTH, BYTE, Form, form};

const WORDS: &[Type] = &[B32];
const WHOLE: &[Reading] = &[Reading::Plain];
const FLOATS: &[Reading] = &[Reading::Plain, Reading::Splat];
const INTEGERS: &[Reading] = &[Reading::Plain, Reading::Splat, Reading::Narrow(B8), Reading::Narrow(B16)];

pub(super) fn forms() -> Vec<Form> {
    [general(), integers(), floats(), masks(), memory()].concat().into_iter().map(Form::imci).collect()
}

#[rustfmt::skip]
fn general() -> Vec<Form> {
    macro_rules! shift {
        ($op:ident, $name:literal) => {
            form(Opcode::Scalar(Scalar::$op), BOTH, "g:gg", concat!(
                "mov {e,r}ax, $a; mov rdx, rcx; copy ecx, $b.32; ", $name, " {e,r}ax, cl; mov rcx, rdx; mov $r, {e,r}ax"
            ))
        };
    }
    let move_if = |condition| form(Opcode::MoveIf(Condition(condition)), BOTH, "g:gg",
        "copy $r, $b; j$ncc #kept; mov $r, $a; kept: | copy $r, $a; j$cc #kept; mov $r, $b; kept:");
    let prefetch = |level, text| form(Opcode::Prefetch, &[B8], ":+m", text).imm(level..=level);
    let mut forms = vec![
        shift!(Shl, "shl"),
        shift!(UShr, "shr"),
        shift!(SShr, "sar"),
        prefetch(1, "vprefetch0 $m.8"),
        prefetch(2, "vprefetch1 $m.8"),
        form(Opcode::Splat, BOTH, "v:g",
            "vpbroadcast{d,q} $r, $a | mov $t.{32,64}, $a; vpbroadcast{d,q} $r, $t.{32,64}"),
        form(Opcode::FirstLane, BOTH, "g:v", "vmovdqa32 $t, $a; mov $r, $t.{32,64}"),
    ];
    forms.extend((0..16).map(move_if));
    forms
}

#[rustfmt::skip]
fn integers() -> Vec<Form> {
    use Vector::*;
    let binary = |op, text| form(Opcode::Vector(op), WORDS, "v:vv", text).merges().reads(INTEGERS);
    let shift = |op, text| form(Opcode::Vector(op), WORDS, "v:v", text).imm(0..=31).merges();
    let logic = |op, text| form(Opcode::Vector(op), &[B64], "v:vv", text).reads(WHOLE);
    vec![
        binary(Add, "vpaddd $r, $a, $b").commutes().swizzles(),
        binary(Sub, "vpsubd $r, $a, $b | vpsubrd $r, $b, $a"),
        binary(And, "vpandd $r, $a, $b").commutes().swizzles(),
        binary(AndNot, "vpandnd $r, $a, $b"),
        binary(Or, "vpord $r, $a, $b").commutes().swizzles(),
        binary(Xor, "vpxord $r, $a, $b").commutes().swizzles(),
        logic(And, "vpandd $r, $a, $b").commutes(),
        logic(AndNot, "vpandnd $r, $a, $b"),
        logic(Or, "vpord $r, $a, $b").commutes(),
        logic(Xor, "vpxord $r, $a, $b").commutes(),
        binary(Mul, "vpmulld $r, $a, $b").commutes().swizzles(),
        binary(UMulHigh, "vpmulhud $r, $a, $b").commutes().swizzles(),
        binary(SMulHigh, "vpmulhd $r, $a, $b").commutes().swizzles(),
        binary(UMin, "vpminud $r, $a, $b").commutes().swizzles(),
        binary(UMax, "vpmaxud $r, $a, $b").commutes().swizzles(),
        binary(SMin, "vpminsd $r, $a, $b").commutes().swizzles(),
        binary(SMax, "vpmaxsd $r, $a, $b").commutes().swizzles(),
        binary(Shl, "vpsllvd $r, $a, $b"),
        binary(UShr, "vpsrlvd $r, $a, $b"),
        binary(SShr, "vpsravd $r, $a, $b"),
        shift(Shl, "vpslld $r, $a, $i"),
        shift(UShr, "vpsrld $r, $a, $i"),
        shift(SShr, "vpsrad $r, $a, $i"),
        binary(Permute, "vpermd $r, $a, $b").reads(WHOLE),
        form(Opcode::Vector(MultiplyAdd), WORDS, "v:vvv", "$r = vpmadd231d($c, $a, $b)")
            .commutes().merges().reads(INTEGERS).swizzles(),
        form(Opcode::Vector(Swizzle), WORDS, "v:v", "vpshufd $r, $a, $i").imm(BYTE).reads(WHOLE),
        // 238 takes the upper two quads.
        form(Opcode::Vector(HighHalf), WORDS, "v:v", "vpermf32x4 $r, $a, 238"),
        form(Opcode::Blend, WORDS, "v:vvk", "vpblendmd $r@$c, $a, $b").reads(INTEGERS).swizzles(),
        form(Opcode::Blend, &[B64], "v:vvk", "vpblendmq $r@$c, $a, $b").reads(WHOLE),
    ]
}

#[rustfmt::skip]
fn floats() -> Vec<Form> {
    use Vector::*;
    let binary = |op, text| form(Opcode::Vector(op), BOTH, "v:vv", text).merges().reads(FLOATS);
    let unary = |op, sizes, text| form(Opcode::Vector(op), sizes, "v:v", text);
    let estimate = |op, text| unary(op, WORDS, text).merges().reads(WHOLE);
    let mut forms = vec![
        binary(FAdd, "vaddp{s,d} $r, $a, $b").commutes().swizzles(),
        binary(FSub, "vsubp{s,d} $r, $a, $b | vsubrp{s,d} $r, $b, $a"),
        binary(FMul, "vmulp{s,d} $r, $a, $b").commutes().swizzles(),
        binary(FMinNumber, "vgminp{s,d} $r, $a, $b"),
        binary(FMaxNumber, "vgmaxp{s,d} $r, $a, $b"),
        estimate(Reciprocal, "vrcp23ps $r, $a"),
        estimate(InverseSqrtEstimate, "vrsqrt23ps $r, $a"),
        estimate(Exp2OfFixed, "vexp223ps $r, $a"),
        // 80 rounds to nearest with 24 bits of fraction, and 3 towards zero with none.
        estimate(ToFixed, "vcvtfxpntps2dq $r, $a, 80"),
        unary(Round, BOTH, "vrndfxpntp{s,d} $r, $a, $round").imm(0..=15).merges().reads(FLOATS),
        unary(FToS, WORDS, "vcvtfxpntps2dq $r, $a, 3").merges().reads(FLOATS),
        unary(FToU, WORDS, "vcvtfxpntps2udq $r, $a, 3").merges().reads(FLOATS),
        unary(FToS, &[B64], "vcvtfxpntpd2dq $r, $a, 3").reads(FLOATS),
        unary(FToU, &[B64], "vcvtfxpntpd2udq $r, $a, 3").reads(FLOATS),
        unary(SToF, WORDS, "vcvtfxpntdq2ps $r, $a, 0").merges().reads(INTEGERS),
        unary(UToF, WORDS, "vcvtfxpntudq2ps $r, $a, 0").merges().reads(INTEGERS),
        unary(SToF, &[B64], "vcvtdq2pd $r, $a"),
        unary(UToF, &[B64], "vcvtudq2pd $r, $a"),
        unary(FToF, WORDS, "vcvtpd2ps $r, $a").reads(WHOLE),
        unary(FToF, &[B64], "vcvtps2pd $r, $a"),
        unary(ToHalf, WORDS, "vmovaps $t/2~float16, $a; vmovdqa32 $r, $t/2~uint16"),
        unary(FromHalf, WORDS, "vmovdqa32 $t/2~uint16, $a; vmovaps $r, $t/2~float16 |
            vmovaps zmm31, $a; vmovdqa32 $t/2~uint16, zmm31; vmovaps $r, $t/2~float16"),
        form(Opcode::Vector(FromHalf), WORDS, "v:F", "vmovaps $r, $m/2~float16").reads(&[Reading::Narrow(B16)]),
    ];
    forms.extend(super::forms::fused().map(|form| form.merges().reads(FLOATS)));
    forms
}

#[rustfmt::skip]
fn masks() -> Vec<Form> {
    let mask = |op, signature, text| form(Opcode::Mask(op), &[Type::Bool], signature, text);
    let compare = |comparison, imm, text| {
        form(Opcode::CompareLanes(comparison), WORDS, "k:vv", text).imm(imm..=imm).merges().reads(INTEGERS)
    };
    vec![
        mask(Mask::And, "k:kk", "$r = kand($a, $b)").commutes(),
        mask(Mask::AndNot, "k:kk", "$r = kandn($a, $b) | $r = kandnr($b, $a)"),
        mask(Mask::Or, "k:kk", "$r = kor($a, $b)").commutes(),
        mask(Mask::Xor, "k:kk", "$r = kxor($a, $b)").commutes(),
        mask(Mask::Concatenate, "k:kk", "kmov eax, $a; kmov edx, $b; mov ah, dl; kmov $r, eax"),
        mask(Mask::Not, "k:k", "knot $r, $a"),
        mask(Mask::HighHalf, "k:k", "kmov eax, $a; movzx eax, ah; kmov $r, eax"),
        mask(Mask::FromBits, "k:g", "kmov $r, $a.32"),
        // Predicates 0, 2, 4 and 6 are "equal", "less or equal" and their opposites.
        compare(Comparison::Equal, 0, "vpcmpd $r, $a, $b, 0").commutes().swizzles(),
        compare(Comparison::Equal, 4, "vpcmpd $r, $a, $b, 4").commutes().swizzles(),
        compare(Comparison::Greater, 0, "vpcmpd $r, $a, $b, 6"),
        compare(Comparison::Greater, 4, "vpcmpd $r, $a, $b, 2"),
        compare(Comparison::Above, 0, "vpcmpud $r, $a, $b, 6"),
        compare(Comparison::Above, 4, "vpcmpud $r, $a, $b, 2"),
        form(Opcode::CompareLanes(Comparison::Float), BOTH, "k:vv", "vcmpp{s,d} $r, $a, $b, $i")
            .imm(0..=7).merges().reads(FLOATS),
        form(Opcode::TestAny, WORDS, ":kk", "kortest $a, $b"),
        form(Opcode::TestAll, WORDS, ":kk", "kortest $a, $b"),
        form(Opcode::MaskBits, WORDS, "g:k", "kmov $r, $a"),
    ]
}

#[rustfmt::skip]
fn memory() -> Vec<Form> {
    use Opcode::*;
    macro_rules! accesses {
        ($sizes:expr, $element:literal, $run:literal) => {
            vec![
                form(LoadRun, $sizes, "v:+m", concat!("vmovdqa32 $r, $m", $run)).aligned(),
                form(StoreRun, $sizes, ":v+m", concat!("vmovdqa32 $m", $run, ", $a")).aligned(),
                form(StoreRun, $sizes, ":vk+m", concat!("vmovdqa32 $m", $run, "@$b, $a")).aligned(),
                form(LoadRun, $sizes, "v:+m", concat!(
                    "vloadunpackld $r, $m", $element, "; vloadunpackhd $r, $n", $element
                )),
                form(StoreRun, $sizes, ":v+m", concat!(
                    "vpackstoreld $m", $element, ", $a; vpackstorehd $n", $element, ", $a"
                )),
                form(Gather, $sizes, "v:vk+b", concat!(
                    "vpxord $r, $r, $r; kmov k7, $b; again: vpgatherdd $r@k7, $e", $element,
                    "; vpgatherdd $r@k7, $e", $element, "; jknzd k7, #again"
                )),
                form(Scatter, $sizes, ":vvk+b", concat!(
                    "kmov k7, $c; again: vpscatterdd $e", $element, "@k7, $a; vpscatterdd $e", $element,
                    "@k7, $a; jknzd k7, #again"
                )),
            ]
        };
    }
    [
        accesses!(&[B8], ".8~uint8", "/4~uint8"),
        accesses!(&[B16], ".16~uint16", "/2~uint16"),
        accesses!(WORDS, ".32", ""),
        vec![form(LoadSplat, BOTH, "v:+m", "vpbroadcast{d,q} $r, $m.{32,64}")],
    ]
    .concat()
}

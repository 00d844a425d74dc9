//! Conversions between every pair of scalar types, and the packing functions.

use super::interval::Interval;
use super::{Operation, Want};
use crate::case::Cases;
use crate::scalar::Scalar::{Float, Signed, Unsigned};
use crate::scalar::{F32, FLOATS, INTEGERS, Scalar, U32};

const F16: Scalar = Float(16);

pub fn add(cases: &mut Cases) {
    let scalars = || INTEGERS.into_iter().chain(FLOATS);
    for from in scalars() {
        for to in scalars().filter(|&to| to != from) {
            Operation::new(from, to, "a").add(cases, &format!("to_{to}"), move |[a]| convert(from, to, a));
        }
        let truth = move |[a]: [u64; 1]| Some(Want::exactly(f64::from(from.float(a) != 0.0)));
        Operation::new(from, from, "bool(a)").add(cases, "through_bool", truth);
    }
    normalised(cases);
    halves(cases);
    bit_casts(cases);
}

fn convert(from: Scalar, to: Scalar, bits: u64) -> Option<Want> {
    let value = from.float(bits);
    match (from, to) {
        (_, Float(64)) if from.bits() < 64 => Some(Want::exactly(value)),
        (_, Float(_)) => Interval::point(to, value).rounded().want(),
        (Float(_), _) => {
            let whole = value as i128;
            let fits = to.integer(to.wrap(whole)) == whole && (value >= 0.0 || matches!(to, Signed(_)));
            fits.then(|| Want::Bits(to.wrap(whole)))
        }
        _ => Some(Want::Bits(to.wrap(from.integer(bits)))),
    }
}

fn normalised(cases: &mut Cases) {
    let formats = [
        ("unorm4x8", Unsigned(8), "packUnorm4x8(V4(a, b, c, d))", "unpackUnorm4x8(a)[b % 4]"),
        ("snorm4x8", Signed(8), "packSnorm4x8(V4(a, b, c, d))", "unpackSnorm4x8(a)[b % 4]"),
        ("unorm2x16", Unsigned(16), "packUnorm2x16(V2(a, b))", "unpackUnorm2x16(a)[b % 2]"),
        ("snorm2x16", Signed(16), "packSnorm2x16(V2(a, b))", "unpackSnorm2x16(a)[b % 2]"),
    ];
    for (name, field, pack, unpack) in formats {
        let (bits, signed) = (field.bits(), matches!(field, Signed(_)));
        let (least, scale) = (if signed { -1.0 } else { 0.0 }, f64::from((1 << (bits - u32::from(signed))) - 1));
        Operation::new(F32, U32, pack).add(cases, &format!("pack_{name}"), move |operands: [u64; 4]| {
            let word = operands[..32 / bits as usize].iter().rev().try_fold(0, |word, &operand| {
                let scaled = F32.float(operand).clamp(least, 1.0) * scale;
                let near_tie = (scaled.abs().fract() - 0.5).abs() < 0.01;
                (!near_tie).then(|| word << bits | field.wrap(scaled.round() as i128))
            });
            word.map(Want::Bits)
        });
        Operation::new(U32, F32, unpack).add(cases, &format!("unpack_{name}"), move |[word, index]| {
            let value = field.float(word >> (index * u64::from(bits) % 32));
            (Interval::point(F32, value) / scale).map(|value| value.max(-1.0)).want()
        });
    }
}

fn halves(cases: &mut Cases) {
    let to_half = |[a]: [u64; 1]| Interval::point(F16, F32.float(a)).rounded().want();
    Operation::new(F32, F32, "quantizeToF16(a)").add(cases, "quantize", to_half);
    Operation::new(F32, F16, "unpackFloat2x16(packHalf2x16(V2(a, 1))).x").add(cases, "pack_half_low", to_half);
    Operation::new(F32, F16, "unpackFloat2x16(packHalf2x16(V2(1, a))).y").add(cases, "pack_half_high", to_half);
    Operation::new(U32, F32, "unpackHalf2x16(a)[b % 2]").add(cases, "unpack_half", |[word, index]| {
        let value = F16.float(word >> (index % 2 * 16));
        Interval::point(F16, value).map(|value| value).want().or(Some(Want::exactly(value)))
    });
}

fn bit_casts(cases: &mut Cases) {
    let joined =
        |bits: u32| move |parts: [u64; 4]| Some(Want::Bits(parts.iter().rev().fold(0, |all, part| all << bits | part)));
    let part = |bits: u32| {
        move |[a, b]: [u64; 2]| Some(Want::Bits(Unsigned(bits).wrap((a >> (b % 4 * u64::from(bits))).into())))
    };
    Operation::new(Unsigned(8), U32, "pack32(V4(a, b, c, d))").add(cases, "join", joined(8));
    Operation::new(Unsigned(16), Unsigned(64), "pack64(V4(a, b, c, d))").add(cases, "join", joined(16));
    Operation::new(U32, Unsigned(8), "unpack8(a)[b % 4]").add(cases, "split", part(8));
    Operation::new(Unsigned(64), Unsigned(16), "unpack16(a)[uint(b) % 4]").add(cases, "split", part(16));
}

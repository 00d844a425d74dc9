//! Floating-point operations and GLSL.std.450. Each reference is the formula that Vulkan bounds the function by.

use std::f64::consts::PI;

use super::integers::{COMPARISONS, comparisons, flags};
use super::interval::Interval;
use super::{Operation, Want};
use crate::case::Cases;
use crate::scalar::{F32, FLOATS, Scalar};

struct Table<'c> {
    cases: &'c mut Cases,
    scalar: Scalar,
}

impl Table<'_> {
    fn row<const N: usize>(&mut self, name: &str, code: &'static str, reference: fn([Interval; N]) -> Interval) {
        let scalar = self.scalar;
        Operation::new(scalar, scalar, code).add(self.cases, name, move |operands| {
            reference(operands.map(|bits| Interval::point(scalar, scalar.float(bits)))).want()
        });
    }

    /// An exact result, with infinities and NaN among the operands.
    fn special<const N: usize>(
        &mut self,
        name: &str,
        code: &'static str,
        reference: impl Fn([f64; N]) -> Option<f64> + 'static,
    ) {
        let scalar = self.scalar;
        let mut operation = Operation::new(scalar, scalar, code);
        operation.edges.extend([f64::INFINITY, f64::NEG_INFINITY, f64::NAN].map(|value| scalar.nearest(value)));
        operation.add(self.cases, name, move |operands| {
            let value = reference(operands.map(|bits| scalar.float(bits)))?;
            let may_flush = value != 0.0 && value.abs() <= scalar.least_normal();
            (!may_flush).then(|| Want::exactly(scalar.float(scalar.nearest(value))))
        });
    }
}

pub fn add(cases: &mut Cases) {
    for scalar in FLOATS {
        let table = &mut Table { cases, scalar };
        arithmetic(table);
        special_values(table);
        geometry(table);
        if scalar.bits() < 64 {
            transcendental(table);
        }
    }
    let table = &mut Table { cases, scalar: F32 };
    table.special("no_contraction", "precise T sum = a * b + c - a; return sum;", |[a, b, c]| {
        let (product, [a, b, c]) = (a * b, [a, b, c].map(|value| value as f32));
        let steps = [product as f32, a * b + c, a * b + c - a];
        (product.abs() > 1e-30 && steps.iter().all(|step| step.is_normal())).then_some(steps[2].into())
    });
    // Softmax and masking in real programs rest on these.
    table.special("exp_saturates", "exp(a)", |[a]| (a.abs() > 110.0).then(|| f64::from((a as f32).exp())));
    table.special("tanh_saturates", "round(tanh(a) * 1024.0)", |[a]| (a.abs() > 10.0).then(|| a.signum() * 1024.0));
}

fn arithmetic(table: &mut Table<'_>) {
    table.row("divide", "a / b", |[a, b]| a / b);
    table.row("multiply_add", "a * b + c", |[a, b, c]| a * b + c);
    table.row("fma", "fma(a, b, c)", |[a, b, c]| a * b + c);
    table.row("mod", "mod(a, b)", |[a, b]| a - b * (a / b).map(f64::floor));
    table.row("remainder", "frem(a, b)", |[a, b]| a - b * (a / b).map(f64::trunc));
    table.row("abs", "-abs(a)", |[a]| -a.map(f64::abs));
    table.row("sign", "sign(a)", |[a]| a.map(|x| if x == 0.0 { 0.0 } else { x.signum() }));
    table.row("floor", "floor(a)", |[a]| a.map(f64::floor));
    table.row("ceil", "ceil(a)", |[a]| a.map(f64::ceil));
    table.row("trunc", "trunc(a)", |[a]| a.map(f64::trunc));
    table.row("round_even", "roundEven(a)", |[a]| a.map(f64::round_ties_even));
    table.row("round", "round(a)", |[a]| {
        a.map(f64::round).or(a.map(|x| if x.fract().abs() == 0.5 { x.trunc() } else { x.round() }))
    });
    table.row("fract", "fract(a)", |[a]| a - a.map(f64::floor));
    table.row("modf_fraction", "T whole; return modf(a, whole);", |[a]| a.map(f64::fract));
    table.row("modf_whole", "T whole; modf(a, whole); return whole;", |[a]| a.map(f64::trunc));
    table.row("frexp_significand", "int e; return frexp(a, e);", |[a]| a.map(|x| frexp(x).0));
    table.row("frexp_exponent", "int e; frexp(a, e); return T(e);", |[a]| a.map(|x| frexp(x).1));
    table.row("ldexp", "ldexp(a, int(b))", |[a, b]| {
        let power = b.map(|x| x.trunc().exp2());
        a.zip(power, |x, power| x * power).rounded().only_if(power.low > 0.0)
    });
    table.row("clamp", "clamp(a, b, c)", |[a, b, c]| a.zip(b, f64::max).zip(c, f64::min).only_if(b.low <= c.low));
    table.row("step", "step(a, b)", |[a, b]| a.zip(b, |edge, x| f64::from(x >= edge)));
    table.row("mix", "mix(a, b, c)", |[a, b, c]| (a * (1.0 - c) + b * c).or(a + (b - a) * c).or(a + b * c - a * c));
    table.row("smoothstep", "smoothstep(a, b, c)", |[a, b, c]| {
        let t = ((c - a) / (b - a)).map(|t| t.clamp(0.0, 1.0));
        (t * t * (3.0 - 2.0 * t)).or(t * (t * (3.0 - 2.0 * t))).only_if(a.low < b.low)
    });
    table.row("sqrt", "sqrt(a)", |[a]| a.sqrt());
    table.row("inverse_sqrt", "inversesqrt(a)", |[a]| a.inverse_sqrt());
}

fn frexp(value: f64) -> (f64, f64) {
    let exponent = if value == 0.0 { 0.0 } else { (value.abs().to_bits() >> 52) as f64 - 1022.0 };
    (value / (exponent - 1.0).exp2() / 2.0, exponent)
}

/// Vulkan lets a driver round otherwise and assume finite values, but programs rely on IEEE 754 here.
fn special_values(table: &mut Table<'_>) {
    table.special("add", "a + b", |[a, b]| Some(a + b));
    table.special("subtract", "a - b", |[a, b]| Some(a - b));
    table.special("multiply", "a * b", |[a, b]| (a != 0.0 && b != 0.0 || (a * b).is_finite()).then_some(a * b));
    table.special("classify", "int(isnan(a)) + 2 * int(isinf(a))", |[a]| {
        Some(flags([a.is_nan(), a.is_infinite()]) as f64)
    });
    table.special("compare", COMPARISONS, |[a, b]| Some(comparisons(a, b) as f64));
    let unordered = "int(unorderedEqual(a, b)) + 2 * int(orderedNotEqual(a, b)) + 4 * int(unorderedLess(a, b)) \
        + 8 * int(unorderedGreaterEqual(a, b))";
    table.special("compare_unordered", unordered, |[a, b]| {
        let nan = a.is_nan() || b.is_nan();
        Some(flags([nan || a == b, !nan && a != b, nan || a < b, nan || a >= b]) as f64)
    });
    table.special("min", "min(a, b)", |[a, b]| a.partial_cmp(&b).map(|_| a.min(b)));
    table.special("max", "max(a, b)", |[a, b]| a.partial_cmp(&b).map(|_| a.max(b)));
    table.special("nmin", "nmin(a, b)", |[a, b]| Some(a.min(b)));
    table.special("nmax", "nmax(a, b)", |[a, b]| Some(a.max(b)));
    table.special("nclamp", "nclamp(a, b, c)", |[a, b, c]| (b <= c).then(|| a.max(b).min(c)));
}

fn transcendental(table: &mut Table<'_>) {
    table.row("radians", "radians(a)", |[a]| a * a.constant(PI / 180.0));
    table.row("degrees", "degrees(a)", |[a]| a * a.constant(180.0 / PI));
    table.row("exp", "exp(a)", |[a]| a.exp());
    table.row("exp2", "exp2(a)", |[a]| a.exponential(f64::exp2));
    table.row("log", "log(a)", |[a]| a.ln());
    table.row("log2", "log2(a)", |[a]| a.logarithm(f64::log2));
    table.row("pow", "pow(a, b)", |[a, b]| (b * a.logarithm(f64::log2)).exponential(f64::exp2));
    table.row("sin", "sin(a)", |[a]| a.wave(f64::sin));
    table.row("cos", "cos(a)", |[a]| a.wave(f64::cos));
    table.row("tan", "tan(a)", |[a]| a.wave(f64::sin) / a.wave(f64::cos));
    table.row("asin", "asin(a)", |[a]| a.atan2((1.0 - a * a).sqrt()));
    table.row("acos", "acos(a)", |[a]| (1.0 - a * a).sqrt().atan2(a));
    table.row("atan", "atan(a)", |[a]| a.atan2(a.constant(1.0)));
    table.row("atan2", "atan(a, b)", |[a, b]| a.atan2(b));
    table.row("sinh", "sinh(a)", |[a]| (a.exp() - (-a).exp()) * 0.5);
    table.row("cosh", "cosh(a)", |[a]| (a.exp() + (-a).exp()) * 0.5);
    table.row("tanh", "tanh(a)", |[a]| ((a.exp() - (-a).exp()) * 0.5) / ((a.exp() + (-a).exp()) * 0.5));
    table.row("asinh", "asinh(a)", |[a]| (a + (a * a + 1.0).sqrt()).ln());
    table.row("acosh", "acosh(a)", |[a]| (a + (a * a - 1.0).sqrt()).ln().only_if(a.low >= 1.0));
    table.row("atanh", "atanh(a)", |[a]| ((1.0 + a) / (1.0 - a)).ln() * 0.5);
}

fn length<const N: usize>(vector: [Interval; N]) -> Interval {
    Interval::dot(vector, vector).sqrt()
}

fn geometry(table: &mut Table<'_>) {
    table.row("dot", "dot(V4(a, b, c, d), V4(e, f, g, h))", |[a, b, c, d, e, f, g, h]| {
        Interval::dot([a, b, c, d], [e, f, g, h])
    });
    table.row("length", "length(V3(a, b, c))", length::<3>);
    table.row("distance", "distance(V2(a, b), V2(c, d))", |[a, b, c, d]| length([a - c, b - d]));
    table.row("normalize", "normalize(V3(a, b, c)).y", |[a, b, c]| b / length([a, b, c]));
    table.row("cross_x", "cross(V3(a, b, c), V3(d, e, f)).x", |[_, b, c, _, e, f]| b * f - e * c);
    table.row("cross_y", "cross(V3(a, b, c), V3(d, e, f)).y", |[a, _, c, d, _, f]| c * d - f * a);
    table.row("cross_z", "cross(V3(a, b, c), V3(d, e, f)).z", |[a, b, _, d, e, _]| a * e - d * b);
    table.row("reflect", "reflect(V2(a, b), V2(c, d)).y", |[a, b, c, d]| {
        let cosine = Interval::dot([a, b], [c, d]);
        (b - 2.0 * cosine * d).or(b - 2.0 * (cosine * d)).or(b - cosine * (2.0 * d))
    });
    table.row("face_forward", "faceforward(V2(a, b), V2(c, d), V2(e, f)).y", |[_, b, c, d, e, f]| {
        Interval::dot([c, d], [e, f]).zip(b, |cosine, normal| if cosine < 0.0 { normal } else { -normal })
    });
    table.row("refract", "refract(V2(a, b), V2(c, d), e).x", |[a, b, c, d, eta]| {
        let cosine = Interval::dot([a, b], [c, d]);
        let k = (1.0 - eta * eta * (1.0 - cosine * cosine)).or(1.0 - eta * (eta * (1.0 - cosine * cosine)));
        if k.high < 0.0 { k.map(|_| 0.0) } else { eta * a - (eta * cosine + k.sqrt()) * c }
    });
}
